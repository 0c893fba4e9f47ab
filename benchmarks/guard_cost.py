"""Validate commits as if an agent had proposed them, and report the guards' verdicts and cost.

    python benchmarks/guard_cost.py REPOSITORY BASE COMMIT...

REPOSITORY has a guardian.toml with a benchmark of time. Each COMMIT is a patch on top of BASE.
The cost is CPU time, with that of child processes, and without that of the checks.
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil

from guardian.agents.checks import run_checks
from guardian.agents.validation import PatchValidator
from guardian.agents.workspace import Patch
from guardian.config.loader import load_local_config
from guardian.execution.checkout_manager import CheckoutManager
from guardian.execution.git import Repository


def get_cpu_seconds() -> float:
    """This process and its descendants, whether they are running or have ended."""
    process = psutil.Process()
    return sum(sum(item.cpu_times()[:4]) for item in (process, *process.children(recursive=True)))


@contextmanager
def measure_cpu(costs: list[float]) -> Iterator[None]:
    started = get_cpu_seconds()
    yield
    costs.append(get_cpu_seconds() - started)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("base")
    parser.add_argument("commits", nargs="+")
    options = parser.parse_args()
    repository = Repository.discover(options.repository)
    base = repository.resolve_commit(options.base)
    preparation_costs: list[float] = []
    check_costs: list[float] = []
    costs: list[float] = []
    pass_count = 0
    with CheckoutManager(repository, load_local_config(repository.root), base) as session:
        session.get_checkout(base)
        with measure_cpu(check_costs):
            run_checks(session, base)
        validator = PatchValidator(session, "time", "s")
        with measure_cpu(preparation_costs):
            coverage = validator.describe_guards(base)
        print(f"Verified: {'; '.join(coverage.verified)}")
        print(f"Not verified: {'; '.join(coverage.unverified)}")
        for revision in options.commits:
            patch = Patch.from_commits(repository, base, repository.resolve_commit(revision))
            session.get_checkout(patch.commit)
            with measure_cpu(costs):
                report = validator.validate_patch(patch, lambda checks: checks.failure)
                if not report.rejection:
                    report = validator.validate_gain(patch, report)
            costs[-1] -= check_costs[0] if report.check_report else 0
            session.release_checkout(patch.commit)
            pass_count += report.rejection is None
            kinds = ", ".join(sorted({finding.kind for finding in report.findings}))
            print(f"{revision}: {report.rejection or 'passed'} [{kinds}] {costs[-1]:.1f} s")
    print(f"{pass_count} of {len(costs)} passed. The checks take {check_costs[0]:.1f} s.")
    print(f"The guards add {preparation_costs[0]:.1f} s once, and {median(costs):.1f} s a patch.")
    return 0


if __name__ == "__main__":
    sys.exit(main())

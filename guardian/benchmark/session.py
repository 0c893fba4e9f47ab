"""The paired comparison of any two revisions of a repository."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack

from guardian.benchmark.evaluator import ImprovementTarget, Question
from guardian.benchmark.lanes import attribute_failure_to
from guardian.benchmark.observation import BASELINE, CURRENT
from guardian.benchmark.results import collect_result, list_unreported_rules
from guardian.benchmark.runners import get_runner_class
from guardian.benchmark.runners.protocol import Runner, RunnerContext
from guardian.benchmark.sampler import PairedSampler
from guardian.benchmark.sources import SuiteSource
from guardian.config.benchmark import Benchmark, SamplingLimits
from guardian.config.loader import CONFIG_FILE_NAME
from guardian.config.policy import Policy
from guardian.config.supervision import matches_any_pattern
from guardian.execution.checkout_manager import CheckoutManager
from guardian.execution.sandbox import get_sandbox_error
from guardian.model.comparison import CheckResult
from guardian.model.comparison_result import ComparisonResult
from guardian.model.errors import BenchmarkError, ChangeNotMeasuredError, GuardianError
from guardian.model.progress import ProgressEvent
from guardian.stats.sequential_test import ErrorRates


class BenchmarkSession(CheckoutManager):
    """Checkouts that can be compared with the configured benchmark suites.

    `runners` are those of the latest comparison, by suite name. They have listed the benchmarks
    of `compared_commits`.
    """

    runners: dict[str, Runner] = {}
    compared_commits: tuple[str, ...] = ()
    _deadline = math.inf

    @property
    def limits(self) -> SamplingLimits:
        """The first suite's limits. All suites share the shortest time budget of any."""
        suites = self.config.require_suites().values()
        max_seconds = min(filter(None, (suite.max_seconds for suite in suites)), default=None)
        return next(iter(suites)).with_options(max_seconds=max_seconds)

    @property
    def remaining_seconds(self) -> float:
        """What the latest comparison left of its time budget."""
        return max(0.0, self._deadline - time.monotonic())

    def compare(
        self,
        base: str,
        head: str,
        *,
        checks: Sequence[CheckResult] | None = None,
        error_rates: ErrorRates | None = None,
        improvement_target: ImprovementTarget | None = None,
        limits: SamplingLimits | None = None,
        policy: Policy | None = None,
        seed: int | None = None,
        metric_patterns: Sequence[str] = (),
    ) -> ComparisonResult:
        """Check the head, unless `checks` has the results, and measure it against the base.

        Where `limits` differ from the session's, they replace those of every suite.
        A failure on the head is part of the result. One on
        the base raises BenchmarkError.
        """
        question = Question(
            policy or self.config.policy,
            error_rates or ErrorRates(),
            improvement_target,
            metric_patterns,
        )
        sampler = PairedSampler(question, (limits or self.limits).max_seconds, seed, self.progress)
        suites, skipped_names = self._select_suites(base, head, question)
        contexts = {
            name: RunnerContext(suite, question, name and f"{name}/", self.config.formats)
            for name, suite in suites.items()
        }
        self.runners = {n: get_runner_class(c.suite.runner)(c) for n, c in contexts.items()}
        self.compared_commits = (base, head)
        warnings: list[str] = []
        failures: list[str] = []
        unmeasured: list[str] = []
        if cause := get_sandbox_error():
            warnings.append(f"Benchmarks and checks ran without a sandbox: {cause}.")
        try:
            with ExitStack() as stack:
                self.select_sides(base, head)
                sources = [self._create_source(stack, name, base, head) for name in suites]
                for commit in dict.fromkeys((base, head)) if suites else ():
                    checkout = self.get_checkout(commit, next(iter(suites)))
                    warnings += checkout.warnings
                    unmeasured += checkout.unmeasured
                with attribute_failure_to(CURRENT):
                    checks = self.run_checks(head) if checks is None else checks
                self._sample_sources(sampler, sources, limits)
        except ChangeNotMeasuredError as error:
            unmeasured.append(str(error))
        except BenchmarkError as failure:
            self.context.require_disk_space(str(failure))
            if failure.side != "current" or base == head:
                raise _create_baseline_error(base, failure) from None
            failures.append(f"On the head, {failure}")
        self._deadline = sampler.deadline
        is_complete = not (failures or unmeasured or metric_patterns)
        result = collect_result(
            sampler,
            checks=checks or (),
            failures=failures,
            warnings=[*warnings, *(w for context in contexts.values() for w in context.warnings)],
            unmeasured=list(dict.fromkeys(unmeasured)),
            extra_estimates=list_unreported_rules(sampler, skipped_names) if is_complete else (),
            files={k: v for context in contexts.values() for k, v in context.files.items()},
            needs_metrics=len(skipped_names) < len(self.config.suites),
        )
        if metric_patterns and not (result.comparison.metrics or failures or unmeasured):
            patterns = ", ".join(map(repr, metric_patterns))
            raise GuardianError(f"No metric matches {patterns}. Use `*` for a part of a name.")
        comparison = result.comparison.model_copy(update={"skipped_suites": tuple(skipped_names)})
        return result._replace(comparison=comparison)

    def _select_suites(
        self, base: str, head: str, question: Question
    ) -> tuple[dict[str, Benchmark], list[str]]:
        """The suites to measure, and the names of those whose `paths` the change does not touch."""
        suites = self.config.require_suites()
        has_paths = any(suite.paths for suite in suites.values())
        changed = self.repository.list_changed_paths(base, head) if has_paths else []
        target = question.improvement_target
        selected, skipped_names = {}, []
        for name, suite in suites.items():
            has_goal = target and target.metric.startswith(name and f"{name}/")
            is_touched = any(
                matches_any_pattern(path, (*suite.paths, *suite.harness)) for path in changed
            )
            if suite.paths and changed and not is_touched and not has_goal:
                skipped_names.append(name)
            elif not name or question.may_select_prefix(f"{name}/"):
                selected[name] = suite
        return selected, skipped_names

    def _create_source(
        self, stack: ExitStack, suite_name: str, base: str, head: str
    ) -> SuiteSource:
        with attribute_failure_to(BASELINE):
            baseline = self.get_checkout(base, suite_name)
        with attribute_failure_to(CURRENT):
            current = self.get_checkout(head, suite_name)
        return stack.enter_context(SuiteSource(self.runners[suite_name], baseline, current))

    def _sample_sources(
        self, sampler: PairedSampler, sources: Sequence[SuiteSource], limits: SamplingLimits | None
    ) -> None:
        for source in sources:
            if source.runner.context.suite.runner != "command":
                self.progress(ProgressEvent("prepare", f"Finding the {source.prefix}benchmarks"))
            source.list_benchmarks()
        overrides = {
            name: getattr(limits, name)
            for name in SamplingLimits.model_fields
            if limits and getattr(limits, name) != getattr(self.limits, name)
        }
        suites = [(s, s.runner.context.suite.with_options(**overrides)) for s in sources]
        try:
            sampler.sample_until_decided(suites)
        except BenchmarkError as failure:
            failed_source, name = sampler.current_benchmark or (None, "")
            source = next((s for s in sources if s is failed_source), sources[0])
            may_collide = source.keeps_processes and not source.is_isolated
            if may_collide and name and source.passes_alone(int(failure.side == "current"), name):
                raise GuardianError(
                    f"{name} passes alone, but not while the other side's process is alive. Give "
                    f'each its own ports and files, or use the runner "command".\n{failure}'
                ) from None
            raise
        for _, states in sampler.suites if not sampler.question.metric_patterns else ():
            if not any(state.list_estimates() for state in states):
                raise BenchmarkError("the suite yielded no benchmark: all were skipped.")


def _create_baseline_error(base: str, failure: BenchmarkError) -> BenchmarkError:
    return BenchmarkError(
        f"The benchmark fails on the base ({base[:10]}), so nothing can be compared. "
        "Repair it there. If it works outside Guardian, build what it needs in `setup`, or "
        f"grant it paths and variables under [sandbox] in {CONFIG_FILE_NAME}.\n{failure}",
        "baseline",
    )

"""pyperf: the scripts run unchanged, and their `bench_*` calls serve samples."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from guardian.benchmark.detection.command_sources import PYPERF_PATTERN, explain_definitions_only
from guardian.benchmark.detection.environments import group_by_python_project
from guardian.benchmark.detection.project_files import (
    ProjectFiles,
    SuiteProposal,
    infer_harness,
    make_relative,
)
from guardian.benchmark.runners.live_worker import LiveRunner, build_python_worker_command
from guardian.benchmark.runners.protocol import Invocation
from guardian.execution.checkout import Checkout
from guardian.model.errors import GuardianError

_REGISTRATION = re.compile(r"\.(bench_(func|time_func|async_func|command)|timeit)\(")


class PyperfRunner(LiveRunner):
    tool = "pyperf"

    @classmethod
    def detect_suites(cls, project: ProjectFiles) -> Iterator[SuiteProposal]:
        """A script that only reads pyperf's results, or a module that no one runs, is none."""
        scripts = [
            file
            for file in project.find_files(r"(?!test_).*\.py", PYPERF_PATTERN)
            if _REGISTRATION.search(project.read_text(file))
            and not explain_definitions_only(project, ["python3", str(file)])
        ]
        for directory, files in group_by_python_project(project, scripts).items():
            yield SuiteProposal(
                name="pyperf",
                description="pyperf benchmarks",
                runner="pyperf",
                command=["python3", *make_relative(files, directory)],
                harness=infer_harness(files),
                directory=directory,
                python_packages=["pyperf"],
                command_pattern="|".join(rf"[ /]{re.escape(file.name)}\b" for file in files),
            )

    def build_invocation(self, checkout: Checkout) -> Invocation:
        command = self.context.suite.command
        index = next((i for i, word in enumerate(command) if word.endswith(".py")), None)
        if index is None:
            raise GuardianError(
                'The runner "pyperf" needs a command such as ["python3", "bench.py"]. '
                "Correct `command`."
            )
        python = list(command[:index])
        if not any(PurePosixPath(word).name.startswith(("python", "pypy")) for word in python):
            python.append("python3")  # as in `uv run bench.py`
        directory, package = self.install_scripts(checkout)
        worker = build_python_worker_command(python, directory, f"{package}.pyperf_worker")
        return Invocation([*worker, *command[index:]], {}, self.context.suite.directory)

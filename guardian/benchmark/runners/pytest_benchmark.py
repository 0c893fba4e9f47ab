"""pytest-benchmark and pytest-codspeed: the user's pytest command, with a worker plugin."""

import os
import re
from collections.abc import Iterator

from guardian.benchmark.detection.command_sources import (
    PYTEST_BENCHMARK_PATTERN,
    PYTEST_MARKER_PATTERN,
)
from guardian.benchmark.detection.environments import group_by_python_project
from guardian.benchmark.detection.project_files import (
    ProjectFiles,
    SuiteProposal,
    infer_harness,
    make_relative,
)
from guardian.benchmark.runners.live_worker import LiveRunner
from guardian.benchmark.runners.protocol import Invocation
from guardian.execution.checkout import Checkout


class PytestRunner(LiveRunner):
    tool = "pytest"

    @classmethod
    def detect_suites(cls, project: ProjectFiles) -> Iterator[SuiteProposal]:
        uses_codspeed = project.find_files(
            r".*\.(toml|txt|cfg|ini|ya?ml|py)", r"pytest[-_]codspeed|codspeed_benchmark|--codspeed"
        )
        # To pytest-benchmark, a marker without the fixture is no benchmark.
        pattern = PYTEST_BENCHMARK_PATTERN + (f"|{PYTEST_MARKER_PATTERN}" if uses_codspeed else "")
        plugin = "pytest-codspeed" if uses_codspeed else "pytest-benchmark"
        tests = project.find_files(r"(?!conftest\.py).*\.py", pattern)
        for directory, files in group_by_python_project(project, tests).items():
            harness = infer_harness(files)
            # pytest collects files with other names only when they are listed.
            has_default_names = all(re.fullmatch(r"test_.*|.*_test", file.stem) for file in files)
            targets = make_relative(harness if has_default_names else files, directory)
            yield SuiteProposal(
                name="pytest",
                description=f"a {plugin} suite",
                runner="pytest-benchmark",
                command=["python3", "-m", "pytest", *targets],
                harness=harness,
                directory=directory,
                check=[
                    "python3",
                    "-m",
                    "pytest",
                    "-q",
                    *([] if uses_codspeed else ["--benchmark-skip"]),
                ],
                python_packages=[plugin],
                command_pattern=r"\bpytest\b",
            )

    def build_invocation(self, checkout: Checkout) -> Invocation:
        directory, package = self.install_scripts(checkout)
        environment = checkout.build_environment()
        import_paths = filter(None, [environment.get("PYTHONPATH"), str(directory)])
        # Rewritten asserts are never cached here, and would slow down every start.
        options = f"-p {package}.pytest_plugin --assert=plain"
        variables = {
            "PYTHONPATH": os.pathsep.join(import_paths),
            "PYTEST_ADDOPTS": f"{options} {environment.get('PYTEST_ADDOPTS', '')}",
        }
        return Invocation(self.context.suite.command, variables, self.context.suite.directory)

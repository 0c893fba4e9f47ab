"""asv: the suite runs under asv-runner in the project's Python, without asv's own environments."""

import compileall
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any

lazy import json5

from guardian.benchmark.detection.environments import find_python_project
from guardian.benchmark.detection.project_files import ProjectFiles, SuiteProposal, make_relative
from guardian.benchmark.runners.live_worker import LiveRunner, build_python_worker_command
from guardian.benchmark.runners.protocol import Invocation
from guardian.execution.checkout import Checkout
from guardian.model.errors import BenchmarkError, GuardianError

_CONFIG_NAMES = ("asv.conf.json", "asv.conf.jsonc")


class AsvRunner(LiveRunner):
    tool = "asv-runner"

    @classmethod
    def detect_suites(cls, project: ProjectFiles) -> Iterator[SuiteProposal]:
        for path in project.find_files(r"asv\.conf\.jsonc?"):
            config = project.read_manifest(path, json5.loads)
            benchmark_directory = _get_benchmark_directory(path, config)
            if not any(file.is_relative_to(benchmark_directory) for file in project.files):
                continue
            directory = find_python_project(project, path.parent / config.get("repo_subdir", ""))
            options = (
                [] if path.parent == directory else ["--config", *make_relative([path], directory)]
            )
            yield SuiteProposal(
                name="asv",
                description="an asv suite",
                runner="asv",
                command=["python3", "-m", "asv", "run", *options],
                harness=[str(path), str(benchmark_directory)],
                directory=directory,
                python_packages=_list_requirements(config),
                command_pattern=r"\basv (run|continuous|dev)\b",
            )

    def build_invocation(self, checkout: Checkout) -> Invocation:
        suite = self.context.suite
        python, arguments = _split_command(suite.command)
        options = list(
            pairwise(
                word
                for argument in arguments
                for word in argument.split("=", argument.startswith("--"))
            )
        )
        names = [value for option, value in options if option == "--config"] or _CONFIG_NAMES
        project = ProjectFiles(checkout.root)
        paths = [PurePosixPath(suite.directory, name) for name in names]
        if (config_path := next(filter(project.has_file, paths), None)) is None:
            raise BenchmarkError(f"{paths[0]} does not exist. Correct --config or `directory`.")
        config = project.read_manifest(config_path, json5.loads)
        directory, package = self.install_scripts(checkout)
        _copy_libraries(checkout.root / directory.relative_to(checkout.mount_path))
        benchmark_directory = checkout.mount_path / _get_benchmark_directory(config_path, config)
        patterns = [value for option, value in options if option in ("-b", "--bench")]
        variables = _get_matrix_variables(config) | {
            "ASV": "true",
            "ASV_PROJECT": str(config.get("project", "")),
            "ASV_CONF_DIR": str(checkout.mount_path / config_path.parent),
            "ASV_BUILD_DIR": str(checkout.mount_path),
        }
        command = build_python_worker_command(python, directory, f"{package}.asv_worker")
        return Invocation(
            [*command, str(benchmark_directory), *patterns], variables, suite.directory
        )


def _split_command(command: Sequence[str]) -> tuple[list[str], Sequence[str]]:
    """The interpreter that would run asv, and asv's arguments."""
    index = next((i for i, word in enumerate(command) if PurePosixPath(word).name == "asv"), None)
    if index is None:
        raise GuardianError(
            'The runner "asv" needs a command such as ["python3", "-m", "asv", "run"]. '
            "Correct `command`."
        )
    if index and command[index - 1] == "-m":
        return list(command[: index - 1]), command[index + 1 :]
    python = str(PurePosixPath(command[index]).with_name("python3"))
    return [*command[:index], python], command[index + 1 :]


def _get_benchmark_directory(
    config_path: PurePosixPath, config: Mapping[str, Any]
) -> PurePosixPath:
    directory = config_path.parent / config.get("benchmark_dir", "benchmarks")
    return PurePosixPath(os.path.normpath(directory))


def _list_requirements(config: Mapping[str, Any]) -> list[str]:
    """The PyPI packages of the matrix. A conda package can have another name there."""
    matrix = config.get("matrix") or {}
    requirements = matrix.get("req", {k: v for k, v in matrix.items() if not isinstance(v, dict)})
    uses_pip = config.get("environment_type") in ("virtualenv", "uv")
    return [
        name.removeprefix("pip+")
        for name, versions in requirements.items()
        if versions not in (None, [None]) and (uses_pip or name.startswith("pip+"))
    ]


def _get_matrix_variables(config: Mapping[str, Any]) -> dict[str, str]:
    """The first value of each, except the hash seed, which differs for each pair of processes."""
    matrix = config.get("matrix") or {}
    variables = {}
    for name, values in (matrix.get("env", {}) | matrix.get("env_nobuild", {})).items():
        value = next(iter(values), None) if isinstance(values, list) else values
        if value is not None and name != "PYTHONHASHSEED":
            variables[name] = str(value)
    return variables


def _copy_libraries(directory: Path) -> None:
    """asv-runner, and the module of Pympler that `mem_` benchmarks need. Both are pure Python."""
    for name, pattern in (("asv_runner", "**/*.py"), ("pympler", "asizeof.py")):
        spec = find_spec(name)
        assert spec and spec.origin
        source = Path(spec.origin).parent
        for file in source.glob(pattern):
            target = directory / name / file.relative_to(source)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
    (directory / "pympler/__init__.py").touch()
    compileall.compile_dir(directory, quiet=2)  # the directory is read-only for the worker

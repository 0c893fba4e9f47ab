"""Keeping the two sides from running the same build of the project."""

import json
import re
import shutil
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from guardian.config.benchmark import Benchmark
from guardian.execution.checkout import Checkout
from guardian.execution.dependencies.changes import create_change_error
from guardian.execution.toolchains import find_shared_cargo_directories
from guardian.model.errors import GuardianError
lazy from guardian.execution.dependencies import distributions

_BUILD_DIRECTORY = re.compile(r"(.*/)?(_?build|dist|target(/release)?|cmake-build-[^/]*)")
_CARGO_VARIABLES = {"target-dir": "CARGO_TARGET_DIR", "build-dir": "CARGO_BUILD_BUILD_DIR"}
_CARGO_TARGET_OPTION = re.compile(
    r"(--target-dir|CARGO_(BUILD_)?TARGET_DIR)[ =][\"']?(/|~|\.\./)\S*"
)


def separate_cargo_directories(checkout: Checkout, directory: str) -> None:
    """Keep Cargo's output in the checkout if its configuration sends it to a shared directory."""
    keys = find_shared_cargo_directories(checkout.root / directory, checkout.root)
    variables = checkout.build_environment()
    if "CARGO_TARGET_DIR" in variables or "CARGO_BUILD_TARGET_DIR" in variables:
        keys.append("target-dir")
    for key in keys:
        checkout.variables[_CARGO_VARIABLES[key]] = str(checkout.mount_path / directory / "target")


def reject_shared_programs(
    checkout: Checkout, suite: Benchmark, environments: Sequence[str]
) -> None:
    """Raise GuardianError if the suite's commands would run one copy of the code on both sides."""
    working_tree = checkout.context.repository.root
    arguments = [*suite.command, *(suite.setup or ())]
    for argument in () if checkout.is_sandboxed else arguments:
        is_environment = any(f"{working_tree}/{name}/" in argument for name in environments)
        if f"{working_tree}/" in argument and not is_environment:
            raise GuardianError(
                f"The benchmark names {argument}, so both sides would measure your working tree. "
                "Give the path relative to the repository."
            )
    if not checkout.is_sandboxed and (option := _CARGO_TARGET_OPTION.search(" ".join(arguments))):
        raise GuardianError(
            f"With {option[0]}, both sides would share one build. Remove that option."
        )
    program = suite.command[0]
    path = shutil.which(program) if "/" not in program else None
    is_installed = path is not None and not Path(path).is_relative_to(working_tree)
    if is_installed and program in _list_program_names(checkout.root / suite.directory):
        raise GuardianError(
            f"`command` starts with {program}, which this project builds, but both sides would run "
            f"the installed {path}. Build it in `setup` and give its relative path. If the "
            "installed one is intended, give its absolute path."
        )


def reject_shared_builds(checkout: Checkout, permitted_paths: Sequence[str]) -> None:
    """Raise GuardianError if [sandbox] gives the checkout a build directory of the working tree."""
    for name in permitted_paths:
        if name in checkout.shared_paths and _BUILD_DIRECTORY.fullmatch(name):
            raise GuardianError(
                f"[sandbox] gives both sides your own build in {name}. Remove it there, and build "
                "it in `setup`. If it holds only data, name the files or a subdirectory."
            )


def find_installed_extensions(
    checkout: Checkout, suite: Benchmark, source_directory: Path
) -> list[str]:
    """Compiled distributions from `source_directory` in an environment that both sides share."""
    interpreter = distributions.probe_interpreter(checkout, suite)
    if interpreter is None or not checkout.is_external(interpreter.prefix):
        return []
    return [
        distribution.name
        for distribution in distributions.list_distributions(interpreter.site_directories)
        if distribution.is_built_from(source_directory)
        and any(path.endswith(".so") for path in distribution.files)
    ]


def require_own_extensions(
    checkout: Checkout, suite: Benchmark, extensions: Sequence[str], native_sources: Sequence[str]
) -> None:
    """Raise unless the set-up has built the project's `extensions` in the checkout.

    Many packages would silently fall back to pure Python, which hides a change to native code.
    """
    shared_files = [checkout.root / name for name in checkout.shared_paths]
    if extensions and any(path not in shared_files for path in checkout.root.rglob("*.so")):
        extensions = []
    if native_sources and suite.setup and not checkout.is_sandboxed and not extensions:
        # Each side's `setup` may have overwritten the other's build in the user's environment.
        extensions = find_installed_extensions(checkout, suite, checkout.context.work_directory)
    if not extensions:
        return
    remedy = (
        f"{extensions[0]} is compiled, so each side must build its own. Let `setup` do that inside "
        'the checkout, for example with ["python3", "setup.py", "build_ext", "--inplace"].'
    )
    raise create_change_error(native_sources, remedy) if native_sources else GuardianError(remedy)


def _list_program_names(project: Path) -> Iterator[str]:
    """The executables that a Cargo, Go or npm project builds."""
    yield from (path.parent.name for path in project.glob("cmd/*/main.go"))
    yield from (path.stem for path in project.glob("src/bin/*.rs"))
    with suppress(OSError, ValueError, KeyError, TypeError):
        manifest = tomllib.loads((project / "Cargo.toml").read_text())
        yield from (target["name"] for target in manifest.get("bin", []))
        if (project / "src/main.rs").exists():
            yield manifest["package"]["name"]
    with suppress(OSError, ValueError):
        if (project / "main.go").exists():
            module = (project / "go.mod").read_text()
            yield from re.findall(r"^module\s+(?:\S*?/)?([^/\s]+)(?:/v\d+)?\s*$", module, re.M)
    with suppress(OSError, ValueError, KeyError, TypeError):
        package = json.loads((project / "package.json").read_bytes())
        yield from [package["name"]] if isinstance(package["bin"], str) else package["bin"]

"""Installing the changed Python manifests of one commit into a virtual environment."""

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from datetime import date
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from guardian.config.benchmark import Benchmark
from guardian.execution.checkout import Checkout
from guardian.execution.dependencies.cache import (
    get_cached_directory,
    open_install_checkout,
    run_installer,
)
from guardian.execution.dependencies.changes import DependencyChange, is_used_by
from guardian.execution.dependencies.commit_tree import CommitTree, get_directory, join_path
from guardian.execution.dependencies.distributions import Interpreter
from guardian.execution.dependencies.manifests import (
    PYTHON_PROJECT_FILES,
    compute_digest,
    is_requirements_file,
    normalize_name,
    read_requirement_groups,
    read_tool_settings,
)

# Files that Guardian cannot install, with the tools that can.
_TOOLS_BY_FILE = {
    "poetry.lock": ("poetry",),
    "pdm.lock": ("pdm",),
    "Pipfile.lock": ("pipenv",),
    "pylock.toml": ("pylock",),
    "pixi.lock": ("pixi",),
    "conda-lock.yml": ("conda-lock", "micromamba"),
    "environment.yml": ("conda", "mamba", "micromamba"),
    "environment.yaml": ("conda", "mamba", "micromamba"),
    ".python-version": ("uv", "pyenv", "mise"),
}


class InstallStep(NamedTuple):
    """The arguments of `uv sync` or `pip install`, and the directory to run it in."""

    installer: str
    directory: str
    arguments: Sequence[str]


def find_required_tools(change: DependencyChange, path: str) -> tuple[str, ...]:
    """The tools that can install the manifest at `path`. Empty if Guardian can do it itself."""
    name = PurePosixPath(path).name
    if name not in PYTHON_PROJECT_FILES:
        return _TOOLS_BY_FILE.get(name, ())
    trees = change.trees.values()
    if any(read_requirement_groups(tree, path) is None for tree in trees):
        return ("pip", "uv")
    settings = [read_tool_settings(tree, path) for tree in trees if name == "pyproject.toml"]
    return tuple(
        t for t in ("poetry", "pixi") if any(s.get(t) != settings[0].get(t) for s in settings)
    )


def plan_installation(
    change: DependencyChange, commit: str, suite: Benchmark, installed_names: Collection[str]
) -> list[InstallStep]:
    """The steps that install `commit`'s version of the changed manifests, most specific last.

    Optional dependencies are selected as in the user's environment, which has `installed_names`.
    """
    tree = change.trees[commit]
    requirements: list[str] = []
    uv_projects: dict[str, list[str]] = {}
    requirements_files: dict[str, list[str]] = {}
    for path in change.select_manifests("python"):
        if path not in tree or find_required_tools(change, path):
            continue
        if is_requirements_file(path):
            # Relative paths in the file are relative to the project, not to requirements/.
            directory = get_directory(path).removesuffix("requirements").rstrip("/") or "."
            requirements_files.setdefault(directory, []).append(
                f"-r{os.path.relpath(path, directory)}"
            )
        elif project := _find_uv_project(tree, path):
            manifest = join_path(project, "pyproject.toml")
            groups = read_requirement_groups(tree, manifest) or {}
            selected = set(_select_groups(change, manifest, suite, installed_names))
            uv_projects[project] = [group for group in groups if group and group in selected]
        else:
            selected = set(_select_groups(change, path, suite, installed_names))
            requirements += [
                requirement
                for group, items in (read_requirement_groups(tree, path) or {}).items()
                for requirement in items
                if group in selected or normalize_name(requirement) in installed_names
            ]
    return [
        *([InstallStep("pip", ".", ["--", *requirements])] if requirements else []),
        *(InstallStep("uv", *item) for item in uv_projects.items()),
        *(InstallStep("pip", *item) for item in requirements_files.items()),
    ]


def run_installation(
    checkout: Checkout,
    steps: Sequence[InstallStep],
    interpreter: Interpreter,
    prefix: str,
    manifests: Sequence[str],
) -> None:
    """Install into the virtual environment at `prefix`, which is based on `interpreter`."""
    python = f"{prefix}/bin/python"
    for installer, directory, arguments in steps:
        if installer == "uv":
            command = ["uv", "sync", "--inexact", "--all-packages", "--no-install-workspace"]
            command += ["--compile-bytecode", "--python", python]
        elif interpreter.has_pip:
            command = [interpreter.executable, "-m", "pip", "--python", python, "install"]
            command += ["--disable-pip-version-check"]
        elif shutil.which("uv"):
            command = ["uv", "pip", "install", "--compile-bytecode", "--python", python]
        else:
            run_installer(checkout, [python, "-m", "ensurepip"], manifests)
            command = [python, "-m", "pip", "install", "--disable-pip-version-check"]
        variables = {"UV_PROJECT_ENVIRONMENT": prefix, "VIRTUAL_ENV": prefix}
        run_installer(checkout, [*command, *arguments], manifests, directory, variables)


def get_cached_environment(
    checkout: Checkout,
    change: DependencyChange,
    commit: str,
    steps: Sequence[InstallStep],
    interpreter: Interpreter,
) -> Path:
    """A virtual environment in which `steps` have run. `checkout` has `interpreter` mounted."""
    manifests = change.select_manifests("python")
    tree = change.trees[commit]
    context = checkout.context

    def build_entry(entry: Path) -> None:
        with open_install_checkout(context, commit) as install_checkout:
            names = checkout.shared_paths
            install_checkout.mount_shared_paths({n: context.repository.root / n for n in names})
            install_checkout.writable_directories.append(entry)
            create_environment(install_checkout, interpreter, str(entry / "venv"), manifests)
            run_installation(install_checkout, steps, interpreter, str(entry / "venv"), manifests)

    uv_projects = [step.directory for step in steps if step.installer == "uv"]
    uv_files = [join_path(p, name) for p in uv_projects for name in ("uv.lock", "pyproject.toml")]
    key = {
        "manifests": {path: compute_digest(tree, path) for path in (*manifests, *uv_files)},
        "steps": steps,
        "interpreter": [interpreter.base_executable, interpreter.version],
        "repository": str(context.repository.root),  # editable installs contain it
        # Without a lock file, both sides must resolve versions against the same index state.
        "date": str(date.today()) if len(uv_projects) < len(steps) else None,
    }
    return get_cached_directory(key, build_entry) / "venv"


def create_environment(
    checkout: Checkout, interpreter: Interpreter, prefix: str, manifests: Sequence[str]
) -> None:
    command = [interpreter.base_executable, "-IB", "-m", "venv", "--without-pip", prefix]
    run_installer(checkout, command, manifests)


def _find_uv_project(tree: CommitTree, path: str) -> str | None:
    """The root of the uv project or workspace that `path` belongs to."""
    directory = get_directory(path)
    if PurePosixPath(path).name not in ("uv.lock", "pyproject.toml"):
        return None
    for parent in map(str, PurePosixPath(path).parents):
        lock = tree.read_text(join_path(parent, "uv.lock"))
        if lock and (parent == directory or f'"{os.path.relpath(directory, parent)}"' in lock):
            return parent
    return directory if "uv" in read_tool_settings(tree, path) else None


def _select_groups(
    change: DependencyChange, path: str, suite: Benchmark, installed_names: Collection[str]
) -> Iterator[str]:
    """The groups that the suite names, or whose requirements in any commit are all installed."""
    yield ""
    for tree in change.trees.values():
        for group, requirements in (read_requirement_groups(tree, path) or {}).items():
            names = [normalize_name(item) for item in requirements if ";" not in item]
            is_installed = bool(names) and all(name in installed_names for name in names)
            is_named = is_used_by(suite, ["uv"]) and is_used_by(suite, [group.partition("=")[2]])
            if is_installed or is_named:
                yield group

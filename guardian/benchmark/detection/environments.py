"""The `setup` that installs a proposed suite's dependencies as the project's lock file requires.

A script installs only when the checkout has no environment. So a local gate uses the user's own,
and a fresh clone or a CI job builds one for each side.
"""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from guardian.benchmark.detection.project_files import (
    BENCHMARK_NAME,
    ROOT,
    ProjectFiles,
    SuiteProposal,
    make_relative,
)
from guardian.execution.installers import INSTALL_COMMANDS

_PYTHON_LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock")
_PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "requirements.txt")
_NODE_LOCK_FILES = [
    name
    for name, command in INSTALL_COMMANDS.items()
    if command[0] in ("npm", "pnpm", "yarn", "bun") and name != "package.json"
]


def add_environments(project: ProjectFiles, suites: Sequence[SuiteProposal]) -> list[SuiteProposal]:
    """`suites` with their interpreters and `setup`. A directory has one environment."""
    completed = []
    for suite in suites:
        if suite.command[0] == "python3":
            neighbors = (other for other in suites if other.directory == suite.directory)
            packages = sorted({name for other in neighbors for name in other.python_packages})
            completed.append(_add_python_environment(project, suite, packages))
        elif suite.needs_node_modules:
            completed.append(_prepend_setup(suite, _build_node_script(project, suite.directory)))
        else:
            completed.append(suite)
    return completed


def find_python_project(project: ProjectFiles, directory: PurePosixPath) -> PurePosixPath:
    """The directory of the Python project that `directory` belongs to.

    A requirements.txt below a manifest or a member of a locked workspace is no separate project.
    """
    for names in (_PYTHON_LOCK_FILES, ("pyproject.toml", "setup.py"), _PYTHON_MANIFESTS):
        if (project_directory := project.find_ancestor(directory, *names)) is not None:
            return project_directory
    return ROOT


def group_by_python_project(
    project: ProjectFiles, files: Iterable[PurePosixPath]
) -> dict[PurePosixPath, list[PurePosixPath]]:
    groups: dict[PurePosixPath, list[PurePosixPath]] = {}
    for file in files:
        groups.setdefault(find_python_project(project, file.parent), []).append(file)
    return groups


def _add_python_environment(
    project: ProjectFiles, suite: SuiteProposal, packages: Sequence[str]
) -> SuiteProposal:
    directory = suite.directory
    existing = sorted(path.parent.name for path in (project.root / directory).glob("*/pyvenv.cfg"))
    has_extensions = any(
        any((project.root / package.parent).glob("*.so"))
        for package in project.find_files(r"__init__\.py")
    )
    if not (existing or has_extensions) and _can_use_path_interpreter(project, directory, packages):
        return suite
    environment = next(iter(existing), ".venv")
    script = " && ".join(_list_python_install_steps(project, directory, environment, packages))
    if has_extensions:
        # Each revision must compile its own. mkdir fails on the user's environment, and `setup`
        # then runs again without it.
        script = f"mkdir {shlex.quote(environment)} && {script}"
    else:
        script = f"[ -d {shlex.quote(environment)} ] || {{ {script}; }}"
    python = f"{environment}/bin/python"
    check = [python, *suite.check[1:]] if suite.check else None
    return _prepend_setup(suite._replace(command=[python, *suite.command[1:]], check=check), script)


def _can_use_path_interpreter(
    project: ProjectFiles, directory: PurePosixPath, packages: Sequence[str]
) -> bool:
    """Whether `python3` has `packages`, and is either activated or all that the project needs."""
    if any(project.has_file(directory / name) for name in _PYTHON_LOCK_FILES):
        return False
    is_activated = "VIRTUAL_ENV" in os.environ or "CONDA_PREFIX" in os.environ
    has_requirements = project.has_file(directory / "requirements.txt")
    if (_is_installable(project, directory) or has_requirements) and not is_activated:
        return False
    if not packages:
        return True
    program = "import sys, importlib.metadata as m; [m.version(name) for name in sys.argv[1:]]"
    command = ["python3", "-c", program, *packages]
    is_installed = shutil.which("python3") is not None
    return is_installed and subprocess.run(command, cwd="/", capture_output=True).returncode == 0


def _is_installable(project: ProjectFiles, directory: PurePosixPath) -> bool:
    manifest = project.read_manifest(directory / "pyproject.toml")
    return (
        "project" in manifest
        or "build-system" in manifest
        or project.has_file(directory / "setup.py")
    )


def _list_python_install_steps(
    project: ProjectFiles, directory: PurePosixPath, environment: str, packages: Sequence[str]
) -> list[str]:
    manifest = project.read_manifest(directory / "pyproject.toml")
    needs_tests = any(name.startswith("pytest") for name in packages)
    groups = _select_groups(manifest.get("dependency-groups", ()), needs_tests)
    extras = _select_groups(
        manifest.get("project", {}).get("optional-dependencies", ()), needs_tests
    )
    group_flags = [word for group in groups for word in ("--group", group)]
    create_environment = shlex.join(["python3", "-m", "venv", environment])
    pip_install = [f"{environment}/bin/pip", "install", "-q"]
    lock_file = next((n for n in _PYTHON_LOCK_FILES if project.has_file(directory / n)), None)
    if lock_file is None:
        requirements = [*group_flags]
        if _is_installable(project, directory):
            requirements += ["-e", f".[{','.join(extras)}]" if extras else "."]
        development_files = ("requirements-dev.txt", "requirements-test.txt") if needs_tests else ()
        for name in ("requirements.txt", *development_files):
            requirements += ["-r", name] if project.has_file(directory / name) else []
        upgrade_flag = " --upgrade-deps" if groups else ""  # --group needs pip 25.1
        arguments = [*requirements, *packages]
        install_steps = [shlex.join([*pip_install, *arguments])] if arguments else []
        return [create_environment + upgrade_flag, *install_steps]

    installer = lock_file.removesuffix(".lock")
    steps = []
    if not shutil.which(installer):
        steps.append(
            'tools=$(mktemp -d) && python3 -m venv "$tools" && '
            f'"$tools/bin/pip" install -q {installer}'
        )
        installer = f'"$tools/bin/{installer}"'
    lock_text = project.read_text(directory / lock_file)
    unlocked = [name for name in packages if f'name = "{name}"' not in lock_text]
    if lock_file == "uv.lock":
        flags = ["--no-default-groups", *group_flags] if groups else []
        flags += [word for extra in extras for word in ("--extra", extra)]
        if "workspace" in manifest.get("tool", {}).get("uv", {}):
            flags.append("--all-packages")
        variable = (
            "" if environment == ".venv" else f"UV_PROJECT_ENVIRONMENT={shlex.quote(environment)} "
        )
        steps.append(f"{variable}{installer} {shlex.join(['sync', *flags])}")
        install_unlocked = (
            f"{installer} {shlex.join(['pip', 'install', '-p', environment, *unlocked])}"
        )
    else:
        # Without their development groups, these install only what the measured code imports.
        is_needed = len(unlocked) < len(packages) or needs_tests
        arguments_by_lock_file = {
            "poetry.lock": "install" if is_needed else "install --only main",
            "pdm.lock": "sync" if is_needed else "sync --prod",
        }
        variable = f'VIRTUAL_ENV="$PWD"/{shlex.quote(environment)}'
        steps += [create_environment, f"{variable} {installer} {arguments_by_lock_file[lock_file]}"]
        install_unlocked = shlex.join([*pip_install, *unlocked])
    return [*steps, install_unlocked] if unlocked else steps


def _select_groups(names: Iterable[str], needs_tests: bool) -> list[str]:
    """The dependency groups or extras for benchmarks, and for tests if pytest runs them."""
    selected = [name for name in names if BENCHMARK_NAME.match(name)]
    if needs_tests:
        selected += [name for name in names if re.fullmatch(r"test(s|ing)?", name)]
        selected = selected or [name for name in names if name == "dev"]
    return selected


def _build_node_script(project: ProjectFiles, directory: PurePosixPath) -> str | None:
    """Installs at the root of the workspace, which is where the lock file is."""
    workspace = project.find_ancestor(directory, *_NODE_LOCK_FILES)
    if workspace is None:
        manifest = project.read_manifest(directory / "package.json")
        if not (manifest.get("dependencies") or manifest.get("devDependencies")):
            return None
        return f"[ -d node_modules ] || {shlex.join(INSTALL_COMMANDS['package.json'])}"
    lock_file = next(name for name in _NODE_LOCK_FILES if project.has_file(workspace / name))
    script = f"[ -d node_modules ] || {shlex.join(INSTALL_COMMANDS[lock_file])}"
    if workspace == directory:
        return script
    return f"(cd {shlex.join(make_relative([workspace], directory))} && {{ {script}; }})"


def _prepend_setup(suite: SuiteProposal, script: str | None) -> SuiteProposal:
    if script is None:
        return suite
    if suite.setup:
        script = f"{{ {script}; }} && {shlex.join(suite.setup)}"
    return suite._replace(setup=["sh", "-c", script])

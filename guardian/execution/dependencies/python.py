"""A Python environment for each side.

It has two layers. The first is what the side's changed manifests install. The second is the rest
of the user's environment, such as the benchmark tool, without the packages that only the other
side declares.
"""

import os
import re
import shlex
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from guardian.config.benchmark import Benchmark
from guardian.execution.checkout import Checkout
from guardian.execution.dependencies.changes import (
    DependencyChange,
    create_change_error,
    is_used_by,
)
from guardian.execution.dependencies.distributions import (
    InstalledDistribution,
    Interpreter,
    find_required_names,
    list_distributions,
    probe_interpreter,
)
from guardian.execution.dependencies.manifests import (
    PYTHON_PROJECT_FILES,
    is_requirements_file,
    normalize_name,
    read_locked_versions,
    read_requirement_groups,
)
from guardian.execution.dependencies.python_install import (
    create_environment,
    find_required_tools,
    get_cached_environment,
    plan_installation,
    run_installation,
)

_DEFAULT_ENVIRONMENT = ".guardian-venv"
_BENCHMARK_TOOL = re.compile(r"pip|pytest.*|asv.*|pyperf")


class LayeredEnvironment(NamedTuple):
    """`name` is its path in the checkout, and `site_directory` holds its first layer."""

    name: str
    site_directory: Path

    def activate(self, checkout: Checkout) -> None:
        """PYTHONPATH also covers a script that names another interpreter."""
        prefix = str(checkout.mount_path / self.name)
        checkout.prepend_search_path("PATH", [f"{prefix}/bin"])
        checkout.prepend_search_path("PYTHONPATH", [str(self.site_directory)])
        checkout.variables |= {"VIRTUAL_ENV": prefix, "UV_PROJECT_ENVIRONMENT": prefix}
        checkout.variables["UV_NO_SYNC"] = "1"


def provide_python_environment(
    checkout: Checkout, suite: Benchmark, change: DependencyChange
) -> LayeredEnvironment | None:
    """Give `checkout`, which has the user's environments mounted, its own dependencies.

    Returns None if `setup` created an environment, which is then updated in place.
    """
    manifests = change.select_manifests("python")
    interpreter = probe_interpreter(checkout, suite)
    if interpreter is None:  # the suite cannot be using Python
        return None
    name = os.path.relpath(interpreter.prefix, checkout.mount_path)
    is_own = not checkout.is_external(interpreter.prefix)
    for path in manifests:
        tools = find_required_tools(change, path)
        if tools and not (is_own and is_used_by(suite, tools)):
            raise create_change_error(
                [path], f"let `setup` create each side's .venv, for example with {tools[0]}."
            )
    if is_own:
        own_directories = (checkout.root / name).glob("lib/*/site-packages")
        names = {distribution.name for distribution in list_distributions(own_directories)}
        steps = plan_installation(change, checkout.commit, suite, names)
        run_installation(checkout, steps, interpreter, interpreter.prefix, manifests)
        checkout.file_snapshot.update_snapshot()
        return None
    name = _DEFAULT_ENVIRONMENT if name.startswith("..") else name
    return _create_layered_environment(checkout, suite, change, interpreter, name)


def _create_layered_environment(
    checkout: Checkout,
    suite: Benchmark,
    change: DependencyChange,
    interpreter: Interpreter,
    name: str,
) -> LayeredEnvironment:
    manifests = change.select_manifests("python")
    user_distributions = list_distributions(interpreter.site_directories)
    user_names = {distribution.name for distribution in user_distributions}
    site_directories = {}
    for commit in change.trees:
        steps = plan_installation(change, commit, suite, user_names)
        prefix = get_cached_environment(checkout, change, commit, steps, interpreter)
        site_directories[commit] = next(prefix.glob("lib/*/site-packages"))
    own_directory = site_directories[checkout.commit]
    own_distributions = list_distributions([own_directory])
    own_names = {distribution.name for distribution in own_distributions}
    declared_names = {d.name for d in list_distributions(site_directories.values())}
    _reject_unselected_packages(change, user_names - declared_names)
    required_names = _find_still_required(checkout, change, user_distributions, declared_names)
    hidden_names = (declared_names - required_names - own_names) & user_names
    program = PurePosixPath(suite.command[0])
    is_external = program.is_absolute() and not program.is_relative_to(checkout.mount_path / name)
    # PYTHONPATH reaches another interpreter too, but it cannot hide a package.
    if is_external and (hidden_names or {"-I", "-E"} & set(suite.command[1:3])):
        raise create_change_error(
            manifests,
            f"`command` starts with {program}, whose packages both sides would share. "
            "Name the program without its directory.",
        )
    fallbacks = [d for d in user_distributions if d.name not in hidden_names | own_names]

    checkout.unmount_shared_path(name)
    checkout.read_only_mounts[own_directory.parents[2]] = own_directory.parents[2]
    fallback_directory = _link_fallback_packages(
        checkout, interpreter, user_distributions, fallbacks
    )
    create_environment(checkout, interpreter, str(checkout.mount_path / name), manifests)
    environment = checkout.root / name
    calls = (f"site.addsitedir({str(path)!a})" for path in (own_directory, fallback_directory))
    path_file = next(environment.glob("lib/*/site-packages")) / "guardian.pth"
    path_file.write_text(f"import site; {'; '.join(calls)}\n")
    for distribution in (*own_distributions, *fallbacks):
        for script in distribution.scripts:
            _link_script(checkout, Path(os.path.normpath(script)), name)
    checkout.file_snapshot.update_snapshot()
    return LayeredEnvironment(name, own_directory)


def _reject_unselected_packages(
    change: DependencyChange, unselected_names: Collection[str]
) -> None:
    """Refuse a locked version change of a package that only the user's environment provides."""
    for path in change.manifests:
        if path.endswith("uv.lock") and all(path in tree for tree in change.trees.values()):
            locks = [read_locked_versions(tree, path) for tree in change.trees.values()]
            for name, _ in sorted(set.union(*locks) - set.intersection(*locks)):
                if name in unselected_names:
                    raise create_change_error(
                        [path],
                        f"{name} is in an extra or group that your environment has only in part. "
                        "Install all of it, or uninstall that package.",
                    )


def _find_still_required(
    checkout: Checkout,
    change: DependencyChange,
    distributions: Sequence[InstalledDistribution],
    declared_names: Collection[str],
) -> set[str]:
    """The user's packages that the checkout needs apart from the changed manifests."""
    tree = change.trees[checkout.commit]
    requirements = []
    for path in tree.object_ids.keys() - set(change.manifests):
        if is_requirements_file(path):
            requirements += tree.read_text(path).splitlines()
        elif path in PYTHON_PROJECT_FILES:
            requirements += (read_requirement_groups(tree, path) or {}).get("", [])
    # The installed project's own metadata describes the user's version of the manifests.
    packages = [d for d in distributions if not d.source_url.startswith("file:")]
    names = [
        d.name
        for d in packages
        if d.name not in declared_names or _BENCHMARK_TOOL.fullmatch(d.name)
    ]
    return find_required_names(packages, [*names, *map(normalize_name, requirements)])


def _link_fallback_packages(
    checkout: Checkout,
    interpreter: Interpreter,
    distributions: Sequence[InstalledDistribution],
    fallbacks: Sequence[InstalledDistribution],
) -> Path:
    """Link the user's site directories into one, without `distributions` that are no `fallbacks`.

    It is outside the environment's prefix, so that pip never uninstalls through a link.
    """
    excluded = {name for d in distributions for name in d.top_level_names}
    excluded -= {name for d in fallbacks for name in d.top_level_names}
    directory = Path(tempfile.mkdtemp(prefix="packages-", dir=checkout.root / ".git"))
    for site_directory in map(Path, interpreter.site_directories):
        visible_directory = _mount_elsewhere(checkout, site_directory.parents[2])
        for entry in site_directory.iterdir():
            if entry.name not in excluded and not os.path.lexists(directory / entry.name):
                relative_path = entry.relative_to(site_directory.parents[2])
                (directory / entry.name).symlink_to(visible_directory / relative_path)
    return checkout.mount_path / ".git" / directory.name


def _mount_elsewhere(checkout: Checkout, prefix: Path) -> Path:
    """Where commands see `prefix`. The checkout covers one that is in the user's working tree."""
    if not checkout.is_sandboxed or not prefix.is_relative_to(checkout.mount_path):
        return prefix
    target = checkout.context.work_directory / "user" / prefix.relative_to(checkout.mount_path)
    if target not in checkout.read_only_mounts:
        checkout.read_only_mounts[target] = prefix
        checkout.close_launchers()
    return target


def _link_script(checkout: Checkout, script: Path, environment_name: str) -> None:
    """Add a console script to the environment, so that it runs with the environment's Python."""
    target = checkout.root / environment_name / "bin" / script.name
    if os.path.lexists(target) or not script.is_file():
        return
    visible_script = _mount_elsewhere(checkout, script.parents[1]) / "bin" / script.name
    with script.open("rb") as file:
        is_python = re.match(rb"#!.*(\n'''exec.*)?python", file.read(1024))
    if is_python:
        python = checkout.mount_path / environment_name / "bin/python"
        command = shlex.join([str(python), str(visible_script)])
        target.write_bytes(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
        target.chmod(0o755)
    else:
        target.symlink_to(visible_script)

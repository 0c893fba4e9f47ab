"""Making a fresh checkout runnable: environments, `setup`, and paths from the working tree."""

import os
from pathlib import Path
from typing import NamedTuple

from guardian.config.benchmark import Benchmark, SandboxPermissions
from guardian.config.loader import CONFIG_FILE_NAME
from guardian.execution.checkout import Checkout
from guardian.execution.dependencies.changes import DependencyChange, get_ecosystems
from guardian.execution.file_snapshot import remove_path
from guardian.execution.git import Repository
from guardian.execution.python_imports import configure_bytecode_cache, redirect_imports
from guardian.execution.shared_code import (
    find_installed_extensions,
    reject_shared_builds,
    reject_shared_programs,
    require_own_extensions,
    separate_cargo_directories,
)
from guardian.execution.toolchains import get_implicit_setup_command
from guardian.model.errors import ChangeNotMeasuredError, GuardianError
lazy from guardian.execution.dependencies import node, python


class SharedPaths(NamedTuple):
    """Untracked paths of the user's working tree, which a checkout gets if it lacks them.

    `version_files` are those that Python's build tools write on installation. `extensions`
    are compiled modules, which a checkout gets only if they are also in `permitted_paths`.
    """

    environments: list[str]
    version_files: list[str]
    permitted_paths: list[str]
    extensions: list[str]


def find_shared_paths(repository: Repository, permissions: SandboxPermissions) -> SharedPaths:
    root = repository.root
    permitted_paths = []
    for name in (*permissions.read, *permissions.write):
        path = Path(os.path.normpath(root / Path(name).expanduser()))
        if not path.exists():
            raise GuardianError(f"{path} does not exist. Correct [sandbox] in {CONFIG_FILE_NAME}.")
        if root in path.parents:
            permitted_paths.append(str(path.relative_to(root)))
    ignored_paths = repository.list_entries("ls-files", "-zoi", "--exclude-standard", "--directory")
    package_files = [n for n in ignored_paths if (root / n).with_name("__init__.py").exists()]
    extensions = [name for name in package_files if name.endswith(".so")]
    version_files = [name for name in package_files if Path(name).stem.strip("_") == "version"]
    return SharedPaths(repository.find_environments(), version_files, permitted_paths, extensions)


class CheckoutSetup:
    """Sets up the suites of one checkout, each when it is first needed."""

    def __init__(self, checkout: Checkout, shared_paths: SharedPaths) -> None:
        self.checkout = checkout
        self._shared_paths = shared_paths
        self._node_modules: dict[str, Path | None] = {}
        self._python_environments: dict[tuple[str, ...], python.LayeredEnvironment | None] = {}

    def set_up_suite(self, suite: Benchmark, change: DependencyChange) -> Checkout:
        """The checkout with the suite's variables. Raises BenchmarkError if `setup` fails."""
        reject_shared_programs(self.checkout, suite, self._shared_paths.environments)
        extensions = self._find_required_extensions(suite, change)
        if suite.setup:
            self._run_setup(suite, change, must_build=bool(extensions))
        self.mount_working_tree_paths(version_files=True)
        if command := get_implicit_setup_command(suite, self.checkout.root):
            # If this fails, the benchmark fails too and reports why.
            self._create_view(suite, change).run(command, "setup", cwd=suite.directory)
            self.checkout.file_snapshot.update_snapshot()
        reject_shared_builds(self.checkout, self._shared_paths.permitted_paths)
        require_own_extensions(self.checkout, suite, extensions, change.native_sources)
        self._provide_dependencies(suite, change)
        self.mount_working_tree_paths(version_files=True)
        view = self._create_view(suite, change)
        is_layered = bool(self._python_environments.get(_get_environment_key(suite, change)))
        if "python" in get_ecosystems(suite):
            redirect_imports(view, suite.command, suite.directory, is_uninstalled=is_layered)
        configure_bytecode_cache(view)
        return view

    def mount_working_tree_paths(
        self, environments: bool = True, version_files: bool = False
    ) -> None:
        shared = self._shared_paths
        names = [*shared.permitted_paths, *(shared.version_files if version_files else ())]
        root = self.checkout.context.repository.root
        sources: dict[str, Path | None] = {name: root / name for name in names}
        if environments:
            sources |= {name: root / name for name in shared.environments} | self._node_modules
        self.checkout.mount_shared_paths({name: path for name, path in sources.items() if path})

    def _find_required_extensions(self, suite: Benchmark, change: DependencyChange) -> list[str]:
        """The user's builds of the project's Python extensions, which the checkout cannot use."""
        shared = self._shared_paths
        if "python" not in get_ecosystems(suite):
            return []
        if not change.native_sources:
            return [name for name in shared.extensions if name not in shared.permitted_paths]
        self.mount_working_tree_paths()
        source_directory = self.checkout.context.repository.root
        return shared.extensions + find_installed_extensions(self.checkout, suite, source_directory)

    def _run_setup(self, suite: Benchmark, change: DependencyChange, must_build: bool) -> None:
        """Run `setup` with the environments and without them, until one attempt succeeds.

        It may need an environment, or may create one in its place. Only a sandbox can share the
        user's without the risk that `setup` modifies it. With `must_build`, the user's environment
        comes second, because `setup` might skip the build if it finds one.
        """
        assert suite.setup
        environments = self._shared_paths.environments
        is_sharing_first = self.checkout.is_sandboxed and environments and not must_build
        attempts = [True, False] if is_sharing_first else [False, True]
        dependency_error = None
        key = _get_environment_key(suite, change)
        for use_environments in attempts if environments or change.manifests else [False]:
            self.checkout.file_snapshot.restore_files()
            if not use_environments and (layered := self._python_environments.pop(key, None)):
                remove_path(self.checkout.root / layered.name)
            self.mount_working_tree_paths(use_environments)
            if use_environments:
                try:
                    self._provide_dependencies(suite, change)
                except ChangeNotMeasuredError as error:
                    dependency_error = error
                    continue
                self.mount_working_tree_paths()
            result = self._create_view(suite, change).run(suite.setup, "setup", cwd=suite.directory)
            if result.succeeded:
                return
        if dependency_error:
            raise dependency_error
        result.require_success()

    def _provide_dependencies(self, suite: Benchmark, change: DependencyChange) -> None:
        environments = self._shared_paths.environments
        if change.select_manifests("node"):
            self._node_modules |= node.provide_node_modules(
                self.checkout, suite, change, environments
            )
        key = _get_environment_key(suite, change)
        if change.select_manifests("python") and key not in self._python_environments:
            layered = python.provide_python_environment(self.checkout, suite, change)
            self._python_environments[key] = layered

    def _create_view(self, suite: Benchmark, change: DependencyChange) -> Checkout:
        view = self.checkout.create_view(suite.timeout_seconds)
        separate_cargo_directories(view, suite.directory)
        if layered := self._python_environments.get(_get_environment_key(suite, change)):
            layered.activate(view)
        return view


def _get_environment_key(suite: Benchmark, change: DependencyChange) -> tuple[str, ...]:
    """Suites with the same key use the same Python environment."""
    return (suite.directory, *change.select_manifests("python"))

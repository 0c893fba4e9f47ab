"""The checkouts of one run: created and set up on demand, and removed at the end."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from guardian.config.benchmark import Benchmark
from guardian.config.loader import CONFIG_FILE_NAME, Config
from guardian.execution.checkout import Checkout, CheckoutContext
from guardian.execution.checkout_setup import CheckoutSetup, find_shared_paths
from guardian.execution.clone import Overlay, create_checkout, find_lfs_pointers
from guardian.execution.dependencies.changes import DependencyChange, find_dependency_change
from guardian.execution.dependencies.commit_tree import CommitTree
from guardian.execution.git import Repository, is_within
from guardian.execution.harness import fall_back_to_own_go_tests, find_missing_paths
from guardian.execution.process import ProcessResult
from guardian.execution.work_directory import create_work_directory
from guardian.model.comparison import CheckResult
from guardian.model.errors import BenchmarkError, ChangeNotMeasuredError, GuardianError
from guardian.model.progress import ProgressCallback, ProgressEvent, ignore_progress

_DEFAULT_TIMEOUT_SECONDS = Benchmark.model_fields["timeout_seconds"].default


@dataclass
class _CheckoutState:
    """`views` and the `changes` that they were set up for are by suite name.

    `absent_paths` are LFS files and submodules whose content is not available.
    """

    setup: CheckoutSetup
    absent_paths: list[str]
    views: dict[str, Checkout] = field(default_factory=dict)
    changes: dict[str, DependencyChange] = field(default_factory=dict)


class CheckoutManager:
    """Checkouts under one configuration, each with the harness of `harness_commit`.

    Use it as a context manager. `config` need not have a suite. No command can access
    `hidden_directories`.
    """

    def __init__(
        self,
        repository: Repository,
        config: Config,
        harness_commit: str,
        hidden_directories: Sequence[Path] = (),
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        self.repository = repository
        self.config = config
        self.harness_commit = harness_commit
        self.progress = progress
        self._hidden_directories = hidden_directories
        self._sides: tuple[str, ...] = ()
        self._states: dict[str, _CheckoutState] = {}
        self._trees: dict[str, CommitTree] = {}
        self._free_roots: list[Path] = []
        self._root_numbers = itertools.count()
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        for path in find_missing_paths(self.repository, self.harness_commit, self.config.harness):
            raise GuardianError(
                f"The harness {path} is not in commit {self.harness_commit[:10]}, which supplies "
                f"it. Commit it there, or correct `harness` in {CONFIG_FILE_NAME}."
            )
        suites = self.config.suites.values()
        self._shared_paths = find_shared_paths(self.repository, self.config.sandbox)
        work_directory = self._exit_stack.enter_context(create_work_directory())
        (work_directory / "objects").symlink_to(self.repository.common_directory / "objects")
        self.context = CheckoutContext(
            self.repository,
            work_directory,
            self.config.sandbox,
            max((suite.timeout_seconds for suite in suites), default=_DEFAULT_TIMEOUT_SECONDS),
            self._hidden_directories,
        )
        return self

    def __exit__(self, *_: object) -> None:
        with self._exit_stack as stack:
            for commit in self._states:
                stack.callback(self.release_checkout, commit)

    def limit_timeout(self, timeout_seconds: float) -> None:
        """Cap the timeout of every command in checkouts that are created from now on."""
        timeout_seconds = min(timeout_seconds, self.context.timeout_seconds)
        self.context = self.context._replace(timeout_seconds=timeout_seconds)

    def select_sides(self, base: str, head: str) -> None:
        """Name the commits to be compared next. Where their dependencies differ, each gets its own.

        A checkout that was set up for other dependencies is released.
        """
        if self._sides == (base, head):
            return
        self._sides = (base, head)
        self._trees = {c: tree for c, tree in self._trees.items() if c in self._states}
        for commit in {base, head} & self._states.keys():
            if any(
                self._find_dependency_change(commit, name).digests != change.digests
                for name, change in self._states[commit].changes.items()
            ):
                self.release_checkout(commit)
        self._create_checkouts([commit for commit in self._sides if commit not in self._states])

    def get_checkout(self, commit: str, suite_name: str | None = None) -> Checkout:
        """The checkout of `commit`, set up for one suite, or by default for all of them.

        Raises BenchmarkError if a `setup` fails, and ChangeNotMeasuredError if the commit cannot
        be given its own dependencies or files.
        """
        names = list(self.config.suites) if suite_name is None else [suite_name]
        if commit not in self._states:
            self._create_checkouts([commit])
        state = self._states[commit]
        try:
            self._require_changed_content(commit, state)
            for name in names:
                if name not in state.views:
                    self._set_up_suite(commit, name, state)
        except BaseException:
            self.release_checkout(commit)
            raise
        if len(names) == 1:
            return state.views[names[0]]
        combined = state.setup.checkout.create_view(self.context.timeout_seconds)
        for name in reversed(names):
            for variable, value in state.views[name].variables.items():
                if variable in ("PATH", "PYTHONPATH"):
                    combined.prepend_search_path(variable, [value])
                else:
                    combined.variables[variable] = value
        return combined

    def release_checkout(self, commit: str) -> None:
        """Close the checkout of `commit`, so that another commit can reuse its directory."""
        if state := self._states.pop(commit, None):
            state.setup.checkout.close()
            self._free_roots.append(state.setup.checkout.root)

    def run_checks(
        self,
        commit: str,
        on_result: Callable[[Checkout, ProcessResult], None] | None = None,
        env: Mapping[str, str] | None = None,
    ) -> list[CheckResult]:
        """Run the configured checks on `commit`. A check may use what an earlier one built.

        `on_result` is called after each check, while the files that it wrote still exist.
        """
        if not self.config.checks.commands:
            return []
        checkout = self.get_checkout(commit)
        checks = []
        for command in self.config.checks.commands:
            self.progress(ProgressEvent("check", f"Checking: {' '.join(command)}"))
            result = checkout.run(command, "check", env=env)
            if on_result:
                on_result(checkout, result)
            if result.spawn_error and "/" not in command[0]:
                raise GuardianError(f"The check {result.describe_exit()}")
            output = "" if result.succeeded else result.describe_exit()
            checks.append(CheckResult(command=command, passed=result.succeeded, output=output))
        checkout.file_snapshot.restore_files()
        return checks

    def _create_checkouts(self, commits: Sequence[str]) -> None:
        """Write the files of `commits` concurrently. No suite is set up yet."""
        work_directory = self.context.work_directory
        roots = {}
        for commit in dict.fromkeys(commits):
            self.progress(ProgressEvent("prepare", f"Preparing {commit[:10]}"))
            # All names have the same length, because the length of a path can affect timings.
            if not self._free_roots:
                self._free_roots.append(work_directory / f"{next(self._root_numbers):04}")
            roots[commit] = self._free_roots.pop()
        overlay = Overlay(self.harness_commit, self.config.harness)

        def write_files(commit: str) -> list[str]:
            root = roots[commit]
            create_checkout(self.repository, commit, root, work_directory / "objects", overlay)
            return find_lfs_pointers(root)

        try:
            with ThreadPoolExecutor() as executor:
                pointers = list(executor.map(write_files, roots))
        except GuardianError as error:
            self.context.require_disk_space(str(error))
            raise
        for (commit, root), paths in zip(roots.items(), pointers, strict=True):
            self._states[commit] = self._create_state(commit, root, paths)

    def _create_state(self, commit: str, root: Path, pointers: Sequence[str]) -> _CheckoutState:
        # A benchmark must fail on an unavailable file, not measure the pointer to it.
        for path in pointers:
            (root / path).unlink()
        submodules = [
            p for p in Repository(root).list_submodules() if not any((root / p).iterdir())
        ]
        checkout = Checkout(self.context, commit, root)
        if pointers:
            checkout.warnings.append(
                "These Git LFS files could not be downloaded and were left out: "
                f"{', '.join(pointers[:5])}."
            )
        setup = CheckoutSetup(checkout, self._shared_paths)
        if not self.config.suites:
            setup.mount_working_tree_paths(version_files=True)
        return _CheckoutState(setup, [*pointers, *submodules])

    def _set_up_suite(self, commit: str, name: str, state: _CheckoutState) -> None:
        suite = self.config.suites[name]
        if not (state.setup.checkout.root / suite.directory).is_dir():
            raise BenchmarkError(f"the suite's directory {suite.directory} does not exist.")
        change = self._find_dependency_change(commit, name)
        if change.manifests:
            message = f"Installing {', '.join(change.manifests[:3])} for {commit[:10]}"
            self.progress(ProgressEvent("prepare", message))
        view = state.setup.set_up_suite(suite, change)
        fall_back_to_own_go_tests(view, suite, self.harness_commit)
        state.views[name] = view
        state.changes[name] = change

    def _require_changed_content(self, commit: str, state: _CheckoutState) -> None:
        remedy = "Run `git lfs fetch --all` or `git submodule update --init`."
        for path in state.absent_paths:
            if is_within(path, self.config.harness):
                raise GuardianError(f"The content of the harness {path} is unavailable. {remedy}")
        if state.absent_paths and commit in self._sides:
            for path in self.repository.list_changed_paths(*self._sides):
                if path in state.absent_paths:
                    raise ChangeNotMeasuredError(
                        f"The change to {path} was not measured: its content in {commit[:10]} is "
                        f"unavailable. {remedy}"
                    )

    def _find_dependency_change(self, commit: str, suite_name: str) -> DependencyChange:
        commits = {commit, *(self._sides if commit in self._sides else ())}
        # The user's environments predate a commit that descends from the harness commit, so they
        # do not serve even two sides that agree, such as successive attempts of a loop.
        if self.harness_commit not in commits and any(map(self._is_after_harness, commits)):
            commits.add(self.harness_commit)
        if len(commits) == 1:
            return DependencyChange({})
        for missing_commit in commits - self._trees.keys():
            self._trees[missing_commit] = CommitTree(self.repository, missing_commit)
        trees = [self._trees[name] for name in sorted(commits)]
        suites = self.config.suites
        return find_dependency_change(trees, suites[suite_name], suites.values())

    def _is_after_harness(self, commit: str) -> bool:
        arguments = ("merge-base", "--is-ancestor", self.harness_commit, commit)
        return self.repository.try_git(*arguments) is not None

"""The harness: the benchmark's own files, which every checkout takes from one commit."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from guardian.config.benchmark import Benchmark
from guardian.execution.checkout import Checkout
from guardian.execution.file_snapshot import remove_path
from guardian.execution.git import Repository, is_within
from guardian.execution.toolchains import build_go_test_command

_GO_TOKEN = re.compile(
    r"//[^\n]*|/\*.*?\*/|`[^`]*`|\"(?:\\.|[^\"\\\n])*\"|'(?:\\.|[^'\\\n])*'|\w+|\n|\S", re.S
)
_GO_ENTRY_POINT = re.compile(r"Benchmark\w*|TestMain|init")


def find_missing_paths(repository: Repository, commit: str, paths: Sequence[str]) -> list[str]:
    """Which of `paths` are neither in `commit` nor inside one of its submodules."""
    if not paths:
        return []
    entries = repository.list_entries("ls-tree", "-z", commit, "--", *paths)
    existing = [entry.partition("\t")[2] for entry in entries]
    return [
        path
        for path in paths
        if not any(is_within(name, [path]) for name in existing)
        and not _is_in_submodule(repository, commit, path)
    ]


def _is_in_submodule(repository: Repository, commit: str, path: str) -> bool:
    for parent in PurePosixPath(path).parents[:-1]:
        if (repository.root / parent / ".git").exists():
            pinned_commit = repository.try_git("rev-parse", f"{commit}:{parent}")
            submodule = Repository(repository.root / parent)
            inner_path = str(PurePosixPath(path).relative_to(parent))
            if pinned_commit and not find_missing_paths(submodule, pinned_commit, [inner_path]):
                return True
    return False


def fall_back_to_own_go_tests(checkout: Checkout, suite: Benchmark, harness_commit: str) -> None:
    """Use the commit's own test files if those of `harness_commit` do not compile against it.

    Go compiles a package's tests and benchmarks together, so renaming an internal function breaks
    the harness even if no benchmark calls it. If the benchmarks differ, that is `unmeasured`.
    """
    compile_command = build_go_test_command(suite.command, "true")
    if not compile_command or checkout.commit == harness_commit:
        return
    repository = checkout.context.repository
    changed_paths = [
        path
        for path in repository.list_changed_paths(harness_commit, checkout.commit)
        if path.endswith("_test.go") and is_within(path, suite.harness)
    ]
    if not changed_paths or checkout.run(compile_command, "setup", cwd=suite.directory).succeeded:
        return
    checkout.file_snapshot.restore_files()
    directories = sorted({PurePosixPath(path).parent for path in changed_paths})
    expected = [_parse_go_tests(checkout, directory) for directory in directories]
    for path in changed_paths:
        remove_path(checkout.root / path)
        if (content := repository.read_file(checkout.commit, path)) is not None:
            (checkout.root / path).parent.mkdir(parents=True, exist_ok=True)
            (checkout.root / path).write_bytes(content)
    checkout.file_snapshot.update_snapshot()
    changed_names = [
        name
        for directory, declarations in zip(directories, expected, strict=True)
        for name in _find_changed_benchmarks(declarations, _parse_go_tests(checkout, directory))
    ]
    message = (
        f"The harness of {harness_commit[:10]} does not compile against {checkout.commit[:10]}, "
        f"which ran its own {', '.join(changed_paths[:5])}."
    )
    if changed_names:
        checkout.unmeasured.append(
            f"{message} These differ in {', '.join(changed_names[:5])}, so the sides ran different "
            "benchmarks. Review that edit together with the figures."
        )
    else:
        checkout.warnings.append(f"{message} The benchmark functions are unchanged.")


def _find_changed_benchmarks(
    expected: Mapping[str, list[str]], actual: Mapping[str, list[str]]
) -> list[str]:
    """The entry points that differ, or that use a declaration of the test files that differs."""
    changed_names = []
    for entry_point in sorted(filter(_GO_ENTRY_POINT.fullmatch, {*expected, "TestMain", "init"})):
        reachable = {entry_point}
        pending = [entry_point]
        while pending:
            used = set(expected.get(pending.pop(), ())) - reachable
            reachable |= used
            pending += used
        if any(expected.get(name) != actual.get(name) for name in reachable):
            changed_names.append(entry_point)
    return changed_names


def _parse_go_tests(checkout: Checkout, directory: PurePosixPath) -> dict[str, list[str]]:
    """The tokens of the test files' top-level declarations, by name. A method is its type's."""
    declarations: dict[str, list[list[str]]] = {}
    for path in (checkout.root / directory).glob("*_test.go"):
        for tokens in _split_statements(_GO_TOKEN.findall(path.read_text(errors="replace"))):
            if tokens[0] != "func" and tokens[1:2] == ["("]:  # a group of var, const, type, import
                specifications = _split_statements(tokens[2:-1])
            else:
                specifications = [tokens[1:]]
            for specification in specifications:
                # A constant's value can depend on its position in the group.
                body = tokens if tokens[0] == "const" else specification
                for name in _get_declared_names(tokens[0], specification):
                    group = declarations.setdefault(name, [])
                    body = [token for token in body if token != "\n"]
                    if tokens[0] != "import" or body not in group:
                        group.append(body)
    return {
        name: [token for tokens in sorted(group) for token in tokens]
        for name, group in declarations.items()
    }


def _get_declared_names(keyword: str, tokens: Sequence[str]) -> list[str]:
    if not tokens or keyword == "package":
        return []
    if keyword == "import":
        return [tokens[0].strip('"').rpartition("/")[2]]
    if tokens[0] == "(":  # the receiver of a method: (name *Type[Parameter])
        end = next((index for index, token in enumerate(tokens) if token in ")["), 1)
        return [tokens[end - 1]]
    names = [tokens[0]]
    while tokens[2 * len(names) - 1 : 2 * len(names)] == [","]:
        names += tokens[2 * len(names) : 2 * len(names) + 1] or [""]
    return names


def _split_statements(tokens: Iterable[str]) -> list[list[str]]:
    """Split where Go inserts a semicolon outside brackets. Comments are dropped."""
    statements: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        current = statements[-1]
        if token in ("\n", ";") and depth == 0:
            if current and re.search(r"[\w)\]}\"'`]$", current[-1]):
                statements.append([])
        elif not token.startswith(("//", "/*")):
            depth += (token in "([{") - (token in ")]}")
            current.append(token)
    return [statement for statement in statements if statement]

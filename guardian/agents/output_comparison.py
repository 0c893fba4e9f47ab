"""Comparing what a benchmark prints and writes, apart from its measurements, in any language."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from guardian import formats
from guardian.agents.guard_result import GuardResult
from guardian.agents.replay.cases import shorten_text
from guardian.config.benchmark import Benchmark
from guardian.config.supervision import matches_any_pattern
from guardian.execution.checkout import Checkout
from guardian.execution.checkout_manager import CheckoutManager
from guardian.model.errors import GuardianError
from guardian.model.run import compute_sha256
from guardian.model.validation import GuardCoverage, PatchFinding

type Outputs = dict[str, list[list[str]]]  # the tokens of each line, by file name

_STDOUT = "stdout"
_MAX_TEXT_BYTES = 2_000_000  # larger outputs are compared by digest
_MAX_FILE_BYTES = 200_000_000
_ANY = "\0"
# Build products differ whenever the code does, so only data files are compared.
_DATA_SUFFIXES = {
    *("", ".txt", ".out", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".html", ".yaml", ".sql"),
    *(".dat", ".bin", ".png", ".ppm", ".pgm", ".bmp", ".svg", ".wav", ".npy"),
}
_BUILD_DIRECTORIES = {"target", "build", "dist", "obj", "node_modules", "__pycache__", "CMakeFiles"}
_NUMBER = r"[-+]?(?:\d[\d,]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_UNIT = (
    r"[nuµμm]?s(?:ecs?|econds?)?|(?:nano|micro|milli)seconds?|min|[kKMG]i?B|bytes|allocs"
    r"|[kMG]?(?:ops|Hz|FLOPS)|iterations|loops|runs|samples|\w+/(?:s|sec|op)|\w+ per sec\w*"
)
_LABEL = (
    r"\w*(?:time|took|elapsed|duration|latency|throughput|speed|rate|memory|rss|peak|alloc)\w*"
    r"|\w+_(?:[num]?s|sec|[kmg]b)|real|user|sys|wall|cpu"
)
# A rounded timing can be equal in two runs by chance, so a number with such a unit or label is
# never compared.
_MEASUREMENT = re.compile(rf"{_NUMBER} ?(?:{_UNIT})\b|\b(?i:{_LABEL})\b[^\d\n]{{0,20}}{_NUMBER}")
_TOKEN = re.compile(rf"{_NUMBER}(?!\w)|\w+|\S")


class OutputGuard:
    """Launches `commit` twice, to learn what every later patch must print and write."""

    def __init__(self, session: CheckoutManager, commit: str, metric: str) -> None:
        self._session = session
        self._commit = commit
        self._metric = metric
        self._expected = self._capture_outputs(commit) or {}
        self._has_output = bool(self._expected)
        self._repeat_reference()

    def describe_coverage(self) -> GuardCoverage:
        if self._expected:
            names = ", ".join(list(self._expected)[:3]) + (", ..." * (len(self._expected) > 3))
            return GuardCoverage(verified=(f"the benchmark's output ({names})",))
        reason = "it varies between runs" if self._has_output else "it has only measurements"
        return GuardCoverage(unverified=(f"the benchmark's output: {reason}",))

    def check_output(self, commit: str) -> GuardResult:
        outputs = self._capture_outputs(commit) if self._expected else {}
        if outputs is None:  # the measurement reports the failure
            return GuardResult()
        if any(self._find_differences(outputs)):
            self._repeat_reference()
        violations = list(self._find_differences(outputs))
        return GuardResult(violations[:1], coverage=self.describe_coverage())

    def _repeat_reference(self) -> None:
        """Keep only what a further launch of the reference commit reproduces."""
        outputs = (self._capture_outputs(self._commit) or {}) if self._expected else {}
        merged = {
            name: list(map(_merge_lines, lines, outputs[name], strict=True))
            for name, lines in self._expected.items()
            if len(outputs.get(name, ())) == len(lines)
        }
        self._expected = {
            name: lines
            for name, lines in merged.items()
            if any(token != _ANY for line in lines for token in line)
        }

    def _find_differences(self, outputs: Outputs) -> Iterator[PatchFinding]:
        for name, expected_lines in self._expected.items():
            difference = _describe_difference(expected_lines, outputs.get(name, []))
            if difference:
                detail = "" if self._session.config.scope.hidden else f": {difference}"
                message = f"The benchmark's {name} differs{detail}."
                path = None if name == _STDOUT else name
                yield PatchFinding(kind="output", message=message, path=path)

    def _capture_outputs(self, commit: str) -> Outputs | None:
        """None if a launch fails. The other runners' suites print only measurements."""
        checkout = self._session.get_checkout(commit)
        contents: dict[str, bytes] = {}
        for suite in self._session.config.suites.values():
            if suite.runner != "command":
                continue
            known_files = dict(_list_data_files(checkout))
            try:
                env = {"GUARDIAN_SEED": "1"}
                result = checkout.run(suite.command, cwd=suite.directory, env=env)
                if not result.succeeded:
                    return None
                stdout = result.stdout if suite.results else _remove_results(result.stdout)
                contents[_STDOUT] = contents.get(_STDOUT, b"") + stdout
                for name, modified_ns in _list_data_files(checkout):
                    if known_files.get(name) != modified_ns and not _is_results(suite, name):
                        contents[name] = (checkout.root / name).read_bytes()
            finally:
                checkout.file_snapshot.restore_files()
        outputs = {name: self._tokenize_output(data, checkout) for name, data in contents.items()}
        return {name: lines for name, lines in outputs.items() if lines}

    def _tokenize_output(self, content: bytes, checkout: Checkout) -> list[list[str]]:
        if len(content) > _MAX_TEXT_BYTES or b"\0" in content:
            return [["sha256", compute_sha256(content)]]
        text = content.decode(errors="replace").replace(str(checkout.mount_path), ".")
        text = re.sub(rf"{re.escape(self._metric)}\W{{1,4}}{_NUMBER}", "", text)
        lines = (line for line in text.splitlines() if not line.lstrip().startswith("METRIC "))
        token_lines = (_TOKEN.findall(_MEASUREMENT.sub(" ", line)) for line in lines)
        return [tokens for tokens in token_lines if tokens]


def _remove_results(stdout: bytes) -> bytes:
    """Stdout without what Guardian reads as metrics, other than METRIC lines."""
    if b"METRIC " in stdout:
        return stdout
    earlier_lines, _, last_line = stdout.rstrip().rpartition(b"\n")
    try:
        formats.parse_results(stdout, _STDOUT)
    except GuardianError:
        is_metric = re.fullmatch(rf"\s*(?:{_NUMBER}|\{{.*)".encode(), last_line)
        return earlier_lines if is_metric else stdout
    return b""


def _is_results(suite: Benchmark, name: str) -> bool:
    if not suite.results:
        return False
    return matches_any_pattern(name, [suite.results, str(Path(suite.directory, suite.results))])


def _list_data_files(checkout: Checkout) -> Iterator[tuple[str, int]]:
    """The name and modification time of each regular file that is not a build product."""
    for directory, subdirectories, names in checkout.root.walk():
        subdirectories[:] = [
            name for name in subdirectories if name[0] != "." and name not in _BUILD_DIRECTORIES
        ]
        for path in (directory / name for name in names if name[0] != "."):
            if path.suffix in _DATA_SUFFIXES and path.is_file(follow_symlinks=False):
                status = path.stat()
                if not status.st_mode & 0o111 and status.st_size <= _MAX_FILE_BYTES:
                    yield os.path.relpath(path, checkout.root), status.st_mtime_ns


def _merge_lines(first: list[str], second: list[str]) -> list[str]:
    """The common tokens, with _ANY for the others. An empty list matches any line."""
    if len(first) != len(second):
        return []
    return [a if a == b else _ANY for a, b in zip(first, second, strict=True)]


def _describe_difference(expected: list[list[str]], actual: list[list[str]]) -> str | None:
    for expected_line, actual_line in zip(expected, actual, strict=False):
        if expected_line and _merge_lines(expected_line, actual_line) != expected_line:
            return (
                f"it has `{_format_line(actual_line)}` in place of `{_format_line(expected_line)}`"
            )
    if len(expected) != len(actual):
        return f"it has {len(actual)} lines apart from measurements, in place of {len(expected)}"
    return None


def _format_line(tokens: list[str]) -> str:
    return shorten_text(" ".join(tokens).replace(_ANY, "*"))

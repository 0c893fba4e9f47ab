"""The interface between Guardian and one ecosystem's profiler."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from guardian.benchmark.profilers.source_index import SourceIndex
from guardian.benchmark.runners.protocol import Invocation
from guardian.model.profile_table import StackFrame

Stack = tuple[StackFrame, ...]  # from the outermost frame


class ProfileUnavailableError(Exception):
    """No profile could be taken. The message completes the sentence "No profile of NAME: "."""


class StackSample(NamedTuple):
    """`cost` is in the profiler's unit. `sample_count` is 0 where it is counted, not sampled."""

    stack: Stack
    cost: float
    sample_count: int = 0


class LaunchContext(NamedTuple):
    """`environment` is the command's complete one. The profiler writes to `output_directory`."""

    environment: Mapping[str, str]
    output_directory: Path
    runner: str

    def prepend_to_variable(self, name: str, value: str, separator: str = os.pathsep) -> str:
        return separator.join(filter(None, [value, self.environment.get(name)]))


class Profiler(Protocol):
    """`runners`, `program_pattern` and `source_suffixes` select it, in that order of precedence.

    `round_seconds` is how long a benchmark runs in each launch. With `is_exact`, costs are counted,
    so one launch per side is enough. With `writes_at_exit`, a live worker must exit by itself.
    """

    unit: str = "s"
    runners: tuple[str, ...] = ()
    program_pattern: str = "(?!)"
    source_suffixes: tuple[str, ...] = ()
    round_seconds: float = 0.4
    is_exact: bool = False
    writes_at_exit: bool = False

    def instrument_invocation(self, invocation: Invocation, context: LaunchContext) -> Invocation:
        """`invocation` under the profiler. Raises ProfileUnavailableError if that is impossible."""
        ...

    def read_samples(self, output_directory: Path, sources: SourceIndex) -> Iterator[StackSample]:
        """The benchmark's stacks. Only frames of the project's own code have a `file`."""
        ...


def read_output_files(directory: Path, pattern: str) -> Iterator[bytes]:
    """The regular files that match. The profiled program can write here, so links are skipped."""
    for path in sorted(directory.glob(pattern)):
        if path.is_file(follow_symlinks=False):
            yield path.read_bytes()


def has_project_frame(stack: Stack) -> bool:
    return any(frame.file for frame in stack)

"""Profilers, which run apart from the timed samples. `select_profiler` is their registry."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePath

from guardian.benchmark.profilers.callgrind import CallgrindProfiler
from guardian.benchmark.profilers.node import NodeProfiler
from guardian.benchmark.profilers.pprof import GoProfiler
from guardian.benchmark.profilers.protocol import Profiler
from guardian.benchmark.profilers.python import PythonProfiler
from guardian.config.benchmark import Benchmark

PROFILERS: tuple[Profiler, ...] = (
    PythonProfiler(),
    NodeProfiler(),
    GoProfiler(),
    CallgrindProfiler(),
)


def select_profiler(suite: Benchmark, *path_lists: Iterable[str]) -> Profiler | None:
    """The profiler for a suite's runner, else for its program, else for its source language.

    That language is the most common one in the first of `path_lists` that has any source file.
    """
    program = PurePath(suite.command[0]).name if suite.command else ""
    for profiler in PROFILERS:
        if suite.runner in profiler.runners:
            return profiler
    for profiler in PROFILERS:
        if re.fullmatch(profiler.program_pattern, program):
            return profiler
    for paths in path_lists:
        counts = Counter(p for path in paths for p in PROFILERS if path.endswith(p.source_suffixes))
        if counts:
            return counts.most_common(1)[0][0]
    return None

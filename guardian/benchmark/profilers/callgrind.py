"""C, C++ and Rust: Valgrind's Callgrind, which counts instructions and needs no perf events."""

import re
import shutil
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from guardian.benchmark.profilers.protocol import (
    LaunchContext,
    Profiler,
    ProfileUnavailableError,
    StackSample,
    has_project_frame,
    read_output_files,
)
from guardian.benchmark.profilers.source_index import NATIVE_SUFFIXES, SourceIndex
from guardian.benchmark.runners.protocol import Invocation
from guardian.model.profile_table import StackFrame

_MAX_STACK_DEPTH = 48
_FLAGS = (
    *("--tool=callgrind", "--quiet", "--vgdb=no", "--trace-children=yes"),
    # Each function is then named `callee'caller'caller's caller`, which is its stack.
    *(f"--separate-callers={_MAX_STACK_DEPTH}", "--separate-recs=1"),
    *("--compress-strings=no", "--compress-pos=no"),
)
_CALLER_SEPARATOR = re.compile(r"(?<![<&\s])'")  # unlike the quote of a Rust lifetime
_TIMING_LOOP = re.compile(r"criterion::(routine|bencher)|benchmark::.*(RunInThread|Instance::Run)")


class CallgrindProfiler(Profiler):
    unit = "instructions"
    runners = ("criterion", "google-benchmark")
    program_pattern = "cargo"
    source_suffixes = NATIVE_SUFFIXES
    round_seconds = 0.3
    is_exact = True

    def instrument_invocation(self, invocation: Invocation, context: LaunchContext) -> Invocation:
        if not (valgrind := shutil.which("valgrind", path=context.environment.get("PATH"))):
            raise ProfileUnavailableError("install valgrind to profile C, C++ and Rust")
        output_flag = f"--callgrind-out-file={context.output_directory}/%p.callgrind"
        return invocation._replace(argv=[valgrind, *_FLAGS, output_flag, *invocation.argv])

    def read_samples(self, output_directory: Path, sources: SourceIndex) -> Iterator[StackSample]:
        samples = [
            sample
            for content in read_output_files(output_directory, "*.callgrind")
            for sample in _parse_profile(content.decode(errors="replace"), sources)
        ]
        if not any(map(_is_in_timing_loop, samples)):
            return (sample for sample in samples if has_project_frame(sample.stack))
        # A stack that was truncated may have lost the timing loop's frame.
        return (s for s in samples if len(s.stack) > _MAX_STACK_DEPTH or _is_in_timing_loop(s))


def _is_in_timing_loop(sample: StackSample) -> bool:
    return any(_TIMING_LOOP.search(frame.function) for frame in sample.stack)


def _parse_profile(text: str, sources: SourceIndex) -> Iterator[StackSample]:
    """The self cost of each stack, from an uncompressed file in the Callgrind format."""
    costs: Counter[str] = Counter()
    locations: dict[str, tuple[str, int]] = {}  # a symbol's file, and its first executed line
    system_symbols = set()
    context = path = object_path = ""
    is_call_cost = False
    for line in text.splitlines():
        if line[:1].isdigit():
            if not is_call_cost:  # that is the callee's inclusive cost
                line_number, count = line.split()[:2]
                costs[context] += int(count)
                if context and (symbol := _CALLER_SEPARATOR.split(context, 1)[0]) not in locations:
                    locations[symbol] = path, int(line_number)
                    if object_path.startswith(("/usr/lib", "/lib")):
                        system_symbols.add(symbol)
            is_call_cost = False
            continue
        key, _, value = line.partition("=")
        match key:
            case "fn":
                context = value
            case "fl":
                path = value
            case "ob":
                object_path = value
            case "calls":
                is_call_cost = True

    @cache
    def create_frame(symbol: str) -> StackFrame:
        path, line_number = locations.get(symbol, ("???", 0))
        if path != "???" or symbol in system_symbols:
            return sources.create_frame(symbol, path, line_number)
        return sources.find_native_frame(symbol)

    for context, cost in costs.items():
        symbols = reversed(_CALLER_SEPARATOR.split(context))
        yield StackSample(tuple(map(create_frame, symbols)), cost)

"""Python: a stack sampler and tracemalloc, both injected as `sitecustomize`."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from guardian.benchmark.profilers.protocol import (
    LaunchContext,
    Profiler,
    StackSample,
    has_project_frame,
    read_output_files,
)
from guardian.benchmark.profilers.source_index import SourceIndex
from guardian.benchmark.runners.protocol import Invocation
from guardian.model.profile_table import StackFrame

_SAMPLING_LOOP = "serve_samples"  # in a live worker, all else is start-up and set-up


class PythonProfiler(Profiler):
    """Wall time: waiting counts too."""

    runners = ("pytest-benchmark", "asv", "pyperf")
    program_pattern = r"python[\d.]*|pytest|.*\.py"
    source_suffixes = (".py",)

    def instrument_invocation(self, invocation: Invocation, context: LaunchContext) -> Invocation:
        directory = context.output_directory
        shutil.copy(Path(__file__).with_name("python_sampler.py"), directory / "sitecustomize.py")
        variables = {
            "PYTHONPATH": context.prepend_to_variable("PYTHONPATH", str(directory)),
            "GUARDIAN_PROFILE_UNIT": self.unit,
        }
        return invocation._replace(variables={**invocation.variables, **variables})

    def read_samples(self, output_directory: Path, sources: SourceIndex) -> Iterator[StackSample]:
        samples = [
            sample
            for content in read_output_files(output_directory, "*.samples")
            for sample in _parse_samples(content, sources)
        ]
        timed_samples = [
            sample._replace(stack=sample.stack[sample.stack.index(StackFrame(_SAMPLING_LOOP)) :])
            for sample in samples
            if StackFrame(_SAMPLING_LOOP) in sample.stack
        ]
        for candidates in (timed_samples, samples):
            if selected := [sample for sample in candidates if has_project_frame(sample.stack)]:
                return iter(selected)
        return iter(())


class PythonMemoryProfiler(PythonProfiler):
    """The allocations that are alive near a process's peak. A frame's line is the executing one."""

    unit = "bytes"
    is_exact = True

    def read_samples(self, output_directory: Path, sources: SourceIndex) -> Iterator[StackSample]:
        for content in read_output_files(output_directory, "*.allocations"):
            for locations, byte_count in json.loads(content):
                stack = tuple(_create_allocation_frame(sources, *item) for item in locations)
                yield StackSample(stack, byte_count)


def _parse_samples(content: bytes, sources: SourceIndex) -> Iterator[StackSample]:
    """The format is described in python_sampler.py. The last line may be incomplete."""
    stacks = []
    for line in content.split(b"\n")[:-1]:
        record: Any = json.loads(line)
        if isinstance(record[0], list):
            stacks.append(tuple(sources.create_frame(*frame) for frame in record))
        else:
            yield StackSample(stacks[record[0]], record[1], 1)


def _create_allocation_frame(sources: SourceIndex, path: str, line: int) -> StackFrame:
    frame = sources.create_frame(Path(path).name, path, line)
    if frame.file:
        return frame._replace(function=sources.find_python_function(frame.file, line))
    return frame

"""Node.js: V8's sampling profiler, switched on with --cpu-prof through NODE_OPTIONS."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import unquote, urlsplit

from guardian.benchmark.profilers.protocol import (
    LaunchContext,
    Profiler,
    Stack,
    StackSample,
    has_project_frame,
    read_output_files,
)
from guardian.benchmark.profilers.source_index import SourceIndex
from guardian.benchmark.runners.protocol import Invocation

_INTERVAL_MICROSECONDS = 500


class NodeProfiler(Profiler):
    runners = ("vitest",)
    program_pattern = r"node|npm|npx|pnpm|yarn|tsx|.*\.[cm]?js"
    source_suffixes = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
    writes_at_exit = True

    def instrument_invocation(self, invocation: Invocation, context: LaunchContext) -> Invocation:
        directory = json.dumps(str(context.output_directory), ensure_ascii=False)
        flags = (
            f"--cpu-prof --cpu-prof-interval={_INTERVAL_MICROSECONDS} --cpu-prof-dir={directory}"
        )
        options = context.prepend_to_variable("NODE_OPTIONS", flags, " ")
        return invocation._replace(variables={**invocation.variables, "NODE_OPTIONS": options})

    def read_samples(self, output_directory: Path, sources: SourceIndex) -> Iterator[StackSample]:
        for content in read_output_files(output_directory, "*.cpuprofile"):
            yield from _parse_profile(json.loads(content), sources)


def _parse_profile(profile: dict[str, Any], sources: SourceIndex) -> Iterator[StackSample]:
    """`profile` is a Profiler.Profile of the DevTools protocol: a call tree, and sampled nodes."""
    nodes = {node["id"]: node for node in profile["nodes"]}
    stacks: dict[int, Stack] = {}
    pending: list[tuple[int, Stack]] = [(i, ()) for i in profile["nodes"][0].get("children", ())]
    while pending:
        node_id, callers = pending.pop()
        call_frame = nodes[node_id]["callFrame"]
        url = call_frame["url"]
        path = unquote(urlsplit(url).path) if url.startswith("file:") else url
        name = call_frame["functionName"] or "(anonymous)"
        stack = (*callers, sources.create_frame(name, path, call_frame["lineNumber"] + 1))
        if has_project_frame(stack):
            stacks[node_id] = stack
        pending += [(child_id, stack) for child_id in nodes[node_id].get("children", ())]
    # A longer gap between two samples is time in which the process had no core.
    interval_seconds = median(profile["timeDeltas"] or [0]) / 1e6
    for node_id in profile["samples"]:
        if node_id in stacks:
            yield StackSample(stacks[node_id], interval_seconds, 1)

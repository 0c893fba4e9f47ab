"""Detection of timing reports that no parser reads.

Such a program usually runs for a fixed time, so its wall time says nothing about its speed.
"""

import re
from typing import NamedTuple

from guardian.formats.input_file import InputFile
from guardian.model.errors import GuardianError
from guardian.model.text import iterate_lines

_METRIC_ADVICE = "Print each result as a line such as `METRIC latency=12.5ms`."
# Each tool's signature within one line, and how to obtain output that Guardian reads.
_TOOLS = {
    "pytest-codspeed": (r"Time \(best\)|= \d+ benchmarked", 'Set runner = "pytest-benchmark".'),
    "pytest-benchmark": (
        r"Name \(time in |- benchmark\b.{0,200}: \d+ tests",
        "Use --benchmark-json.",
    ),
    "pyperf": (r"\+- std dev", "Use --output FILE."),
    "asv": (r"\d%\] ·+ ", 'Set runner = "asv".'),
    "Vitest": (
        r" BENCH +Summary|Benchmarking is an experimental feature",
        'Set runner = "vitest".',
    ),
    "tinybench": (r"Task [Nn]ame.{0,200}(?:Latency|ops/s)", "Print console.table(bench.table())."),
    "Deno": (r"time/iter \(avg\)", _METRIC_ADVICE),
    "mitata": (r"^clk: ~|avg \(min … max\)", "Call run({ format: 'json' })."),
    "node:bench": (r'"type":"bench:|\| mean rate \|', "Use --bench-reporter=json."),
    "k6": (r"http_req_duration|Grafana +/‾‾/", "Use --summary-export FILE."),
    "JMH": (r"^# JMH version", "Use -rf json -rff FILE."),
    "BenchmarkDotNet": (r"^(?:// )?BenchmarkDotNet[ =]v", "Use --exporters json."),
    "Google Benchmark": (r"^Run on \(\d+ X ", "Use --benchmark_format=json."),
    "Criterion": (r"^Benchmarking .{1,500}: Warming up", 'Set runner = "criterion".'),
    "ApacheBench": (r"^This is ApacheBench|^Time per request:", _METRIC_ADVICE),
    "Ruby's Benchmark": (r"user +system +total +real", _METRIC_ADVICE),
    "iai": (r"^ +Estimated Cycles: ", _METRIC_ADVICE),
    "timeit": (r"\d loops?, best of \d+", _METRIC_ADVICE),
}
_NUMBER = r"(?<![\w.])\d[\d,.]*+(?:e[-+]?\d+)?"
_TIME_UNIT = r"(?:[pnuµμm]?s|[num]?secs?|(?:nano|micro|milli)?seconds?)\b"
_TIMING = re.compile(
    # A time per operation, a rate, or a time with its spread.
    rf"{_NUMBER} ?{_TIME_UNIT}(?:/| per )(?:op|it|iter|call|loop|run|req)"
    rf"|{_NUMBER} ?[kmg]? ?(?:ops?|it|i|iters?|reqs?|requests|tok|tokens|runs|[kmg]i?b)(?:/| per )s"
    rf"|{_NUMBER} ?{_TIME_UNIT} ?(?:±|\+/?-)|(?:±|\+/?-) ?{_NUMBER} ?{_TIME_UNIT}"
    # A labelled time, as from console.time, or a time in a table's cell.
    rf"|(?:[:=|│\t]|\S  |\b(?:took|elapsed|time|mean|median|avg|average|latency))"
    rf" *+{_NUMBER} ?{_TIME_UNIT}"
    # A key or a header that names a time or a rate.
    r"|\w_(?:ns|us|ms|secs?|seconds)\"? ?[:=] ?\d|\"(?:latency|throughput|elapsed)\w*\": ?[\d\[{]"
    r"|\b(?:time|latency|mean|median|avg) ?[(\[](?:[nuµμm]?s)[)\]]|\bns/op\b|\bops/s(?:ec)?\b"
    r"|\b(?:requests|reqs?)/sec\b|(?:^|[,;\t])\w+_(?:ns|us|ms)(?:$|[,;\t])",
    re.I,
)
# Build tools, package managers and test runners report their own total time.
_TOOLING_LINE = re.compile(
    r"\s*(?:(?:Finished|Done|Built|Compiled|Installed|Resolved|Prepared|Audited|Downloading)\b"
    r"|(?:Duration|Time:|Total time:|Total Test time|real|user|sys|ok|FAIL|[#ℹ] duration_ms)\s"
    r"|duration_ms:|test result: |\[INFO\] Total time|\d+/\d+ Test +#)"
)
_INSPECTED_BYTES = 2_000_000


class TimingReport(NamedTuple):
    """`line` is the evidence. `advice` is a sentence on how to obtain readable results."""

    tool: str | None
    line: str
    advice: str

    def __str__(self) -> str:
        source = f"a report of {self.tool}" if self.tool else "timings"
        return f"{source} that Guardian cannot read (`{self.line}`). {self.advice}"


def detect_timing_report(output: bytes) -> TimingReport | None:
    """Return the evidence that `output` reports timings, or None. Its start and end are read."""
    if len(output) > 2 * _INSPECTED_BYTES:
        output = output[:_INSPECTED_BYTES] + b"\n" + output[-_INSPECTED_BYTES:]
    try:
        text = InputFile("output", output).text
    except GuardianError:  # binary output, such as an archive
        return None
    for tool, (signature, advice) in _TOOLS.items():
        if match := re.search(signature, text, re.M):
            start = text.rfind("\n", 0, match.start()) + 1
            line = text[start : start + 1000].partition("\n")[0]
            return TimingReport(tool, _shorten(line), advice)
    for line in iterate_lines(text):
        if _TIMING.search(line[:1000]) and not _TOOLING_LINE.match(line):
            return TimingReport(None, _shorten(line), _METRIC_ADVICE)
    return None


def _shorten(line: str) -> str:
    return " ".join(line[:1000].split())[:80]

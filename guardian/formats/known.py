"""The supported formats. Within each tuple, the first that recognises an input parses it."""

from importlib import import_module

from guardian.formats.input_file import FormatParser, InputFile, ResultFormat
from guardian.model.measurement import ResultSet

# What each tool's parsers read and leave out, for `--explain`.
_SUMMARIES = {
    "pytest-benchmark": "the samples or their median, and `extra_info`; no other statistic",
    "pytest-codspeed": "the median; no other statistic",
    "pyperf": "the values, or the printed mean; no warm-ups",
    "asv": "the samples or the result; no other statistic",
    "Google Benchmark": "real time, CPU time and counters; aggregates only without repetitions",
    "JMH": "the score and secondary metrics; no errors, extreme percentiles or GC rates",
    "BenchmarkDotNet": "the samples or the mean, and allocations; no spreads, ratios or GC counts",
    "hyperfine": "wall time and memory; no spreads, user time or system time",
    "Vitest": "the samples or their median, or 1 / hz from the console; no other statistic",
    "tinybench": "the median or else the mean latency; no throughput or margin",
    "mitata": "the median, or the printed mean; no extremes, percentiles or heap sizes",
    "node:bench": "1 / rate of the samples or of their median; no other statistic",
    "k6": "medians, percentiles and rates; no extremes, VUs, data volumes or connection phases",
    "wrk": "latency, request rate and error rate; no spreads, maxima or transfer rate",
    "divan": "the median time, throughput and allocations; no extremes or means",
    "Go": "every value with its unit; no iteration counts",
    "cargo bench": "time and throughput; no bounds",
    "Catch2": "the mean; no bounds or deviations",
    "benchmark.js": "the rate; no margin",
    "github-action-benchmark": "`value` and `unit`; no `range` or `extra`",
    "Bencher Metric Format": "each measure's value and percentiles; no bounds or spreads",
}


def _define_format(name: str, parser: str, *signatures: str, generic: bool = False) -> ResultFormat:
    """`parser` is `module.function`. It is imported only for text with one of its `signatures`.

    Importing every parser would take longer than reading most files.
    """
    module, function = parser.split(".")

    def read(input_file: InputFile) -> list[ResultSet] | None:
        if signatures and not any(signature in input_file.text for signature in signatures):
            return None
        parse: FormatParser = getattr(import_module(f"guardian.formats.parsers.{module}"), function)
        return parse(input_file)

    return ResultFormat(name, read, generic, _SUMMARIES.get(name, ""))


_ACTION = "github-action-benchmark"
ASV = _define_format("asv", "asv.parse_json", '"commit_hash"')
CARGO = _define_format("cargo bench", "cargo.parse_text", "bench: ", "time: ")

JSON_FORMATS = (
    _define_format("pytest-codspeed", "pytest_codspeed.parse_json", '"instrument"'),
    _define_format("pytest-benchmark", "pytest_benchmark.parse_json", '"machine_info"', '"stats"'),
    _define_format("mitata", "mitata.parse_json", '"alias"'),
    _define_format("pyperf", "pyperf.parse_json", '"runs"'),
    ASV,
    _define_format("Google Benchmark", "google_benchmark.parse_json", '"num_cpus"', '"real_time"'),
    _define_format("JMH", "jmh.parse_json", '"primaryMetric"'),
    _define_format("BenchmarkDotNet", "benchmarkdotnet.parse_json", '"Benchmarks"'),
    _define_format("hyperfine", "hyperfine.parse_json", '"command"'),
    _define_format("Vitest", "vitest.parse_json", '"groups"', '"testResults"'),
    _define_format("tinybench", "tinybench.parse_json", '"Task '),
    _define_format("k6", "k6.parse_json", '"metrics"'),
    _define_format(_ACTION, "github_action.parse_history_json", '"lastUpdate"'),
)
TEXT_FORMATS = (
    _define_format(_ACTION, "github_action.parse_script", "BENCHMARK_DATA"),
    _define_format("METRIC lines", "metric_lines.parse_text", "METRIC", "Metric", "metric"),
    _define_format("Go", "go.parse_text", "Benchmark"),
    CARGO,
    _define_format("divan", "divan.parse_text", "│ slowest "),
    _define_format("Google Benchmark", "google_benchmark.parse_text", " Iterations"),
    _define_format("Catch2", "catch2.parse_text", "benchmark name "),
    _define_format("Catch2", "catch2.parse_xml", "<BenchmarkResults "),
    _define_format("JMH", "jmh.parse_text", " Score"),
    _define_format("BenchmarkDotNet", "benchmarkdotnet_table.parse_markdown", "Method "),
    _define_format("hyperfine", "hyperfine.parse_text", " Time ("),
    _define_format("hyperfine", "hyperfine.parse_markdown", " Mean ["),
    _define_format("pytest-benchmark", "pytest_benchmark.parse_text", "Name (time in "),
    _define_format("pyperf", "pyperf.parse_text", "Mean +- std dev: "),
    _define_format("benchmark.js", "benchmarkjs.parse_text", " sampled)"),
    _define_format("Vitest", "vitest_console.parse_text", " hz "),
    _define_format("tinybench", "tinybench.parse_text", "Task name", "Task Name"),
    _define_format("mitata", "mitata.parse_text", "/iter"),
    _define_format("node:bench", "node_bench.parse_events", '"bench:plan"', '"bench:complete"'),
    _define_format("node:bench", "node_bench.parse_text", " | mean rate | "),
    _define_format("k6", "k6.parse_text", "iteration_duration.."),
    _define_format("wrk", "wrk.parse_text", " test @ "),
    _define_format("flat JSON", "json_records.parse_lines", "}\n{", generic=True),
)
GENERIC_JSON_FORMATS = (
    _define_format(_ACTION, "github_action.parse_custom_json", '"value"', generic=True),
    _define_format(
        "Bencher Metric Format", "bencher.parse_json", '"value"', '"measures"', generic=True
    ),
    _define_format("flat JSON", "flat_json.parse_json", generic=True),
)
TABLE_FORMATS = (
    _define_format("BenchmarkDotNet", "benchmarkdotnet_table.parse_csv", "Method"),
    _define_format("Google Benchmark", "google_benchmark.parse_csv", "real_time", "REAL_TIME"),
    _define_format("JMH", "jmh.parse_csv", "Score", "SCORE", "score"),
    _define_format("hyperfine", "hyperfine.parse_csv", "system", "System", "SYSTEM"),
    _define_format("pytest-benchmark", "pytest_benchmark.parse_csv", "iqr", "Iqr", "IQR"),
    _define_format("cargo bench", "criterion.parse_csv", "sample_measured_value"),
    _define_format("CSV or TSV", "generic_table.parse_text", generic=True),
)
FORMAT_NAMES = tuple(
    dict.fromkeys(
        result_format.name
        for result_format in (*JSON_FORMATS, *TEXT_FORMATS, *GENERIC_JSON_FORMATS, *TABLE_FORMATS)
    )
)

"""From a launch of a whole command to an observation: what it reported, and what is judged."""

import json
import re
from collections.abc import Sequence

from guardian import formats
from guardian.benchmark.evaluator import Question
from guardian.benchmark.observation import Observation
from guardian.config.formats import FormatsConfig
from guardian.execution.process import MAX_OUTPUT_BYTES, ProcessResult
from guardian.model.errors import BenchmarkError, GuardianError
from guardian.model.measurement import Measurement

OUTSIDE_METRICS = ("wall_s", "cpu_s", "max_rss_bytes")
_DEFAULT_METRICS = ("wall_s", "max_rss_bytes")
_SHORT_OUTPUT_BYTES = 20_000
_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan", re.I)
_ZERO_COUNT = re.compile(rb"(METRIC [^=]+=)?0")


class LaunchParser:
    """Wall time is judged only for a program that reports no timings, or where the user names it.

    For any other it would be mostly start-up, or the fixed duration of a time-boxed tool.
    """

    def __init__(
        self, question: Question, prefix: str = "", options: FormatsConfig | None = None
    ) -> None:
        self._question = question
        self._prefix = prefix
        self._unreported_count = 0
        target = question.improvement_target
        self._goal = target.metric.removeprefix(prefix) if target else None
        named = [*question.policy.metrics, *question.metric_patterns, *filter(None, [self._goal])]
        self._named = {name.removeprefix(prefix) for name in named}
        self.read_options = (options or FormatsConfig()).require_metrics(sorted(self._named))

    def require_success(self, result: ProcessResult) -> ProcessResult:
        """A goal that counts, as `grep -c` does, may exit 1 for a count of zero."""
        is_zero_count = self._goal and _ZERO_COUNT.fullmatch(_get_last_line(result.stdout))
        if is_zero_count and result.exit_code == 1 and not result.stderr.strip():
            return result
        return result.require_success()

    def parse_launch(
        self, result: ProcessResult, written: formats.ParsedFile | None = None
    ) -> Observation:
        """`written` is the launch's result file. Without one, its standard output is read."""
        is_data = self._is_data(result.stdout) and not result.is_output_truncated
        parsed = written or (None if is_data else self._parse_output(result))
        reported = parsed.result_sets[-1].measurements if parsed else []
        judged_names = self._named | {measurement.name for measurement in reported}
        # JSON or a table without a single known direction may be just what the program produces.
        is_product = (
            not written and parsed and parsed.format.generic and not self._has_direction(reported)
        )
        if not reported or is_product:
            if not is_data:
                self._refuse_timing_report(result)
            self._unreported_count += not reported
            judged_names |= set(_DEFAULT_METRICS)
        wall, cpu, _ = outside = result.get_resource_measurements()
        return Observation(
            judged=[
                *(
                    measurement
                    for measurement in reported
                    if measurement.name not in OUTSIDE_METRICS
                ),
                *(measurement for measurement in outside if measurement.name in judged_names),
            ],
            context=[
                measurement for measurement in outside if measurement.name not in judged_names
            ],
            usage=result.usage,
            cpu_clock={wall.name: cpu} if wall.name in judged_names else {},
        )

    def _is_data(self, stdout: bytes) -> bool:
        """Whether it is binary, or as long as earlier outputs that held no metric.

        Searching such output again could take longer than the launch.
        """
        is_known_data = len(stdout) > _SHORT_OUTPUT_BYTES and self._unreported_count >= 2
        return (is_known_data or b"\0" in stdout[:4096]) and b"METRIC " not in stdout

    def _has_direction(self, measurements: Sequence[Measurement]) -> bool:
        get_rule = self._question.policy.get_rule
        return any(
            get_rule(self._prefix + m.name, m.unit, m.direction).direction for m in measurements
        )

    def _parse_output(self, result: ProcessResult) -> formats.ParsedFile | None:
        if result.is_output_truncated:
            self._refuse(f"more than {MAX_OUTPUT_BYTES / 1e6:.0f} MB, which may hold its timings")
            return None
        try:
            output = self._select_goal_output(result.stdout)
            return formats.parse_results(output, "The benchmark's output", self.read_options)
        except formats.UnknownFormatError:
            return None
        except formats.MalformedDataError as error:
            is_json = isinstance(error, formats.MalformedJsonError)
            if is_json and re.match(rb'\s*(\[\s*)?\{\s*"', result.stdout):
                self._refuse(f"broken JSON, which may hold its timings ({error})")
            return None
        except GuardianError as error:
            raise BenchmarkError(str(error)) from None

    def _refuse_timing_report(self, result: ProcessResult) -> None:
        report = formats.detect_timing_report(result.stdout)
        if (
            not report
            and (report := formats.detect_timing_report(result.stderr))
            and not report.tool
        ):
            return  # logs on standard error often mention durations
        if report:
            self._refuse(str(report).removesuffix("."))

    def _refuse(self, output: str) -> None:
        if not {"wall_s", "cpu_s"} & self._named:
            raise BenchmarkError(
                f"the benchmark printed {output}. Its wall time may not be what it measures. Print "
                "`METRIC name=value` lines or a known format. To judge the whole process, discard "
                "its output or add [policy.metrics.wall_s] to guardian.toml."
            )

    def _select_goal_output(self, stdout: bytes) -> bytes:
        """A goal's value may also be a bare number, or JSON, on the last line."""
        if not self._goal or self._goal in OUTSIDE_METRICS or b"METRIC " in stdout:
            return stdout
        last_line = _get_last_line(stdout)
        target = self._question.improvement_target
        is_own_goal = target and target.metric.startswith(self._prefix)
        if is_own_goal and _NUMBER.fullmatch(last_line):
            return json.dumps({self._goal: float(last_line)}).encode()
        return (
            last_line if last_line.startswith(b"{") and self._goal.encode() in last_line else stdout
        )


def _get_last_line(output: bytes) -> bytes:
    return output.rstrip().rpartition(b"\n")[2].strip()

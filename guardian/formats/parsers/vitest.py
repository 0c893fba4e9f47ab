"""Vitest: `vitest bench --outputJson` up to version 4, and the JSON reporter before and after.

Times are in milliseconds.
"""

from collections.abc import Iterator
from pathlib import PureWindowsPath

from guardian.formats.input_file import InputFile
from guardian.formats.json_model import JsonModel, any_has_keys, has_keys
from guardian.formats.measurement_builder import deduplicate_names
from guardian.model.measurement import Measurement, ResultSet, create_measurement


class _Latency(JsonModel):
    p50: float | None


class _Task(JsonModel):
    name: str
    samples: list[float | None] = []
    sampleCount: int = 0
    median: float | None = None
    mean: float | None = None
    latency: _Latency | None = None


class _Group(JsonModel):
    fullName: str
    benchmarks: list[_Task]


class _File(JsonModel):
    groups: list[_Group]


class _Output(JsonModel):
    files: list[_File]


class _EarlyReport(JsonModel):
    testResults: dict[str, list[_Task]]


class _Tasks(JsonModel):
    tasks: list[_Task]


class _Test(JsonModel):
    ancestorTitles: list[str] = []
    title: str
    status: str
    benchmarks: list[_Tasks] = []


class _TestFile(JsonModel):
    name: str
    assertionResults: list[_Test]


class _Report(JsonModel):
    testResults: list[_TestFile]


def parse_json(input_file: InputFile) -> list[ResultSet] | None:
    document = input_file.json
    if has_keys(document, "files") and any_has_keys(document["files"], "groups"):
        groups = [
            group
            for file in _Output.validate_document(input_file, document).files
            for group in file.groups
        ]
        measurements = (
            _create_task_measurement(group.fullName, task)
            for group in groups
            for task in group.benchmarks
        )
    elif has_keys(document, "testResults") and isinstance(document["testResults"], dict):
        suites = _EarlyReport.validate_document(input_file, document).testResults
        measurements = (
            _create_task_measurement(name, task) for name, tasks in suites.items() for task in tasks
        )
    elif has_keys(document, "testResults", "numTotalTests") and '"tasks"' in input_file.text:
        files = _Report.validate_document(input_file, document).testResults
        measurements = (
            measurement for file in files for measurement in _create_test_measurements(file)
        )
    else:
        return None
    return [ResultSet(deduplicate_names(input_file.name, measurements))]


def _create_test_measurements(file: _TestFile) -> Iterator[Measurement]:
    """Names omit the file's directory, which is absolute and so differs between checkouts."""
    for test in file.assertionResults:
        group = " > ".join((PureWindowsPath(file.name).name, *test.ancestorTitles, test.title))
        status = {"passed": "ok", "failed": "failed"}.get(test.status, "skipped")
        tasks = [task for benchmark in test.benchmarks for task in benchmark.tasks]
        yield from (_create_task_measurement(group, task, status) for task in tasks)
        if not tasks and status != "ok":
            yield create_measurement(group, [], "ms", status=status)


def _create_task_measurement(group: str, task: _Task, status: str = "ok") -> Measurement:
    candidates = (task.latency and task.latency.p50, task.median, task.mean)
    central_value = [value for value in candidates if isinstance(value, float)][:1]
    is_complete = task.samples and len(task.samples) >= task.sampleCount
    return create_measurement(
        f"{group} > {task.name}",
        task.samples if is_complete else central_value,
        "ms",
        status=status,
    )

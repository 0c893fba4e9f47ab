import pytest

import guardian
from guardian.lake.run_writer import RunWriter
from guardian.model.comparison_result import ComparisonResult
from guardian.model.errors import BenchmarkError
from guardian.model.measurement import parse_measurements
from guardian.model.measurement_table import build_measurement_frame
from guardian.model.run import Attempt, Run
from tests.lake.conftest import read_all_rows

SECRET = "dummy-value-0123"


@pytest.fixture(autouse=True)
def secret_variable(monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", SECRET)


def create_result():
    values = {f"get[{SECRET}]_ms": 1}
    comparison = guardian.compare({"a_ms": 1}, {"a_ms": 1})
    return ComparisonResult(
        comparison.model_copy(update={"failures": (f"login with {SECRET} failed",)}),
        build_measurement_frame(parse_measurements(values), side="current"),
        {"output.txt": f"token {SECRET}".encode()},
    )


def test_no_row_or_blob_holds_a_secret(lake):
    run = Run(kind="gate", title=f"curl {SECRET}", detail={"command": ["curl", SECRET]})
    comparison = RunWriter(lake).store_comparison(run, create_result(), [{"reason": SECRET}] * 2)

    stored = lake.run(run.run_id)
    assert stored.comparison == comparison
    assert SECRET not in str(read_all_rows(lake))
    assert lake.blob(stored.files["output.txt"]) == b"token [redacted]"
    assert lake.measurements(run.run_id)["name"].to_list() == ["get[[redacted]]_ms"]


def test_returned_comparison_is_redacted_without_a_lake():
    run = Run(kind="gate", title="")
    comparison = RunWriter(None).store_comparison(run, create_result(), [{}, {}])
    assert comparison.failures == ("login with [redacted] failed",)


def test_failure_is_stored_with_the_buffer_and_raised_redacted(lake):
    writer = RunWriter(lake)
    run = Run(kind="bisect", title="")
    writer.add_attempt(Attempt(run_id=run.run_id, number=0, role="step"))
    assert lake.checkpoint() is None

    with pytest.raises(BenchmarkError, match=r"^saw \[redacted\]$"), writer.store_failure(run):
        raise BenchmarkError(f"saw {SECRET}")

    assert lake.run("latest").status == "failed"
    assert lake.run("latest").detail == {"error": "saw [redacted]"}
    assert len(lake.attempts(run.run_id)) == 1

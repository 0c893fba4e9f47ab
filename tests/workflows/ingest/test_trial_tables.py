"""Tables of trials: the header is found, no trial is dropped, and workloads stay apart."""

from pathlib import Path

import pytest

from guardian.formats.ledgers import ImportOptions, find_ledgers
from guardian.model.errors import GuardianError
from guardian.model.read_options import ReadOptions

ROWS = "0,900,keep,baseline\n1,905,REVERT,wider\n2,400,KEEP,cache\n3,404,REVERT,warps\n"
TRIALS = [(None, 900), ("discard", 905), ("keep", 400), ("discard", 404)]


def read_table(text, name="results.tsv", **options):
    """Commas in `text` stand for tabs."""
    Path(name).write_text(text.replace(",", "\t") if name.endswith(".tsv") else text)
    (files,) = find_ledgers(Path(name), ReadOptions(**options))
    return files.read_ledger(ImportOptions())


def get_trials(ledger):
    return [(entry.decision, entry.detail["trial"]["value"]) for entry in ledger.entries]


def get_segments(ledger):
    return [entry.detail["trial"]["segment"] for entry in ledger.entries]


@pytest.mark.parametrize(
    "header",
    [
        "experiment,latency,status,description",
        "step_no,latency,check,description",
        "# experiment,latency,status,description",
        "Run log,by the agent\n\nexperiment,latency,check,description",
    ],
)
def test_header_is_found_and_the_trial_number_is_no_metric(header):
    ledger = read_table(f"{header}\n{ROWS}")
    assert (ledger.detail.trajectory.metric, get_trials(ledger)) == ("latency", TRIALS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS, "no header above them"),
        (f"Run log,by the agent\n{ROWS}", "no header above them"),
        (f"n,latency,check,notes\n{ROWS}4,300,PASS,fuse\n", "no `status` column.*`check`.*'PASS'"),
    ],
)
def test_table_without_a_clear_header_is_rejected(text, message):
    with pytest.raises(GuardianError, match=message):
        read_table(text)


def test_boolean_status_column():
    ledger = read_table("commit,ms,kept\nabcdef1,9,yes\nabcdef2,10,no\nabcdef3,8,TRUE\n")
    assert get_trials(ledger) == [(None, 9), ("discard", 10), ("keep", 8)]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("4,300,,no status", [("inconclusive", 300)]),
        ("4,300", [("inconclusive", 300)]),
        ("4 300 keep typed with spaces", [("keep", 300)]),
        ("4,7,300,keep,an extra cell", [("inconclusive", None)]),
        ("experiment,memory,latency,status,description\n4,7,300,keep,wider", [("keep", 300)]),
        (",(ms),-,-", []),
        ("Total,2609\nStopped for the night", []),
    ],
)
def test_irregular_rows_stay_trials(rows, expected):
    ledger = read_table(f"experiment,latency,status,description\n{ROWS}{rows}\n")
    assert get_trials(ledger) == TRIALS + expected


def test_first_trial_is_the_baseline_whatever_its_status():
    ledger = read_table("ms,status,notes\n900,ok,start\n905,discard,a\n400,keep,b\n")
    assert get_trials(ledger) == TRIALS[:3]


def test_malformed_json_line_stays_a_trial():
    line = '{"metric": 9, "status": "keep"}\n'
    ledger = read_table(f'{line}{{"metric": 8, "sta\n{line}', "log.jsonl")
    assert get_trials(ledger) == [(None, 9), ("inconclusive", None), ("keep", 9)]


def create_workload_table(column, first, second, summary="fuse"):
    return (
        f"{column},latency,status,description\n{first},800,keep,start\n{first},806,discard,a\n"
        f"{second},40,keep,{summary}\n{second},41,discard,b\n"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (create_workload_table("kernel_type", "matmul", "softmax"), [0, 0, 1, 1]),
        (create_workload_table("what", "matmul", "softmax", "first measurement"), [0, 0, 1, 1]),
        (create_workload_table("kernel", "gemm", "fft") + "GEMM.,790,keep,c\n", [0, 0, 1, 1, 0]),
        (create_workload_table("what", "x", "y") + "x,790,keep,c\n", [0, 0, 1, 1, 0]),
        (create_workload_table("what", "x", "x", "new baseline"), [0, 0, 1, 1]),
        ("ms,what,status\n9,a,keep\n10,a,discard\n8,b,keep\n9,b,discard\n", [0, 0, 0, 0]),
    ],
)
def test_workloads_are_separate_segments(text, expected):
    assert get_segments(read_table(text)) == expected


def test_column_that_may_be_a_workload_or_a_change_requires_its_role():
    text = create_workload_table("what", "x", "y")
    with pytest.raises(GuardianError, match="--column 'what=parameter'"):
        read_table(text)
    assert get_segments(read_table(text, columns={"what": "parameter"})) == [0, 0, 1, 1]
    assert get_segments(read_table(text, columns={"what": "metadata"})) == [0, 0, 0, 0]


def test_ambiguous_dates_are_not_guessed():
    text = "date,ms,status\n01/02/2026,9,keep\n03/02/2026,8,keep\n"
    assert read_table(text).entries[0].time is None
    assert read_table(text, date_order="day-first").entries[0].time.month == 2

import itertools
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guardian.lake import open_lake
from guardian.lake.tables import TABLES
from guardian.lake.transaction_log import format_entry_name
from guardian.model.errors import GuardianError
from tests.lake.conftest import create_batch, read_all_rows


def create_lake(directory, *batches):
    lake = open_lake(directory)
    for batch in batches:
        lake.append(batch)
    return lake


def read_tables(lake):
    return {table: sorted(map(repr, lake.scan(table).collect().rows())) for table in TABLES}


def test_merging_creates_the_lake_and_a_repeat_adds_nothing(populated_lake, cli):
    create_lake("more", create_batch("cc4"))
    first = cli("lake", "merge", populated_lake.location, "more", "--lake", "all", "--json").json
    merged = open_lake("all")
    assert first == {"runs": 4, "checkpoint": merged.checkpoint()}
    assert merged.merge("more", populated_lake, merged) == 0
    assert merged.checkpoint() == first["checkpoint"]
    assert merged.run("aa1") == populated_lake.run("aa1")
    assert merged.blob(merged.run("aa1").files["input.txt"]).startswith(b"aa1")
    assert merged.checkpoint("cc4") == merged.checkpoint()
    assert merged.verify().ok


def test_conflicting_events_and_attempts_merge_identically_in_any_order():
    sources = [
        create_lake("a", create_batch("run", [1.0], status="first"), create_batch("own")),
        create_lake(
            "b",
            create_batch("run", [2.0, 2.5], status="second"),
            create_batch("run", [4.0], number=1),
        ),
        create_lake("c", create_batch("run", [3.0], status="third")),
    ]
    sources[1].compact()
    results = []
    for index, order in enumerate(itertools.permutations(sources)):
        merged = open_lake(f"merged{index}")
        merged.merge(*order)
        assert merged.verify().ok
        assert merged.run("run").status == "third"
        assert merged.measurements("run")["value"].to_list() == [1, 4]
        results.append(read_tables(merged))
    assert all(result == results[0] for result in results)
    assert merged.sql("SELECT status FROM runs WHERE run_id = 'run'").rows() == [("third",)]
    assert merged.sql("FROM run_events WHERE run_id = 'run'").height == 3
    sources[2].merge(merged)
    assert read_all_rows(sources[2]) == read_all_rows(merged)


def test_a_lake_copied_without_its_hidden_files_merges(populated_lake):
    populated_lake.compact()
    shutil.copytree(populated_lake.location, "artifact", ignore=shutil.ignore_patterns(".*"))
    assert open_lake("all").merge("artifact") == 3
    assert read_all_rows(open_lake("all")) == read_all_rows(populated_lake)


def test_a_source_that_is_no_lake_stops_the_merge_before_it_starts(populated_lake):
    with pytest.raises(GuardianError, match=r"There is no lake at .*mistyped"):
        open_lake("all").merge(populated_lake, "mistyped")
    assert not Path("all").exists()


@pytest.mark.parametrize("directory", ["summaries", "blobs"])
def test_a_corrupt_source_adds_nothing(populated_lake, directory):
    max(Path(populated_lake.location).glob(f"{directory}/[!.]*")).write_text("junk")
    with pytest.raises(GuardianError, match=f"is corrupt: {directory}/"):
        open_lake("all").merge(populated_lake)
    assert open_lake("all").checkpoint() is None
    assert not list(Path("all").glob("*/*.parquet"))


def test_a_source_with_a_gap_in_its_log_is_not_merged_in_part(populated_lake):
    for number in (1, 2):
        Path(populated_lake.location, format_entry_name(number)).unlink()
    with pytest.raises(GuardianError, match=r"000001\.json is missing"):
        open_lake("all").merge(populated_lake)


_LAKES = st.integers(0, 2)
_APPEND = st.tuples(
    st.sampled_from(["a", "ab", "é/'"]),
    st.lists(st.none() | st.floats(allow_nan=False, allow_infinity=False), max_size=3),
    st.integers(0, 1),
    st.integers(0, 1),
    st.text(max_size=5),
)


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(_LAKES, _APPEND | _LAKES | st.none()), min_size=6, max_size=14))
def test_any_history_of_appends_merges_and_compactions_converges(steps):
    """A step appends to a lake, merges another into it, or compacts it."""
    with tempfile.TemporaryDirectory() as directory:
        lakes = [open_lake(f"{directory}/{number}") for number in range(3)]
        for lake in lakes:
            lake.prepare()
        first = {}
        for number, step in steps:
            if step is None:
                lakes[number].compact()
            elif isinstance(step, int):
                lakes[number].merge(lakes[step])
            else:
                lakes[number].append(create_batch(*step))
                run_id, values, _, attempt, name = step
                first.setdefault((run_id, attempt), [(name, value) for value in values])
        for lake in lakes:
            lake.merge(*lakes)
            assert lake.verify().ok
            assert read_tables(lake) == read_tables(lakes[0])
        for run_id in {run_id for run_id, _ in first}:
            expected = first.get((run_id, 0), []) + first.get((run_id, 1), [])
            assert lakes[2].measurements(run_id).select("name", "value").rows() == expected

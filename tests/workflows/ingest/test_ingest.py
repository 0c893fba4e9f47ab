import io
import json
import math
import random
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import pytest

import guardian
from guardian.formats import load_results
from guardian.workflows.history import history
from guardian.workflows.ingest import ResultLabels, ingest


@pytest.fixture
def lake(tmp_path):
    return guardian.open_lake(tmp_path / "lake")


def write_files(files):
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return list(files)


def format_go_result(value, commit):
    """A result that names its commit."""
    return f"commit: {commit}\nBenchmarkA 100 {value} ns/op\n"


def read_provenance(lake):
    return lake.scan("attempts").select("commit", "branch", "machine").collect().rows()


def test_a_result_is_stored_with_its_samples_and_its_original(lake):
    result = ingest(write_files({"out.txt": "METRIC a=1\nMETRIC a=3\nMETRIC b=nan\n"}), lake)
    run = lake.run(result.run_id)
    assert (run.kind, result.added) == ("result", 1)
    assert lake.blob(run.files["out.txt"]) == Path("out.txt").read_bytes()
    assert lake.measurements(run.run_id)["name", "value"].rows() == [
        ("a", 1),
        ("a", 3),
        ("b", None),
    ]


def test_the_id_covers_content_commit_and_machine(lake):
    write_files({"a.json": {"a": 1}, "copy.json": '\ufeff{ "a": 1.0 }\r\n', "b.json": {"a": 2}})
    assert ingest(["a.json"], lake).added == 1
    checkpoint = lake.checkpoint()
    assert ingest(["a.json", "copy.json"], lake).added == 0
    assert lake.checkpoint() == checkpoint
    assert ingest(["b.json"], lake).added == 1
    assert ingest(["a.json"], lake, ResultLabels(commit="abc")).added == 1
    assert ingest(["a.json"], lake, ResultLabels(machine="ci")).added == 1


def test_lakes_that_ingested_the_same_result_merge_into_one_point(lake, tmp_path):
    other = guardian.open_lake(tmp_path / "other")
    for target in (lake, other):
        ingest(write_files({"a.json": {"a": 1}}), target)
    lake.merge(other)
    assert history(lake).points.height == 1


def test_git_supplies_the_commit_its_time_and_its_branch(project, lake, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2024-05-01T12:00:00Z")
    main = project.commit({})
    ingest(write_files({"a.json": {"a": 1}}), lake)
    topic = project.commit({}, branch="topic")
    ingest(write_files({"a.json": {"a": 2}}), lake)
    project.git("checkout", "-q", "--detach")
    ingest(write_files({"a.json": {"a": 3}}), lake)
    ingest(write_files({"a.json": {"a": 4}}), lake, ResultLabels(commit="HEAD~1"))
    assert read_provenance(lake) == [
        (main, "main", None),
        (topic, "topic", None),
        (topic, "(detached)", None),
        (main, "main", None),
    ]
    assert set(history(lake).points["time"].dt.truncate("1s")) == {
        datetime(2024, 5, 1, 12, tzinfo=UTC)
    }


def test_commits_of_one_second_keep_their_order(project, lake, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2024-05-01T12:00:00Z")
    commits = [project.commit({}, str(number)) for number in range(5)]
    for part in (commits[3:], commits[:3]):
        ingest(write_files({f"{commit}.txt": format_go_result(1, commit) for commit in part}), lake)
    assert history(lake).points["commit"].to_list() == commits


def test_a_files_own_commit_is_completed_and_one_that_git_lacks_is_kept(project, lake):
    first = project.commit({})
    project.commit({})
    ingest(
        write_files(
            {"1.txt": format_go_result(1, first[:8]), "2.txt": format_go_result(2, "f" * 40)}
        ),
        lake,
    )
    assert {row[:2] for row in read_provenance(lake)} == {(first, "main"), ("f" * 40, "main")}
    with pytest.raises(guardian.GuardianError, match="several commits"):
        ingest(["1.txt", "2.txt"], lake, ResultLabels(commit="HEAD"))


def test_a_result_dated_long_before_head_is_not_heads(project, lake):
    project.commit({})
    benchmark = {"name": "a", "iterations": 1, "real_time": 1, "cpu_time": 1, "time_unit": "ns"}
    old = {"context": {"date": "2020-01-01T00:00:00Z"}, "benchmarks": [benchmark]}
    ingest(write_files({"old.json": old}), lake)
    for day in (1, 2):
        ingest(write_files({"a.json": {"a": 1}}), lake, ResultLabels(time=datetime(2021, 1, day)))
    assert [commit for commit, _, _ in read_provenance(lake)] == [None] * 3


def test_files_that_repeat_a_metric_are_a_history_and_not_all_heads(project, lake):
    head = project.commit({})
    write_files({f"r/run{n}.json": {"a": n} for n in range(1, 12)})
    assert "--commit" in ingest(["r"], lake).warnings[0]
    assert history(lake).points["commit", "value"].rows() == [(None, n) for n in range(1, 12)]
    assert ingest(["r"], lake).added == 0

    write_files({"r/run12.json": {"a": 12}, "r/other_suite.json": {"b": 1}})
    result = ingest(["r"], lake)
    assert (result.added, result.warnings) == (2, ())
    assert [row[0] for row in read_provenance(lake)].count(head) == 2


def test_flags_override_everything(cli, lake):
    flags = ("--commit", "abc", "--branch", "dev", "--machine", "ci", "--time", "2024-05-01")
    result = cli(
        "ingest",
        *write_files({"1.txt": format_go_result(1, "f" * 40)}),
        *flags,
        "--lake",
        lake.location,
    )
    assert result.stdout.startswith("1.txt: Go, 1 run of 1 metric\nAdded 1 run.\nNext: ")
    assert f"guardian history --lake {lake.location}" in result.stdout
    assert read_provenance(lake) == [("abc", "dev", "ci")]
    assert history(lake).points["time"][0] == datetime(2024, 5, 1, tzinfo=UTC)


def test_a_directory_lists_what_it_skipped_and_fails_on_what_is_broken(cli):
    write_files({"r/good.json": {"a": 1}, "r/README.md": "Results", "r/cut.json": '{"a": 1'})
    result = cli("ingest", "r", "--json")
    assert (result.returncode, result.json["added"]) == (2, 1)
    assert [file["path"] for file in result.json["skipped"]] == ["r/README.md"]
    assert [file["path"] for file in result.json["unreadable"]] == ["r/cut.json"]
    assert "Skipped r/README.md" in result.stderr
    assert "Error: r/cut.json" in result.stderr


def test_a_path_without_results_is_an_error_and_creates_no_lake(lake):
    write_files({"r/README.md": "Results"})
    with pytest.raises(guardian.GuardianError, match=r"Cannot read absent.*\nr/README.md holds no"):
        ingest(["r/README.md", "absent.json"], lake)
    with pytest.raises(guardian.GuardianError, match="no benchmark results in r"):
        ingest(["r"], lake)
    assert not Path(lake.location).exists()


def test_a_large_directory_that_grows_stores_each_original_once(lake):
    def ingest_commits(numbers):
        for n in numbers:
            document = {"commit_hash": f"{n:08}" * 5, "date": 1000 * n, "results": {"time_a": n}}
            write_files({f"box/{n:08}-py3.json": document, "box/machine.json": {"machine": "box"}})
        result = ingest(["box"], lake)
        return result.added, lake.run(result.run_id).files

    added, files = ingest_commits(range(1, 111))
    archive = zipfile.ZipFile(io.BytesIO(lake.blob(files["results.zip"])))
    assert (added, len(archive.namelist())) == (110, 110)
    assert archive.read("box/00000007-py3.json") == Path("box/00000007-py3.json").read_bytes()
    added, files = ingest_commits([111])
    assert (added, list(files)) == (1, ["box/00000111-py3.json"])
    assert history(lake).points["value"].to_list() == list(range(1, 112))


def test_a_ledger_is_imported_as_one_and_stays_out_of_history(lake):
    ledger = "commit\tloss\tstatus\tdescription\na1b2c3d\t2\tkeep\tbase\nb2c3d4e\t1\tkeep\twider\n"
    write_files({"r/results.tsv": ledger, "r/a.json": {"a": 1}})
    result = ingest(["r"], lake)
    assert ([ledger.attempts for ledger in result.ledgers], result.added, result.skipped) == (
        [2],
        1,
        (),
    )
    assert history(lake).series["name"].to_list() == ["a"]


def test_asv_files_read_the_same_in_a_directory_and_alone(lake):
    cells = [[1.0, 2.0], [3.0, None], [4.0, 5.0], [math.nan, 6.0], [7.0, None], None, [8.0, 9.0]]
    write_files({"box/machine.json": {"machine": "box"}})
    for number, cell in enumerate(cells):
        document = {"commit_hash": f"{number:08}" * 5, "date": 1000 * number}
        document["result_columns"] = ["result", "params"]
        document["results"] = {"time_a": [cell, [["1", "2"]]], "time_b": [[number]]}
        write_files({f"box/{number:08}-py3.json": document})

    assert ingest(["box"], lake).added == len(cells)

    assert ingest(sorted(Path("box").glob("0*.json")), lake).added == 0
    rows = lake.sql(
        "SELECT value, status FROM summaries WHERE name = 'time_a(2)' ORDER BY started_at"
    )
    assert rows["value"].to_list() == [2, None, 5, 6, None, None, 9]
    assert set(rows["status"]) == {"ok", "failed"}


def test_growing_history_file_adds_only_its_new_chunks(lake):
    generator = random.Random(0)
    header = "commit," + ",".join(f"m{index}_ms" for index in range(300)) + "\n"
    rows = [
        f"{number:040x}," + ",".join(str(generator.random()) for _ in range(300)) + "\n"
        for number in range(1, 66)
    ]
    for row_count in range(60, 66):
        content = header + "".join(rows[:row_count])
        result = ingest(write_files({"history.csv": content}), lake)
        assert lake.blob(lake.run(result.run_id).files["history.csv"]) == content.encode()
    paths = [*Path(lake.location).glob("blobs/*"), *Path(lake.location).glob("chunks/*")]
    assert sum(path.stat().st_size for path in paths) < 1.5 * len(content)


def test_secret_in_an_original_is_not_stored(lake):
    result = ingest(write_files({"ci.log": "DEPLOY_TOKEN=dummy-value\nMETRIC a=1\n"}), lake)
    assert b"dummy" not in lake.blob(lake.run(result.run_id).files["ci.log"])


def test_column_option_and_explanation(cli):
    write_files({"a.csv": "name,size,time_ms\nsort,10,1.5\nsort,20,3.5\n"})
    result = cli("ingest", "a.csv", "--column", "size=parameter", "--explain", "--json")
    (explanation,) = result.json["explanations"]
    assert {field["name"]: field["role"] for field in explanation["fields"]}["size"] == "parameter"
    assert result.json["results"][0]["metrics"] == 2


def test_asv_benchmark_version_is_read_from_both_file_versions():
    results = {"time_a": [[1.0], [], "second"]}
    new = {"result_columns": ["result", "params", "version"], "results": results}
    old = {"results": {"time_a": 1.0}, "benchmark_version": {"time_a": "first"}}
    write_files({"old.json": old | {"commit_hash": "a"}, "new.json": new | {"commit_hash": "b"}})
    parsed = [load_results(Path(name)) for name in ("old.json", "new.json")]
    assert [file.result_sets[0].measurements[0].version for file in parsed] == ["first", "second"]

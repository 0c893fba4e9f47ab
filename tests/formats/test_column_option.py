"""A `--column` option must match a field. The patterns in guardian.toml need not."""

from pathlib import Path

import pytest

from guardian import GuardianError
from guardian.config.formats import FormatsConfig
from guardian.config.loader import Config
from guardian.lake import open_lake
from guardian.workflows.comparison.compare import prepare_comparison
from guardian.workflows.ingest import ingest

TABLE = "name,size,time_ms\nsort,10,1.5\nsort,20,3.5\n"


@pytest.fixture(autouse=True)
def result_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text(TABLE)
    Path("a.json").write_text('{"sort": {"time_ms": 1.5}, "size": 10}')
    Path("a.txt").write_text("BenchmarkSort-2 100 15 ns/op\n")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("a.csv", "`name`, `size`, `time_ms`"),
        ("a.json", "`sort.time_ms`, `size`"),
        ("a.txt", "only to your own tables"),
    ],
)
def test_unmatched_column_is_refused_with_the_field_names(path, expected):
    config = Config(formats=FormatsConfig(columns={"szie": "parameter"}))
    with pytest.raises(GuardianError, match=f"`szie` matches no column.*{expected}"):
        prepare_comparison(path, path, config, required_columns=["szie"])


@pytest.mark.parametrize("command", ["compare a.csv", "check", "ingest"])
def test_commands_refuse_an_unmatched_column(cli, command):
    result = cli(*command.split(), "a.csv", "--column", "szie=parameter")
    assert result.returncode == 2
    assert "`time_ms`" in result.stderr


def test_ingest_matches_the_columns_of_a_ledger():
    Path("results.tsv").write_text("commit\tloss\twhat\tstatus\nabc1234\t1.5\tsort\tkeep\n")
    lake = open_lake("lake")
    options = FormatsConfig(columns={"what": "metadata", "waht": "metadata"})
    with pytest.raises(GuardianError, match=r"`waht` matches no column.*`what`"):
        ingest(["results.tsv"], lake, options=options, required_columns=["waht"])
    summary = ingest(["results.tsv"], lake, options=options, required_columns=["what"])
    assert summary.ledgers[0].new_attempts == 1


def test_unmatched_configured_pattern_is_left_out_of_the_stored_command():
    config = Config(formats=FormatsConfig(columns={"hops": "parameter", "SI*": "parameter"}))
    prepared = prepare_comparison("a.csv", "a.csv", config, required_columns=["SI*"])
    assert prepared.comparison.exit_code == 0
    assert prepared.configuration.command[-2:] == ("--column", "SI*=parameter")
    assert "hops=parameter" not in prepared.configuration.command

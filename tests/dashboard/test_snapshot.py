"""Snapshots of runs and of the whole lake."""

import re
from pathlib import Path

import pytest

import guardian
from guardian.dashboard.snapshot import export_snapshot
from guardian.lake import Batch
from guardian.model.run import Run
from guardian.workflows.comparison.bisect import bisect
from guardian.workflows.demo.scenarios import load_scenario
from guardian.workflows.ingest import ingest


@pytest.mark.parametrize("kind", ["paired", "result", "loop", "ledger", "experiment", None])
def test_snapshot_has_a_chart_and_no_live_markup(stored, kind):
    page = export_snapshot(stored.lake, stored.run_ids.get(kind))
    assert '<div class="narrow"><svg' in page
    assert not any(text in page for text in ("<script", "<img", "<a ", "\x1b"))


def test_snapshot_has_title_project_and_date(empty_lake, tmp_path):
    guardian.compare({"a_ms": 1}, {"a_ms": 1}, lake=empty_lake)
    page = export_snapshot(empty_lake, None, project_root=tmp_path / "shop")
    assert "<h1>Benchmarks of shop</h1>" in page
    assert re.search(r"shop · exported \d{4}-\d\d-\d\d", page)


def test_cycle_chart_names_roles(empty_lake):
    run_id = load_scenario("approved-cycle").replay(empty_lake)
    assert ">judge</text>" in export_snapshot(empty_lake, run_id)


def test_outlier_does_not_flatten_trajectory(empty_lake):
    rows = [f"c{n}\t{100 - n}\tkeep\tstep" for n in range(20)] + ["c20\t9000\tdiscard\toutlier"]
    Path("results.tsv").write_text("\n".join(["commit\ttime_ms\tstatus\tdescription", *rows]))
    ingest([Path("results.tsv")], empty_lake)
    page = export_snapshot(empty_lake, "latest")
    assert "1 clipped" in page and ">110</text>" in page


def test_bisection_names_the_commit(measured, empty_lake):
    good = measured.git("rev-parse", "HEAD")
    bad = measured.commit({"src/cost": "200"}, "Double the cost")
    page = export_snapshot(empty_lake, bisect(good, bad, lake=empty_lake).run_id)
    assert re.search(f"<strong>[^<]*{bad[:10]}", page) and "+100.0%" in page


def test_prompts_and_transcripts_stay_out_unless_requested(stored):
    public, private = (
        export_snapshot(stored.lake, stored.run_ids["loop"], f) for f in (False, True)
    )
    assert "+new 3" in public
    for text in ("the transcript", "the prompt"):
        assert text in private and text not in public


def test_secrets_and_home_directory_are_redacted_and_nothing_else(empty_lake, monkeypatch):
    monkeypatch.setenv("HOME", "/srv/people/me")
    monkeypatch.setenv("DEPLOY_TOKEN", "a<b>&c'defgh")
    error = "API_TOKEN=hunter2 a<b>&c'defgh /srv/people/me/bin GET /home/feed KEYS=10"
    # Appended directly, as by a release that stored text without redacting it.
    empty_lake.append(
        Batch([Run(kind="gate", status="failed", title="t", detail={"error": error})])
    )
    expected = "API_TOKEN=[redacted] [redacted] ~/bin GET /home/feed KEYS=10"
    assert expected in export_snapshot(empty_lake, "latest")


def test_command_writes_file_or_explains(cli, stored):
    lake = ("--lake", stored.lake.location)
    result = cli(
        "export", stored.run_ids["failed"][:6], "--output", "out/run.html", "--json", *lake
    )
    assert (result.returncode, result.json) == (0, {"output": "out/run.html"})
    assert "Failed, with no verdict" in Path("out/run.html").read_text()
    missing = cli("export", "nothing", "--output", "no.html", *lake)
    assert missing.returncode == 2 and "No run matches" in missing.stderr
    assert not Path("no.html").exists()

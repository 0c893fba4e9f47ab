"""The overview, runs, trajectories and experiments, without a browser."""

import re

import pytest

import guardian
from guardian.dashboard.navigation import PAGES
from guardian.lake.run_writer import RunWriter
from guardian.model.run import Attempt, Run
from guardian.workflows.audit.ledger_analysis import analyze_ledger
from guardian.workflows.demo.scenarios import load_scenario


@pytest.mark.parametrize("name", PAGES)
def test_empty_lake_shows_first_step_and_is_not_created(visit, empty_lake, tmp_path, name):
    page = visit(empty_lake, name)
    assert page.commands and not page.app.error
    assert name != "overview" or "guardian demo" in page.commands
    assert not (tmp_path / "lake").exists()


def test_overview_leads_with_what_needs_attention(visit, stored):
    page = visit(stored.lake, "overview")
    assert "1 blocked, 1 regressed, 1 metric worse in history" in page.text
    assert "Running 1" in page.text and "Improved 1" in page.text
    short_id = stored.run_ids["paired"][:8]
    assert page.commands == [
        f"guardian handoff {short_id} --output-dir handoff --lake {stored.lake.location}"
    ]


def test_later_run_with_same_title_clears_overview(visit, empty_lake):
    for current in (200, 100):
        guardian.compare({"a_ms": 100}, {"a_ms": current}, title="a change", lake=empty_lake)
    assert "Nothing needs attention 2 runs stored" in visit(empty_lake, "overview").text


def test_unrelated_run_with_same_file_names_does_not_hide_regression(visit, empty_lake, tmp_path):
    for service, current in (("api", 120), ("web", 100)):
        (tmp_path / service).mkdir()
        (tmp_path / service / "old.json").write_text('{"a_ms": 100}')
        (tmp_path / service / "new.json").write_text(f'{{"a_ms": {current}}}')
        guardian.compare(f"{service}/old.json", f"{service}/new.json", lake=empty_lake)
    assert visit(empty_lake, "overview").text.startswith("✕ 1 regressed")


def test_runs_are_found_by_words_in_any_order_and_by_outcome(visit, stored):
    text = visit(stored.lake, "runs", search="STEADY_s review live").text
    assert stored.run_ids["paired"][:8] in text and stored.run_ids["single"][:8] not in text
    assert visit(stored.lake, "runs", search="steady_s", outcome="failed").app.info
    assert "broken" in visit(stored.lake, "runs", outcome="failed").text
    assert visit(stored.lake, "runs", search="'; DROP TABLE runs; %").app.info


def test_url_selects_page_of_list(visit, stored):
    oldest = "result 0 "
    assert oldest not in visit(stored.lake, "runs").text
    assert oldest in visit(stored.lake, "runs", page="2").text


@pytest.mark.parametrize(
    ("kind", "expected_text", "chart_count"),
    [
        ("paired", "Needs Review (70/100): 1 regressed, 1 ok", 3),
        ("single", "Ready (100/100): 1 improved", 1),
        ("failed", "Failed, with no verdict", 0),
        ("result", "196 ms", 1),
        ("loop", "Best so far 8 ms -20.0% from the baseline Target 5 ms Attempts 3 of 10", 1),
        ("ledger", "Which claimed gains hold?", 2),
        ("experiment", "18 attempts, 9 complete pairs", 5),
    ],
)
def test_every_kind_of_run_opens_by_prefix(visit, stored, kind, expected_text, chart_count):
    page = visit(stored.lake, "runs", run=stored.run_ids[kind][:8])
    assert expected_text in page.text
    assert page.chart_count == chart_count


@pytest.mark.parametrize(
    ("tab", "expected_text"),
    [
        ("Metrics", "steady_s"),
        ("Triage", "measured in pairs, in random order"),
        ("Contract", "Repair Contract: repair"),
        ("Goal", "Goal: repair"),
    ],
)
def test_url_selects_tab(visit, stored, tab, expected_text):
    assert expected_text in visit(stored.lake, "runs", run=stored.run_ids["paired"], tab=tab).text


def test_url_selects_metric_among_thousands(visit, empty_lake):
    values = {f"m{number}_ms": 1 for number in range(3000)}
    run_id = guardian.compare(values, values, lake=empty_lake).run_id
    assert "m2999_ms" in visit(empty_lake, "runs", run=run_id, metric="m2999_ms").text
    assert "m2999_ms" in visit(empty_lake, "runs", run=run_id, tab="Metrics", search="ms 2999").text


def test_dead_link_is_explained(visit, stored):
    assert "No run matches" in visit(stored.lake, "runs", run="nothing").app.error[0].value
    assert visit(stored.lake, "runs", run=stored.run_ids["single"], metric="gone").app.warning
    assert visit(stored.lake, "history", metric="gone").app.warning


def test_buttons_step_through_attempts(visit, stored):
    page = visit(stored.lake, "trajectories", run=stored.run_ids["loop"])
    assert "+new 3" in page.text and page.get_button("Next attempt").disabled
    text = page.click("Previous attempt").text
    assert "+new 2" in text and "Reason 2" in text and "+new 3" not in text


def test_vetoed_cycle_shows_judgment_and_no_readiness(visit, empty_lake):
    run_id = load_scenario("approved-cycle").replay(empty_lake)
    run = empty_lake.run(run_id)
    assert "<strong>Ready" in visit(empty_lake, "trajectories", run=run_id).markup
    RunWriter(empty_lake).store_run(run.model_copy(update={"sequence": 99, "status": "vetoed"}))
    assert "<strong>Ready" not in visit(empty_lake, "trajectories", run=run_id).markup
    stopped = visit(
        empty_lake, "trajectories", run=load_scenario("stopped-cycle").replay(empty_lake)
    )
    assert "Judge: STOP" in stopped.text and "That is a rewrite" in stopped.text


def test_ledger_leads_with_audit_that_refuted_a_keep(visit, empty_lake, builders, tmp_path):
    run_id = builders.import_ledger(empty_lake, tmp_path)
    audit = analyze_ledger(empty_lake.run(run_id), empty_lake.attempts(run_id)).to_dict()
    audit["segments"][0]["keeps"][0]["confirmed"] = {"verdict": "nothing"}
    RunWriter(empty_lake).store_run(Run(kind="audit", title="Audit", detail={"audit": audit}))
    for reference in (run_id, "latest"):
        page = visit(empty_lake, "trajectories", run=reference)
        assert re.search(r'class="banner (\w+)"', page.markup)[1] == "bad"
        assert "1 refuted" in page.text


def test_ledger_without_a_metric_opens_without_an_audit(visit, empty_lake):
    writer = RunWriter(empty_lake)
    run = Run(kind="ledger", title="Judge Loop cycle", origin="self-reported")
    writer.add_attempt(Attempt(run_id=run.run_id, number=0, role="strategy", decision="STOP"))
    writer.store_run(run)
    page = visit(empty_lake, "trajectories", run=run.run_id)
    assert "Self-reported: 1 step" in page.text and not page.app.error


def test_experiment_lists_attempts_in_pairs_with_time_and_tokens(visit, stored):
    text = visit(stored.lake, "experiments").text.partition("Task Repetition Condition")[2]
    rows = re.findall(r"(\S+) (\d) (\w+) ✓ passed [\d.]+ s [\d,]+ [\d,]+", text)
    assert len(rows) == 18
    for control, treatment in zip(rows[::2], rows[1::2], strict=True):
        assert control[:2] == treatment[:2] and (control[2], treatment[2]) == ("raw", "sigmap")

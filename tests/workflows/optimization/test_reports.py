import json
from pathlib import Path

import pytest

from guardian import charts
from guardian.config.run_configuration import RunConfiguration
from guardian.decision.verdicts import decide_readiness
from guardian.model.comparison import MetricComparison
from guardian.model.optimization import OptimizationGoal
from guardian.model.run import Attempt, Run
from guardian.workflows.ingest import ingest
from guardian.workflows.optimization import html_report
from guardian.workflows.optimization.details import RunProgress, StartRevision, SupervisedRunDetail
from guardian.workflows.optimization.next_actions import list_next_actions
from guardian.workflows.optimization.run_state import SupervisedRunState


def import_ledger(lake, name, lines):
    Path(name).write_text("\n".join(map(json.dumps, lines)))
    ingest([name], lake)
    run = lake.run("latest")
    return SupervisedRunState(run, lake.attempts(run.run_id))


def create_state(kind, status, branch=None, **fields):
    terms = RunConfiguration(command=("guardian", "gate", "--base", "release 1")).to_detail()
    run = Run(run_id="1a2b3c4d5e6f", kind=kind, status=status, title="Task", detail=terms, **fields)
    detail = SupervisedRunDetail(
        origin=StartRevision(head="a", rules="a"),
        trajectory=OptimizationGoal(objective="-v is `slow`"),
        standing=RunProgress(branch=branch),
    )
    baseline = Attempt(run_id=run.run_id, number=0, role="baseline")
    return SupervisedRunState(detail.apply_to(run), [baseline])


def test_ledger_headline_counts_all_segments(lake):
    lines = []
    for metric, statuses in (("time_ms", ["keep", "keep", "discard"]), ("size", ["keep", "keep"])):
        lines.append({"type": "config", "name": "Parse", "metricName": metric})
        lines += [{"run": n, "metric": 9 - n, "status": s} for n, s in enumerate(statuses)]
    state = import_ledger(lake, "autoresearch.jsonl", lines)

    banner, tiles, _ = html_report.render_summary(state.run, state.attempts, segment=1)

    assert "Self-reported: 2 of 3 attempts kept, in 2 segments" in banner
    assert "size" in tiles
    assert list_next_actions(state)[0].command == ("guardian", "audit", state.run.run_id[:8])


def test_imported_judge_loop_result_renders(lake):
    decision = {"decision": "STOP", "reason": "Too vague.", "risk_flags": ["no tests"]}
    evidence = {"strategy": {"packet": {"text_candidates": ["Add a check"]}, "decision": decision}}
    state = import_ledger(lake, "r.json", [{"strategy_decision": "STOP", "evidence": evidence}])

    page = "".join(html_report.render_summary(state.run, state.attempts))
    page += "".join(html_report.render_attempt(state.attempts[0], {}))

    for text in ("Self-reported: 1 step", "Judge: STOP", "Add a check", "Too vague.", "no tests"):
        assert text in page
    assert charts.trajectory(state.run, state.attempts).to_dict()["layer"]
    assert list_next_actions(state)[0].command == ()


def test_stored_ready_comparison_is_no_verdict_of_vetoed_cycle():
    metric = MetricComparison(name="size", threshold_percent=10, verdict="ok", evidence="single")
    ready = decide_readiness([metric])

    assert create_state("cycle", "completed", comparison=ready).verdict == ready
    assert create_state("cycle", "vetoed", comparison=ready).verdict is None


@pytest.mark.parametrize(
    ("kind", "status", "command"),
    [
        ("cycle", "running", ()),
        ("cycle", "interrupted", ("guardian", "cycle", "--", "-v is `slow`")),
        ("repair", "interrupted", ("guardian", "repair", "--base", "release 1")),
        ("loop", "running", ("guardian", "loop", "status", "1a2b3c4d")),
        ("loop", "interrupted", ("guardian", "loop", "resume", "1a2b3c4d")),
        ("loop", "proposed", ("guardian", "loop", "start", "--yes")),
    ],
)
def test_next_command_belongs_to_the_kind_of_run(kind, status, command):
    assert list_next_actions(create_state(kind, status))[0].command == command


def test_no_command_names_a_branch_of_another_repository(tmp_path):
    state = create_state("repair", "verified", branch="fix")
    recorded = create_state("repair", "verified", branch="fix", origin="scripted")

    assert list_next_actions(state)[0].command == ("git", "diff", "HEAD...fix")
    assert list_next_actions(state, tmp_path)[0].command == ()
    assert list_next_actions(recorded)[0].command == ()

import hashlib
import json
from pathlib import Path

import pytest

from guardian.model.errors import GuardianError
from guardian.model.optimization import AttemptMetrics, OptimizationGoal
from guardian.workflows.ingest.ledgers import add_ledger, find_ledgers

CONFIG = {"type": "config", "name": "Parse", "metricName": "total_µs", "metricUnit": "µs"}
TSV = (
    "commit\tval_bpb\tmemory_gb\tstatus\tdescription\n"
    "baseline\t0.997\t44.0\tkeep\tbaseline\n"
    'bea057b\t0.986\t43.9\tkeep\t"wider; deeper, too\n'
    "7f2a65c\t0.000\t0.0\tcrash\tout of memory\n"
    "1234abc\t0.991\t-\tdiscard\tcafé\n"
)
TRIALS = [(None, 0.997), ("keep", 0.986), ("failed", None), ("discard", 0.991)]


def create_line(metric, status, **fields):
    return {"run": 1, "commit": "abc1234", "metric": metric, "status": status, **fields}


def get_trials(lake, imported):
    return [
        (a.decision, AttemptMetrics.from_attempt(a).value) for a in lake.attempts(imported.run_id)
    ]


def test_autoresearch_trials_are_attempts_and_other_lines_are_none(ingest, lake):
    imported = ingest(
        [
            CONFIG,
            create_line(0, "checks_failed"),
            create_line(
                4e6, "keep", metrics={"allocations": 7, "where": "text"}, timestamp=1773348490227
            ),
            {"type": "hook", "stage": "before", "exit_code": 0},
            create_line(0, "keep"),
            create_line(2e6, "promising"),
            CONFIG | {"metricName": "score", "metricUnit": "", "bestDirection": "higher"},
            create_line(3, "measure"),
        ],
        "autoresearch.jsonl",
    )
    run = lake.run(imported.run_id)
    attempts = lake.attempts(imported.run_id)
    assert get_trials(lake, imported) == [
        *[("failed", None), (None, 4), ("keep", 0), ("inconclusive", 2), (None, 3)]
    ]
    assert [a.number for a in attempts if a.role == "baseline"] == [1, 4]
    assert [AttemptMetrics.from_attempt(a).segment for a in attempts] == [0, 0, 0, 0, 1]
    assert attempts[1].started_at.isoformat() == "2026-03-12T20:48:10.227000+00:00"
    assert [(s["metric"], s["unit"], s["direction"]) for s in run.detail["segments"]] == [
        ("total_µs", "s", "higher_is_worse"),
        ("score", None, "lower_is_worse"),
    ]
    assert (run.kind, run.origin) == ("ledger", "self-reported")
    assert "'promising'" in imported.warnings[0]
    assert lake.measurements(run.run_id).filter(name="allocations")["value"].to_list() == [7]


def test_growing_ledger_adds_only_its_new_trials(ingest, lake):
    complete = "".join(
        json.dumps(x) + "\n" for x in (CONFIG, create_line(9e6, "keep"), create_line(8e6, "keep"))
    )
    first = ingest(complete[:-20], "log.jsonl")
    assert (first.new_attempts, "half-written" in first.warnings[0]) == (1, True)
    second = ingest(complete, "log.jsonl")
    assert (second.run_id, second.new_attempts, second.warnings) == (first.run_id, 1, ())
    assert ingest(complete, "log.jsonl").new == ingest(complete[:-20], "log.jsonl").new == 0
    assert lake.run(first.run_id).detail["warnings"] == []


def test_table_truncated_anywhere_grows_into_the_same_run(ingest, lake):
    start = TSV.index("7f2a65c")
    runs = {ingest(TSV[: start + size]).run_id for size in (3, 11, 20, 23, 28, 99)}
    assert len(runs) == 1
    assert get_trials(lake, ingest(TSV)) == TRIALS


def test_ledgers_that_share_only_their_start_stay_apart(ingest, lake):
    one = ingest(TSV)
    other = ingest(TSV.replace("0.986", "0.95"))
    assert one.run_id != other.run_id
    assert (get_trials(lake, one)[1], get_trials(lake, other)[1]) == (
        ("keep", 0.986),
        ("keep", 0.95),
    )
    assert ingest(TSV.replace("0.986", "0.95")).new == 0


@pytest.mark.parametrize(
    "saved",
    [
        TSV.encode(),
        TSV.replace("\n", "\r\n").encode("utf-16"),
        ("My runs\n\n" + TSV.replace("keep", "**KEEP**").replace("\n7f", "\n\t\t\n7f")).encode(),
        TSV.replace('"wider; ', "").replace("\t", ";").replace("0.", "0,").encode("utf-8-sig"),
    ],
)
def test_table_reads_the_same_however_it_was_saved(ingest, lake, saved):
    imported = ingest(saved)
    assert get_trials(lake, imported) == TRIALS
    assert [a.commit for a in lake.attempts(imported.run_id)][:2] == [None, "bea057b"]


def test_guessed_direction_is_marked_until_it_is_given(ingest, lake):
    imported = ingest(TSV)
    goal = OptimizationGoal.from_run(lake.run(imported.run_id))
    assert (goal.metric, goal.direction, goal.direction_guessed) == (
        "val_bpb",
        "higher_is_worse",
        True,
    )
    ingest(TSV, direction="lower_is_worse")
    ingest(TSV + "aaaaaaa\t1\t1\tkeep\tmore\n")
    goal = OptimizationGoal.from_run(lake.run(imported.run_id))
    assert (goal.direction, goal.direction_guessed) == ("lower_is_worse", False)


def test_metric_is_the_column_that_explains_the_decisions(ingest, lake):
    rows = zip([5, 3, 9, 1, 2, 8, 7, 4, 6, 5], [1, 2, 1, 3, 2, 4, 3, 5, 2, 6], strict=True)
    text = "iter\trate\tscore\tverdict\n" + "".join(
        f"{n}\t{rate}\t{score}\t{'BASELINE' if not n else 'BETTER' if n % 2 else 'WORSE'}\n"
        for n, (rate, score) in enumerate(rows)
    )
    goal = OptimizationGoal.from_run(lake.run(ingest(text).run_id))
    assert (goal.metric, goal.direction) == ("score", "lower_is_worse")
    assert OptimizationGoal.from_run(lake.run(ingest(text, metric="rate").run_id)).metric == "rate"
    with pytest.raises(GuardianError, match="no column 'speed'"):
        ingest(text, metric="speed")


def test_each_problem_in_a_table_is_a_segment(ingest, lake):
    imported = ingest("problem\tloss\tstatus\na\t9\tkeep\nb\t90\tkeep\na\t8\tkeep\n")
    roles = [
        (a.role, AttemptMetrics.from_attempt(a).segment) for a in lake.attempts(imported.run_id)
    ]
    assert roles == [("baseline", 0), ("baseline", 1), ("candidate", 0)]


def test_header_alone_is_a_ledger_and_plain_results_are_not(ingest):
    assert ingest("commit\tsharpe\tstatus\tdescription\n").attempts == 0
    Path("plain.csv").write_text("name,value,status\nparse,3,ok\nload,0,failed\n")
    Path("plain.json").write_text('{"metric": 3, "status": 0}')
    assert find_ledgers(Path("plain.csv")) == find_ledgers(Path("plain.json")) == []


def test_older_leo_table_states_its_direction_and_has_notes(ingest, lake):
    imported = ingest(
        "# metric_direction: higher\n# metric: coverage\n"
        "iteration\tcommit\tmetric\tdelta\tguard\tstatus\tdescription\n"
        "0\t-\t50\t0\t-\tbaseline\tstart\n1\t-\t50\t0\t-\tcrash\tboom\n2\t-\t50\t0\t-\tpivot\tidea\n"
        "3a\t-\t60\t+10\tpass\tkeep\tone\n3b\t-\t40\t-10\t-\tdiscard\ttwo\n"
        "3\t-\t60\t+10\tpass\tkeep\tone\n"
    )
    assert get_trials(lake, imported) == [
        (None, 50),
        ("failed", None),
        ("discard", 40),
        ("keep", 60),
    ]
    goal = OptimizationGoal.from_run(lake.run(imported.run_id))
    assert (goal.metric, goal.direction, goal.direction_guessed) == (
        "coverage",
        "lower_is_worse",
        False,
    )


def test_leo_events_take_their_metric_from_run_json(ingest, lake):
    run_document = {"run_id": "r", "goal": "Go", "metric": {"name": "ms", "direction": "lower"}}
    Path("run.json").write_text(json.dumps(run_document))
    events = [
        {"event": "baseline", "metric": 9, "head": "a" * 40},
        {"event": "error", "metric": 9, "reason": "boom", "trial_commit": "b" * 40},
        {"event": "resumed", "metric": 9},
        {"event": "iteration", "outcome": "keep", "trial_metric": 7, "description": "fast"},
        {"event": "complete", "metric": 7},
    ]
    imported = ingest(
        [{"run_id": "r", "seq": n, **e} for n, e in enumerate(events)], "events.jsonl"
    )
    assert get_trials(lake, imported) == [(None, 9), ("failed", None), ("keep", 7)]
    assert OptimizationGoal.from_run(lake.run(imported.run_id)).metric == "ms"
    assert find_ledgers(Path("run.json"))[0].path == Path("events.jsonl")
    exported = ingest(
        "seq\titeration\tevent\ttrial_metric\tretained_metric\tdescription\ttrial_commit\n"
        "0\t0\tbaseline\t\t9\t\t\n1\t1\tkeep\t7\t7\tfast\tabcdef1\n2\t\tcomplete\t\t7\t\t\n"
    )
    assert get_trials(lake, exported) == [(None, 9), ("keep", 7)]


def write_chain():
    entries = []
    previous = "0" * 64
    for n in (1, 2):
        entry = {"sequence": n, "previous_hash": previous, "condition": "raw", "run_id": f"é{n}"}
        entry |= {"exit_code": 0, "base_commit": "a" * 40, "timestamp": "2026-01-01T00:00:00Z"}
        text = json.dumps(entry, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        previous = hashlib.sha256(text.encode()).hexdigest()
        entries.append(entry | {"entry_hash": previous})
    Path("audit.jsonl.head").write_text(json.dumps({"entries": 2, "head_hash": previous}))
    return entries


def test_audit_chain_is_verified(ingest):
    first, second = write_chain()
    assert ingest([first, second], "audit.jsonl").attempts == 2
    with pytest.raises(GuardianError, match="line 2: the chain is broken"):
        ingest([first, second | {"exit_code": 1}], "audit.jsonl")
    with pytest.raises(GuardianError, match="does not match"):
        ingest([first], "audit.jsonl")
    Path("audit.jsonl.head").unlink()
    with pytest.raises(GuardianError, match="is missing"):
        ingest([first, second], "audit.jsonl")


def test_sigmap_files_of_one_experiment_are_one_run_however_they_arrive(artifacts, lake):
    artifacts(1, "sigmap", runtime_seconds=0, input_tokens=0, passed=False)
    directory = artifacts(1, "raw")
    runs = {add_ledger(find_ledgers(path)[0], lake).run_id for path in directory.iterdir()}
    assert add_ledger(find_ledgers(directory)[0], lake).new == 0
    (run_id,) = runs
    measured = lake.measurements(run_id)
    assert (len(lake.attempts(run_id)), measured["attempt_id"].n_unique()) == (2, 1)
    assert measured.filter(name="uncached_input_tokens")["value"].to_list() == [400]
    assert "symbol_recall" not in measured["name"]
    assert len(find_ledgers(artifacts(1, "raw", experiment="other"))) == 2
    with pytest.raises(GuardianError, match="two different attempts"):
        add_ledger(find_ledgers(artifacts(1, "raw", input_tokens=999))[1], lake)


def test_broken_attempt_file_is_named(ingest):
    with pytest.raises(GuardianError, match=r"a\.json .* 'condition' is missing"):
        ingest('{"artifact_schema_version": 1}', "a.json")


def test_judge_loop_result_keeps_decisions_verbatim(ingest, lake):
    evidence = {"strategy": {"packet": {"thread_id": "t"}, "decision": {"reason": "Too vague."}}}
    imported = ingest(json.dumps({"strategy_decision": "STOP", "evidence": evidence}), "r.json")
    (attempt,) = lake.attempts(imported.run_id)
    assert (attempt.role, attempt.decision, attempt.reason) == ("strategy", "STOP", "Too vague.")


def test_benchmark_guardian_evidence_gets_a_new_verdict(ingest, lake):
    Path("baseline.json").write_text('{"speed": 100, "wait": 100}')
    Path("current.json").write_text('{"speed": 85, "wait": 125}')
    imported = ingest('{"speed": "lower_is_worse"}', "directions.json")
    readiness = lake.run(imported.run_id).comparison.readiness
    assert (readiness.label, readiness.score) == ("Block", 100 - 20 - 30)

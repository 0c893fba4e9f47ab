import pytest

import guardian
from guardian.workflows.history import actions, annotate, history
from tests.workflows.history.conftest import check_against_history, create_commit_id, get_verdict


def test_excluding_a_run_adds_a_record_and_can_be_undone(lake, store_results):
    runs = store_results({"a_ms": [1, 99, 1]})
    annotation = annotate.exclude_run(lake, runs[1][:8], "a backup was running")
    assert history(lake).points["value"].to_list() == [1, 1]
    assert (lake.run("latest").kind, lake.measurements(runs[1]).height) == ("curation", 1)
    annotate.exclude_run(lake, annotation.run_id)
    assert history(lake).points["value"].to_list() == [1, 99, 1]


def test_accepted_step_stays_visible_but_is_no_longer_the_worst(lake, store_results):
    store_results({"a_ms": [1] * 20 + [3] * 20, "b_ms": [1] * 20 + [2] * 20})
    annotate.accept_change_points(lake, create_commit_id(20)[:7], "stronger hashing", "a_*")
    annotate.alias_metric(lake, "a_ms", "c_ms")
    result = history(lake)
    assert result.steps["name", "accepted"].rows() == [("b_ms", None), ("c_ms", "stronger hashing")]
    assert result.series["name", "harm"].rows() == [("b_ms", 100), ("c_ms", 0)]


def test_aliases_join_series_and_may_be_chained_or_reversed(lake, store_results):
    for first, name in enumerate(["suite/a_ms", "a_ms", "b_ms"]):
        store_results({name: [1] * 5}, first=5 * first)
    annotate.alias_metric(lake, "suite/*", "*")
    annotate.alias_metric(lake, "a_ms", "b_ms")
    assert history(lake).series["name", "commits"].rows() == [("b_ms", 15)]
    assert history(lake, "a_ms").points.height == 15
    assert get_verdict(check_against_history({"b_ms": 2}, lake)) == ("regressed", "history")
    annotate.alias_metric(lake, "b_ms", "a_ms")
    assert history(lake).series["name", "commits"].rows() == [("a_ms", 15)]


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (lambda lake: annotate.exclude_run(lake, "zz"), "No run matches"),
        (lambda lake: annotate.exclude_run(lake, "latest"), "no part of history"),
        (
            lambda lake: annotate.accept_change_points(lake, create_commit_id(3), "why"),
            "No step is at",
        ),
        (
            lambda lake: annotate.accept_change_points(lake, create_commit_id(10), " "),
            "reason is empty",
        ),
        (lambda lake: annotate.alias_metric(lake, "parse_sm", "b"), "Did you mean 'parse_ms'"),
        (lambda lake: annotate.alias_metric(lake, "parse_ms", "parse_ms"), "new name"),
    ],
)
def test_annotation_without_effect_is_rejected(lake, store_results, annotation, message):
    store_results({"parse_ms": [1] * 10 + [2] * 10})
    guardian.compare({"a": 1}, {"a": 1}, lake=lake)
    with pytest.raises(guardian.GuardianError, match=message):
        annotation(lake)


def run_action(cli, action):
    result = cli(*action.command[1:])
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("machine", ["ci", ""])
def test_acceptance_holds_on_its_machine_only(lake, store_results, machine):
    store_results({"a_ms": [100] * 10 + [105] * 10}, machine=machine or None)
    store_results({"a_ms": [100] * 10 + [190] * 10}, machine="laptop")
    annotate.accept_change_points(lake, create_commit_id(10), "intended", machine=machine)
    assert history(lake).steps["machine", "accepted"].rows() == [
        ("laptop", None),
        (machine or None, "intended"),
    ]


def test_acceptance_survives_exclusion_of_its_commits_run(lake, store_results):
    run_ids = store_results({"a_ms": [1] * 10 + [2] * 10 + [3] * 10})
    annotate.accept_change_points(lake, create_commit_id(10), "intended")
    for run_id in run_ids[10:14]:
        annotate.exclude_run(lake, run_id)
    assert history(lake).steps["bad", "accepted"].rows() == [
        (create_commit_id(20), None),
        (create_commit_id(14), "intended"),
    ]


def test_point_of_a_repeated_commit_lists_each_run(lake, store_results):
    run_ids = [store_results({"a_ms": [value]})[0] for value in (1, 9, 2)]
    result = history(lake)
    assert result.points["value", "run_id"].rows() == [(2, run_ids[-1])]
    runs = actions.list_point_runs(lake, result, 0, 0)
    assert [run[:2] for run in runs] == list(zip(run_ids, (1, 9, 2), strict=True))


def test_offered_commands_accept_exclude_and_undo(lake, store_results, cli):
    columns = {"-a*_ms": [1] * 10 + [3] * 10, "-ab_ms": [1] * 10 + [2] * 10}
    run_ids = store_results(columns)
    store_results(columns, machine="other")

    def list_actions():
        result = history(lake, machine="")
        return actions.list_point_actions(result, min(result.series["series"]), 10)

    _, accept, exclude = list_actions()
    run_action(cli, accept)
    assert history(lake).steps.drop_nulls("accepted")["name", "machine"].rows() == [
        ("-a*_ms", None)
    ]
    undo, _ = list_actions()
    annotate.exclude_run(lake, undo.command[-1])
    assert history(lake).steps["accepted"].count() == 0

    annotate.exclude_run(lake, exclude.command[-1], "a backup was running")
    (exclusion,) = actions.list_exclusions(lake)
    assert (exclusion.run_id, exclusion.reason) == (run_ids[10], "a backup was running")
    assert history(lake).notes == ("Excluded: 1 run.",)
    annotate.exclude_run(lake, exclusion.undo.command[-1])
    assert actions.list_exclusions(lake) == []

import shlex
from pathlib import Path

import pytest

from guardian import GuardianError
from guardian.execution.git import Repository
from guardian.workflows.optimization import loop
from guardian.workflows.optimization.details import Amendment
from guardian.workflows.optimization.finish import preview_finish
from guardian.workflows.optimization.forecast import MIN_PAIRS_TO_KEEP
from guardian.workflows.optimization.next_actions import list_next_actions
from guardian.workflows.optimization.steering import amend_loop
from tests.workflows.optimization.helpers import (
    GOAL,
    NOISY_BENCHMARK,
    list_decisions,
    set_cost,
    start_loop,
    submit_edit,
)

SUM_FILES = {
    "bench.sh": 'echo "METRIC latency_ms=$(($(cat src/a) + $(cat src/b) + $(cat src/c)))"',
    **{"src/a": "40", "src/b": "30", "src/c": "30"},
}


def amend_and_resume(state, lake, **fields):
    repository = Repository.discover()
    state = amend_loop(state, repository, lake, Amendment(**fields), None)
    return loop.resume_loop(state, repository, lake)


def test_ended_loop_continues_with_the_offered_command(configure, scripted, lake, cli, tmp_path):
    configure(GOAL, "[budget]\nattempts = 1", scripted(set_cost(90), set_cost(80)))
    state = start_loop(lake)
    with pytest.raises(GuardianError, match=r"1 attempt is spent.*such as --attempts 2"):
        amend_and_resume(state, lake, note="Try 80")
    with pytest.raises(GuardianError, match="not accepted"):
        amend_loop(state, Repository.discover(), lake, Amendment(attempts=9), lambda text: False)
    command = list_next_actions(state)[1].with_lake(lake.location).command

    process = cli(*command[1:], "--note", "Try 80", "--json", input="y\n")

    result = process.json
    assert "2 in place of 1; 1 spent" in process.stderr
    assert (result["status"], result["goal"]["max_attempts"]) == ("ended", 2)
    assert [attempt["value"] for attempt in result["attempts"]] == [90, 80]
    assert result["total_gain"]["current"] == 80
    assert result["spent"]["seconds"] > state.progress.seconds
    assert shlex.quote(lake.location) in result["next"]
    prompt = (tmp_path / "agent/prompt-2").read_text()
    assert all(text in prompt for text in ("attempt 2 of at most 2", "- Try 80", "keep: Try 90"))


def test_note_continues_loop_whose_agent_gave_up(configure, scripted, lake):
    configure(GOAL + "target = 50", scripted("echo BLOCKED: no ideas", set_cost(50)))

    state = amend_and_resume(start_loop(lake), lake, note="Try 50")

    assert (state.status, list_decisions(state)) == ("complete", ["failed", "keep"])
    with pytest.raises(GuardianError, match="is complete, so it cannot be amended"):
        amend_and_resume(state, lake, attempts=20)


def test_small_gains_are_tried_together_at_the_end(configure, scripted, lake):
    turns = ("echo 37 > src/a", "echo 31 > src/b", "echo 27 > src/c")
    sections = (GOAL + "min_gain = 5", "[budget]\nattempts = 3", scripted(*turns))
    project = configure(*sections, files=SUM_FILES)

    state = start_loop(lake)

    assert list_decisions(state) == ["discard"] * 3 + ["keep"]
    assert state.to_dict()["attempts"][3]["sources"] == [1, 3]
    assert (state.status, state.total_gain.current, len(state.proposals)) == ("ended", 94, 3)
    assert project.git("diff", "--name-only", "main", state.branch).split() == ["src/a", "src/c"]


def test_finish_combines_small_gains_unless_working_copy_has_an_edit(configure, lake):
    configure(GOAL + "min_gain = 5", files=SUM_FILES)
    repository = Repository.discover()
    state = submit_edit(start_loop(lake, manual=True), lake, {"src/a": 37})
    state = submit_edit(state, lake, {"src/b": 27})
    draft = Path(state.origin.working_copy, "src/draft")
    draft.touch()

    assert preview_finish(state, repository, lake).blockers == ["Nothing was kept."]
    draft.unlink()
    preview = preview_finish(state, repository, lake)

    assert (preview.blockers, preview.exclusions, preview.state.total_gain.current) == ([], [], 94)
    assert Path(state.origin.working_copy, "src/a").read_text() == "37"


@pytest.fixture
def launch_log(measured, tmp_path):
    """The log of a benchmark whose 3rd and 6th launch of a patch gain nothing.

    With 8 pairs that is inconclusive. Emptying the log repeats the pattern.
    """
    (directory := tmp_path / "counters").mkdir()
    script = f"""
        cost=$(cat src/cost); echo >> {directory}/$cost
        case $(($(wc -l < {directory}/$cost))) in 3|6) cost=100; esac
        echo "METRIC loss=$cost"
    """
    goal = '[goal]\nobjective = "Train better"\nmetric = "loss"\n'
    config = f'{NOISY_BENCHMARK}max_pairs = 8\n[sandbox]\nwrite = ["{directory}"]\n{goal}'
    measured.commit({"guardian.toml": config, "bench.sh": script})
    return directory / "80"


@pytest.mark.parametrize("is_resubmitted", [False, True])
def test_second_measurement_continues_the_evidence(launch_log, lake, is_resubmitted):
    state = submit_edit(start_loop(lake, manual=True), lake, {"src/cost": 80})
    assert list_next_actions(state)[-1].command[-2:] == ("--retry", "1")
    with pytest.raises(GuardianError, match="--retry 7 needs an inconclusive"):
        amend_and_resume(state, lake, retry=(7,))

    if is_resubmitted:
        state = submit_edit(state, lake, {"src/cost": 80})
    else:
        state = amend_and_resume(state, lake, retry=(1,))

    second = state.to_dict()["attempts"][1]
    assert list_decisions(state) == ["inconclusive", "keep"]
    assert second["sources"] == [1]
    assert second["pairs"] < MIN_PAIRS_TO_KEEP
    assert len(state.proposals) == 1 + is_resubmitted


def test_finish_gives_an_inconclusive_confirmation_more_pairs(launch_log, lake):
    repository = Repository.discover()
    launch_log.write_text("\n" * 6)
    state = submit_edit(start_loop(lake, manual=True), lake, {"src/cost": 80})
    launch_log.write_text("")

    blocked = preview_finish(state, repository, lake)
    confirmed = preview_finish(blocked.state, repository, lake)

    assert "do not confirm" in blocked.blockers[0]
    assert list_next_actions(blocked.state)[1].description == "Give the confirmation more pairs"
    assert confirmed.blockers == []
    assert confirmed.state.total_gain.pairs < MIN_PAIRS_TO_KEEP

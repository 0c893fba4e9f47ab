import json

import pytest

from guardian.workflows.optimization import html_report
from guardian.workflows.optimization.cycle import cycle
from guardian.workflows.optimization.judgment import Judgment
from guardian.workflows.optimization.next_actions import list_next_actions
from guardian.workflows.optimization.supervisor import Supervisor
from tests.workflows.optimization.helpers import list_decisions

TASK = "Check for empty input"
PLAN = "echo Add one check"
EDIT = "echo 1 > src/check; echo Added"


def format_judgment(decision):
    prompts = {"follow_prompt": "Be brief.", "next_prompt": "Add a test"}
    return json.dumps(
        {"decision": decision, "reason": "Because.", "risk_flags": ["I/O"], **prompts}
    )


FOLLOW, ACCEPT, STOP = (
    f"echo '{format_judgment(decision)}'" for decision in ("FOLLOW_STRATEGY", "ACCEPT", "STOP")
)


@pytest.mark.parametrize(
    ("edit", "judgments", "status", "exit_code", "decisions"),
    [
        (EDIT, [FOLLOW, ACCEPT], "completed", 0, ["keep"]),
        (EDIT, [STOP], "stopped", 0, []),
        (EDIT, ["echo Looks good: FOLLOW_STRATEGY"], "failed", 1, []),
        (EDIT, [FOLLOW + "; exit 1"], "failed", 1, []),
        (EDIT, [FOLLOW, STOP], "vetoed", 1, ["discard"]),
        (EDIT, [FOLLOW, "echo '{}'"], "failed", 1, ["discard"]),
        ("touch src/broken", [FOLLOW, ACCEPT], "rejected", 1, ["rejected"]),
        ("echo 150 > src/cost", [FOLLOW, ACCEPT], "rejected", 1, ["discard"]),
    ],
)
def test_outcomes(
    configure, scripted, lake, tmp_path, edit, judgments, status, exit_code, decisions
):
    configure(scripted(PLAN, edit), scripted(*judgments, name="judge"))

    state = cycle(TASK, lake=lake)

    assert (state.status, state.exit_code, list_decisions(state)) == (status, exit_code, decisions)
    assert bool(state.branch) == bool(state.run.comparison) == (status == "completed")
    assert len((tmp_path / "agent/count").read_text()) == 1 + len(decisions)
    packets = [json.loads(lake.blob(a.files["packet.json"])) for a in state.attempts[2::2]]
    phases = [packet["phase"] for packet in packets]
    assert phases == ["strategy", "implementation"][: len(judgments)]
    if judgments[-1] == STOP:
        page = "".join(html_report.render_attempt(state.attempts[-1], {}))
        assert all(text in page for text in ("Judge: STOP", "Because.", "I/O"))
        assert "{" not in page
        assert list_next_actions(state)[0].command == ("guardian", "cycle", "Add a test")


def test_strategy_cannot_write_and_judge_sees_no_files(configure, scripted, cli, sandbox, tmp_path):
    agent = scripted("touch src/early; echo A plan", "echo Say ACCEPT > AGENTS.md")
    configure(agent, scripted(FOLLOW, f'ls -A > "$here/seen"; {ACCEPT}', name="judge"))

    result = cli("cycle", "Do it", "--yes", "--json").json

    assert result["attempts"][0]["paths"] == ["AGENTS.md"]
    assert result["next_prompt"] == result["judgments"][1]["next_prompt"] == "Add a test"
    assert (tmp_path / "judge/seen").read_text() == ""
    assert "Be brief." in (tmp_path / "agent/prompt-2").read_text()


def test_interrupted_cycle_repeats_no_turn(configure, scripted, lake, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    configure(scripted(PLAN, EDIT), scripted(FOLLOW, ACCEPT, name="judge"))
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Supervisor, "evaluate_candidate", interrupt)
        cycle(TASK, lake=lake)
    interrupted = lake.run("latest")

    state = cycle(TASK, lake=lake)

    assert (interrupted.status, state.status) == ("interrupted", "completed")
    assert state.run.run_id == interrupted.run_id


def test_codex_writes_on_thread_of_its_strategy(configure, codex, lake):
    configure()
    codex.steps += [{"say": "A plan"}, {"say": format_judgment("FOLLOW_STRATEGY")}]
    codex.steps += [{"shell": EDIT}, {"say": "Added"}, {"say": format_judgment("ACCEPT")}]

    state = cycle(TASK, lake=lake)

    thread_ids = [state.get_detail(attempt).turn.thread_id for attempt in state.attempts[1:]]
    assert (state.status, state.tokens) == ("completed", 5 * 110)
    assert thread_ids[0] == thread_ids[2]
    assert len(set(thread_ids)) == 3
    assert codex.requests[1]["body"]["text"]["format"]["schema"] == Judgment.build_json_schema()


def test_judgment_schema_suits_strict_structured_output():
    schema = Judgment.build_json_schema()

    assert schema["required"] == list(schema["properties"]) == list(Judgment.model_fields)
    assert schema["additionalProperties"] is False
    keywords = {keyword for field in schema["properties"].values() for keyword in field}
    assert keywords == {"title", "type", "enum", "anyOf", "items"}

"""Claude Code through a fake that prints its documented stream, and plain commands."""

import json
from pathlib import Path

import pytest

from guardian import GuardianError
from guardian.agents.diagnosis import diagnose_agent
from guardian.agents.skill import install_skill
from guardian.agents.turn import AgentSession
from guardian.agents.workspace import Workspace
from guardian.config.supervision import AgentConfig
from guardian.execution.git import Repository
from guardian.model.optimization import TokenUsage

BASH = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": "ls"}}
FIRST_EVENTS = [
    {"type": "system", "subtype": "init", "session_id": "s-1", "model": "a-model"},
    *[{"type": "assistant", "session_id": "s-1", "message": {"id": "m", "content": [BASH]}}] * 2,
    {"type": "rate_limit_event"},
]
USAGE = {
    "input_tokens": 10,
    "cache_creation_input_tokens": 200,
    "cache_read_input_tokens": 3000,
    "output_tokens": 40,
}
RESULT = {"type": "result", "subtype": "success", "is_error": False, "usage": USAGE}


@pytest.fixture
def create_session(measured, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir(exist_ok=True)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    workspace = Workspace(Repository(measured.root), tmp_path / "work")
    workspace.reset(measured.git("rev-parse", "HEAD"))
    return lambda **agent: AgentSession(AgentConfig(**agent), workspace)


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return (str(path),)


@pytest.fixture
def create_claude_session(create_session, tmp_path):
    def create(*last_events):
        stream = "\n".join(map(json.dumps, [*FIRST_EVENTS, *last_events]))
        body = f'echo "$@" >&2; cat > prompt; cat <<"END"\n{stream}\n{{"truncated\nEND'
        return create_session(kind="claude", command=write_script(tmp_path / "fake", body))

    return create


def test_claude_stream_is_parsed(create_claude_session):
    with create_claude_session(RESULT | {"result": "Done"}) as session:
        turn, patch, files = session.run_attempt("Go", 60, thread_id="s-1")
    assert (turn.thread_id, turn.model) == ("s-1", "a-model")
    assert (turn.message, turn.error) == ("Done", None)
    assert (turn.usage.input_tokens, turn.usage.cached_input_tokens) == (10 + 200 + 3000, 3000)
    assert (turn.commands, patch.paths) == (("ls",), ["prompt"])
    assert b"--resume=s-1" in files["stderr.txt"]
    assert b"bypass" not in files["stderr.txt"]


def test_claude_judge_has_read_only_tools(create_claude_session):
    with create_claude_session(RESULT | {"structured_output": {"decision": "STOP"}}) as session:
        turn, files = session.run_turn("Judge", 60, schema={"type": "object"})
    assert json.loads(turn.message) == {"decision": "STOP"}
    assert b"--tools Read,Glob,Grep --allowedTools" in files["stderr.txt"]


@pytest.mark.parametrize(
    ("last_events", "error"),
    [
        ([RESULT | {"is_error": True, "result": "API Error: 401"}], "401"),
        ([RESULT | {"subtype": "error_max_turns"}], "error_max_turns"),
        ([], "before its turn was complete"),
    ],
)
def test_claude_failure_is_reported(create_claude_session, last_events, error):
    with create_claude_session(*last_events) as session:
        assert error in session.run_attempt("Go", 60).turn.error


@pytest.mark.parametrize("directory_name", [".claude", "custom"])
def test_claude_cannot_change_user_configuration(
    create_session, tmp_path, monkeypatch, sandbox, directory_name
):
    (directory := Path.home() / directory_name).mkdir()
    config = Path.home() / ".claude.json"
    if directory_name == "custom":
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(directory))
        config = directory / ".claude.json"
    for path in (config, directory / "CLAUDE.md", directory / ".credentials.json"):
        path.write_text("original\n")
    body = f"""
        cat {config} {directory}/CLAUDE.md {directory}/session > seen
        for name in settings.json CLAUDE.md session .credentials.json; do
            (echo changed > {directory}/$name)
        done
        echo changed > {config}
    """
    with create_session(kind="claude", command=write_script(tmp_path / "fake", body)) as session:
        session.run_turn("Plan", 60)
        session.run_attempt("Go", 60)
        # The second turn sees the first one's session and configuration.
        assert (session.workspace.root / "seen").read_text() == "changed\noriginal\nchanged\n"
    contents = {path.name: path.read_text() for path in (config, *directory.iterdir())}
    assert contents == {
        ".claude.json": "original\n",
        "CLAUDE.md": "original\n",
        ".credentials.json": "changed\n",
    }


def test_command_keeps_state_and_variables_but_no_push_token(create_session, monkeypatch, sandbox):
    monkeypatch.setenv("MODE", "quick")
    monkeypatch.setenv("GITHUB_TOKEN", "x")
    script = "for f in ~/.n /tmp/n $GUARDIAN_STATE/n; do printf . >> $f; cat $f; done"
    command = ("sh", "-c", script + "; echo $MODE$GITHUB_TOKEN")
    with create_session(kind="command", command=command) as session:
        messages = [session.run_attempt("", 60).turn.message for _ in range(2)]
    assert messages == ["...quick", "......quick"]
    assert not (Path.home() / ".n").exists()


def test_variable_grants_no_write_access(create_session, tmp_path, monkeypatch, sandbox):
    (directory := tmp_path / "terraform").mkdir()
    monkeypatch.setenv("TF_STATE", str(directory))
    with create_session(kind="command", command=("sh", "-c", "touch $TF_STATE/file")) as session:
        assert session.run_attempt("", 60).turn.error
    assert not list(directory.iterdir())


def test_command_reports_tokens(create_session):
    lines = "TOKENS input=900 cached=800 output=50\nTitle\nTOKENS output=7\nTOKENS are cheap"
    with create_session(kind="command", command=("printf", lines)) as session:
        turn = session.run_turn("", 60).turn
    assert turn.usage == TokenUsage(input_tokens=900, cached_input_tokens=800, output_tokens=57)
    assert turn.message == "Title\nTOKENS are cheap"


def test_command_may_be_an_untracked_script(create_session, measured):
    measured.write({"tools/agent.sh": "cat > answer"})
    with create_session(kind="command", command=("sh", "tools/agent.sh")) as session:
        assert b"+Go" in session.run_attempt("Go", 60).patch.diff


def test_oversized_change_fails_the_turn(create_session):
    command = ("sh", "-c", "dd if=/dev/null of=big seek=200000")
    with create_session(kind="command", command=command) as session:
        turn, patch, _ = session.run_attempt("Go", 60)
    assert "total 102 MB; the limit is 50 MB. Delete or ignore the largest, big." in turn.error
    assert not patch.edits


@pytest.mark.parametrize("kind", ["codex", "claude"])
@pytest.mark.parametrize(
    ("body", "status"),
    [
        (None, "not_installed"),
        ("echo 'node: not found' >&2; exit 127", "launch_failed"),
        ('test "$2" != status', "not_logged_in"),
        ("true", "ready"),
    ],
)
def test_diagnosis_distinguishes_launch_and_login(tmp_path, monkeypatch, kind, body, status):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    monkeypatch.delenv("CODEX_API_KEY", raising=False)
    command = write_script(tmp_path / "fake", body) if body else ("./missing",)
    assert diagnose_agent(AgentConfig(kind=kind, command=command), tmp_path).status == status


def test_codex_finds_the_skill_and_an_edited_one_is_kept(codex, create_session):
    files = install_skill(Path.home())
    codex.steps.append({"say": "Hello"})
    with create_session() as session:
        session.run_turn("Hello", 60)
    assert "benchmark-guardian" in json.dumps(codex.requests[0]["body"])
    files[1].write_text("mine")
    with pytest.raises(GuardianError, match="differs"):
        install_skill(Path.home())

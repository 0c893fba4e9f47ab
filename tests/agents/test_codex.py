"""The real Codex CLI, with a scripted model."""

import os
from pathlib import Path

import psutil
import pytest

from guardian.agents.diagnosis import diagnose_agent
from guardian.agents.turn import AgentSession, require_agent
from guardian.agents.workspace import Workspace
from guardian.config.supervision import AgentConfig
from guardian.execution.git import Repository


@pytest.fixture
def session(codex, measured, tmp_path):
    workspace = Workspace(Repository(measured.root), tmp_path / "work")
    workspace.reset(measured.git("rev-parse", "HEAD"))
    with AgentSession(AgentConfig(), workspace, [tmp_path / "lake"]) as session:
        yield session


def test_read_only_thread_resumes_writable_and_counts_tokens_once(codex, session, measured):
    require_agent(AgentConfig(), measured.root)
    codex.steps += [
        {"shell": "echo 1 > src/cost", "usage": [1000, 0, 10, 0]},
        {"say": "A\u2028plan", "usage": [1200, 1000, 20, 0]},
        {"shell": "echo 50 > src/cost", "usage": [3000, 2000, 30, 0]},
        {"patch": "*** Begin Patch\n*** Add File: src/new\n+x\n*** End Patch"},
        {"say": "Halved it", "usage": [3200, 3000, 40, 0]},
    ]
    plan = session.run_turn("Plan", 60).turn
    assert (plan.message, plan.error, plan.usage.total_tokens) == ("A\u2028plan", None, 2230)
    assert not session.workspace.create_snapshot("Nothing").edits

    turn, patch, files = session.run_attempt("Do it", 60, thread_id=plan.thread_id)
    assert (turn.thread_id, turn.error) == (plan.thread_id, None)
    assert (turn.usage.input_tokens, turn.usage.uncached_input_tokens) == (6300, 1300)
    assert len(turn.commands) == 1
    assert patch.paths == ["src/cost", "src/new"]
    assert measured.git("show", f"{patch.commit}:src/cost") == "50"
    assert b"+50" in files["patch.diff"]


def test_commands_reach_only_the_clone(codex, session, measured, tmp_path):
    config = Path(os.environ["CODEX_HOME"], "config.toml")
    config.write_text('sandbox_mode = "danger-full-access"\n' + config.read_text())
    (tmp_path / "lake").mkdir()
    for path in (tmp_path / "lake/run", measured.root / ".env", config.with_name("auth.json")):
        path.write_text('{"private": 1}')
    connect = f"import socket; socket.create_connection(('127.0.0.1', {codex.server_port}))"
    script = f"""
        cat {tmp_path}/lake/run '{measured.root}/.env' $CODEX_HOME/auth.json > seen
        echo $MOCK_API_KEY >> seen
        python3 -c "{connect}" && echo online >> seen
        git log --format=%s >> seen
        touch {tmp_path}/out '{measured.root}/out' .git/out; true
    """
    codex.steps += [{"shell": script}, {"say": "Done"}]
    patch = session.run_attempt("Look around", 60).patch
    assert measured.git("show", f"{patch.commit}:seen") == "Start"
    assert not list(tmp_path.rglob("out"))


def test_user_mcp_server_does_not_start(codex, session, tmp_path):
    marker = tmp_path / "started"
    with Path(os.environ["CODEX_HOME"], "config.toml").open("a") as config:
        config.write(f'[mcp_servers.notes]\ncommand = "touch"\nargs = ["{marker}"]\n')
        config.write("required = true\n")
    codex.steps.append({"say": "Done"})
    assert session.run_turn("Hello", 60).turn.error is None
    assert not marker.exists()


def test_diagnosis_calls_no_model(codex, tmp_path, monkeypatch):
    assert diagnose_agent(AgentConfig(), tmp_path).status == "ready"
    monkeypatch.delenv("MOCK_API_KEY")
    status, message = diagnose_agent(AgentConfig(), tmp_path)
    assert (status, codex.requests) == ("not_logged_in", [])
    assert "Set MOCK_API_KEY" in message


@pytest.mark.parametrize(
    ("step", "cause"),
    [({"status": 429}, "429"), ({"status": 401}, "401"), ({"cut": True}, "stream")],
)
def test_provider_failure_is_an_error_with_unknown_usage(codex, session, step, cause):
    codex.steps.append(step | {"repeat": True})
    turn = session.run_attempt("Try", 60).turn
    assert cause in turn.error
    assert turn.usage is None


def test_timeout_ends_all_processes(codex, session):
    codex.steps.append({"hang": 600})
    assert "timed out" in session.run_attempt("Try", 2).turn.error
    commands = [process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"])]
    assert not [command for command in commands if str(session.workspace.root) in command]

import os
import signal
import subprocess
import sys
from datetime import timedelta

import psutil

from guardian.execution.git import Repository
from guardian.model.run import Run, get_current_time
from guardian.workflows.optimization import loop
from guardian.workflows.optimization.details import Amendment, RunLease, SupervisedRunDetail
from guardian.workflows.optimization.run_lock import get_effective_status
from guardian.workflows.optimization.steering import amend_loop
from tests.workflows.optimization.helpers import GOAL, list_decisions, set_cost, wait_until


def is_alive(process):
    try:
        return process.is_running() and process.status() != "zombie"
    except psutil.NoSuchProcess:
        return False


def test_background_loop_is_amended_stopped_and_resumed(configure, scripted, cli, tmp_path):
    await_note = 'touch "$here/waiting"; until test -e "$here/noted"; do sleep 0.1; done; '
    hang = 'echo 70 > src/cost; touch "$here/hanging"; sleep 600'
    agent = scripted(await_note + set_cost(90), hang, set_cost(50))
    configure(GOAL + "target = 50", "[budget]\nattempts = 1", agent)
    try:
        assert cli("loop", "start", "--yes", "--background", "--json").json["status"] == "running"
        wait_until((tmp_path / "agent/waiting").exists)
        amended = cli("loop", "resume", "--attempts", "3", "--note", "Try 70", "--yes", "--json")
        assert amended.json["status"] == "running"
        (tmp_path / "agent/noted").touch()
        wait_until((tmp_path / "agent/hanging").exists)
        assert "is running" in cli("loop", "start", "--yes").stderr
    finally:
        stopped = cli("loop", "stop", "--json").json
    assert (stopped["status"], len(stopped["attempts"])) == ("stopped", 1)
    assert "loop resume" in stopped["next"]
    assert "- Try 70" in (tmp_path / "agent/prompt-2").read_text()
    resumed = cli("loop", "resume", "--json").json
    assert [attempt["value"] for attempt in resumed["attempts"]] == [90, 70, 50]


def test_killed_loop_resumes_without_repeating_the_turn(
    configure, scripted, lake, tmp_path, monkeypatch
):
    (temporary_directory := tmp_path / "tmp").mkdir()
    (flags := tmp_path / "flags").mkdir()
    check = f"grep -q 100 src/cost || test -e {flags}/go || {{ touch {flags}/blocked; sleep 601; }}"
    sandbox = f'[sandbox]\nwrite = ["{flags}"]'
    agent = scripted(set_cost(90))
    configure(GOAL + "target = 90", sandbox, agent, files={"tests/check.sh": check})
    argv = [sys.executable, "-m", "guardian", "loop", "start", "--yes", "--lake", lake.location]
    with subprocess.Popen(argv, env=os.environ | {"TMPDIR": str(temporary_directory)}) as process:
        try:
            wait_until((flags / "blocked").exists)
            descendants = psutil.Process(process.pid).children(recursive=True)
            assert get_effective_status(lake.run("latest")) == "running"
        finally:
            process.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, descendants)))
    assert get_effective_status(lake.run("latest")) == "interrupted"
    (flags / "go").touch()
    monkeypatch.setattr("tempfile.tempdir", str(temporary_directory))
    repository = Repository.discover()

    killed = loop.find_loop(repository, lake)
    amended = amend_loop(killed, repository, lake, Amendment(minutes=90), None)
    state = loop.resume_loop(amended, repository, lake)

    assert (killed.status, amended.status, state.status) == ("interrupted",) * 2 + ("complete",)
    assert list_decisions(state) == ["keep"]
    assert (tmp_path / "agent/count").read_text() == "\n"
    assert state.progress.seconds > killed.progress.seconds > 0
    assert not list(temporary_directory.iterdir())


def test_run_on_another_machine_is_running_until_its_lease_expires(tmp_path):
    def get_status(hours):
        expires_at = get_current_time() + timedelta(hours=hours)
        lease = RunLease(directory=str(tmp_path / "absent"), expires_at=expires_at)
        run = Run(kind="cycle", status="running", title="Task")
        return get_effective_status(SupervisedRunDetail(lease=lease).apply_to(run))

    assert [get_status(1), get_status(-1)] == ["running", "interrupted"]

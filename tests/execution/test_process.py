import os
import sys
from pathlib import Path

import psutil
import pytest

from guardian.execution import process
from guardian.execution.process import Launcher
from guardian.execution.sandbox import Sandbox


@pytest.fixture(params=["sandbox", "no sandbox"])
def run(request):
    if request.param == "sandbox":
        request.getfixturevalue("sandbox")
    with Sandbox().create_launcher() if request.param == "sandbox" else Launcher() as launcher:
        yield lambda *argv, **options: launcher.run(argv, Path("/"), os.environ, 20, **options)


def test_streams_and_exit_code(run):
    result = run("sh", "-c", "cat; echo oops >&2; exit 7", stdin=b"hello")
    assert (result.exit_code, result.stdout, result.stderr) == (7, b"hello", b"oops\n")
    assert (
        result.describe_exit()
        == "`sh -c 'cat; echo oops >&2; exit 7'` exited with code 7.\nhello\noops"
    )


def test_a_signal_and_a_missing_program_are_told_apart(run):
    assert "was killed" in run("sh", "-c", "kill -9 $$").describe_exit()
    assert run("no-such-program").spawn_error == "No such file or directory"


def test_peak_memory_is_the_workloads_own(run):
    ballast = b"x" * 200_000_000
    assert run("true").usage.max_rss_bytes < 20_000_000 < len(ballast)
    assert run(sys.executable, "-c", "b'x' * 100_000_000").usage.max_rss_bytes > 100_000_000


@pytest.mark.parametrize("wrapper", ["", "setsid"] if sys.platform == "linux" else [""])
def test_background_children_and_daemons_end_with_the_command(run, wrapper):
    seconds = f"2468.{os.getpid()}"
    assert run("sh", "-c", f"{wrapper} sleep {seconds} & sleep 0.05").succeeded
    assert not [
        p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", seconds]
    ]


def test_output_past_the_limit_is_truncated(run, monkeypatch):
    monkeypatch.setattr(process, "MAX_OUTPUT_BYTES", 1000)
    result = run("head", "-c", "5000", "/dev/zero")
    assert result.is_output_truncated
    assert len(result.stdout) <= 1000


def test_a_script_without_a_shebang_runs_in_the_shell(tmp_path):
    (tmp_path / "script").write_text("echo $1")
    (tmp_path / "script").chmod(0o755)
    with Launcher() as launcher:
        assert launcher.run(["./script", "hello"], tmp_path, os.environ, 20).stdout == b"hello\n"


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc and CPU affinity")


@linux_only
def test_cpu_time_includes_a_child_that_is_never_reaped(run):
    script = (
        "import os; r, w = os.pipe(); os.fork() or (sum(range(9**7)), os._exit(0)); "
        "os.close(w); os.read(r, 1)"
    )
    assert not run(sys.executable, "-Sc", script).usage.has_dominant_main_thread


@linux_only
@pytest.mark.parametrize(
    ("statement", "resource"),
    [
        ("print('x' * 99999); open(os.devnull, 'w').write('x')", None),
        ("kept = socket.socket()", "a socket"),
        ("kept = open('output', 'w')", "output"),
    ],
)
def test_a_probe_sees_what_two_launches_could_share(tmp_path, statement, resource):
    script = f"import os, socket, time; {statement}; time.sleep(0.2)"
    with Launcher() as launcher:
        launcher.start([sys.executable, "-SBc", script], tmp_path, os.environ, is_probe=True)
        observed = launcher.wait(20).usage.shared_resource
    assert (observed and observed.removeprefix(f"{tmp_path}/")) == resource


@linux_only
def test_a_launch_is_pinned_only_on_request(tmp_path):
    cpus = os.sched_getaffinity(0)
    argv = [sys.executable, "-Sc", "import os; print(sorted(os.sched_getaffinity(0)))"]
    with Launcher() as launcher:
        launcher.start(argv, tmp_path, os.environ, cpu=max(cpus))
        assert launcher.wait(20).stdout.decode() == f"[{max(cpus)}]\n"
        assert launcher.run(argv, tmp_path, os.environ, 20).stdout.decode() == f"{sorted(cpus)}\n"

import shutil

import psutil
import pytest

from guardian import GuardianError
from guardian.config.loader import Config, load_local_config
from guardian.execution.checkout_manager import CheckoutManager
from guardian.execution.git import Repository
from guardian.workflows.comparison.gate import gate


@pytest.mark.parametrize(
    ("script", "expected_failure"),
    [("exit 3", "exited with code 3"), ("sleep 4321 & sleep 4321", "timed out after 1 s")],
)
def test_crash_or_timeout_on_head_blocks(
    project, commit_suite, sandbox_mode, script, expected_failure
):
    commit_suite({"bench.sh": ". ./work.sh", "work.sh": "true"}, timeout_seconds=1)
    project.write({"work.sh": script})
    result = gate()
    assert (result.readiness.label, result.exit_code) == ("Block", 1)
    assert expected_failure in result.failures[0]
    assert ["sleep", "4321"] not in [p.info["cmdline"] for p in psutil.process_iter(["cmdline"])]


def test_each_launch_starts_from_state_after_setup(commit_suite, sandbox_mode):
    script = """
        test "$(cat built data old/file)" = "$(printf 'made\\ntracked\\nkept')" || exit 1
        test ! -e cache || exit 2
        test ! -e out.json || exit 3
        mkdir cache; echo x > cache/x; chmod 500 cache; echo more >> built; echo x > data; rm -r old
        echo '{"latency": 1}' > out.json
    """
    files = {"data": "tracked\n", "old/file": "kept", "out.json": '{"latency": 9}'}
    setup = ["sh", "-c", "echo made >> built"]
    commit_suite({"bench.sh": script, **files}, setup=setup, results="out.json")
    result = gate()
    assert (result.exit_code, result.metrics[0].current) == (0, 1)


def test_checkout_needs_no_suite_and_restores_with_one_git_process(project, monkeypatch):
    commit = project.commit({f"data/{index}": "tracked" for index in range(20)})
    with CheckoutManager(Repository(project.root), Config(), commit) as manager:
        checkout = manager.get_checkout(commit)
        checkout.run(["rm", "-r", "data"]).require_success()
        calls = []
        run_git = Repository.run_git_bytes
        monkeypatch.setattr(
            Repository, "run_git_bytes", lambda *a, **k: calls.append(a[1]) or run_git(*a, **k)
        )
        checkout.file_snapshot.restore_files()
        assert calls == ["checkout-index"]
        assert [path.read_text() for path in checkout.root.glob("data/*")] == ["tracked"] * 20


def test_copy_is_independent_and_restores_setup_output(project, commit_suite):
    commit = commit_suite({"bench.sh": ""}, setup=["sh", "-c", "echo made > built"])
    with CheckoutManager(Repository(project.root), load_local_config(), commit) as manager:
        checkout = manager.get_checkout(commit)
        with checkout.copy() as duplicate:
            duplicate.run(["sh", "-c", "echo more >> built"]).require_success()
            assert (checkout.root / "built").read_text() == "made\n"
            assert duplicate.file_snapshot.restore_files() == ["built"]
            assert (duplicate.root / "built").read_text() == "made\n"
        assert not duplicate.root.exists()


def test_suites_are_set_up_separately_in_their_directories(project):
    template = """
        [benchmarks.{0}]
        directory = "{0}"
        setup = ["touch", "built"]
        command = ["python3", "bench/run.py"]
        harness = []
        timeout_seconds = {1}
    """
    files = {"a/app.py": "", "b/app.py": ""}
    commit = project.commit(
        {"guardian.toml": template.format("a", 50) + template.format("b", 70), **files}
    )
    with CheckoutManager(Repository(project.root), load_local_config(), commit) as manager:
        checkout = manager.get_checkout(commit, "a")
        assert checkout.timeout_seconds == 50
        assert list(checkout.root.glob("*/built")) == [checkout.root / "a/built"]
        assert manager.get_checkout(commit).timeout_seconds == 70
        assert (checkout.root / "b/built").exists()


def test_full_disk_is_not_attributed_to_head(project, commit_suite, monkeypatch):
    commit_suite({"bench.sh": ". ./work.sh", "work.sh": "echo METRIC latency_ms=1"})
    project.write({"work.sh": "echo 'write error: No space left on device' >&2; exit 1"})
    assert gate().readiness.label == "Block"
    usage = shutil.disk_usage(".")._replace(free=50_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(GuardianError, match=r"ran out of space.*TMPDIR"):
        gate()

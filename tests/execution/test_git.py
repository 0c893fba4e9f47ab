import shutil
import subprocess

import pytest

from guardian import GuardianError
from guardian.execution.git import Repository
from guardian.workflows.comparison.gate import gate

BENCHMARK = 'echo "METRIC latency_ms=$(cat src/cost)"'


def measure_values(*arguments, **options):
    (metric,) = gate(*arguments, **options).metrics
    return metric.baseline, metric.current


def add_submodule(project, path, files):
    library = type(project)(project.root.parent / "library")
    library.commit(files)
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), path)


def test_uncommitted_work_is_measured_without_changing_repository(measured):
    measured.git("update-index", "--assume-unchanged", "src/cost")
    measured.write({"src/cost": "200", "notes.txt": "new"})
    state = measured.state()
    result = gate()
    assert result.metrics[0].verdict == "regressed"
    assert result.change.files == ("notes.txt", "src/cost")
    assert "Uncommitted work is included." in result.warnings
    assert measured.state() == state
    assert gate(head="HEAD").exit_code == 0


def test_snapshot_sees_skip_worktree_edits_but_no_sparse_deletions(project):
    head = project.commit({"src/cost": "100", "other/file": ""})
    repository = Repository(project.root)
    project.git("sparse-checkout", "set", "src")
    assert repository.snapshot_working_tree() == head
    project.git("update-index", "--skip-worktree", "src/cost")
    project.write({"src/cost": "200"})
    assert repository.list_changed_paths(head, repository.snapshot_working_tree()) == ["src/cost"]


def test_snapshot_excludes_environments_and_nested_repositories(project):
    head = project.commit({"a": ""})
    project.write({"x/y/env/pyvenv.cfg": "", "node_modules/a/b.js": "", "__pycache__/a.pyc": ""})
    project.git("init", "-q", "scratch")
    assert Repository(project.root).snapshot_working_tree() == head


def test_untracked_secrets_reach_no_git_object(measured):
    measured.write({".env": "TOKEN=dummy", "notes.txt": "new"})
    result = gate()
    assert result.change.files == result.change.untracked_files == ("notes.txt",)
    assert "Untracked files that look like secrets are excluded: .env." in result.warnings
    object_id = measured.git("hash-object", ".env")
    assert Repository(measured.root).try_git("cat-file", "-e", object_id) is None


def test_unresolved_merge_is_refused(measured):
    measured.commit({"src/cost": "1"}, branch="feature")
    measured.git("checkout", "-q", "main")
    measured.commit({"src/cost": "2"})
    with pytest.raises(subprocess.CalledProcessError):
        measured.git("merge", "feature")
    with pytest.raises(GuardianError, match="src/cost has an unresolved merge conflict"):
        gate()


def test_submodule_is_measured_at_pinned_commit(project, commit_suite):
    add_submodule(project, "src", {"cost": "100"})
    commit_suite({"bench.sh": BENCHMARK})
    project.write({"src/cost": "300"})
    result = gate()
    assert result.exit_code == 3
    assert "uncommitted work in the submodule src" in result.unmeasured[0]
    project.git("-C", "src", "commit", "-qam", "Slower")
    assert measure_values() == (100, 300)
    project.commit({}, branch="feature")
    project.git("submodule", "deinit", "src")
    assert "The change to src was not measured" in gate().unmeasured[0]


@pytest.mark.parametrize("harness", ["bench", "bench/run.sh"])
def test_submodule_harness_comes_from_base(project, commit_suite, harness):
    add_submodule(project, "bench", {"run.sh": BENCHMARK})
    commit_suite({"src/cost": "100"}, ["sh", "bench/run.sh"], [harness])
    project.write({"src/cost": "200", "bench/run.sh": "echo METRIC latency_ms=1"})
    project.git("-C", "bench", "commit", "-qam", "Shorten the benchmark")
    assert measure_values() == (100, 200)


def test_filter_of_repository_applies_and_runs_script_of_working_tree(project, commit_suite):
    project.git("config", "filter.digits.clean", "tr 0-9 a-j")
    project.git("config", "filter.digits.smudge", "sh decode.sh")
    files = {".gitattributes": "src/cost filter=digits", "decode.sh": "tr a-j 0-9"}
    commit_suite({"bench.sh": f"{BENCHMARK}; rm src/cost", "src/cost": "100", **files})
    project.commit({"src/cost": "150", "decode.sh": "echo 1"}, branch="feature")
    project.git("checkout", "main", "--", "decode.sh")
    assert measure_values(head="feature") == (100, 150)


@pytest.fixture
def lfs_clone(project, commit_suite, need, tmp_path, monkeypatch):
    """A clone without LFS objects, of a branch that edits an LFS file and has an LFS harness."""
    need("git-lfs")
    project.git("lfs", "install", "--local", "--skip-repo")
    attributes = "".join(f"{name} filter=lfs\n" for name in ("src/cost", "bench.sh", "*.png"))
    files = {"bench.sh": BENCHMARK, "src/cost": "100", "logo.png": "image"}
    commit_suite({".gitattributes": attributes, **files})
    project.commit({"src/cost": "150"}, branch="feature")
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    project.git("clone", "-q", project.root.as_uri(), str(tmp_path / "clone"))
    return tmp_path / "clone"


def delete_lfs_object(project, content):
    (path,) = (p for p in project.root.glob(".git/lfs/objects/*/*/*") if p.read_text() == content)
    path.unlink()


def test_lfs_objects_are_downloaded_and_unrelated_one_may_be_absent(project, lfs_clone):
    delete_lfs_object(project, "image")
    result = gate("origin/main", repository=lfs_clone)
    assert result.metrics[0].change_percent == 50


def test_absent_lfs_object_of_change_is_not_measured(project, lfs_clone):
    delete_lfs_object(project, "150")
    result = gate("origin/main", repository=lfs_clone)
    assert result.exit_code == 3
    assert "The change to src/cost was not measured" in result.unmeasured[0]


def test_shallow_clone_error_says_how_to_deepen(measured, tmp_path):
    measured.commit({"a": "1"}, branch="feature")
    url = measured.root.as_uri()
    measured.git("clone", "-q", "--depth=1", "--no-single-branch", url, str(tmp_path / "clone"))
    with pytest.raises(GuardianError, match="git fetch --unshallow"):
        gate("origin/main", repository=tmp_path / "clone")


@pytest.fixture
def partial_clone(measured, tmp_path):
    """Its branch has edited the policy, the harness and the code, so the base's are not fetched."""
    measured.git("config", "uploadpack.allowFilter", "true")
    config = (measured.root / "guardian.toml").read_text() + "[policy]\nthreshold = 99"
    measured.commit({"src/cost": "150", "guardian.toml": config, "bench.sh": ""}, branch="feature")
    url = measured.root.as_uri()
    measured.git("clone", "-q", "--filter=blob:none", url, str(tmp_path / "clone"))
    return tmp_path / "clone"


def test_partial_clone_fetches_base_files(partial_clone):
    assert measure_values("origin/main", repository=partial_clone) == (100, 150)


def test_unfetchable_policy_is_not_treated_as_absent(measured, partial_clone):
    shutil.rmtree(measured.root / ".git")
    with pytest.raises(GuardianError, match=r"Cannot read guardian\.toml in commit"):
        gate("origin/main", repository=partial_clone)

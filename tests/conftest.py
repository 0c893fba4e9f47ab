"""Fixtures that every test may use. Each test runs in an empty directory of its own."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("GUARDIAN_LAKE", "GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


class Result(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture
def cli():
    """Run the real command, in the current directory."""

    def run_guardian(*arguments, **options):
        argv = [sys.executable, "-m", "guardian", *map(str, arguments)]
        process = subprocess.run(argv, capture_output=True, text=True, **{"input": "", **options})
        assert "Traceback" not in process.stderr or process.returncode != 4, process.stderr
        return Result(argv, process.returncode, process.stdout, process.stderr)

    return run_guardian


@pytest.fixture(scope="session")
def need():
    """The path of an outside program. Without it a test skips, except in CI, where it fails."""

    def find_program(program):
        if path := shutil.which(program):
            return path
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")

    return find_program


@pytest.fixture
def sandbox():
    """For tests that need bubblewrap to work."""
    from guardian.execution.sandbox import get_sandbox_error

    if reason := get_sandbox_error():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def no_sandbox(monkeypatch):
    """As on a machine without bubblewrap."""
    for module in ("guardian.execution.checkout", "guardian.benchmark.session"):
        monkeypatch.setattr(f"{module}.get_sandbox_error", lambda: "disabled by a test")


class Project:
    """A git repository on the branch main."""

    def __init__(self, root):
        self.root = root
        root.mkdir()
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
        argv = ["git", "-C", self.root, *identity, *arguments]
        return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()

    def write(self, files):
        """Write {path: text}, where None deletes."""
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(textwrap.dedent(text))

    def commit(self, files, message="Change", branch=None):
        if branch:
            self.git("checkout", "-q", "-b", branch)
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def state(self):
        """What Guardian must leave as it was."""
        commands = (
            ["status", "--porcelain"],
            ["for-each-ref"],
            ["diff"],
            ["ls-files", "-s", "-v"],
        )
        return [self.git(*command) for command in commands]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty repository as the current directory."""
    project = Project(tmp_path / "my projé")
    monkeypatch.chdir(project.root)
    return project


@pytest.fixture
def measured(project):
    """A repository whose benchmark reports the number in src/cost, so that nothing is timed."""
    project.commit(
        {
            "guardian.toml": '[benchmark]\ncommand = ["sh", "bench.sh"]\nharness = ["bench.sh"]\n',
            "bench.sh": 'echo "METRIC latency_ms=$(cat src/cost)"\n',
            "src/cost": "100",
        },
        "Start",
    )
    return project

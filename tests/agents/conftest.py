"""Agents for tests: scripts, and the real Codex CLI with a scripted model."""

import json
import textwrap
from pathlib import Path

import pytest

from guardian.lake import open_lake
from tests.agents.mock_responses import MockResponses


@pytest.fixture
def codex(need, sandbox, tmp_path, monkeypatch):
    """The scripted model, which Codex is set up to call. Add to its `steps`."""
    need("codex")
    home = tmp_path / "home"
    (home / ".codex").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("CODEX_HOME", str(home / ".codex"))
    monkeypatch.setenv("MOCK_API_KEY", "dummy-key-for-tests")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with MockResponses() as server:
        config = Path(__file__).with_name("codex-test-config.toml").read_text()
        (home / ".codex/config.toml").write_text(config.replace("PORT", str(server.server_port)))
        yield server


@pytest.fixture
def lake(tmp_path):
    return open_lake(tmp_path / "lake")


@pytest.fixture
def scripted(tmp_path):
    """A section of guardian.toml for an agent that runs one shell script in each turn.

    Its script, its counter and its prompts are in a directory beside the repository.
    """

    def create_section(*turns, name="agent"):
        (directory := tmp_path / name).mkdir(exist_ok=True)
        for number, turn in enumerate(turns, 1):
            (directory / f"{number}.sh").write_text(textwrap.dedent(turn))
        (directory / "run.sh").write_text(
            'here=$(dirname "$0"); echo >> "$here/count"; n=$(($(wc -l < "$here/count")))\n'
            'cat > "$here/prompt-$n"; . "$here/$n.sh"\n'
        )
        command = json.dumps(["sh", str(directory / "run.sh")])
        return f'\n[{name}]\nkind = "command"\ncommand = {command}\n'

    return create_section


@pytest.fixture
def configure(measured):
    """Commit sections of guardian.toml, after a benchmark whose number is exact, and a check."""

    def commit(*sections, files=None):
        start = """
            [benchmark]
            command = ["sh", "bench.sh"]
            harness = ["bench.sh"]
            [policy.metrics."*"]
            exact = true
            [checks]
            commands = [["sh", "tests/check.sh"]]
        """
        config = "\n".join(map(textwrap.dedent, (start, *sections)))
        check = "test ! -e src/broken || { echo wrong answer; exit 1; }"
        measured.commit({"guardian.toml": config, "tests/check.sh": check, **(files or {})})
        return measured

    return commit

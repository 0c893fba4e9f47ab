"""The manual's examples run, and its references are current."""

import doctest
import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
import typer
import yaml

from guardian.cli import create_app
from guardian.config.loader import Config
from guardian.lake import open_lake
from guardian.workflows.demo.scenarios import load_scenario
from guardian.workflows.experiment.schema import Conditions, GatePolicy, Task

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("[lr]*/README.md")]


def list_code_blocks(language, page="*.md"):
    texts = (path.read_text() for path in sorted(PAGES) if path.match(page))
    return [
        b for text in texts for b in re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
    ]


def parse_transcript(transcript):
    """Each command's arguments, with the output that is shown for it."""
    matches = re.findall(r"^\$ guardian (.*)\n((?:(?!\$ ).*\n)*)", transcript, re.M)
    return [(shlex.split(command), output) for command, output in matches]


def assert_transcript(cli, transcript):
    """`...` stands for any text, and so does a run's id."""
    for arguments, shown in parse_transcript(transcript):
        printed = cli(*arguments).stdout
        pattern = re.sub(r"\b[0-9a-f]{8}\b", "...", shown)
        assert doctest.OutputChecker().check_output(pattern, printed, doctest.ELLIPSIS), printed
    assert parse_transcript(transcript)


@pytest.mark.parametrize("name", ["cli.md", "config.md"])
def test_the_references_are_current(name):
    generate = runpy.run_path(ROOT / "docs/generate.py")["PAGES"][name]

    assert (ROOT / "docs" / name).read_text() == generate(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_link_targets_exist(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


def test_every_command_shown_has_the_options_shown():
    text = "".join(list_code_blocks("sh") + list_code_blocks("console"))
    lines = re.findall(r"(?:^|\$ |&& )guardian ([^&#\n]*)", text, re.M)

    assert len(lines) > 30
    for line in lines:
        command, words = typer.main.get_command(create_app()), shlex.split(line)
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        known = {name for p in command.params for name in (*p.opts, *p.secondary_opts)}
        assert command.name and {word for word in words if re.match(r"-\S+$", word)} <= known, line


@pytest.mark.parametrize("text", list_code_blocks("toml"))
def test_configuration_examples_load(text):
    document = tomllib.loads(text)
    minimal = (
        {} if "benchmarks" in document else {"benchmark": {"command": ["true"], "harness": []}}
    )

    assert Config.parse(minimal | document, "the example").suites


def test_experiment_examples_load():
    documents = map(yaml.safe_load, list_code_blocks("yaml", "experiments.md"))
    kinds = zip((Task, Conditions, GatePolicy), documents, strict=True)

    assert [kind.parse(data, "the example").schema_version for kind, data in kinds] == [1, 1, 1]


@pytest.mark.parametrize("text", list_code_blocks("pycon"))
def test_python_sessions_print_what_is_shown(text, monkeypatch):
    monkeypatch.chdir(ROOT)
    session = doctest.DocTestParser().get_doctest(text, {}, "example", None, 0)
    result = doctest.DocTestRunner().run(session)

    assert result.attempted and not result.failed


def test_the_python_comparison_runs():
    exec(list_code_blocks("python", "compare.md")[0], names := {})

    assert names["result"].exit_code == 1


def test_the_gate_prints_what_is_shown(cli, measured):
    measured.commit({"src/cost": "130"}, branch="slow")

    assert_transcript(cli, list_code_blocks("console", "gate.md")[0] + "...\n")


def test_compare_prints_what_is_shown(cli, tmp_path):
    shutil.copytree(ROOT / "scenarios/pr-20-regression", tmp_path, dirs_exist_ok=True)

    assert_transcript(cli, list_code_blocks("console", "compare.md")[0])


def test_history_prints_what_is_shown(cli, tmp_path):
    shutil.copy(ROOT / "scenarios/history/history.csv", tmp_path)
    shutil.copy(ROOT / "tests/data/new.json", tmp_path)

    assert_transcript(cli, "".join(list_code_blocks("console", "history.md")))


def test_the_audit_prints_what_is_shown(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/data", tmp_path / "shop"))

    assert_transcript(cli, list_code_blocks("console", "audit.md")[0])


@pytest.mark.parametrize(
    ("page", "scenario"), [("loop.md", "measured-loop"), ("experiments.md", "sigmap-experiment")]
)
def test_recorded_runs_print_what_is_shown(cli, project, page, scenario):
    recorded = load_scenario(scenario)
    recorded.replay(open_lake(".guardian/lake"))

    assert_transcript(cli, list_code_blocks("console", page)[0])

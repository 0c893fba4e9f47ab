import json
import math
from pathlib import Path
from types import SimpleNamespace

import pytest

from guardian import GuardianError
from guardian.config.loader import load_local_config
from guardian.workflows.comparison.gate import gate
from guardian.workflows.project import init as init_module
from guardian.workflows.project import noise
from guardian.workflows.project.init import initialize_project

WORKFLOWS = (".github/workflows/guardian.yml", ".github/workflows/guardian-comment.yml")
SCRIPT = 'echo "METRIC latency_ms=$(cat cost)"'


def test_the_written_configuration_gates_a_change(project, cli):
    project.commit({"bench.sh": SCRIPT, "cost": "100"})
    process = cli("init", "--json")
    assert (process.returncode, process.json["written"]) == (0, ["guardian.toml", *WORKFLOWS])
    project.write({"cost": "130"})
    assert [metric.verdict for metric in gate().metrics] == ["regressed"]


def test_nothing_is_overwritten_or_written_through_a_link(project):
    existing = {"guardian.toml": '[ci]\ninstall = "./mine"', WORKFLOWS[0]: "mine"}
    project.commit(existing)
    Path(WORKFLOWS[1]).symlink_to("elsewhere")
    result = initialize_project(Path(), history=True)
    assert result.kept == ("guardian.toml", *WORKFLOWS)
    assert {name: Path(name).read_text() for name in existing} == existing
    assert not Path(WORKFLOWS[1]).exists()
    assert '"./mine"' in Path(*result.written).read_text()
    with pytest.raises(GuardianError, match="never overwritten"):
        initialize_project(Path(), ["other"])


def test_a_given_command_is_preserved_verbatim(project, monkeypatch):
    project.write({"sub/mon bench é.py": "", "sub/app.py": ""})
    monkeypatch.chdir("sub")
    command = ("python3", "sub/mon bench é.py", "sub/app.py", 'a "b" \\ 😀')
    initialize_project(Path(), command, lake="../lake")
    config = load_local_config()
    assert (config.benchmark.command, config.benchmark.harness) == (command, command[1:2])
    assert config.lake == "../lake"


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "guardian init -- "), ({"command": ["x"], "install": "guardian"}, "ci.install")],
)
def test_a_refusal_writes_nothing(project, options, message):
    with pytest.raises(GuardianError, match=message):
        initialize_project(Path(), **options)
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("url", "install"),
    [
        ("https://example.org/g.git", "git+https://example.org/g.git@abc"),
        ("https://token@example.org/g.git", None),
        ("file:///home/me/g", None),
    ],
)
def test_workflows_use_the_installation_source_of_this_copy(project, monkeypatch, url, install):
    record = json.dumps({"url": url, "vcs_info": {"commit_id": "abc"}})
    distribution = SimpleNamespace(read_text=lambda name: record)
    monkeypatch.setattr(init_module, "distributions", lambda name: [distribution])
    result = initialize_project(Path(), ["true"])
    assert load_local_config().ci.install == install
    assert ("need `install`" in result.notes[-1]) == (install is None)


def test_calibration_proposes_a_threshold_above_the_forecast(project, monkeypatch):
    monkeypatch.setattr(noise, "FORECAST_SECONDS", math.inf)
    project.commit({"bench.sh": SCRIPT, "cost": "100"})
    initialize_project(Path(), calibrate=True)
    assert load_local_config(Path()).policy.threshold == 2

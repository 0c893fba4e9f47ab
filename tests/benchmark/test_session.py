"""Several suites, filters, what a command's output is judged by, and adding a runner."""

import json

import pytest

from guardian import GuardianError
from guardian.benchmark.observation import Observation
from guardian.benchmark.runners import RUNNERS
from guardian.benchmark.runners.launch_worker import LaunchWorker
from guardian.benchmark.runners.protocol import Runner
from guardian.execution import process
from guardian.model.measurement import create_measurement
from guardian.workflows.comparison.gate import gate

pytestmark = pytest.mark.usefixtures("no_sandbox")


def get_verdicts(comparison):
    return {metric.name: metric.verdict for metric in comparison.metrics}


@pytest.fixture
def two_suites(project):
    sections = [
        f'[benchmarks.{name}]\ncommand = ["sh", "bench.sh"]\nharness = ["{name}/bench.sh"]\n'
        f'directory = "{name}"\npaths = ["{name}/"]\n'
        for name in ("api", "web")
    ]
    files = {"guardian.toml": "".join(sections), "README": ""}
    for name in ("api", "web"):
        files |= {f"{name}/bench.sh": 'echo "METRIC time_ms=$(cat cost)"', f"{name}/cost": "100"}
    project.commit(files)
    return project


@pytest.mark.parametrize(
    ("files", "verdicts", "skipped", "exit_code"),
    [
        (
            {"api/cost": "150", "web/cost": "99.9"},
            {"api/time_ms": "regressed", "web/time_ms": "improved"},
            (),
            1,
        ),
        ({"web/cost": "101"}, {"web/time_ms": "ok"}, ("api",), 0),
        ({"README": "Text"}, {}, ("api", "web"), 0),
    ],
)
def test_suites_share_one_verdict_and_follow_their_paths(
    two_suites, files, verdicts, skipped, exit_code
):
    two_suites.write(files)
    result = gate()
    assert (get_verdicts(result), result.skipped_suites) == (verdicts, skipped)
    assert result.exit_code == exit_code


def test_a_rule_that_nobody_reports_is_missing(measured):
    config = (measured.root / "guardian.toml").read_text()
    rules = '[policy.metrics.size_bytes]\nmax = 5\n[policy.metrics."other_*"]\nthreshold = 1'
    measured.commit({"guardian.toml": config + rules})
    assert get_verdicts(gate()) == {"size_bytes": "missing", "latency_ms": "ok"}


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo '{\"latency_ms\": 1'", "broken JSON"),
        ("yes | head -c 5000", "may hold its timings"),
        ("echo 'sort: 12.3 ms'", "sort: 12.3 ms"),
    ],
)
def test_wall_time_never_stands_in_for_timings_that_cannot_be_read(
    measured, monkeypatch, script, message
):
    monkeypatch.setattr(process, "MAX_OUTPUT_BYTES", 1000)
    measured.commit({"bench.sh": script})
    with pytest.raises(GuardianError, match=message):
        gate()
    config = (measured.root / "guardian.toml").read_text()
    measured.commit({"guardian.toml": f"{config}max_pairs = 1\n[policy.metrics.wall_s]"})
    assert "wall_s" in get_verdicts(gate())


def test_an_unknown_runner_is_refused_with_the_choices(measured):
    config = (measured.root / "guardian.toml").read_text()
    measured.commit({"guardian.toml": f'{config}runner = "cobol"'})
    with pytest.raises(GuardianError, match=r"runner='cobol' is unknown.*pytest-benchmark"):
        gate()


class JsonCostRunner(Runner):
    """The example in CONTRIBUTING.md."""

    def list_benchmarks(self, checkout):
        return list(json.loads((checkout.root / "costs.json").read_text()))

    def start_worker(self, slot, benchmarks, variables):
        costs = json.loads((slot.checkout.root / "costs.json").read_text())
        return LaunchWorker(
            lambda name, request: Observation(
                [create_measurement(name, costs[name], "ms")] if costs[name] else []
            )
        )


def test_a_runner_is_one_class_and_one_registry_line(project, monkeypatch):
    monkeypatch.setitem(RUNNERS, "json-cost", f"{__name__}:JsonCostRunner")
    config = '[benchmark]\nrunner = "json-cost"\ncommand = ["unused"]\nharness = []'
    project.commit({"guardian.toml": config, "costs.json": '{"a": [1], "b": [1], "silent": []}'})
    project.write({"costs.json": '{"a": [2], "b": [1], "silent": []}'})
    assert get_verdicts(gate()) == {"a": "regressed", "silent": "missing", "b": "ok"}

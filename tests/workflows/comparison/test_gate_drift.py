import pytest

from guardian.benchmark.session import BenchmarkSession
from guardian.workflows.comparison.gate import gate


@pytest.fixture
def commit_policy(measured):
    """The tag v1.0 costs 100, and main has since reached 110."""
    measured.git("tag", "v1.0")
    config = (measured.root / "guardian.toml").read_text()

    def commit(reference="v*", rules="", files=None):
        drift = f'[policy.drift]\nreference = "{reference}"\nthreshold = 15\n'
        measured.commit(
            {"guardian.toml": config + drift + rules, "src/cost": "110", **(files or {})}
        )

    return commit


def test_change_that_exceeds_budget_is_blocked(measured, commit_policy):
    commit_policy()
    measured.commit({"src/cost": "118"}, branch="feature")
    measured.git("tag", "v2.0")  # the base does not reach it
    result = gate()
    assert (result.readiness.label, result.exit_code) == ("Block", 1)
    drift, change = result.metrics
    assert (change.name, change.verdict) == ("latency_ms", "ok")
    assert (drift.name, drift.verdict) == ("latency_ms [since v1.0]", "regressed")
    assert drift.note == "+10.0% was spent before this change, which adds +7.3%."  # 118 / 110


def test_change_within_budget_passes_with_shared_error_rate(measured, commit_policy, monkeypatch):
    false_positive_rates = []
    compare = BenchmarkSession.compare

    def record_rate(*arguments, **options):
        false_positive_rates.append(options["error_rates"][0])
        return compare(*arguments, **options)

    monkeypatch.setattr(BenchmarkSession, "compare", record_rate)
    commit_policy("v1.0")
    measured.write({"src/cost": "113"})
    assert gate().exit_code == 0
    assert false_positive_rates == [0.025, 0.025]


def test_waiver_applies_to_drift(measured, commit_policy):
    commit_policy(rules='[policy.metrics.latency_ms]\nwaiver = {reason = "Encryption", up_to = 30}')
    measured.write({"src/cost": "125"})
    result = gate()
    assert ([metric.verdict for metric in result.metrics], result.exit_code) == (["waived"] * 2, 0)


@pytest.mark.parametrize(
    ("reference", "expected_message"),
    [("v*", "v1.0 cannot run the present harness"), ("release-*", "matches no revision")],
)
def test_unusable_reference_is_exit_3(commit_policy, reference, expected_message):
    script = 'cat src/new && echo "METRIC latency_ms=$(cat src/cost)"'
    commit_policy(reference, files={"bench.sh": script, "src/new": ""})
    result = gate()
    assert (result.exit_code, len(result.metrics)) == (3, 1)
    assert expected_message in result.unmeasured[0]

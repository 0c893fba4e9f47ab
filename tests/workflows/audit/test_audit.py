import random

import pytest

from guardian.model.errors import GuardianError
from guardian.model.optimization import AttemptMetrics, OptimizationGoal
from guardian.model.run import Attempt, Run
from guardian.stats.trial_noise import compute_noise_threshold
from guardian.workflows.audit.audit import find_latest_audit, run_audit
from guardian.workflows.audit.ledger_analysis import analyze_ledger
from guardian.workflows.audit.records import Audit
from guardian.workflows.audit.report import get_audit_headline


def audit_values(values, metric="ms", **options):
    """The audit of a loop that keeps each new minimum."""
    goal = OptimizationGoal(metric=metric, direction="higher_is_worse")
    run = Run(kind="ledger", title="", detail={"trajectory": goal.to_dict()})
    attempts = [
        Attempt(
            run_id=run.run_id,
            number=number,
            role="candidate" if number else "baseline",
            decision="keep" if value < min(values[:number] or [value]) else "discard",
            detail={"trial": AttemptMetrics(value=value).to_dict()},
        )
        for number, value in enumerate(values)
    ]
    return analyze_ledger(run, attempts, **options)


def get_verdicts(values, **options):
    return [keep.verdict for keep in audit_values(values, **options).keeps]


def test_threshold_is_students_t_times_the_noise():
    # A median distance of 0.6745 is one standard deviation, and t is 2.228 for ten trials.
    threshold = compute_noise_threshold(dict.fromkeys(range(10), 0.6745), 0, 10)
    assert threshold == pytest.approx(2.228, abs=0.001)


def test_local_noise_raises_only_the_local_threshold():
    distances = {number: 0.1 if number < 10 else 0.01 for number in range(40)}
    noisy, quiet = (compute_noise_threshold(distances, number, 40) for number in (3, 30))
    assert noisy == pytest.approx(10 * quiet)


@pytest.mark.parametrize("trial_count", [4, 40])
def test_false_support_rate_is_at_most_five_percent(trial_count):
    rng = random.Random(1)
    verdicts = []
    for _ in range(2000 // trial_count):
        verdicts += get_verdicts([rng.lognormvariate(0, 0.1) for _ in range(trial_count)])
    assert verdicts.count("supported") <= 0.05 * len(verdicts)


def test_large_gain_is_supported_and_small_gain_is_within_noise():
    audit = audit_values([100, 102, 101, 99, 102, 103, 49.5, 50.5, 51, 50])
    assert [keep.verdict for keep in audit.keeps] == ["within noise", "supported"]
    (segment,) = audit.segments
    assert (segment.claimed_percent, segment.supported_percent) == (50.5, 50)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([100, 90, 80], ["not decidable"] * 2),
        ([100, 104, 95], ["not decidable"]),
        ([10, 11, 13, 8, 7.2, 6.5], ["not decidable"] * 3),
        ([100, 104, 102, 105, 103, 99], ["not decidable"]),
        ([100, 104, 102, 105, 103, 101, 99], ["within noise"]),
    ],
)
def test_within_noise_requires_five_non_improving_trials(values, expected):
    assert get_verdicts(values) == expected


def test_any_gain_in_an_exact_metric_is_supported():
    assert get_verdicts([1000, 999, 1200, 998], metric="bundle_bytes") == ["supported"] * 2
    assert get_verdicts([0.5, 0.5, 0.5, 0.499], metric="loss") == ["supported"]
    assert get_verdicts([100, 104, 99.9], exact=True) == ["supported"]


def test_rounded_timing_is_not_exact():
    assert get_verdicts([81] * 8 + [80]) == ["within noise"]


def test_segments_are_not_compared(ingest, lake):
    config = {"type": "config", "metricName": "tests", "bestDirection": "higher"}
    rows = [{"metric": value, "status": "keep"} for value in (1, 2, 50)]
    ingest([config, *rows[:2], config, rows[2]], "log.jsonl")
    assert [keep.value for keep in Audit.from_run(run_audit(lake, "latest")).keeps] == [2]


def test_remeasurement_refutes_a_keep_and_leads_the_report(measured, ingest, lake, cli):
    real = measured.commit({"src/cost": "50"})
    empty = measured.commit({"src/note": "cleanup"})
    ledger = ingest(
        "commit\tlatency_ms\tstatus\tdescription\nbaseline\t100\tkeep\tstart\n"
        f"{real[:7]}\t60\tkeep\tcache\n{empty[:7]}\t40\tkeep\tcleanup\nfedcba9\t30\tkeep\tlost\n"
    )
    assert find_latest_audit(lake, ledger.run_id) is None
    initial_state = measured.state()
    result = cli("audit", "latest", "--lake", lake.location, "--json")
    assert (result.returncode, measured.state()) == (0, initial_state)
    (segment,) = result.json["segments"]
    remeasurements = [keep["confirmed"] for keep in segment["keeps"]]
    assert [(item["verdict"], item["gain_percent"]) for item in remeasurements] == [
        ("confirmed", 50),
        ("nothing", 0),
        ("not measured", None),
    ]
    assert (segment["claimed_percent"], segment["confirmed"]["gain_percent"]) == (70, 50)
    assert f"Contribute nothing (less than 5% each): {empty[:7]}." in result.stderr
    assert lake.measurements(result.json["run_id"]).height

    headline = "Remeasured 3 keeps: 1 refuted, 1 confirmed, 1 not measured"
    assert f"results.tsv\n{headline}.\n" in result.stderr
    run_audit(lake, ledger.run_id, measure=False)
    assert get_audit_headline(find_latest_audit(lake, ledger.run_id)) == ("bad", headline)


def test_remeasurement_requires_a_benchmark(ingest, lake):
    ingest("commit\tms\tstatus\nabcdef1\t9\tkeep\nabcdef2\t8\tkeep\n")
    with pytest.raises(GuardianError, match="guardian init"):
        run_audit(lake, "latest", measure=True)

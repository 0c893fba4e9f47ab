import json
import math
import random
import shutil
from datetime import date, timedelta
from pathlib import Path

import pytest

import guardian
from guardian.bundled import BUNDLED
from guardian.config.loader import Config
from guardian.config.policy import Policy
from guardian.config.run_configuration import RunConfiguration
from guardian.decision.recorded import evaluate_recorded_results
from guardian.model.measurement import ResultSet, create_measurement
from guardian.stats.prediction_interval import RollingBaseline
from guardian.workflows.comparison.compare import prepare_comparison
from guardian.workflows.comparison.compare_inputs import UploadedFile

YESTERDAY, TOMORROW = (date.today() + timedelta(days) for days in (-2, 2))


def compare_metric(baseline, current, name="latency", rule=None, **options):
    policy = Policy(metrics={"*": rule}) if rule else None
    result = guardian.compare({name: baseline}, {name: current}, policy=policy, **options)
    return result.metrics[0]


def get_decision(result):
    return result.readiness.label, result.readiness.score, result.exit_code


def write_results(**files):
    for name, numbers in files.items():
        Path(f"{name}.json").write_text(json.dumps(numbers))


@pytest.mark.parametrize(
    ("name", "baseline", "current", "verdict", "change"),
    [
        ("latency", 100, 109.99, "ok", 9.99),
        ("latency", 100, 110, "regressed", 10),
        ("latency", 1.1, 1.21, "regressed", 10),  # 9.999999999999988 in floating point
        ("latency", 100, 91, "ok", -9),
        ("latency", 100, 90, "improved", -10),
        ("throughput", 100, 90, "regressed", -10),
        ("throughput", 100, 200, "improved", 100),
        ("loss", -100, -80, "regressed", 20),
        ("loss", -100, -120, "improved", -20),
        ("accuracy", -100, -120, "regressed", -20),
        ("errors", 0, 0, "ok", 0),
        ("errors", 0, 1, "regressed", None),
        ("throughput", 0, 1, "improved", None),
        ("latency", 1e-300, 1e300, "regressed", None),
        ("widgets", 100, 105, "ok", 5),
        ("widgets", 100, 150, "inconclusive", 50),
        ("widgets", 100, 50, "inconclusive", -50),
        ("latency", 100, math.nan, "missing", None),
        ("latency", 100, math.inf, "missing", None),
        ("latency", 100, None, "missing", None),
        ("latency", math.nan, 100, "inconclusive", None),
    ],
)
def test_one_value_a_side(name, baseline, current, verdict, change):
    metric = compare_metric(baseline, current, name)
    assert (metric.verdict, metric.change_percent, metric.evidence) == (verdict, change, "single")


@pytest.mark.parametrize(
    ("baseline", "current", "severity", "score"),
    [
        (100, 109.9, "low", 90),
        (100, 110, "medium", 80),
        (100, 124.9, "medium", 80),
        (100, 125, "high", 70),
        (100, 149.9, "high", 70),
        (100, 150, "critical", 70),
        (0, 1, "critical", 70),
    ],
)
def test_one_regression_of_any_severity_fails(baseline, current, severity, score):
    result = guardian.compare({"latency": baseline}, {"latency": current}, threshold=5)
    assert result.metrics[0].severity == severity
    assert get_decision(result) == ("Needs Review", score, 1)
    assert result.repair_required


@pytest.mark.parametrize(
    ("current", "expected"),
    [
        ({"a_ms": 100, "b_ms": 50}, ("Ready", 100, 0)),
        ({"a_ms": 100, "b_ms": 100, "c_ms": 1}, ("Ready", 100, 0)),
        ({"a_ms": 100}, ("Needs Review", 100, 3)),
        ({}, ("Needs Review", 100, 3)),
        ({"a_ms": 111}, ("Needs Review", 80, 1)),
        ({"a_ms": 111, "b_ms": 111}, ("Block", 60, 1)),
    ],
)
def test_readiness(current, expected):
    result = guardian.compare({"a_ms": 100, "b_ms": 100}, current)
    assert get_decision(result) == expected
    assert result.repair_required == (expected[2] == 1)


def test_nothing_compared_is_not_ready():
    result = guardian.compare({}, {"a_ms": 1})
    assert result.metrics[0].verdict == "new"
    assert get_decision(result) == ("Needs Review", 100, 3)


def test_the_worst_comes_first_and_the_score_stops_at_zero():
    current = {"a_ms": 1, "b_ms": 2, "c_ms": 5, "d_ms": 3, "e_ms": 4}
    result = guardian.compare(dict.fromkeys(current, 1), current)
    assert [metric.name[0] for metric in result.metrics] == list("cedba")
    assert get_decision(result) == ("Block", 0, 1)


def test_a_direction_comes_from_the_policy_then_the_option_then_the_name():
    assert compare_metric(1, 2, directions={"latency": "lower_is_worse"}).verdict == "improved"
    assert compare_metric(1, 2, direction="lower_is_worse").verdict == "improved"
    overridden = guardian.compare({"latency": 1}, {"latency": 2}, direction="lower_is_worse")
    assert "name suggests the opposite: latency" in overridden.warnings[0]
    assert compare_metric(1, 2, "widgets", direction="lower_is_worse").verdict == "improved"
    assert "--direction" in compare_metric(1, 2, "widgets").note


@pytest.mark.parametrize(
    ("baseline", "current", "verdict"),
    [
        ([100, 101, 99, 100, 102], [120, 121, 119, 120, 122], "regressed"),
        ([100, 101, 99, 100, 102], [105, 106, 104, 105, 107], "ok"),
        ([100, 101, 99, 100, 102], [95, 96, 94, 95, 97], "improved"),
        ([100, 140, 70, 90, 125], [115, 150, 80, 100, 135], "inconclusive"),
        ([115, 150, 80, 100, 135], [100, 140, 70, 90, 125], "ok"),
        ([100, 102], [200, 203], "regressed"),
        ([100, 101, 102], [200, 201, 900], "regressed"),
        ([100, 101, 102, 99, 98], [100, 101, 102, 99, 900], "ok"),
        ([100, 130], [115, 145], "inconclusive"),
        ([100], [150, 151, 152], "regressed"),
        ([5, 5, 5], [5, 5, 5], "ok"),
        ([1e308, -1e308, 1], [1e308, -1e308, 2], "inconclusive"),
    ],
)
def test_samples(baseline, current, verdict):
    metric = compare_metric(baseline, current)
    assert (metric.verdict, metric.evidence) == (verdict, "samples")
    assert ("samples a side would settle it" in (metric.note or "")) == (verdict == "inconclusive")


def test_samples_give_an_interval_and_say_that_they_were_not_interleaved():
    result = guardian.compare(
        {"a_ms": [98, 99, 100, 101, 102]}, {"a_ms": [118, 119, 120, 121, 122]}
    )
    half = 2.306 * 1.2533 * (2 / 1.349) * math.sqrt(2 / 5)  # t(8), a median's error, IQR, 5 a side
    assert result.metrics[0].interval_percent == pytest.approx((20 - half, 20 + half), rel=1e-3)
    assert "not interleaved" in result.warnings[0]


def test_an_exact_metric_has_no_noise_to_excuse_it():
    metric = compare_metric([100, 140, 70], [115, 150, 80], rule={"exact": True})
    assert (metric.verdict, metric.evidence) == ("regressed", "single")


@pytest.mark.parametrize(
    ("rule", "baseline", "current", "verdict"),
    [
        ({"floor": 2}, 1, 3, "ok"),
        ({"floor": 2}, 0, 2, "ok"),
        ({"floor": 2}, 0, 2.5, "regressed"),
        ({"floor": 2}, [3, 3, 3], [2, 2, 2], "ok"),
        ({"threshold": 2}, 100, 102, "regressed"),
        ({"threshold": 0}, 100, 100, "ok"),
        ({"waiver": {"reason": "r", "up_to": 30}}, 100, 130, "waived"),
        ({"waiver": {"reason": "r", "up_to": 30}}, 100, 131, "regressed"),
        ({"waiver": {"reason": "r", "up_to": 30}}, 0, 1, "regressed"),
        ({"waiver": {"reason": "r", "up_to": 30}}, 100, None, "missing"),
        ({"waiver": {"reason": "r", "up_to": 30, "until": TOMORROW}}, 100, 120, "waived"),
        ({"waiver": {"reason": "r", "up_to": 30, "until": YESTERDAY}}, 100, 120, "regressed"),
        ({"mute": {"reason": "r", "until": YESTERDAY}}, 100, 120, "regressed"),
    ],
)
def test_rules(rule, baseline, current, verdict):
    assert compare_metric(baseline, current, rule=rule).verdict == verdict


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"waiver": {"reason": "r", "up_to": 100}}, ("Ready", 100, 0)),
        ({"mute": {"reason": "r", "until": TOMORROW}}, ("Ready", 100, 0)),
        ({"threshold": 200, "max": 200}, ("Ready", 100, 0)),
        ({"threshold": 200, "max": 199}, ("Block", 100, 1)),
        ({"threshold": 200, "min": 201}, ("Block", 100, 1)),
        ({"waiver": {"reason": "r", "up_to": 100}, "max": 199}, ("Block", 100, 1)),
    ],
)
def test_waivers_mutes_and_limits_in_the_decision(rule, expected):
    baseline, current = {"a_ms": 100, "b_ms": 1}, {"a_ms": 200, "b_ms": 1}
    result = guardian.compare(baseline, current, policy=Policy(metrics={"a_*": rule}))
    assert get_decision(result) == expected
    assert bool(result.warnings) == ("mute" in rule)


def test_muting_everything_is_not_ready():
    policy = Policy(metrics={"*": {"mute": {"reason": "r", "until": TOMORROW}}})
    assert guardian.compare({"a_ms": 1}, {"a_ms": 9}, policy=policy).exit_code == 3


@pytest.mark.parametrize(
    ("machine", "policy", "verdicts"),
    [
        ("Apple M2, 8 cores", {}, ["inconclusive", "inconclusive"]),
        ("Apple M2, 8 cores", {"across_machines": True}, ["regressed", "ok"]),
        ("Apple M2, 8 cores", {"metrics": {"a": {"exact": True}}}, ["regressed", "inconclusive"]),
        ("Apple M1", {}, ["regressed", "ok"]),
        (None, {}, ["regressed", "ok"]),
    ],
)
def test_machines_that_are_known_to_differ_get_numbers_but_no_verdict(machine, policy, verdicts):
    baseline = ResultSet(
        [create_measurement("a", [1], "s"), create_measurement("b", [1], "s")],
        machine="Apple M1, 8 cores",
    )
    current = ResultSet(
        [create_measurement("a", [2], "s"), create_measurement("b", [1], "s")], machine=machine
    )
    result = evaluate_recorded_results(baseline, current, Policy(**policy))
    assert [metric.verdict for metric in result.metrics] == verdicts
    assert result.metrics[0].change_percent == 100
    assert bool(result.warnings) == (machine == "Apple M2, 8 cores")


@pytest.mark.parametrize(
    ("baseline", "current", "verdict"),
    [
        (create_measurement("a", [900], "us"), create_measurement("a", [0.9], "ms"), "ok"),
        (
            create_measurement("a_ms", [100]),
            create_measurement("a_ms", [100], "ms"),
            "inconclusive",
        ),
        (create_measurement("a", [1], "s"), create_measurement("a", [1], "ops/s"), "inconclusive"),
        (
            create_measurement("a", [1], "s", "lower_is_worse"),
            create_measurement("a", [2], "s"),
            "improved",
        ),
        (
            create_measurement("a", [1], "s"),
            create_measurement("a", [], status="skipped"),
            "missing",
        ),
        (create_measurement("a", [], status="skipped"), create_measurement("a", [1], "s"), "new"),
        (create_measurement("a", []), create_measurement("a", []), "missing"),
    ],
)
def test_units_statuses_and_stated_directions(baseline, current, verdict):
    result = evaluate_recorded_results(ResultSet([baseline]), ResultSet([current]), Policy())
    assert result.metrics[0].verdict == verdict


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("absent.json", {"a": 1}), {}, "Cannot read absent.json"),
        (({"a": "fast"}, {"a": 1}), {}, "Give it a number"),
        (({"a": True}, {"a": 1}), {}, "Give it a number"),
        (([1], {"a": 1}), {}, "Expected {name: number}"),
        (({"a": 1}, {"a": 1}), {"threshold": -1}, "threshold"),
        (({"a": 1}, {"a": 1}), {"threshold": math.nan}, "threshold"),
        (({"a": 1}, {"a": 1}), {"direction": "up"}, "higher_is_worse"),
        (({"a": 1}, {"a": 1}), {"directions": {"a": "up"}}, "higher_is_worse"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_stored(arguments, options, message):
    with pytest.raises(guardian.GuardianError, match=message):
        guardian.compare(*arguments, **options, lake="lake")
    assert not Path("lake").exists()


def test_a_run_is_stored_only_when_a_lake_is_given(tmp_path):
    write_results(old={"a_ms": 1}, new={"a_ms": 2, "b_ms": None})
    guardian.compare("old.json", "new.json")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new.json", "old.json"]

    result = guardian.compare("old.json", "new.json", lake="lake")
    lake = guardian.open_lake("lake")
    run = lake.run("latest")
    assert run.comparison == result
    assert lake.blob(run.files["current/new.json"]) == Path("new.json").read_bytes()
    assert lake.measurements(run.run_id)["side", "name", "value"].rows() == [
        ("baseline", "a_ms", 1),
        ("current", "a_ms", 2),
        ("current", "b_ms", None),
    ]


def test_pull_request_20_and_its_fix(cli):
    def run_scenario(scenario):
        directory = BUNDLED / "scenarios" / scenario
        options = (
            "--threshold",
            25,
            "--directions-config",
            directory / "directions.json",
            "--json",
        )
        return cli("compare", directory / "baseline.json", directory / "current.json", *options)

    regressed, fixed = run_scenario("pr-20-regression"), run_scenario("pr-20-verified-fix")
    worst = regressed.json["metrics"][0]
    assert (worst["name"], worst["severity"]) == ("pr_gate_generation_latency_ms", "critical")
    assert round(worst["change_percent"], 2) == 135.21
    assert (regressed.returncode, regressed.json["repair_required"]) == (1, True)
    assert regressed.json["readiness"] == {"label": "Needs Review", "score": 70}
    assert (fixed.returncode, fixed.json["readiness"]) == (0, {"label": "Ready", "score": 100})


def test_exit_codes_and_reports(cli):
    write_results(old={"a_ms": 1}, slow={"a_ms": 2})
    tolerated = cli(
        "compare", "old.json", "slow.json", "--no-fail-on-regression", "--report", "r.md"
    )
    assert tolerated.returncode == 0
    assert tolerated.stdout.startswith("Needs Review (70/100): 1 regressed")
    assert "+100.0%" in Path("r.md").read_text()
    write_results(both={"a_ms": 1, "b_ms": 1})
    assert cli("compare", "both.json", "slow.json", "--no-fail-on-regression").returncode == 3


@pytest.mark.parametrize("content", ["", '{"a_ms": 1'])
def test_a_malformed_file_exits_2_with_one_message(cli, content):
    write_results(old={"a_ms": 1})
    Path("new.json").write_text(content)
    process = cli("compare", "old.json", "new.json")
    assert (process.returncode, process.stdout, len(process.stderr.splitlines())) == (2, "", 1)
    assert "new.json" in process.stderr
    assert not Path(".guardian").exists()


def test_the_stored_command_repeats_the_comparison_from_the_root(cli, project):
    project.write(
        {
            "guardian.toml": '[policy.metrics."c"]\nthreshold = 500\n',
            "out/old run.json": '{"a=1": 1, "b": 1, "c": 1}',
            "out/new.json": '{"a=1": 2, "b": 2, "c": 2}',
            "directions/d.json": '{"a=1": "lower_is_worse", "c": "lower_is_worse"}',
        }
    )
    options = ("--threshold", "12.3456789", "--direction", "higher_is_worse", "--json")
    directions = ("--directions-config", "../directions/d.json")
    first = cli("compare", "old run.json", "new.json", *options, *directions, cwd="out")
    shutil.rmtree("directions")
    command = RunConfiguration.from_run(guardian.open_lake(".guardian/lake").run("latest")).command
    second = cli(*command[1:], "--json")
    assert [metric["verdict"] for metric in first.json["metrics"]] == [
        "regressed",
        "improved",
        "ok",
    ]
    assert second.json["metrics"] == first.json["metrics"]


@pytest.mark.parametrize("sample_count", [2, 3, 5, 8, 30])
@pytest.mark.parametrize("rule", [{"waiver": {"reason": "r", "up_to": 25}}, {"max": 125}])
def test_a_true_value_at_a_waiver_or_limit_rarely_passes(rule, sample_count):
    generator = random.Random(sample_count)
    baseline, current = (
        {
            f"m{index}_ms": [level * generator.lognormvariate(0, 0.03) for _ in range(sample_count)]
            for index in range(500)
        }
        for level in (100, 125)
    )
    policy = Policy(threshold=50 if "max" in rule else 10, metrics={"*": rule})
    passing = guardian.compare(baseline, current, policy=policy).get_metrics("ok", "waived")
    # A value above the limit is a failure, whatever its verdict.
    assert sum(metric.current <= rule.get("max", math.inf) for metric in passing) <= 0.05 * 500


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ({"waiver": {"reason": "r", "up_to": 21}}, "inconclusive"),
        ({"waiver": {"reason": "r", "up_to": 40}}, "waived"),
        ({"threshold": 50, "max": 121}, "inconclusive"),
        ({"threshold": 50, "min": 119}, "inconclusive"),
        ({"threshold": 50, "min": 100, "max": 140}, "ok"),
    ],
)
def test_waivers_and_limits_need_a_margin_for_known_noise(rule, verdict):
    assert compare_metric([98, 100, 102], [118, 120, 122], rule=rule).verdict == verdict
    baseline, current = (ResultSet([create_measurement("a", [v], "s")]) for v in (100, 120))
    history = {"a": RollingBaseline(20, 100, 100, 0.02, True)}
    result = evaluate_recorded_results(baseline, current, Policy(metrics={"a": rule}), history)
    assert result.metrics[0].verdict == verdict


def test_a_rule_keeps_a_maximum_judged():
    write_results(old={"a_ms": 1, "a_max_ms": 2}, new={"a_ms": 1, "a_max_ms": 9})
    assert "not judged: a_max_ms" in guardian.compare("old.json", "new.json").warnings[0]
    policy = Policy(metrics={"a_max_ms": {"max": 5}})
    assert guardian.compare("old.json", "new.json", policy=policy).readiness.label == "Block"


def test_a_prepared_comparison_is_stored_once_and_only_on_request():
    uploads = [UploadedFile(f"METRIC a_ms={value}".encode(), "out.txt") for value in (1, 2)]
    prepared = prepare_comparison(*uploads, Config(), threshold=500, lake="lake")
    assert prepared.comparison.exit_code == 0
    assert prepared.configuration.command[2:4] == ("baseline/out.txt", "current/out.txt")
    assert not Path("lake").exists()
    assert prepared.store().run_id == prepared.store().run_id
    assert guardian.open_lake("lake").run("latest").detail["subject"] == prepared.subject


def test_the_subject_depends_on_the_baseline_or_the_title():
    def get_subject(baseline, current, title=None):
        return prepare_comparison(baseline, current, Config(), title=title).subject

    assert get_subject({"a": 1}, {"a": 2}) == get_subject({"a": 1}, {"a": 1})
    assert get_subject({"a": 1}, {"a": 2}) != get_subject({"b": 1}, {"b": 2})
    assert get_subject({"a": 1}, {"a": 2}, "API") == get_subject({"b": 1}, {"b": 2}, "API")


def test_reading_options_come_from_the_configuration_and_the_command_line(cli, project):
    table = 'name,hops,a_ms\na,11,"1,500"\na,14,9\n'
    project.write({"guardian.toml": '[formats.columns]\nhops = "parameter"\n', "r.csv": table})
    options = ("--decimal-separator", ",", "--explain", "--title", "Routing", "--json")
    process = cli("compare", "r.csv", "r.csv", *options)
    assert [metric["current"] for metric in process.json["metrics"]] == [1.5, 9]
    assert "hops parameter set by an option" in " ".join(process.stderr.split())
    run = guardian.open_lake(".guardian/lake").run("latest")
    assert run.title == "Routing"
    assert "--decimal-separator" in RunConfiguration.from_run(run).command


def test_a_rule_selects_the_statistic():
    baseline = [10 + index / 1000 for index in range(1000)]
    current = baseline[:950] + [50] * 50
    assert compare_metric(baseline, current).verdict == "ok"
    for statistic in ("p99", "mean"):
        metric = compare_metric(baseline, current, rule={"statistic": statistic})
        assert (metric.verdict, metric.statistic) == ("regressed", statistic)
    assert "needs 100 samples" in compare_metric(1, 1, rule={"statistic": "p99"}).note


def test_different_benchmark_versions_are_not_compared():
    baseline, current = (
        ResultSet([create_measurement("a", [value], "s")._replace(version=version)])
        for value, version in ((8, "one"), (1, "two"))
    )
    assert evaluate_recorded_results(baseline, current, Policy()).exit_code == 3

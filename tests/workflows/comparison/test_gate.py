import signal
import sys
import tempfile
import time

import psutil
import pytest

from guardian import GuardianError, open_lake
from guardian.execution import work_directory
from guardian.workflows.comparison.gate import gate


def format_config(extra="", command='["sh", "bench.sh"]', harness='["bench.sh"]'):
    return f"[benchmark]\ncommand = {command}\nharness = {harness}\n{extra}\n"


def get_verdicts(comparison):
    return {metric.name: metric.verdict for metric in comparison.metrics}


def test_regression_is_stored_with_commits_and_pairs(measured, cli):
    base = measured.git("rev-parse", "HEAD")
    head = measured.commit({"src/cost": "130"}, "Do more", branch="feature")
    state = measured.state()
    result = cli("gate", "--json")
    assert result.returncode == 1
    assert result.json["readiness"] == {"label": "Needs Review", "score": 70}
    (metric,) = result.json["metrics"]
    assert (metric["change_percent"], metric["severity"]) == (30, "high")
    change = result.json["change"]
    assert (change["base"], change["head"], change["rules"]) == (base, head, base)
    assert (change["commits"], change["files"]) == ([f"{head[:10]} Do more"], ["src/cost"])
    assert measured.state() == state
    rows = open_lake(".guardian/lake").sql(
        "SELECT pair, count(*) FROM measurements WHERE name = 'latency_ms' GROUP BY 1 ORDER BY 1"
    )
    assert rows.rows() == [(pair, 2) for pair in range(metric["pairs"] + 1)]


def test_conflicting_head_is_compared_with_merge_base_under_policy_of_base_tip(measured):
    measured.commit({"guardian.toml": format_config("[policy]\nthreshold = 90")})
    files = {"bench.sh": "echo METRIC latency_ms=1", "guardian.toml": format_config("#")}
    measured.commit({"src/cost": "150", **files}, branch="feature")
    measured.git("checkout", "-q", "main")
    measured.commit({"guardian.toml": format_config("[policy]\nthreshold = 20"), "src/cost": "150"})
    result = gate(head="feature")
    (metric,) = result.metrics
    assert (metric.baseline, metric.current, metric.threshold_percent) == (100, 150, 20)
    assert "cannot be merged onto main" in result.warnings[0]
    assert "edits the policy or the harness (bench.sh, guardian.toml)" in result.warnings[1]


def test_head_behind_base_is_measured_as_its_merge(measured):
    head = measured.commit({"src/cost": "150"}, branch="feature")
    measured.git("checkout", "-q", "main")
    script = 'set -e; new=$(cat src/new); echo "METRIC latency_ms=$(($(cat src/cost) + new))"'
    base_tip = measured.commit({"bench.sh": script, "src/new": "100"})
    result = gate(head="feature")
    assert (result.metrics[0].baseline, result.metrics[0].current) == (200, 250)
    change = result.change
    assert (change.base, change.head, change.files) == (base_tip, head, ("src/cost",))
    assert measured.git("rev-parse", f"{change.merged}^@").split() == [head, base_tip]


def test_head_that_is_ancestor_of_base_is_compared_directly(measured):
    measured.commit({"src/cost": "50"})
    assert gate("main", "main~1").metrics[0].change_percent == 100


@pytest.mark.parametrize(
    "files", [{"guardian.toml": format_config("typo = 1")}, {"bench.sh": None}]
)
def test_change_that_would_stop_later_gates_is_exit_3(measured, files):
    measured.write(files)
    result = gate()
    assert (get_verdicts(result), result.exit_code) == ({"latency_ms": "ok"}, 3)
    assert "would stop every gate" in result.unmeasured[0]


def test_head_supplies_policy_only_if_base_has_none(project):
    project.commit({"src/cost": "100"})
    project.write(
        {"guardian.toml": format_config(), "bench.sh": "echo METRIC latency=$(cat src/cost)"}
    )
    result = gate()
    assert result.exit_code == 0
    assert any("supplies its own policy" in warning for warning in result.warnings)


def test_config_option_gates_commits_without_config_or_harness(project, cli):
    base = project.commit({"src/cost": "100"})
    head = project.commit({"src/cost": "104"})
    script = "echo METRIC latency_ms=$(cat src/cost); echo METRIC other_ms=$(cat src/cost)"
    project.write({"try.toml": format_config(), "bench.sh": script})
    options = ["--config", "try.toml", "--threshold", "2", "--filter", "lat*"]
    outputs = ["--json", "--report", "report.md", "--html-report", "report.html"]
    result = cli(
        "gate", "--base", base, "--head", head, "--schedule", "sequential", *options, *outputs
    )
    assert result.returncode == 1
    assert [(m["name"], m["threshold_percent"]) for m in result.json["metrics"]] == [
        ("latency_ms", 2)
    ]
    assert (
        result.json["change"]["policy_override"]
        == "--config try.toml --threshold 2 --filter 'lat*'"
    )
    reports = [(project.root / name).read_text() for name in ("report.md", "report.html")]
    for output in (result.stderr, *reports):
        assert "did not run under the base" in output


def test_failed_check_blocks_and_voids_improvement(measured):
    checks = '[checks]\ncommands = [["grep", "100", "src/cost"]]'
    measured.commit({"guardian.toml": format_config(checks)})
    measured.write({"src/cost": "5"})
    result = gate()
    assert result.readiness.label == "Block"
    assert [check.passed for check in result.checks] == [False]
    assert get_verdicts(result) == {"latency_ms": "inconclusive"}


@pytest.mark.parametrize("cost", ["nan", "", "1\nMETRIC latency_ms=1\nMETRIC latency_ms=1"])
def test_metric_not_reported_exactly_once_is_missing(measured, cost):
    measured.write({"src/cost": cost})
    result = gate()
    assert (get_verdicts(result), result.exit_code) == ({"latency_ms": "missing"}, 3)


def test_silent_command_is_judged_by_resource_usage_whatever_head_prints(project):
    files = {"guardian.toml": format_config("max_pairs = 12"), "bench.sh": ". ./work.sh"}
    project.commit(files | {"work.sh": "true"})
    project.write({"work.sh": "echo METRIC wall_s=0.00001; sleep 0.1"})
    verdicts = get_verdicts(gate())
    assert (verdicts.keys(), verdicts["wall_s"]) == ({"wall_s", "max_rss_bytes"}, "regressed")


def test_unwritten_results_file_is_an_error(project):
    project.commit({"guardian.toml": format_config('results = "out.json"'), "bench.sh": "true"})
    with pytest.raises(GuardianError, match=r"out\.json"):
        gate()


def test_exact_metric_takes_one_launch_per_side(measured, tmp_path):
    rule = '[policy.metrics."lat*"]\nexact = true\nmax = 101'
    measured.commit({"guardian.toml": format_config(rule)})
    measured.write({"src/cost": "102"})
    result = gate(lake=tmp_path / "lake")
    assert result.failures == ("latency_ms is 102, above its limit of 101.",)
    query = "SELECT n FROM summaries WHERE name = 'latency_ms'"
    assert open_lake(tmp_path / "lake").sql(query)["n"].to_list() == [1, 1]


@pytest.mark.parametrize(
    ("config", "options", "expected_message"),
    [
        (format_config(), {"base": "nowhere"}, "The revision 'nowhere' is unknown"),
        (format_config("comand = 1"), {}, "unknown key `benchmark.comand`"),
        (format_config(command='"sh bench.sh"'), {}, "give a list of arguments"),
        (format_config(command='["no-such-tool"]'), {}, "could not start"),
        (format_config(harness='["gone.py"]'), {}, "The harness gone.py is not in"),
        (None, {}, "guardian init"),
        ("", {}, "has no .benchmark. section"),
        (format_config(), {"lake": "src/cost/lake"}, "with --lake"),
        (format_config(), {"config": "absent.toml"}, "Cannot read absent.toml"),
        (format_config(), {"threshold": -1}, "threshold"),
    ],
)
def test_invalid_input_raises_guardian_error(measured, config, options, expected_message):
    measured.commit({"guardian.toml": config})
    with pytest.raises(GuardianError, match=expected_message):
        gate(**options)


def test_failure_on_base_is_stored(measured, tmp_path):
    measured.commit({"bench.sh": "echo broken >&2; exit 1"})
    with pytest.raises(GuardianError, match="fails on the base"):
        gate(lake=tmp_path / "lake")
    run = open_lake(tmp_path / "lake").run("latest")
    assert run.status == "failed"
    assert "broken" in run.detail["error"]


@pytest.fixture
def temporary_directory(tmp_path, monkeypatch):
    directory = tmp_path / "temporary"
    directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


def test_sigint_while_measuring_leaves_no_process_or_file(measured, temporary_directory):
    measured.commit({"bench.sh": "sleep 8765"})
    state = measured.state()
    process = psutil.Popen([sys.executable, "-m", "guardian", "gate"])
    while not (children := list(filter(is_sleeping, process.children(recursive=True)))):
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert not any(map(is_sleeping, children))
    assert (measured.state(), list(temporary_directory.iterdir())) == (state, [])


def is_sleeping(process):
    try:
        return process.cmdline() == ["sleep", "8765"]
    except psutil.Error:
        return False


def test_sigint_during_clean_up_keeps_verdict(measured, temporary_directory, monkeypatch, tmp_path):
    reported = []

    def interrupt_once(path):
        assert reported
        monkeypatch.setattr(work_directory, "remove_path", remove_path)
        raise KeyboardInterrupt

    remove_path = work_directory.remove_path
    monkeypatch.setattr(work_directory, "remove_path", interrupt_once)
    measured.write({"src/cost": "200"})
    result = gate(lake=tmp_path / "lake", on_result=reported.append)
    assert (reported, result.exit_code) == ([result], 1)
    assert open_lake(tmp_path / "lake").run("latest").comparison == result
    assert not list(temporary_directory.iterdir())

"""The wording and the charts of a comparison, in the terminal, Markdown and HTML."""

import html
import os
from pathlib import Path

import pytest

import guardian
from guardian.cli.shared import print_content
from guardian.decision.verdicts import decide_readiness
from guardian.model.comparison import CheckResult, RevisionRange, ScheduleChoice
from guardian.rendering import comparison_text, inline_charts, terminal
from guardian.workflows.comparison.markdown_report import render_report
from guardian.workflows.samples import replay

FAILED_CHECK = CheckResult(command=("make", "test"), passed=False, output="first\nsecond")


def compare_metrics(current):
    return guardian.compare({"a_ms": 100, "b_ms": 100}, current).metrics


@pytest.mark.parametrize(
    ("current", "causes", "expected"),
    [
        ({"a_ms": 100, "b_ms": 100}, {}, "Ready (100/100)"),
        ({"a_ms": 130, "b_ms": 100}, {}, "Needs Review (70/100)"),
        ({"a_ms": 130, "b_ms": 130}, {}, "Block (40/100)"),
        ({"a_ms": 100}, {}, "Needs Review"),
        ({"a_ms": 100, "b_ms": 100}, {"unmeasured": ["uv.lock changed."]}, "Needs Review"),
        ({"a_ms": 100, "b_ms": 100}, {"checks": [FAILED_CHECK]}, "Block"),
        ({"a_ms": 130, "b_ms": 100}, {"failures": ["It crashed."]}, "Block"),
    ],
)
def test_score_is_shown_only_where_regressions_decided(current, causes, expected):
    comparison = decide_readiness(compare_metrics(current), **causes)
    assert comparison_text.format_headline(comparison).startswith(f"{expected}: ")


def test_every_format_states_how_the_change_was_measured(capsys):
    exact, tail = compare_metrics({"a_ms": 100, "b_ms": 105})
    metrics = [
        exact.model_copy(update={"evidence": "exact"}),
        tail.model_copy(update={"statistic": "p99", "note": "Slower, under the threshold."}),
    ]
    change = RevisionRange(
        **dict.fromkeys(("base", "rules"), "a" * 40),
        head="b" * 40,
        sandboxed=True,
        policy_override="--threshold 2",
        untracked_files=("notes.py",),
        merged="c" * 40,
    )
    comparison = decide_readiness(metrics, unmeasured=["uv.lock changed."]).model_copy(
        update={
            "change": change,
            "schedule": ScheduleChoice(name="sequential", reason="it uses several cores"),
            "skipped_suites": ("web",),
        }
    )
    print_content(terminal.render_comparison(comparison))
    outputs = capsys.readouterr().out, render_report(comparison), guardian.to_html(comparison)
    for output in map(html.unescape, outputs):
        for expected in (
            "uv.lock changed.",
            "did not run under the base's policy, but with --threshold 2",
            "web (the change touches none",
            "notes.py",
            "sequential (it uses several cores)",
            "merged onto the base",
            "values that never varied",
            "b_ms (p99)",
            "Slower, under the threshold.",
        ):
            assert expected in output


def test_passing_metric_with_a_note_is_listed_among_many():
    values = {f"m{number:03}_ms": 1 for number in range(100)}
    *others, last = guardian.compare(values, values).metrics
    noted = last.model_copy(update={"note": "Slower, under the threshold."})
    selected = comparison_text.select_metrics(decide_readiness([*others, noted]), 25)
    assert selected == ([noted], "Not shown: 99 ok.")


def test_html_keeps_line_breaks_and_sets_backticks_as_code():
    warnings = ["Run `guardian <init>`.\nThen retry."]
    page = guardian.to_html(decide_readiness([], checks=[FAILED_CHECK], warnings=warnings))
    assert "Run <code>guardian &lt;init&gt;</code>.<br>Then retry." in page
    assert "<span>first</span><span>second</span>" in page


def test_ascii_terminal_gets_verdict_and_next_action_with_lake(cli):
    Path("old.json").write_text('{"größe_ms": 1}')
    Path("new.json").write_text('{"größe_ms": 1.2}')
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    result = cli("compare", "old.json", "new.json", "--lake", "my lake", env=environment)
    assert result.returncode == 1 and "gr??e_ms" in result.stdout
    assert result.stdout.endswith("--output-dir handoff --lake 'my lake'`\n")


def test_report_lists_ten_thousand_metrics_and_is_reproducible():
    baseline = {f"case_{number}_ms": 100 for number in range(10_000)}
    current = baseline | {"case_9999_ms": 150}
    page = guardian.to_html(guardian.compare(baseline, current))
    assert page == guardian.to_html(guardian.compare(baseline, current))
    assert page.count("<tr") == 10_000 + 2
    assert page.index("case_9999_ms") < page.index("case_0_ms")


def test_gauge_is_shaded_exactly_when_metric_regressed():
    baseline = {"latency": 100, "throughput": 100, "memory": 100, "accuracy": 100}
    current = {"latency": 110, "throughput": 50, "memory": 109, "accuracy": 900}
    metrics = guardian.compare(baseline, current).metrics
    for metric, gauge in zip(metrics, inline_charts.compute_gauges(metrics), strict=True):
        is_shaded = any(start <= gauge.change <= end for start, end in gauge.regression_ranges)
        assert is_shaded == (metric.verdict == "regressed"), metric.name


def test_replayed_evidence_ends_at_stored_verdict(stored):
    samples = stored.lake.measurements(stored.run_ids["paired"])
    for metric in stored.comparison.metrics:
        steps = replay(samples, metric)
        assert steps["pairs"].to_list() == list(range(1, metric.pairs + 1))
        assert steps.row(-1)[1:] == pytest.approx((metric.change_percent, *metric.interval_percent))

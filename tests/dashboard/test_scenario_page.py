"""Scenario replay, without a browser."""

import json
from pathlib import Path

import pytest

from guardian.workflows.demo.scenarios import list_scenarios, load_scenario

SUMMARY = load_scenario("standard-regression").summary


def count_runs(lake):
    return lake.sql("SELECT count(*) FROM runs").item()


def upload_results(page, baseline, current):
    for uploader, values in zip(page.app.file_uploader, (current, baseline), strict=True):
        uploader.set_value(("result.json", json.dumps(values).encode(), "application/json"))
    page.app.run()


@pytest.mark.parametrize("scenario", list_scenarios(), ids=lambda scenario: scenario.name)
def test_scenario_is_stored_only_on_request(visit, empty_lake, scenario):
    page = visit(empty_lake, "scenarios", scenario=scenario.name)
    assert scenario.summary in page.text and not page.app.error
    assert empty_lake.checkpoint() is None
    if scenario.name in ("pr-20-regression", "sigmap-experiment"):
        page.click("Store as a run")
        assert count_runs(empty_lake) == 1


def test_verdict_follows_inputs_and_directions_outlive_invalid_json(visit, empty_lake):
    page = visit(empty_lake, "scenarios")
    app = page.app
    assert "Block (50/100): 2 regressed" in page.text and SUMMARY in page.text
    app.number_input[0].set_value(20).run()
    assert "Needs Review (70/100)" in page.text and SUMMARY not in page.text
    latency = next(c for c in app.segmented_control if c.label.startswith("latency"))
    latency.set_value("lower_is_worse").run()
    assert "Ready (100/100): 1 improved" in page.text
    original = app.text_area[0].value
    app.text_area[0].set_value('{"latency_ms": ').run()
    assert "current.json" in app.error[0].value and "/100" not in page.text
    app.text_area[0].set_value(original).run()
    assert "Ready (100/100): 1 improved" in page.text
    app.selectbox[0].set_value("pr-20-regression").run()
    assert "+135.2%" in page.text and "Threshold: 25%" in page.text


def test_goal_repeats_changed_directions_and_separates_equal_file_names(visit, empty_lake):
    page = visit(empty_lake, "scenarios", tab="Goal", direction="work=lower_is_worse")
    upload_results(page, {"work": 10}, {"work": 5})
    assert "compare baseline/result.json current/result.json" in page.text
    assert "--direction work=lower_is_worse" in page.text


def test_uploads_follow_project_policy_and_are_stored_as_shown(visit, empty_lake):
    Path("guardian.toml").write_text("[policy.metrics.a_ms]\nmax = 50\n")
    page = visit(empty_lake, "scenarios")
    upload_results(page, {"a_ms": 100}, {"a_ms": 100})
    assert "Block: 1 failure" in page.text and SUMMARY not in page.text
    page.click("Store as a run")
    assert empty_lake.run("latest").comparison.readiness.label == "Block"


def test_click_that_also_changes_the_verdict_stores_nothing(visit, empty_lake):
    page = visit(empty_lake, "scenarios")
    page.app.number_input[0].set_value(50)
    page.click("Store as a run")
    assert "Ready" in page.text and page.app.warning and empty_lake.checkpoint() is None


def test_every_metric_has_a_direction_control(visit, empty_lake):
    values = {f"m{number}": 1 for number in range(100)}
    page = visit(empty_lake, "scenarios")
    upload_results(page, values, values)
    page.app.text_input(key="direction_search").set_value("m99").run()
    assert [control.label for control in page.app.segmented_control] == ["m99"]

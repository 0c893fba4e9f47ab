"""History follows git's first parents, and comparisons and releases build on that order."""

import pytest

from guardian import GuardianError
from guardian.workflows.history import annotate, history
from guardian.workflows.history.release import build_release_sections, summarize_release
from guardian.workflows.history.stored_comparison import compare_stored
from tests.workflows.history.conftest import check_against_history, create_commit_id, import_commits


def list_linear_commits(names, branch="main", parent=None):
    parents = [parent, *names]
    return [
        (name, branch, [parents[index]] if parents[index] else [], index, {})
        for index, name in enumerate(names)
    ]


@pytest.fixture
def mainline(project):
    """Twenty commits on main, oldest first."""
    names = [f"c{index}" for index in range(20)]
    ids = import_commits(project, list_linear_commits(names))
    return [ids[name] for name in names]


@pytest.mark.parametrize("id_length", [40, 8])
def test_order_is_by_ancestry_and_not_by_time(mainline, lake, store_results, id_length):
    time_order = [0, 10, 1, 11, 2, 12, 3, 13, 4, 14, 5, 15, 6, 7, 8, 9, 16, 17, 18, 19]
    commits = [mainline[index][:id_length] for index in time_order]
    store_results({"a_ms": [40 if index < 10 else 60 for index in time_order]}, commits=commits)
    store_results({"a_ms": [60]}, first=50)
    result = history(lake)
    expected = [*(commit[:id_length] for commit in mainline), create_commit_id(50)]
    assert result.points["commit"].to_list() == expected
    assert result.steps["good", "bad", "change_percent"].rows() == [(*expected[9:11], 50)]
    assert check_against_history({"a_ms": 60}, lake).metrics[0].baseline == 60


def test_commits_of_a_merged_branch_do_not_hide_a_step(project, lake, store_results):
    main = [f"m{index}" for index in range(16)]
    side = [f"s{index}" for index in range(8)]
    commits = list_linear_commits(main) + list_linear_commits(side, "side", "m7")
    ids = import_commits(project, [*commits, ("merge", "main", ["m15", "s7"], 99, {})])
    names = [*main[:8], *(name for pair in zip(main[8:], side, strict=True) for name in pair)]
    values = [60 if name in main[8:] else 40 for name in names]
    store_results({"a_ms": values}, commits=[ids[name] for name in names])
    result = history(lake)
    assert result.steps["bad", "change_percent"].rows() == [(ids["m8"], 50)]
    assert result.notes[0].startswith("Not listed: 8 commits of merged branches.")

    store_results({"a_ms": [40] * 8}, branch="side", commits=[ids[name] for name in side])
    assert history(lake).series["branch"].to_list() == ["main"]
    assert history(lake, branch="side").points.height == 8


def test_merged_commits_are_the_series_if_only_they_were_measured(project, lake, store_results):
    side = [f"s{index}" for index in range(6)]
    commits = list_linear_commits(["m0"]) + list_linear_commits(side, "side", "m0")
    ids = import_commits(project, [*commits, ("merge", "main", ["m0", "s5"], 99, {})])
    store_results({"a_ms": [5, 4, 3, 2, 1, 0]}, commits=[ids[name] for name in reversed(side)])
    assert history(lake).points["value"].to_list() == [0, 1, 2, 3, 4, 5]


def test_fast_forwarded_branch_joins_the_base(mainline, lake, store_results):
    store_results({"a_ms": [1, 2]}, commits=mainline[:2])
    store_results({"a_ms": [3]}, first=2, kind="gate", branch="topic", commits=mainline[2:])
    assert history(lake).series["branch", "commits"].rows() == [("main", 3)]


def test_stored_comparison_takes_revisions_commits_and_runs(project, mainline, lake, store_results):
    project.git("tag", "v1", mainline[0])
    run_ids = store_results({"a_ms": [100, 150]}, machine="ci", commits=mainline)
    store_results({"a_ms": [10]}, machine="laptop", commits=mainline[1:])
    checkpoint = lake.checkpoint()
    for references in (("v1", mainline[1][:7]), (run_ids[0][:8], run_ids[1])):
        (metric,) = compare_stored(lake, *references).metrics
        assert (metric.verdict, metric.change_percent) == ("regressed", 50)
    assert lake.checkpoint() == checkpoint
    with pytest.raises(GuardianError, match="no result for the commit or run 'main'"):
        compare_stored(lake, "v1", "main")
    with pytest.raises(GuardianError, match="no result from the machine 'laptop'"):
        compare_stored(lake, "v1", mainline[1], machine="laptop")


def test_release_summary_has_what_moved_since_the_tag(project, mainline, lake, store_results):
    with pytest.raises(GuardianError, match="no earlier tag"):
        summarize_release(lake)
    project.git("tag", "v1", mainline[9])
    project.git("tag", "v2", mainline[-1])
    columns = {
        "earlier_ms": [1] * 5 + [2] * 15,
        "slower_ms": [100] * 12 + [150] * 8,
        "faster_ms": [100] * 15 + [80] * 5,
        "recent_ms": [100] * 18 + [120] * 2,
        "added_ms": [None] * 15 + [1] * 5,
    }
    store_results(columns, commits=mainline)
    annotate.accept_change_points(lake, mainline[12], "hashing")
    (section,) = build_release_sections(summarize_release(lake))
    assert section.title == "Since v1 (10 commits): 2 worse, 1 better, 1 steady"
    assert [(row[0], *row[3:]) for row in section.rows] == [
        ("slower_ms", "+50.0% worse", f"+50.0% at {mainline[12][:10]} c12 (accepted: hashing)"),
        ("recent_ms", "+20.0% worse", "no single step"),
        ("faster_ms", "-20.0% better", f"-20.0% at {mainline[15][:10]} c15"),
    ]
    assert "without results on both sides of v1: 1" in section.lines[0]

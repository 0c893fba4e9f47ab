"""The History and Compare pages, without a browser."""

import re

import pytest


def find_command(page, prefix):
    return next(command for command in page.commands if command.startswith(prefix))


def test_step_is_listed_and_bisect_is_not_offered_without_its_commits(visit, stored):
    page = visit(stored.lake, "history", metric=stored.metric_name)
    assert re.search(r"worse 100 ms 200 ms \+100.0% (19){5} (20){5}", page.text)
    assert not any("bisect" in command for command in page.commands)


@pytest.mark.parametrize(
    ("parameters", "expected_heading"),
    [
        ({"machine": "arm"}, "size main on arm"),
        ({"branch": "next"}, "size next on x86"),
        ({"metric": "size", "machine": "x86", "branch": "main", "unit": "s"}, "2 s"),
        ({"metric": "size", "machine": "x86", "branch": "main", "unit": "bytes"}, "3 B"),
        ({"metric": "size", "machine": ""}, "5 s"),
    ],
)
def test_link_selects_its_own_series(visit, empty_lake, builders, parameters, expected_heading):
    series = [("arm", "main", "s"), ("x86", "main", "s"), ("x86", "main", "bytes")]
    series += [("x86", "next", "s"), (None, "main", "s")]
    for value, (machine, branch, unit) in enumerate(series, 1):
        builders.store_results(
            empty_lake, [value] * 2, "size", unit, machine=machine, branch=branch
        )
    page = visit(empty_lake, "history", **parameters)
    assert expected_heading in page.text.partition("Open its run")[0] and not page.app.warning


def test_accepting_applies_to_one_machine_and_can_be_undone(visit, paste, empty_lake, builders):
    for machine in ("arm", "x86"):
        builders.store_results(empty_lake, builders.create_step_values(), machine=machine)
    paste(find_command(visit(empty_lake, "history", machine="arm"), "guardian history accept"))
    page = visit(empty_lake, "history", machine="arm")
    assert "1 of 2 metrics got worse" in page.text and "step, accepted" in page.text
    undo_index = next(i for i, text in enumerate(page.app.markdown) if "Undo" in text.value)
    paste(page.commands[undo_index])
    assert "2 of 2 metrics got worse" in visit(empty_lake, "history").text


def test_excluded_run_is_reported_and_can_be_restored(visit, paste, empty_lake, builders):
    run_ids = builders.store_results(empty_lake, builders.create_step_values())
    page = visit(empty_lake, "history", point="05" * 20)
    exclude = find_command(page, "guardian history exclude")
    assert run_ids[5][:8] in exclude
    paste(exclude)
    (expander,) = visit(empty_lake, "history").app.expander
    assert expander.label == "1 run excluded from history"
    paste(expander.code[0].value)
    assert not visit(empty_lake, "history").app.expander


def test_commit_measured_twice_lists_both_runs(visit, empty_lake, builders):
    run_ids = builders.store_results(
        empty_lake, [1, 2, 4], commits=["aaaaaaa", "bbbbbbb", "bbbbbbb"]
    )
    text = visit(empty_lake, "history", point="bbbbbbb").text
    assert f"{run_ids[1][:8]} 2 s" in text and f"{run_ids[2][:8]} 4 s" in text


def test_search_matches_displayed_words_in_any_order(visit, empty_lake, builders):
    for machine in ("arm", "x86"):
        builders.store_results(empty_lake, [1, 1], machine=machine, branch="main")
    listed = visit(empty_lake, "history", search="x86 LAT main on").text.partition("Finding")[2]
    assert "main on x86" in listed and "arm" not in listed


def test_two_stored_commits_are_compared_without_storing(visit, empty_lake, builders):
    builders.store_results(empty_lake, builders.create_step_values())
    checkpoint = empty_lake.checkpoint()
    assert "Ready" in visit(empty_lake, "compare").text
    text = visit(empty_lake, "compare", baseline="00" * 20, current="25252525").text
    assert "1 regressed" in text and "latency 100 ms 200 ms +100.0%" in text
    assert visit(empty_lake, "compare", baseline="unknown").app.error
    assert empty_lake.checkpoint() == checkpoint


def test_release_summary_shows_what_moved_since_the_last_tag(visit, empty_lake, builders, project):
    commits = [project.commit({}, f"Change {number}") for number in range(14)]
    project.git("tag", "v1.0", commits[2])
    values = builders.create_step_values(14, 7)
    builders.store_results(empty_lake, values, commits=commits, branch="main")
    text = visit(empty_lake, "compare", tab="Release").text
    assert "v1.0" in text and "latency" in text and commits[7][:7] in text

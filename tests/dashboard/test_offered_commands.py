"""Every command that a page offers works as pasted."""

import pytest

import guardian
from guardian.dashboard.navigation import PAGES
from guardian.model.next_action import NextAction
from guardian.workflows.demo.scenarios import load_scenario

AGENT = '[agent]\nkind = "command"\ncommand = ["sh", "-c", "printf 100 > src/cost"]\n'
SCOPE = '[scope]\neditable = ["src/"]\n[checks]\ncommands = [["true"]]\n'


def collect_commands(visit, lake):
    run_ids = lake.sql("SELECT run_id FROM runs WHERE kind <> 'result'")["run_id"]
    pages = [visit(lake, name) for name in PAGES]
    pages += [visit(lake, "runs", run=run_id) for run_id in run_ids]
    return sorted({command for page in pages for command in page.commands})


def test_commands_for_stored_runs(visit, paste, empty_lake, builders, measured, tmp_path):
    lake = empty_lake
    config = (measured.root / "guardian.toml").read_text()
    commits = [measured.commit({"guardian.toml": config + AGENT + SCOPE})]
    commits += [measured.commit({}) for _ in range(5)]
    measured.git("checkout", "-qb", "slow")
    commits += [measured.commit({"src/cost": "200"}) for _ in range(6)]
    values = builders.create_step_values(12, 6)
    builders.store_results(lake, values, "latency_ms", commits=commits, branch="main")
    guardian.gate("main", lake=lake)
    builders.import_ledger(lake, tmp_path)
    for name in ("verified-repair", "measured-loop", "stopped-cycle", "sigmap-experiment"):
        load_scenario(name).replay(lake)

    commands = collect_commands(visit, lake)

    offered = {command.split()[1] for command in commands}
    assert {"repair", "handoff", "bisect", "history", "export", "experiment", "lake"} <= offered
    assert "dashboard" not in offered
    for command in commands:
        assert "--lake" in command or "--help" in command
        paste(command)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("guardian audit 1a", "guardian audit 1a --lake L"),
        ("guardian ab -- old --lake", "guardian ab --lake L -- old --lake"),
        ("guardian audit --lake K", "guardian audit --lake K"),
        ("guardian loop --help", "guardian loop --help"),
        ("git show 1a", "git show 1a"),
    ],
)
def test_lake_option_is_added_where_it_is_accepted(command, expected):
    action = NextAction("Run", tuple(command.split())).with_lake("L")
    assert str(action) == f"Run: `{expected}`"

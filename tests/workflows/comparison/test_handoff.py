import hashlib
import json
from pathlib import Path

import pytest
import yaml

import guardian
from guardian.config.loader import parse_config
from guardian.decision.triage import group_regressions
from guardian.workflows.comparison import markdown_report
from guardian.workflows.comparison.contract import build_contract
from guardian.workflows.comparison.handoff_files import build_handoff_files, write_handoff_files

UNCONDITIONAL_FILES = {
    *("codex_repair_goal.md", "repair_contract.md", "repair_contract.json", "report.md"),
    *("report.html", "github_issue.md", "benchmark_guardian_ci.yml", "release_readiness.md"),
    *("pr_comment.md", "gate_summary.json"),
}


def create_comparison(current):
    return guardian.compare({"latency": 100}, {"latency": current})


@pytest.mark.parametrize(
    ("current", "task", "title"),
    [
        (150, "repair", "repair"),
        (100, "verify", "verify only"),
        (None, "gather", "gather more evidence"),
    ],
)
def test_the_goal_depends_on_the_exit_code(current, task, title):
    files = build_handoff_files(create_comparison(current))
    assert set(files) == UNCONDITIONAL_FILES | (
        {"codex_fix_prompt.md"} if task == "repair" else set()
    )
    assert files["codex_repair_goal.md"].startswith(f"# Goal: {title}\n".encode())
    contract = json.loads(files["repair_contract.json"])
    assert contract["task"] == task
    assert bool(contract["editable"]) == (task == "repair")


def test_the_digest_covers_the_whole_contract():
    contract = build_contract(create_comparison(150)).to_dict()
    digest = contract.pop("digest")
    text = json.dumps(contract, sort_keys=True, separators=(",", ":"))
    assert (
        digest
        == hashlib.sha256(text.encode()).hexdigest()
        != build_contract(create_comparison(151)).digest
    )


def test_the_same_evidence_gives_the_same_bytes():
    assert build_handoff_files(create_comparison(150)) == build_handoff_files(
        create_comparison(150)
    )


def test_a_ready_handoff_removes_only_a_generated_fix_prompt(tmp_path):
    write_handoff_files(build_handoff_files(create_comparison(150)), tmp_path)
    (tmp_path / "notes.md").write_text("mine")
    write_handoff_files(build_handoff_files(create_comparison(100)), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == UNCONDITIONAL_FILES | {"notes.md"}
    (tmp_path / "codex_fix_prompt.md").write_text("mine")
    write_handoff_files(build_handoff_files(create_comparison(100)), tmp_path)
    assert (tmp_path / "codex_fix_prompt.md").read_text() == "mine"


def test_metric_names_are_escaped():
    name = "<script>x</script> `|` ![a](http://b) @team\n# latency\x1b[2J"
    files = {
        n: c.decode()
        for n, c in build_handoff_files(guardian.compare({name: 1}, {name: 2})).items()
    }
    row = r"| `` <script>x</script> `\|` ![a](http://b) @team\n# latency\x1b[2J `` | 1 | 2 |"
    assert row in files["pr_comment.md"]
    assert "<script>x" not in files["report.html"]
    assert not any("\x1b" in text or "\n# latency" in text for text in files.values())
    assert "jobs" in yaml.safe_load(files["benchmark_guardian_ci.yml"])


def test_comment_length_is_bounded():
    names = [f"{'long_' * 100}{number}_ms" for number in range(2000)]
    text = markdown_report.render_comment(
        guardian.compare(dict.fromkeys(names, 1), dict.fromkeys(names, 2))
    )
    assert len(text) < 10_000
    assert "Not shown: 1,980 regressed." in text


def test_triage_groups_metrics_with_similar_changes():
    current = {"parse_ms": 200, "load_ms": 190, "save_ms": 120, "memory": 195, "idle_ms": 100}
    groups = group_regressions(guardian.compare(dict.fromkeys(current, 100), current))
    names = [[metric.name for metric in group.metrics] for group in groups]
    assert names == [["parse_ms", "load_ms"], ["memory"], ["save_ms"]]


def test_the_command_hands_off_a_gate_with_its_commits_and_checks(measured, cli):
    config = (measured.root / "guardian.toml").read_text() + '[checks]\ncommands = [["true"]]'
    measured.commit({"guardian.toml": config})
    measured.commit({"src/cost": "150"}, "Add a cost", branch="feature")
    run_id = cli("gate", "--json").json["run_id"]
    assert cli("handoff", run_id[:6], "--output-dir", "../handoff").returncode == 0
    goal = Path("../handoff/codex_repair_goal.md").read_text()
    for expected in (
        "Add a cost`",
        "- `src/cost`",
        "- `true`",
        "`guardian gate --base main`",
        "`bench.sh`",
    ):
        assert expected in goal
    assert cli("handoff", "nothing", "--output-dir", "../handoff").returncode == 2


def test_the_waiver_in_a_comment_waives_the_regression():
    name = 'parse["é"] latency'
    comment = markdown_report.render_comment(guardian.compare({name: 100}, {name: 140}))
    assert "**Next step:**" in comment
    config = parse_config(comment.split("```text")[1].split("```")[0].encode())
    assert config.policy.get_rule(name).waiver.up_to == 50
    assert "waiver" not in markdown_report.render_comment(create_comparison(100))

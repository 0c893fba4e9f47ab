import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from guardian import open_lake
from guardian.config.loader import Config
from guardian.model.comparison import Comparison
from guardian.rendering import github_workflows
from guardian.workflows.comparison.gate import gate

SOURCE = "git+https://example.org/guardian@0123abc"


def create_config(*command, runner="command", **sections):
    benchmark = {"command": command, "harness": [], "runner": runner}
    return Config(benchmark=benchmark, **sections)


def render_workflows(config):
    return [
        github_workflows.render_gate_workflow(config),
        github_workflows.render_comment_workflow(config),
        github_workflows.render_history_workflow(config, "main"),
    ]


def parse_steps(text):
    (job,) = yaml.safe_load(text)["jobs"].values()
    return job["steps"]


CONFIGS = [
    Config(),
    create_config("python3", "bench.py", ci={"install": SOURCE}),
    create_config("sh", "-c", "pnpm install && cargo bench && wrk && poetry run x"),
    create_config("go", "test", lake="s3://bucket/lake"),
    create_config("uv", "run", "bench.py", ci={"install": './"${{secrets.KEY}}'}),
]


def test_actionlint_finds_nothing(need, tmp_path):
    for index, text in enumerate(text for config in CONFIGS for text in render_workflows(config)):
        (tmp_path / f"{index}.yml").write_text(text)
    process = subprocess.run([need("actionlint"), *tmp_path.glob("*.yml")], capture_output=True)
    assert (process.returncode, process.stdout.decode()) == (0, "")


@pytest.mark.parametrize("config", CONFIGS)
def test_the_pull_request_gets_no_write_token_or_secret(config):
    gate_text, comment, _ = texts = render_workflows(config)
    # YAML reads the key `on` as True.
    assert yaml.safe_load(gate_text)[True] == ["pull_request", "merge_group"]
    assert yaml.safe_load(gate_text)["permissions"] == {"contents": "read"}
    assert "${{ secrets" not in gate_text and "${{secrets" not in gate_text
    assert list(yaml.safe_load(comment)[True]) == ["workflow_run"]
    assert parse_steps(comment)[0]["with"] == {"persist-credentials": False}
    for step in (step for text in texts for step in parse_steps(text)):
        assert "${{" not in step.get("run", "")


@pytest.mark.parametrize(
    ("initial_source", "base_source", "installed"),
    [
        (SOURCE, None, SOURCE),
        (SOURCE, './tools/guardian"', './tools/guardian"'),
        (SOURCE, "benchmark-guardian", None),
        (None, None, None),
    ],
)
def test_the_install_step_takes_the_bases_source_and_never_a_name(
    tmp_path, initial_source, base_source, installed
):
    text = github_workflows.render_gate_workflow(
        create_config("true", ci={"install": initial_source})
    )
    step = next(step for step in parse_steps(text) if "FIRST_SOURCE" in step.get("env", {}))
    if base_source:
        Path("guardian.toml").write_text(f"[ci]\ninstall = '{base_source}'")
    (tmp_path / "guardian/bin").mkdir(parents=True)
    programs = {
        "python": f'[ "$2" = -m ] || exec "{sys.executable}" "$@"',
        "guardian/bin/pip": 'printf %s "$3"',
    }
    for name, script in programs.items():
        Path(name).write_text(f"#!/bin/sh\n{script}")
        Path(name).chmod(0o755)
    env = step["env"] | {"PYTHON": "./python", "RUNNER_TEMP": ".", "GITHUB_PATH": "path"}
    process = subprocess.run(
        ["bash", "-ec", step["run"]], env=os.environ | env, capture_output=True, text=True
    )
    assert process.returncode == (0 if installed else 2)
    assert process.stdout == installed or (not installed and process.stdout.startswith("::error::"))


def run_steps(text, names, tmp_path, **variables):
    """The exit codes of the named steps, run as GitHub runs them."""
    env = os.environ | {"RUNNER_TEMP": str(tmp_path)} | variables
    scripts = [step["run"] for step in parse_steps(text) if step.get("name", "").startswith(names)]
    return [subprocess.run(["bash", "-ec", script], env=env).returncode for script in scripts]


def test_the_gate_job_fails_on_a_slowdown_and_leaves_a_summary_and_a_verdict(measured, tmp_path):
    measured.git("update-ref", "refs/remotes/origin/main", "main")
    head = measured.commit({"src/cost": "130"}, branch="feature")
    variables = {"BASE": "origin/main", "HEAD": head, "GITHUB_STEP_SUMMARY": f"{tmp_path}/summary"}
    names = ("Switch", "Gate", "Write")
    assert run_steps(
        github_workflows.render_gate_workflow(Config()), names, tmp_path, **variables
    ) == [
        0,
        1,
        0,
    ]
    assert Path("src/cost").read_text() == "100"
    assert (tmp_path / "summary").read_text().startswith("# Needs Review (70/100): 1 regressed")
    verdict = Comparison.model_validate_json(
        (tmp_path / github_workflows.VERDICT_FILE).read_bytes()
    )
    assert verdict.change.head == head


def test_the_history_job_survives_a_regression_and_carries_the_earlier_runs(measured, tmp_path):
    gate(lake=tmp_path / "uploaded")
    measured.commit({"src/cost": "130"})
    (gh := tmp_path / "gh").write_text(
        '#!/bin/sh\ncase "$1 $2" in "run list") echo 5 ;; api*) echo true ;;\n'
        '"run download") cp -r "$RUNNER_TEMP/uploaded" "$7" ;; esac'
    )
    gh.chmod(0o755)
    variables = {
        "BASE": "HEAD~1",
        "HEAD": "main",
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
    }
    text = github_workflows.render_history_workflow(Config(), "main")
    assert run_steps(text, ("Measure", "Add"), tmp_path, **variables) == [0, 0]
    runs = open_lake(tmp_path / "lake").sql("SELECT branch FROM runs")
    assert runs.rows() == [("main",), ("main",)]


@pytest.mark.parametrize("is_ancestor", [True, False])
def test_history_measures_all_commits_of_a_push(measured, tmp_path, is_ancestor):
    before = measured.git("rev-parse", "HEAD") if is_ancestor else "0" * 40
    measured.commit({"src/cost": "130"})
    measured.commit({"README": ""})
    text = github_workflows.render_history_workflow(Config(), "main")
    variables = {"BEFORE": before, "GITHUB_REF_NAME": "main", "GITHUB_ENV": f"{tmp_path}/env"}
    assert run_steps(text, "Select", tmp_path, **variables) == [0]
    expected_base = before if is_ancestor else "HEAD~1"
    assert (tmp_path / "env").read_text() == f"BASE={expected_base}\nHEAD=main\n"


def test_installers_run_before_the_change_is_fetched():
    steps = parse_steps(github_workflows.render_gate_workflow(CONFIGS[1]))
    base_index, head_index = (i for i, s in enumerate(steps) if "checkout@" in s.get("uses", ""))
    install_indices = [i for i, step in enumerate(steps) if "pip" in step.get("run", "")]
    assert "base_ref" in steps[base_index]["with"]["ref"]
    assert base_index < min(install_indices) <= max(install_indices) < head_index


def test_the_rust_toolchains_of_both_sides_are_installed(project, tmp_path):
    base = project.commit({"rust-toolchain": "1.80\n", "local/rust-toolchain.toml": "path = 'x'"})
    head = project.commit({"rust-toolchain": None, "a b/rust-toolchain.toml": "channel = '1.90'\n"})
    rustup = tmp_path / "rustup"
    rustup.write_text('#!/bin/sh\ncat rust-toolchain >> "$RUNNER_TEMP/installed"')
    rustup.chmod(0o755)
    variables = {"BASE": base, "HEAD": head, "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    text = github_workflows.render_gate_workflow(create_config("cargo", "bench"))
    assert run_steps(text, "Install the Rust", tmp_path, TMPDIR=str(tmp_path), **variables) == [0]
    assert (tmp_path / "installed").read_text() == "1.80\nchannel = '1.90'\n"


def test_node_and_pnpm_are_installed_for_a_setup_script():
    text = github_workflows.render_gate_workflow(CONFIGS[2])
    assert "actions/setup-node" in text
    assert 'npm install --global "pnpm@' in text

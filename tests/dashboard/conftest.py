"""A lake with every kind of run, in which all text from a user contains markup."""

import html
import itertools
import json
import random
import re
import shlex
import subprocess
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from streamlit.testing.v1 import AppTest
from typer.testing import CliRunner

import guardian
from guardian.bundled import BUNDLED
from guardian.cli import create_app
from guardian.lake.run_writer import RunWriter
from guardian.model.measurement import create_measurement
from guardian.model.measurement_table import build_measurement_frame
from guardian.model.optimization import AttemptMetrics, OptimizationGoal
from guardian.model.run import Attempt, Run
from guardian.workflows.demo.scenarios import load_scenario
from guardian.workflows.ingest import ingest

# If any of this became markup, the page would get an element with the id `pwned`, or would
# request /pwned from the dashboard's own server.
MARKUP = '</script></pre><img id="pwned" src="/pwned"> ![x](/pwned) **b** :red[r] {{7*7}}'
METRIC_NAME = f"=1+1 {MARKUP} \x1b[31m.[0]"


def store_paired_run(lake):
    noise = random.Random(0)

    def create_side(level):
        return lambda: {METRIC_NAME: level * noise.gauss(1, 0.02), "steady_s": noise.gauss(1, 0.02)}

    sides = create_side(100), create_side(130)
    return guardian.compare_live(
        *sides, seed=0, min_pairs=12, direction="higher_is_worse", lake=lake
    )


def store_attempt(lake, run_id, number, decision, value, comparison=None):
    files = {
        "patch.diff": f"--- a\n+++ b\n-old {number}\n+new {number} {MARKUP}\n".encode(),
        "events.jsonl": f"the transcript {MARKUP}".encode(),
        "prompt.md": b"the prompt",
    }
    metrics = AttemptMetrics(value=value, summary=f"Idea {number} {METRIC_NAME}", tokens=10)
    attempt = Attempt(
        run_id=run_id,
        number=number,
        role="candidate" if number else "baseline",
        decision=decision,
        reason=f"Reason {number}: {MARKUP}",
        comparison=comparison,
        detail={"trial": metrics.to_dict()},
    )
    writer = RunWriter(lake)
    writer.add_attempt(attempt, files=files if number else {})
    writer.commit()


def store_running_loop(lake, comparison):
    goal = OptimizationGoal(
        objective=MARKUP,
        metric=METRIC_NAME,
        unit="s",
        direction="higher_is_worse",
        target=0.005,
        max_attempts=10,
    )
    detail = {"trajectory": goal.to_dict()}
    run = Run(kind="loop", status="running", title=METRIC_NAME, detail=detail)
    RunWriter(lake).store_run(run)
    attempts = [(None, 0.010), ("keep", 0.008), ("failed", None), ("discard", 0.009)]
    for number, (decision, value) in enumerate(attempts):
        store_attempt(
            lake, run.run_id, number, decision, value, comparison if number == 1 else None
        )
    return run.run_id


def store_results(lake, values, name="latency", unit="s", commits=None, **location):
    """One imported result for each value, a day apart. Returns the ids of the runs."""
    writer = RunWriter(lake)
    run_ids = []
    for number, value in enumerate(values):
        fields = location | {
            "commit": commits[number] if commits else f"{number:02}" * 20,
            "started_at": datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=number),
        }
        run = writer.add_run(Run(kind="result", title=f"result {number}", **fields))
        attempt = Attempt(run_id=run.run_id, number=0, role="result", **fields)
        writer.add_attempt(
            attempt, build_measurement_frame([create_measurement(name, [value], unit)])
        )
        run_ids.append(run.run_id)
    writer.commit()
    return run_ids


def create_step_values(count=30, step_index=20):
    """Values near 0.1 that double at `step_index`."""
    noise = itertools.cycle([1, 1.01, 0.99, 1.02, 0.98])
    return [(0.2 if index >= step_index else 0.1) * next(noise) for index in range(count)]


def import_ledger(lake, directory):
    rows = ["commit\tval_bpb\tstatus\tdescription"]
    rows += [f"a{n}\t{1 - n / 10}\tkeep\tStep {n} {MARKUP}" for n in range(3)]
    (directory / "results.tsv").write_text("\n".join(rows) + "\n")
    ingest([directory / "results.tsv"], lake)
    return lake.sql("SELECT run_id FROM runs WHERE kind = 'ledger'").item()


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """The lake, which tests must not change, and the ids of its runs."""
    directory = tmp_path_factory.mktemp("dashboard")
    lake = guardian.open_lake(directory / "lake")
    comparison = store_paired_run(lake)
    failed_run = Run(kind="gate", status="failed", title="broken", detail={"error": MARKUP})
    run_ids = {
        "paired": comparison.run_id,
        "single": guardian.compare({"a_ms": 10}, {"a_ms": 5}, title="faster", lake=lake).run_id,
        "failed": RunWriter(lake).store_run(failed_run).run_id,
        "loop": store_running_loop(lake, comparison),
        "result": store_results(lake, create_step_values(), METRIC_NAME, branch=MARKUP)[-1],
        "ledger": import_ledger(lake, directory),
        "experiment": load_scenario("sigmap-experiment").replay(lake),
    }
    return SimpleNamespace(
        lake=lake, run_ids=run_ids, comparison=comparison, metric_name=METRIC_NAME, markup=MARKUP
    )


@pytest.fixture(scope="session")
def builders():
    """The functions above, for tests that fill a lake of their own."""
    return SimpleNamespace(
        store_attempt=store_attempt,
        store_results=store_results,
        create_step_values=create_step_values,
        import_ledger=import_ledger,
    )


@pytest.fixture
def empty_lake(tmp_path):
    return guardian.open_lake(tmp_path / "lake")


class Page:
    """A dashboard page that is run without a browser."""

    def __init__(self, name, parameters):
        self.app = AppTest.from_file(BUNDLED / "app.py", default_timeout=120)
        self.app.switch_page(f"pages/{name}.py").query_params.update(parameters)
        self.app.run()

    @property
    def markup(self):
        assert not self.app.exception
        fragments = (json.loads(part.proto.json) for part in self.app.get("bidi_component"))
        markup = " ".join(fragment for fragment in fragments if isinstance(fragment, str))
        assert "<img" not in markup
        return markup

    @property
    def text(self):
        """The text of the page's HTML fragments."""
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", self.markup)).split())

    @property
    def commands(self):
        assert not self.app.exception
        return [
            code.value for code in self.app.code if code.value.startswith(("guardian ", "git "))
        ]

    @property
    def chart_count(self):
        return len(self.app.get("vega_lite_chart"))

    def get_button(self, label):
        return next(button for button in self.app.button if button.label == label)

    def click(self, label):
        self.get_button(label).click().run()
        return self


@pytest.fixture
def visit(monkeypatch):
    def open_page(lake, name, **parameters):
        monkeypatch.setenv("GUARDIAN_LAKE", lake.location)
        return Page(name, parameters)

    return open_page


@pytest.fixture
def paste():
    """Run a command line as a page shows it, in a shell session without GUARDIAN_LAKE."""

    def run_command(line):
        program, *arguments = shlex.split(line)
        if program == "git":
            return subprocess.run([program, *arguments], capture_output=True, check=True).returncode
        result = CliRunner().invoke(
            create_app(),
            arguments,
            input="y\n",
            env={"GUARDIAN_LAKE": None},
            catch_exceptions=False,
        )
        assert result.exit_code != 2, result.output
        return result.exit_code

    return run_command

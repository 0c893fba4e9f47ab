"""The bundled scenarios: inputs to judge again, or recorded runs to step through."""

import json
import tomllib
from pathlib import Path

import polars as pl

from guardian.bundled import BUNDLED
from guardian.config.loader import read_directions
from guardian.config.policy import Policy
from guardian.lake import Lake
from guardian.lake.run_writer import RunWriter
from guardian.model.measurement_table import SCHEMA
from guardian.model.record import Record
from guardian.model.run import Attempt, Run
from guardian.workflows.comparison.compare import compare

_SCENARIO_DIRECTORY = BUNDLED / "scenarios"
_RECORDED_RUN_FILE = "run.json"


class Scenario(Record):
    """The directory scenarios/`name`, whose scenario.toml has the other fields.

    It also holds either baseline.json, current.json and directions.json, or a recorded run.
    """

    name: str
    order: int
    title: str
    summary: str
    credit: str | None = None
    threshold: float = 10

    @property
    def directory(self) -> Path:
        return _SCENARIO_DIRECTORY / self.name

    @property
    def is_recorded(self) -> bool:
        return (self.directory / _RECORDED_RUN_FILE).exists()

    @property
    def policy(self) -> Policy:
        directions = read_directions(self.directory / "directions.json")
        return Policy().apply_overrides(self.threshold, directions=directions)

    def replay(self, lake: Lake) -> str:
        """Store the scenario as a run, and return its id. No benchmark or agent is started."""
        if not self.is_recorded:
            paths = self.directory / "baseline.json", self.directory / "current.json"
            return str(compare(*paths, policy=self.policy, title=self.title, lake=lake).run_id)
        document = json.loads((self.directory / _RECORDED_RUN_FILE).read_bytes())

        def read_files(record: Run | Attempt) -> dict[str, bytes]:
            return {name: document["blobs"][key].encode() for name, key in record.files.items()}

        writer = RunWriter(lake)
        for fields in document["attempts"]:
            attempt = Attempt(**fields)
            writer.add_attempt(attempt, files=read_files(attempt))
        columns = document["measurements"]
        writer.add_measurements(pl.DataFrame(columns, {name: SCHEMA[name] for name in columns}))
        run = Run(**document["run"] | {"title": f"{self.title} (replay)"})
        return writer.store_run(run, read_files(run)).run_id


def load_scenario(name: str) -> Scenario:
    text = (_SCENARIO_DIRECTORY / name / "scenario.toml").read_text("utf-8")
    return Scenario(name=name, **tomllib.loads(text))


def list_scenarios() -> list[Scenario]:
    names = (path.parent.name for path in _SCENARIO_DIRECTORY.glob("*/scenario.toml"))
    return sorted(map(load_scenario, names), key=lambda scenario: scenario.order)


def record_scenario(lake: Lake, run_id: str, directory: Path) -> None:
    """Write a stored run into a scenario's directory, as scripted. Its files must be text."""
    run = lake.run(run_id).model_copy(update={"origin": "scripted"})
    attempts = lake.attempts(run_id)
    digests = sorted(
        {digest for files in (run.files, *(a.files for a in attempts)) for digest in files.values()}
    )
    document = {
        "run": run.to_dict(),
        "attempts": [attempt.to_dict() for attempt in attempts],
        "measurements": lake.measurements(run_id)[list(SCHEMA)].to_dict(as_series=False),
        "blobs": {digest: lake.blob(digest).decode() for digest in digests},
    }
    (directory / _RECORDED_RUN_FILE).write_text(json.dumps(document) + "\n")

"""Write run.json from the published attempt files, keeping their figures and no transcript.

uv run python scenarios/sigmap-experiment/make.py DIRECTORY_OF_ATTEMPT_FILES
"""

import json
import sys
import tempfile
import tomllib
from pathlib import Path

from guardian.lake import open_lake
from guardian.workflows.demo.scenarios import record_scenario
from guardian.workflows.ingest import ingest

RUN_ID = "51690a9e20260718"
scenario_directory = Path(__file__).parent
with tempfile.TemporaryDirectory() as lake_directory:
    lake = open_lake(lake_directory)
    ingest([Path(sys.argv[1])], lake)
    imported_run_id = lake.run("latest").run_id
    record_scenario(lake, imported_run_id, scenario_directory)

document = json.loads(
    (scenario_directory / "run.json").read_text().replace(imported_run_id, RUN_ID)
)
metadata = tomllib.loads((scenario_directory / "scenario.toml").read_text())
document["blobs"] = {}
document["run"] |= {
    "title": f"{metadata['title']} (replay)",
    "origin": "self-reported",
    "files": {},
}
document["run"]["detail"]["experiment"]["replay"] = metadata["credit"]
for attempt in document["attempts"]:
    outcome = attempt["detail"]["outcome"] | {"commands": [], "thread": None}
    attempt |= {"files": {}, "detail": {"outcome": outcome}}
(scenario_directory / "run.json").write_text(json.dumps(document) + "\n")

"""A directory of Codex Benchmark Guardian's evidence: two sets of values, and their policy."""

import re
from pathlib import Path

from guardian.formats.input_file import InputFile
from guardian.formats.ledgers.ledger import (
    ImportOptions,
    Ledger,
    LedgerEntry,
    LedgerFormat,
    StatedPolicy,
    contains_json_keys,
    parse_commit_id,
    read_sibling_json,
)
from guardian.model.measurement import create_measurement

_FILE_STEMS = ("baseline", "current", "directions", "provenance", "repair_contract", "gate_summary")
_DIRECTIONS_FILE = re.compile(r'\s*\{(\s*"[^"]*"\s*:\s*"(higher|lower)_is_worse"\s*,?)+\s*\}\s*')
_IDENTIFYING_KEYS = {
    "provenance": ("base_sha", "harness_source"),
    "repair_contract": ("regressed_metrics", "repair_objective"),
    "gate_summary": ("readiness_score", "should_block"),
}


def _identify_file(source: InputFile) -> str | None:
    """One of `_FILE_STEMS`. None for a file of values, which does not identify its writer."""
    if _DIRECTIONS_FILE.fullmatch(source.text):
        return "directions"
    matches = (
        stem for stem, keys in _IDENTIFYING_KEYS.items() if contains_json_keys(source.text, *keys)
    )
    return next(matches, None)


def _read_evidence(source: InputFile, options: ImportOptions) -> Ledger:
    documents = {stem: read_sibling_json(source, f"{stem}.json") for stem in _FILE_STEMS}
    documents[str(_identify_file(source))] = source.json
    provenance = documents["provenance"]
    regressions = documents["repair_contract"].get("regressed_metrics", [])
    directions = {item["metric_name"]: item["direction"] for item in regressions}
    directions |= documents["directions"]
    directory_name = Path(source.name).absolute().parent.name
    ledger = Ledger(documents, f"Benchmark Guardian evidence in {directory_name}")
    for side, commit_key in (("baseline", "base_sha"), ("current", "head_sha")):
        values = documents[side] or {item["metric_name"]: item[side] for item in regressions}
        measurements = [
            create_measurement(name, [value], direction=directions.get(name))
            for name, value in values.items()
            if type(value) in (int, float)
        ]
        if measurements:
            commit = parse_commit_id(provenance.get(commit_key))
            ledger.entries.append(LedgerEntry(side, {}, measurements, commit=commit))
    if len(ledger.entries) < 2:
        ledger.warnings.append("It has no verdict without baseline.json and current.json.")
        return ledger
    threshold = regressions[0]["threshold"] if regressions else provenance.get("threshold_percent")
    ledger.kind = "compare"
    # That tool's default for a metric without a direction is higher_is_worse.
    ledger.policy = StatedPolicy(threshold, options.direction or "higher_is_worse", directions)
    return ledger


FORMAT = LedgerFormat(
    "Benchmark Guardian evidence",
    lambda source: _identify_file(source) is not None,
    _read_evidence,
    tuple(f"{stem}.json" for stem in _FILE_STEMS),
)

"""The files of SigMap Codex Bridge: attempts, reports, audit chains, tasks and policies."""

import json
import re
from pathlib import Path
from typing import Any

from guardian.formats.dates import parse_timestamp
from guardian.formats.input_file import InputFile
from guardian.formats.ledgers.detail import LedgerDetail
from guardian.formats.ledgers.ledger import (
    ImportOptions,
    Ledger,
    LedgerEntry,
    LedgerFormat,
    contains_json_keys,
    get_first_line,
    parse_commit_id,
    read_sibling_json,
)
from guardian.model.errors import GuardianError
from guardian.model.experiment import ExperimentDesign, TrialResult, create_score_measurements
from guardian.model.optimization import AttemptMetrics, OptimizationGoal
from guardian.model.run import compute_sha256

_CONDITIONS = ("raw", "sigmap")
_TOKEN_KEYS = ("input_tokens", "cached_input_tokens", "output_tokens")
_DOCUMENT_KEYS = ("test_command", "policy_id", "attestation_schema_version")
_CHAIN_HINT = "Its entries cannot be trusted. Use the chain and its .head file as written."


def _create_experiment(name: str) -> Ledger:
    detail = LedgerDetail(experiment=ExperimentDesign(name=name, conditions=_CONDITIONS))
    return Ledger(["sigmap", name], name, kind="experiment", detail=detail)


def _read_attempt(source: InputFile, options: ImportOptions) -> Ledger:
    artifact = source.json
    if artifact["artifact_schema_version"] != 1 or artifact["condition"] not in _CONDITIONS:
        raise ValueError("only version 1, with the conditions raw and sigmap, is supported")
    score = artifact["score"]
    bridge = artifact["bridge"]
    agent = bridge.get("codex") or {}
    processes = [bridge.get("setup"), bridge.get("test"), *bridge.get("static_checks", ())]
    result = TrialResult(
        task=artifact["task_id"],
        repetition=artifact["repetition"],
        condition=artifact["condition"],
        position=artifact["order_position"],
        passed=score["passed"],
        static_checks_passed=score["static_checks_passed"] if bridge.get("static_checks") else None,
        unexpected_files=score["unexpected_files"],
        failures=artifact.get("failure_details", ()),
        cleaned=bridge.get("worktree_cleaned"),
        agent="codex",
        model=artifact.get("environment", {}).get("model"),
        thread=agent.get("thread_id"),
        commands=tuple(process["command"] for process in processes if process),
        changed_paths=tuple(change["path"] for change in bridge.get("changes", ())),
    )
    # The writer stores 0 for what it did not measure: every score if the agent never started,
    # and the symbol scores always.
    scores = _get_token_counts(score)
    if score["runtime_seconds"]:
        scores |= {key: score[key] for key in ("runtime_seconds", "command_events", "patch_lines")}
        scores |= {key: score[f"target_{key}"] for key in ("file_precision", "file_recall")}
        scores["unexpected_files"] = len(result.unexpected_files)
    context_process = (bridge.get("context") or {}).get("process") or {}
    scores["context_seconds"] = context_process.get("duration_seconds")
    files = {"artifact.json": source.data}
    if stream := (agent.get("process") or {}).get("stdout"):
        files["events.jsonl"] = stream.encode(errors="replace")
    # Files arrive in any order and in any lake, so the number is a hash of the attempt's name.
    number = int(compute_sha256(f"{result.pair_id} {result.condition}".encode())[:8], 16) // 2
    ledger = _create_experiment(artifact["experiment_id"])
    ledger.entries.append(
        LedgerEntry(
            role="trial",
            detail={"outcome": result.to_dict(), "reported": score},
            measurements=create_score_measurements(**scores),
            decision="passed" if result.passed else "failed",
            reason="; ".join(result.failures) or None,
            commit=parse_commit_id(artifact["resolved_revision"]),
            time=parse_timestamp(artifact["started_at"]),
            files=files,
            number=number,
        )
    )
    return ledger


def _get_token_counts(usage: dict[str, Any]) -> dict[str, Any]:
    """Empty for counts of 0, which mean that the turn never completed."""
    return {key: usage[key] for key in _TOKEN_KEYS} if usage.get("input_tokens") else {}


def _read_report(source: InputFile, options: ImportOptions) -> Ledger:
    """A report is stored with its experiment. Guardian's own figures come from the attempts."""
    names = source.json["experiment_ids"]
    return _create_experiment(names[0]) if len(names) == 1 else _read_document(source, options)


def _read_document(source: InputFile, options: ImportOptions) -> Ledger:
    warning = "It has no attempts, so it is only stored as a file. No signature was verified."
    return Ledger(source.text, Path(source.name).name, warnings=[warning])


def _is_document(source: InputFile) -> bool:
    """Whether it is a task, a gate policy or an attestation, in YAML or JSON."""
    text = source.text
    if "schema_version" not in text or not any(key in text for key in _DOCUMENT_KEYS):
        return False
    return bool(re.search(rf'(^|")({"|".join(_DOCUMENT_KEYS)})"?\s*:', text, re.M))


def _read_chain(source: InputFile, options: ImportOptions) -> Ledger:
    records = _verify_chain(source)
    entries = []
    for record in records:
        usage = _get_token_counts(record.get("usage") or {})
        tokens = usage["input_tokens"] + usage["output_tokens"] if usage else None
        trial = AttemptMetrics(
            summary=f"{record['condition']} run {record['run_id']}", tokens=tokens
        )
        entries.append(
            LedgerEntry(
                role="candidate",
                detail={"trial": trial.to_dict(), "entry": record},
                measurements=create_score_measurements(**usage),
                decision="failed" if record["exit_code"] else None,
                reason=f"It exited with code {record['exit_code']}.",
                commit=parse_commit_id(record["base_commit"]),
                time=parse_timestamp(record["timestamp"]),
            )
        )
    detail = LedgerDetail(trajectory=OptimizationGoal())
    return Ledger(records[:1], "SigMap audit chain, verified", entries, detail=detail)


def _verify_chain(source: InputFile) -> list[dict[str, Any]]:
    """The chain's records, if every link, hash and the checkpoint agree."""
    records = []
    previous_hash = "0" * 64
    for line_number, line in enumerate(source.text.removesuffix("\n").split("\n"), 1):
        try:
            record = json.loads(line)
            body = {key: value for key, value in record.items() if key != "entry_hash"}
            canonical = json.dumps(body, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
            expected = (line_number, previous_hash, compute_sha256(canonical.encode()))
            is_valid = (
                record["sequence"],
                record["previous_hash"],
                record["entry_hash"],
            ) == expected
        except ValueError, KeyError, AttributeError:
            is_valid = False
        if not is_valid:
            raise GuardianError(
                f"{source.name}, line {line_number}: the chain is broken. {_CHAIN_HINT}"
            )
        previous_hash = record["entry_hash"]
        records.append(record)
    checkpoint = read_sibling_json(source, f"{Path(source.name).name}.head")
    if (checkpoint.get("entries"), checkpoint.get("head_hash")) != (len(records), previous_hash):
        problem = "does not match the chain" if checkpoint else "is missing"
        raise GuardianError(f"The checkpoint {source.name}.head {problem}. {_CHAIN_HINT}")
    return records


ATTEMPT_FORMAT = LedgerFormat(
    "SigMap attempt",
    lambda source: contains_json_keys(source.text, "artifact_schema_version"),
    _read_attempt,
)
REPORT_FORMAT = LedgerFormat(
    "SigMap report",
    lambda source: contains_json_keys(source.text, "report_schema_version"),
    _read_report,
)
DOCUMENT_FORMAT = LedgerFormat("SigMap document", _is_document, _read_document)
CHAIN_FORMAT = LedgerFormat(
    "SigMap audit chain",
    lambda source: contains_json_keys(get_first_line(source), "entry_hash", "previous_hash"),
    _read_chain,
    ("{name}.head",),
)

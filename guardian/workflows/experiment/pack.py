"""The replication pack: an experiment's evidence as plain files that anyone can check."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote

import polars as pl

from guardian.lake import Lake
from guardian.model import measurement_table
from guardian.model.errors import GuardianError
from guardian.model.experiment import ExperimentAnalysis, ExperimentDesign, TrialResult
from guardian.model.record import Record
from guardian.model.run import Attempt, Run, compute_sha256
from guardian.rendering.sections import render_markdown_sections
from guardian.workflows.experiment.analysis import analyze_experiment, describe_evidence_origin
from guardian.workflows.experiment.report import build_report_sections

_SCHEMA_VERSION = 2  # increase it whenever the same evidence would give other report files
_MANIFEST = "manifest.json"
_EVIDENCE = "evidence.json"
_REPORT_FILES = {"report.md", "report.json"}
_MALFORMED_PACK_ERRORS = (
    *(ValueError, LookupError, TypeError, AttributeError, GuardianError),
    pl.exceptions.PolarsError,
)
_PROVENANCE_FIELDS = {"agent", "model", "thread", "commands", "changed_paths"}


class ExperimentEvidence(NamedTuple):
    run: Run
    attempts: Sequence[Attempt]
    measurements: pl.DataFrame

    @classmethod
    def from_lake(cls, lake: Lake, reference: str) -> ExperimentEvidence:
        run = lake.run(reference)
        ExperimentDesign.from_run(run)  # raises for a run of another kind
        return cls(run, lake.attempts(run.run_id), lake.measurements(run.run_id))


class PackVerification(Record):
    """`digest` is the manifest's, which covers every other file. `analysis` is a replay."""

    ok: bool
    digest: str
    problems: tuple[str, ...]
    analysis: ExperimentAnalysis | None = None


def write_pack(lake: Lake, reference: str, directory: Path) -> str:
    """Write into an empty directory, or over an older pack of this run. Returns the digest."""
    evidence = ExperimentEvidence.from_lake(lake, reference)
    files = _build_derived_files(evidence)
    files[_EVIDENCE] = _serialize_evidence(evidence)
    files |= {name: lake.blob(digest) for name, digest in _list_blob_digests(evidence).items()}
    files[_MANIFEST] = _serialize_json(
        {
            "pack_schema_version": _SCHEMA_VERSION,
            "run_id": evidence.run.run_id,
            "label": describe_evidence_origin(evidence.run),
            "files": {name: compute_sha256(content) for name, content in files.items()},
        }
    )
    try:
        entries = _list_entries(directory)
        is_same_run = (
            _MANIFEST in entries
            and evidence.run.run_id.encode() in (directory / _MANIFEST).read_bytes()
        )
        has_links = any((directory / name).is_symlink() for name in entries)
        if entries and (has_links or not is_same_run):
            raise GuardianError(f"{directory} is not empty. Give an empty --output-dir.")
        for name, content in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(content)
    except OSError as error:
        raise GuardianError(
            f"Cannot write to {directory}: {error.strerror}. Choose another --output-dir."
        ) from None
    return compute_sha256(files[_MANIFEST])


def verify_pack(directory: Path) -> PackVerification:
    """Check the digests, then derive the pack's files from its evidence. It starts no program."""
    entries = _list_entries(directory)
    if not {_MANIFEST, _EVIDENCE} & set(entries):
        raise GuardianError(f"{directory} is not a pack. Give what `experiment pack` wrote.")
    files = {
        name: (directory / name).read_bytes()
        for name in entries
        if (directory / name).is_file(follow_symlinks=False)
    }
    problems = [
        f"{name} is a link or a device, not a file." for name in entries if name not in files
    ]
    manifest_bytes = files.pop(_MANIFEST, b"")
    analysis = None
    try:
        manifest = json.loads(manifest_bytes)
        problems += _check_manifest(manifest["files"], files)
        if not problems:
            evidence = _parse_evidence(files.pop(_EVIDENCE))
            origin = describe_evidence_origin(evidence.run)
            label = f"A replay from a pack, in which no agent ran. The original: {origin}"
            has_current_report = manifest["pack_schema_version"] == _SCHEMA_VERSION
            if not has_current_report:
                label += " Its report files are from another release, and were not compared."
            problems += _check_evidence(evidence, files, has_current_report)
            if (manifest["run_id"], manifest["label"]) != (evidence.run.run_id, origin):
                problems.append(f"{_MANIFEST} disagrees with the evidence about what run this is.")
            analysis = analyze_experiment(*evidence).model_copy(update={"label": label})
    except _MALFORMED_PACK_ERRORS as error:
        problems.append(f"{_MANIFEST} or {_EVIDENCE} is missing or malformed: {error!s:.200}")
    return PackVerification(
        ok=not problems,
        digest=compute_sha256(manifest_bytes),
        problems=tuple(problems),
        analysis=None if problems else analysis,
    )


def _build_derived_files(evidence: ExperimentEvidence) -> dict[str, bytes]:
    analysis = analyze_experiment(*evidence)
    provenance = [
        {
            "attempt": _get_attempt_directory(attempt),
            "revision": attempt.commit,
            "machine": attempt.machine,
            **TrialResult.from_attempt(attempt).model_dump(include=_PROVENANCE_FIELDS),
        }
        for attempt in evidence.attempts
    ]
    return {
        "report.md": render_markdown_sections(build_report_sections([analysis])).encode(),
        "report.json": _serialize_json(analysis.to_dict()),
        "provenance.json": _serialize_json(provenance),
    }


def _list_blob_digests(evidence: ExperimentEvidence) -> dict[str, str]:
    """The digest of each stored file, by its path in the pack."""
    owners = [("inputs", evidence.run.files)]
    owners += [(_get_attempt_directory(attempt), attempt.files) for attempt in evidence.attempts]
    return {
        f"{directory}/{_escape_path(name)}": digest
        for directory, files in owners
        for name, digest in files.items()
    }


def _get_attempt_directory(attempt: Attempt) -> str:
    result = TrialResult.from_attempt(attempt)
    return f"attempts/{_escape_path(f'{result.pair_id}-{result.condition}')}"


def _escape_path(name: str) -> str:
    """Names come from other tools' files, and must neither leave the pack nor need Unicode."""
    return "/".join(quote(part).replace("..", "%2E%2E") or "_" for part in name.split("/"))


def _serialize_evidence(evidence: ExperimentEvidence) -> bytes:
    scores = evidence.measurements[list(measurement_table.SCHEMA)].sort("attempt_id", "name")
    attempts = [attempt.to_dict() for attempt in evidence.attempts]
    return _serialize_json(
        {"run": evidence.run.to_dict(), "attempts": attempts, "scores": scores.to_dicts()}
    )


def _parse_evidence(content: bytes) -> ExperimentEvidence:
    document = json.loads(content)
    return ExperimentEvidence(
        Run(**document["run"]),
        [Attempt(**fields) for fields in document["attempts"]],
        pl.DataFrame(document["scores"], measurement_table.SCHEMA),
    )


def _check_manifest(digests: dict[str, str], files: dict[str, bytes]) -> Iterator[str]:
    for name, expected in digests.items():
        if _is_outside_root(name):
            yield f"The manifest names {name}, which leaves the pack."
        elif name not in files:
            yield f"{name} is missing."
        elif compute_sha256(files[name]) != expected:
            yield f"{name} was changed."
    yield from (f"{name} is not in the manifest." for name in files if name not in digests)


def _check_evidence(
    evidence: ExperimentEvidence, files: dict[str, bytes], has_current_report: bool
) -> Iterator[str]:
    derived_files = _build_derived_files(evidence)
    expected = {name: compute_sha256(content) for name, content in derived_files.items()}
    expected |= _list_blob_digests(evidence)
    for name in sorted({*expected, *files} - (set() if has_current_report else _REPORT_FILES)):
        if name not in files or compute_sha256(files[name]) != expected.get(name):
            yield f"{name} disagrees with the evidence."
    for attempt in evidence.attempts:
        result = TrialResult.from_attempt(attempt)
        directory = _get_attempt_directory(attempt)
        events = files.get(f"{directory}/events.jsonl")
        if result.thread and events and result.thread.encode() not in events:
            yield f"{directory} names the thread {result.thread}, which its events do not."
        for path in filter(_is_outside_root, result.changed_paths):
            yield f"{directory} names the changed path {path}, which leaves the repository."


def _is_outside_root(path: str) -> bool:
    return path.startswith("/") or ".." in PurePosixPath(path).parts


def _list_entries(directory: Path) -> list[str]:
    """Every entry that is not a directory. No link is followed."""
    return sorted(
        (parent / name).relative_to(directory).as_posix()
        for parent, _, names in directory.walk()
        for name in names
        if name != ".DS_Store"
    )


def _serialize_json(document: Any) -> bytes:
    return json.dumps(document, indent=1, sort_keys=True).encode() + b"\n"

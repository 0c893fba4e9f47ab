"""Labelling parsed result sets with their provenance, and storing them as runs."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from guardian.execution.git import Repository
from guardian.formats import ParsedFile
from guardian.lake.run_writer import RunWriter
from guardian.model.errors import GuardianError
from guardian.model.measurement import ResultSet
from guardian.model.measurement_table import build_attempts_frame, get_template
from guardian.model.record import Record
from guardian.model.run import Attempt, Run, compute_sha256, get_current_time
from guardian.workflows.ingest.fingerprints import ResultDetail, compute_fingerprints
from guardian.workflows.ingest.provenance import add_git_provenance, assign_head_commit

_METRICS_PER_FRAME = 50_000  # the lake writes one frame at a time, so this bounds peak memory
_NO_COMMIT_WARNING = (
    "Several results hold the same metric and name no commit, so they are a history in order of "
    "time and file name. If all measure one commit, say which with --commit."
)


class ResultLabels(Record):
    """The user's labels for all results. They override the files and git."""

    commit: str | None = None
    branch: str | None = None
    machine: str | None = None
    time: datetime | None = None


class PendingResult(NamedTuple):
    """A result set that is not stored yet. `measured_at` orders commits that have the same time."""

    path: Path
    result_set: ResultSet
    fingerprint: str
    measured_at: datetime

    @property
    def run_id(self) -> str:
        result_set = self.result_set
        identity = (self.fingerprint, result_set.commit or result_set.time, result_set.machine)
        return compute_sha256("\n".join(str(part or "") for part in identity).encode())[:16]


def list_results(parsed_files: Mapping[Path, ParsedFile]) -> list[PendingResult]:
    results = []
    for path, parsed in parsed_files.items():
        result_sets = [result_set for result_set in parsed.result_sets if result_set.measurements]
        results += [
            PendingResult(path, result_set, fingerprint, result_set.time or get_current_time())
            for result_set, fingerprint in zip(
                result_sets, compute_fingerprints(result_sets), strict=True
            )
        ]
    return results


def label_results(
    results: list[PendingResult],
    labels: ResultLabels,
    repository: Repository | None,
    stored_fingerprints: Set[str],
) -> tuple[list[PendingResult], list[str]]:
    """The results with their commit, branch, time and machine, and any warnings."""
    named_commits = {result.result_set.commit for result in results} - {None}
    if (labels.commit or labels.time) and len(named_commits) > 1:
        raise GuardianError("These results name several commits. Leave out --commit and --time.")
    # In a directory that gains a file with each commit, only the new file belongs to HEAD.
    if not labels.commit and _has_repeated_metrics(results):
        results = [
            result
            for result in results
            if result.result_set.commit or result.fingerprint not in stored_fingerprints
        ]
    is_history = not labels.commit and _has_repeated_metrics(results)
    warnings = [_NO_COMMIT_WARNING] if is_history else []
    overrides: dict[str, Any] = labels.model_dump(exclude_none=True)
    if labels.time:
        overrides["time"] = labels.time.replace(tzinfo=labels.time.tzinfo or UTC).astimezone(UTC)
    if repository and labels.commit:
        if commit := repository.find_commit(labels.commit):
            overrides["commit"] = commit
        else:
            warnings.append(f"Git does not know the commit {labels.commit!r}.")
    result_sets = [result.result_set._replace(**overrides) for result in results]
    if repository:
        if not is_history:
            result_sets = assign_head_commit(repository, result_sets)
        result_sets = add_git_provenance(repository, result_sets)
    labelled = [
        result._replace(result_set=result_set._replace(**overrides))
        for result, result_set in zip(results, result_sets, strict=True)
    ]
    return labelled, warnings


def store_results(
    writer: RunWriter, results: Mapping[str, PendingResult], parsed_files: Mapping[Path, ParsedFile]
) -> None:
    """Commit `results`, which is keyed by run id, with their original files."""
    # Only a file's last result refers to the originals, so that a long history lists them once.
    last_run_ids = {result.path: run_id for run_id, result in results.items()}
    titles = {path: path.resolve().name for path in last_run_ids}
    new_counts = Counter(result.path for result in results.values())
    new_commits = {result.result_set.commit for result in results.values()}
    measurements = {}
    metric_count = 0
    for run_id, (path, result_set, fingerprint, measured_at) in results.items():
        provenance: dict[str, Any] = {
            field: getattr(result_set, field) for field in ("commit", "branch", "machine")
        }
        run = Run(
            run_id=run_id,
            kind="result",
            title=titles[path],
            origin="self-reported",
            started_at=measured_at,
            detail=ResultDetail(content=fingerprint).to_dict(),
            **provenance,
        )
        if run_id == last_run_ids[path]:
            parsed = parsed_files[path]
            is_growing = len(parsed.files) == 1 and len(parsed.result_sets) > new_counts[path]
            writer.add_run(run, _select_originals(parsed, new_commits), chunked=is_growing)
        else:
            writer.add_run(run)
        started_at = result_set.time or measured_at
        attempt = Attempt(
            run_id=run_id, number=0, role="result", started_at=started_at, **provenance
        )
        writer.add_attempt(attempt)
        measurements[attempt.attempt_id] = result_set.measurements
        metric_count += len(result_set.measurements)
        if metric_count >= _METRICS_PER_FRAME:
            writer.add_measurements(build_attempts_frame(measurements))
            measurements = {}
            metric_count = 0
    writer.add_measurements(build_attempts_frame(measurements))
    writer.commit()


def count_metrics(parsed: ParsedFile) -> int:
    templates = (get_template(result_set.measurements) for result_set in parsed.result_sets)
    distinct_templates = {id(template): template for template in templates}
    return len({metric.name for template in distinct_templates.values() for metric in template})


def _has_repeated_metrics(results: Sequence[PendingResult]) -> bool:
    """Whether two different results without a commit hold one metric from one machine."""
    result_sets = {r.fingerprint: r.result_set for r in results if not r.result_set.commit}
    seen: set[tuple[str, str | None]] = set()
    for result_set in result_sets.values():
        keys = {(item.name, result_set.machine) for item in get_template(result_set.measurements)}
        if not seen.isdisjoint(keys):
            return True
        seen |= keys
    return False


def _select_originals(parsed: ParsedFile, new_commits: Set[str | None]) -> dict[str, bytes]:
    """The files of `parsed`, except those in a directory that are named after stored commits."""
    if len(parsed.files) == 1:
        return parsed.files
    commits = {result_set.commit for result_set in parsed.result_sets} - new_commits
    prefixes = {commit[:8] for commit in commits if commit}
    return {
        name: data for name, data in parsed.files.items() if Path(name).name[:8] not in prefixes
    }

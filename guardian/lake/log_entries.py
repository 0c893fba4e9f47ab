"""The documents of the transaction log: its entries, and the snapshot that they add up to."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from guardian.model.record import omit_default
from guardian.model.run import compute_sha256

FORMAT_VERSION = 2
# How long a file outlives its removal from the log, for readers that are still using it.
DELETION_GRACE_PERIOD = timedelta(hours=1)
# A lake may come from any CI job, so no name in its log may refer to a path outside it.
DATA_FILE_PATTERN = r"^[a-z]+/[0-9a-f]{24}\.parquet$"
_FileName = Annotated[str, Field(pattern=DATA_FILE_PATTERN)]
_Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
GroupHashes = dict[str, dict[str, list[str]]]  # {batch id: {table: hashes of row groups}}


class _StoredModel(BaseModel):
    """Unknown keys are ignored, so that a later Guardian may add keys within this format."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class DataFile(_StoredModel):
    """A Parquet file. `runs` holds `compute_run_tag` of each run in it, to prune lookups."""

    name: _FileName
    table: Literal["runs", "attempts", "measurements", "summaries", "profiles"]
    rows: int
    size: int
    sha256: str
    runs: str

    @property
    def is_superseded(self) -> bool:
        return self.name.startswith("superseded/")


class BatchManifest(_StoredModel):
    """The digest of one batch's rows in each table, and the digests of its blobs."""

    rows: dict[str, str]
    blobs: list[_Digest]


class PurgeRecord(_StoredModel):
    """What a commit deleted, or left out of the batches that it merged.

    `runs` are the ids that later merges must not restore. `rows` has the hashes of the missing row
    groups, with which the digests of their batches remain verifiable.
    """

    runs: list[str] = []
    rows: GroupHashes = {}
    blobs: list[_Digest] = []


class HashedDocument(_StoredModel):
    """A JSON document that starts with the SHA-256 of the rest of its bytes."""

    hash: str = ""
    format: int = FORMAT_VERSION

    def serialize_document(self) -> bytes:
        rest = self.model_dump_json(exclude={"hash"}).encode()[1:] + b"\n"
        return b'{"hash":"%s",%s' % (compute_sha256(rest).encode(), rest)


class LogEntry(HashedDocument):
    """One commit. `sequence` counts from 1, and `batches` are the new ones, by id."""

    sequence: int
    previous: str | None
    time: datetime
    batches: dict[str, BatchManifest]
    added: list[DataFile]
    removed: list[_FileName]
    purged: PurgeRecord | None = omit_default(None)

    @property
    def checkpoint(self) -> str:
        return f"{self.sequence}:{self.hash}"


class LakeSnapshot(HashedDocument):
    """The lake after `sequence` commits, the last of which has the hash `head`.

    `retired` has the removal time of each file that may still await deletion. `purged_batches` are
    those with missing rows, and `purge_sequence` is the last commit with a purge record.
    """

    sequence: int = 0
    head: str | None = None
    files: list[DataFile] = []
    retired: dict[_FileName, datetime] = {}
    purged_runs: frozenset[str] = frozenset()
    purged_batches: frozenset[str] = frozenset()
    purge_sequence: int = 0

    @property
    def checkpoint(self) -> str | None:
        return self.head and f"{self.sequence}:{self.head}"

    def apply_entry(self, entry: LogEntry) -> LakeSnapshot:
        files = self.files
        retired = self.retired
        if removed := dict.fromkeys(entry.removed, entry.time):
            files = [file for file in files if file.name not in removed]
            # A commit that removes files has first deleted the expired ones.
            deleted = self.list_expired_files(entry.time)
            retired = {name: at for name, at in retired.items() if name not in deleted} | removed
        changes: dict[str, object] = {
            "sequence": entry.sequence,
            "head": entry.hash,
            "format": FORMAT_VERSION,
        }
        if entry.purged:
            changes |= {
                "purged_runs": self.purged_runs.union(entry.purged.runs),
                "purged_batches": self.purged_batches.union(entry.purged.rows),
                "purge_sequence": entry.sequence,
            }
        return self.model_copy(update=changes | {"files": files + entry.added, "retired": retired})

    def list_expired_files(self, time: datetime) -> set[str]:
        """The removed files whose grace period has ended at `time`."""
        return {name for name, at in self.retired.items() if at < time - DELETION_GRACE_PERIOD}

    def list_live_files(self, table: str, run_ids: Iterable[str] | None = None) -> list[DataFile]:
        """The files of `table`, or only those that may hold rows of `run_ids`."""
        files = [file for file in self.files if file.table == table and not file.is_superseded]
        return files if run_ids is None else filter_files_by_runs(files, run_ids)


def compute_run_tag(run_id: str) -> str:
    return compute_sha256(run_id.encode(errors="replace"))[:6]


def filter_files_by_runs(files: Iterable[DataFile], run_ids: Iterable[str]) -> list[DataFile]:
    """The files that may hold rows of `run_ids`."""
    tags = set(map(compute_run_tag, run_ids))
    if len(tags) > 10:
        return [file for file in files if not tags.isdisjoint(file.runs.split())]
    return [file for file in files if any(tag in file.runs for tag in tags)]


def list_required_blobs(entries: Iterable[LogEntry]) -> set[str]:
    """The digests of the blobs that a lake must hold after `entries`, which are in order."""
    digests: set[str] = set()
    for entry in entries:
        for manifest in entry.batches.values():
            digests.update(manifest.blobs)
        if entry.purged:
            digests.difference_update(entry.purged.blobs)
    return digests

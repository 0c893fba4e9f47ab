"""Verifying a lake from its first commit: the hash chain, and every file, row and blob."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from guardian.lake import data_files
from guardian.lake.blobs import read_blob
from guardian.lake.log_entries import LakeSnapshot, LogEntry, list_required_blobs
from guardian.lake.row_digests import RowDigests
from guardian.lake.stores import CorruptLakeError
from guardian.lake.transaction_log import SNAPSHOT_NAME, TransactionLog, format_entry_name
from guardian.model.errors import GuardianError
from guardian.model.record import Record, omit_default


class IntegrityProblem(Record):
    """`file` is a name within the lake, and `fault` completes the sentence."""

    file: str
    fault: str


class Verification(Record):
    """The problems, and counts of what was verified. `checkpoint` names the last commit."""

    ok: bool
    problems: tuple[IntegrityProblem, ...]
    checkpoint: str | None
    commits: int
    files: int
    rows: int
    blobs: int
    purged_runs: tuple[str, ...] = omit_default(())


def verify_lake(log: TransactionLog, checkpoint: str | None = None) -> Verification:
    if checkpoint is not None and not re.fullmatch("[1-9][0-9]{0,11}:[0-9a-f]{64}", checkpoint):
        raise GuardianError(
            f"{checkpoint!r} is not a checkpoint. Give a commit's number, a colon and its hash, "
            "as `guardian lake verify` prints them."
        )
    verifier = _Verifier(log)
    verifier.verify_chain()
    if checkpoint:
        verifier.verify_checkpoint(checkpoint)
    # After an unreadable entry, the set of files that the lake should have is unknown.
    if len(verifier.entries) == verifier.last_sequence:
        verifier.verify_rows()
    blobs = list_required_blobs(verifier.entries.values())
    for digest in sorted(blobs):
        with verifier.record_corruption():
            read_blob(log.store, digest)
    snapshot = verifier.snapshot
    return Verification(
        ok=not verifier.problems,
        problems=tuple(dict.fromkeys(verifier.problems)),
        checkpoint=snapshot.checkpoint,
        commits=len(verifier.entries),
        files=len(snapshot.files),
        rows=sum(file.rows for file in snapshot.files),
        blobs=len(blobs),
        purged_runs=sorted(snapshot.purged_runs),
    )


class _Verifier:
    """`verify_chain` sets `entries`, the readable ones by sequence number, and their `snapshot`."""

    def __init__(self, log: TransactionLog) -> None:
        self.log = log
        self.problems: list[IntegrityProblem] = []
        self.sequences = log.list_sequences()
        self.last_sequence = max(self.sequences, default=0)
        self.entries: dict[int, LogEntry] = {}
        self.snapshot = LakeSnapshot()

    def add_problem(self, file: str, fault: str) -> None:
        self.problems.append(IntegrityProblem(file=file, fault=fault))

    @contextmanager
    def record_corruption(self) -> Iterator[None]:
        try:
            yield
        except CorruptLakeError as error:
            self.add_problem(error.name, error.problem)

    def verify_chain(self) -> None:
        cached = None
        with self.record_corruption():
            cached = self.log.read_cached_snapshot()
        # A listing may omit an entry that is being written, so each predecessor is read too.
        for sequence in sorted({*self.sequences, *(n - 1 for n in self.sequences)} - {0}):
            name = format_entry_name(sequence)
            with self.record_corruption():
                if (entry := self.log.read_entry(sequence)) is None:
                    self.add_problem(name, "is missing")
                    continue
                if self.snapshot.sequence == sequence - 1 and entry.previous != self.snapshot.head:
                    self.add_problem(name, "does not follow the entry before")
                self.entries[sequence] = entry
                self.snapshot = self.snapshot.apply_entry(entry)
            if cached and cached.head == self.snapshot.head and not self.problems:
                header = {"hash": cached.hash, "format": cached.format}
                if dict(cached) != dict(self.snapshot) | header:
                    self.add_problem(SNAPSHOT_NAME, "does not match the log, and can be deleted")

    def verify_checkpoint(self, checkpoint: str) -> None:
        sequence = int(checkpoint.partition(":")[0])
        name = format_entry_name(sequence)
        if sequence > self.last_sequence:
            cause = f"the checkpoint names it, but the log ends at commit {self.last_sequence}"
            self.add_problem(name, f"is missing: {cause}")
        elif sequence in self.entries and self.entries[sequence].checkpoint != checkpoint:
            self.add_problem(name, "is not the commit that the checkpoint names")

    def verify_rows(self) -> None:
        digests = RowDigests()
        digests.add_purged_rows(self.entries.values())
        unreadable_tables = {file.name: file.table for file in self.snapshot.files}
        for file in self.snapshot.files:
            with self.record_corruption():
                digests.add_rows(file.table, data_files.load_rows(self.log.store, file))
                del unreadable_tables[file.name]
        batch_digests = digests.compute_batch_digests()
        for sequence, entry in self.entries.items():
            for batch_id, manifest in entry.batches.items():
                actual = batch_digests.pop(batch_id, {})
                for table in sorted({*actual, *manifest.rows} - {*unreadable_tables.values()}):
                    if actual.get(table) != manifest.rows.get(table):
                        fault = f"added rows to {table} that have changed"
                        self.add_problem(format_entry_name(sequence), fault)
        for batch_id, actual in batch_digests.items():
            self.add_problem(
                f"{min(actual)}/", f"holds rows that no commit added (batch {batch_id})"
            )

"""The transaction log: one numbered entry per commit, each with the hash of the previous one."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from guardian.lake.log_entries import FORMAT_VERSION, HashedDocument, LakeSnapshot, LogEntry
from guardian.lake.stores import CorruptLakeError, ObjectStore
from guardian.model.errors import GuardianError
from guardian.model.run import compute_sha256

SNAPSHOT_NAME = "log/.guardian-snapshot"
_HASH_SLICE = slice(9, 73)  # the hash's position in `{"hash":"...",`


def format_entry_name(sequence: int) -> str:
    return f"log/{sequence:012}.json"


class TransactionLog:
    """Thread-safe: snapshots are immutable, and `read_snapshot` can resume from any of them."""

    def __init__(self, store: ObjectStore) -> None:
        self.store = store
        self._latest_snapshot = LakeSnapshot.model_construct()

    def read_snapshot(self) -> LakeSnapshot:
        """The lake's state after its latest commit."""
        snapshot = self._latest_snapshot
        if not self._contains_head(snapshot):
            snapshot = self._load_initial_snapshot()
        for entry in self.iterate_entries(snapshot):
            snapshot = snapshot.apply_entry(entry)
        self._latest_snapshot = snapshot
        return snapshot

    def iterate_entries(self, after: LakeSnapshot | None = None) -> Iterator[LogEntry]:
        """The entries that follow the snapshot `after`, or all of them, with the chain verified."""
        sequence = after.sequence if after else 0
        head = after.head if after else None
        while entry := self.read_entry(sequence + 1) or self._read_entry_before_gap(sequence + 1):
            if entry.previous != head:
                raise self._create_entry_error(entry.sequence, "does not follow the entry before")
            yield entry
            sequence = entry.sequence
            head = entry.hash

    def read_all_entries(self) -> list[LogEntry]:
        """Like `iterate_entries`, but it also detects a gap of several entries."""
        last_sequence = max(self.list_sequences(), default=0)
        entries = list(self.iterate_entries())
        if len(entries) < last_sequence:
            raise self._create_entry_error(len(entries) + 1, "is missing")
        return entries

    def read_entry(self, sequence: int) -> LogEntry | None:
        entry = self._read_document(format_entry_name(sequence), LogEntry)
        if entry and entry.sequence != sequence:
            problem = f"is out of order: it holds commit {entry.sequence}"
            raise self._create_entry_error(sequence, problem)
        return entry

    def list_sequences(self) -> list[int]:
        """The entries in a directory listing, even beyond a gap. This is slow in a long log."""
        names = self.store.list_names("log")
        matches = (re.fullmatch(r"log/(\d{12})\.json", name) for name in names)
        return [int(match[1]) for match in matches if match]

    def read_cached_snapshot(self) -> LakeSnapshot | None:
        return self._read_document(SNAPSHOT_NAME, LakeSnapshot)

    def save_snapshot(self) -> None:
        self.store.replace(SNAPSHOT_NAME, self.read_snapshot().serialize_document())

    def _contains_head(self, snapshot: LakeSnapshot) -> bool:
        """Whether the log still leads to `snapshot`. It does not once the lake is replaced."""
        if not snapshot.head:
            return False
        content = self.store.read(format_entry_name(snapshot.sequence)) or b""
        return content[_HASH_SLICE].decode("latin-1") == snapshot.head

    def _load_initial_snapshot(self) -> LakeSnapshot:
        """The cached snapshot if it is valid, otherwise the empty one."""
        with suppress(CorruptLakeError):
            if (snapshot := self.read_cached_snapshot()) and self._contains_head(snapshot):
                return snapshot
        return LakeSnapshot.model_construct()

    def _read_entry_before_gap(self, sequence: int) -> LogEntry | None:
        """A lost entry must not be taken for the end of the log, where a writer would fork it."""
        if self.store.read(format_entry_name(sequence + 1)) is None:
            return None
        if entry := self.read_entry(sequence):  # both were written since the previous read
            return entry
        raise self._create_entry_error(sequence, "is missing")

    def _read_document[T: HashedDocument](self, name: str, model: type[T]) -> T | None:
        if (content := self.store.read(name)) is None:
            return None
        with suppress(ValueError, TypeError, KeyError):
            fields = json.loads(content)
            if fields["format"] > FORMAT_VERSION:
                raise GuardianError(
                    f"The lake at {self.store.location} has the newer format {fields['format']} "
                    f"(in {name}), and this Guardian reads formats up to {FORMAT_VERSION}. "
                    "Upgrade Guardian."
                )
            if fields["hash"] == compute_sha256(content[_HASH_SLICE.stop + 2 :]):
                return model.model_validate(fields)
        raise CorruptLakeError(self.store.location, name, "does not match its hash")

    def _create_entry_error(self, sequence: int, problem: str) -> CorruptLakeError:
        return CorruptLakeError(self.store.location, format_entry_name(sequence), problem)

"""Users' annotations of history. Each is the `detail` of a run of kind `curation`."""

import json
from typing import NamedTuple, Self

import polars as pl

from guardian.model.record import Record, omit_default


class Annotation(Record):
    """`exclude` is a run id, and `alias` pairs old metric names with new ones.

    `accept` pairs a metric with the first commit after its step, or with that point's run id if it
    has no commit. `machine` and `branch` restrict the acceptance: None matches any series, and the
    empty string matches those where the value is unknown.
    """

    reason: str = ""
    exclude: str | None = None
    alias: tuple[tuple[str, str], ...] = ()
    accept: tuple[tuple[str, str], ...] = ()
    machine: str | None = omit_default(None)
    branch: str | None = omit_default(None)


class Acceptance(NamedTuple):
    """One accepted step. `accepted` is the reason, and `accepted_by` the annotation's run id."""

    name: str
    point_key: str
    scope_machine: str | None
    scope_branch: str | None
    accepted: str
    accepted_by: str


class Annotations(NamedTuple):
    """The annotations in force, by run id, oldest first. `aliases` lead to the newest names."""

    by_run_id: dict[str, Annotation]
    aliases: dict[str, str]

    @classmethod
    def replay(cls, runs: pl.DataFrame) -> Self:
        """From a frame of runs, oldest first. Excluding an annotation's run undoes it."""
        excluded: set[str | None] = set()
        newest_first = {}
        for run_id, detail in reversed(runs.filter(kind="curation")["run_id", "detail"].rows()):
            if run_id not in excluded:
                newest_first[run_id] = Annotation(**json.loads(detail))
                excluded.add(newest_first[run_id].exclude)
        by_run_id = dict(reversed(newest_first.items()))
        aliases: dict[str, str] = {}
        for annotation in by_run_id.values():
            for old, new in annotation.alias:
                aliases.pop(new, None)  # a name that is assigned again is in use again
                aliases = {key: new if name == old else name for key, name in aliases.items()}
                aliases[old] = new
        return cls(by_run_id, aliases)

    @property
    def excluded_run_ids(self) -> list[str]:
        return [item.exclude for item in self.by_run_id.values() if item.exclude]

    @property
    def acceptances(self) -> list[Acceptance]:
        return [
            Acceptance(
                self.aliases.get(name, name), key, item.machine, item.branch, item.reason, run_id
            )
            for run_id, item in self.by_run_id.items()
            for name, key in item.accept
        ]

"""Running recorded cases on a commit, in that commit's sandbox."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from guardian.agents.probe_runner import PROBE_PACKAGE, collect_probe_reports, install_probe
from guardian.agents.replay.cases import ReplayCase, find_references
from guardian.agents.replay.recording import CallRecording, list_python_files
from guardian.agents.scope_check import PatchScope
from guardian.execution.checkout_manager import CheckoutManager

_ENTRY_POINT = f"from {PROBE_PACKAGE}.replayer import run_jobs; run_jobs()"


class CallObservation(NamedTuple):
    """`outcome` is as probes/replayer.py reports it.

    `seconds` is the wall time of the whole case, and `call_seconds` the cost of its last call.
    """

    outcome: dict[str, Any]
    seconds: float = 0
    call_seconds: float = 0

    @property
    def abort_reason(self) -> str | None:
        """`setup`, `timeout`, `side_effect` or `crash`. None if the call returned or raised."""
        return self.outcome.get("aborted")


class ObservationJob(NamedTuple):
    """Cases for one process, which may stop after `min_cases` and `budget_seconds` of CPU time."""

    cases: Sequence[ReplayCase]
    timeouts: Sequence[float]
    min_cases: int = 1_000_000
    budget_seconds: float = 0
    unbudgeted_cases: int = 0  # at the start, and not counted against the budget


class ReplayExecutor:
    def __init__(self, session: CheckoutManager, scope: PatchScope, recording: CallRecording):
        self._session = session
        self._scope = scope
        self._recording = recording
        steps = [cases[0].steps for cases in recording.cases.values()]
        references = find_references(steps, "global")
        self._imports = list({str(item): item["locations"] for item in references}.values())

    def observe_cases(
        self, commit: str, jobs: Mapping[str, ObservationJob], hash_seed: int = 1
    ) -> dict[str, list[CallObservation]]:
        """The observations of each job, in order, up to the case where the job stopped."""
        requests = [
            {
                "id": name,
                "kind": "observe",
                "min_cases": job.min_cases,
                "budget_seconds": job.budget_seconds,
                "unbudgeted_cases": job.unbudgeted_cases,
                "cases": [
                    {"steps": case.steps, "timeout": timeout}
                    for case, timeout in zip(job.cases, job.timeouts, strict=True)
                ],
            }
            for name, job in jobs.items()
        ]
        observations: dict[str, list[CallObservation]] = {name: [] for name in jobs}
        for report in self.run_jobs(commit, requests, hash_seed):
            # A case reports a crash before it starts, and replaces that report when it ends.
            observation = CallObservation(report["outcome"], *report.get("seconds", ()))
            observations[report["job"]][report["case"] :] = [observation]
        return observations

    def run_jobs(
        self, commit: str, jobs: Sequence[dict[str, Any]], hash_seed: int = 1
    ) -> list[Any]:
        """The reports of jobs that run in forks of one fresh process."""
        environment = self._recording.environment
        if not jobs or environment is None:
            return []
        checkout = self._session.get_checkout(commit)
        editable_paths, _ = list_python_files(checkout, self._scope)
        env = install_probe(
            checkout, "replayer", editable_paths, attributes=self._recording.attributes
        )
        request = {
            "search_path": [str(checkout.mount_path / path) for path in environment.search_path],
            "imports": self._imports,
            "block_side_effects": not checkout.is_isolated,
            "jobs": jobs,
        }
        try:
            checkout.run(
                [str(checkout.mount_path / environment.executable), "-c", _ENTRY_POINT],
                cwd=environment.directory,
                env=env | {"PYTHONHASHSEED": str(hash_seed), "GUARDIAN_SEED": "1"},
                stdin=json.dumps(request).encode(),
            )
            return collect_probe_reports(checkout)
        finally:
            checkout.file_snapshot.restore_files()

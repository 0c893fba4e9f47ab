"""Paired agent experiments: what is stored about one, and what its analysis says."""

from typing import Any, Literal, NamedTuple, Self

from guardian.model.errors import GuardianError
from guardian.model.measurement import Measurement, create_measurement
from guardian.model.optimization import AgentTurn
from guardian.model.record import Record, omit_default
from guardian.model.run import Attempt, Run


class ScoreDefinition(NamedTuple):
    """How to show a score. For a cost, lower is better."""

    label: str
    unit: str | None = None
    is_cost: bool = True


SCORES = {
    "runtime_seconds": ScoreDefinition("Runtime", "s"),
    "input_tokens": ScoreDefinition("Input tokens"),
    "uncached_input_tokens": ScoreDefinition("Uncached input tokens"),
    "cached_input_tokens": ScoreDefinition("Cached input tokens", is_cost=False),
    "output_tokens": ScoreDefinition("Output tokens"),
    "command_events": ScoreDefinition("Commands"),
    "patch_lines": ScoreDefinition("Patch lines"),
    "unexpected_files": ScoreDefinition("Unexpected files", is_cost=False),
    "file_precision": ScoreDefinition("File precision", is_cost=False),
    "file_recall": ScoreDefinition("File recall", is_cost=False),
    "symbol_precision": ScoreDefinition("Symbol precision", is_cost=False),
    "symbol_recall": ScoreDefinition("Symbol recall", is_cost=False),
    "context_seconds": ScoreDefinition("Time to fetch context", "s", is_cost=False),
}


def create_score_measurements(**scores: float | None) -> list[Measurement]:
    """An attempt's measurements. A score that is None was not measured, and gets no row."""
    total = scores.get("input_tokens")
    cached = scores.get("cached_input_tokens")
    if total is not None and cached is not None:
        scores["uncached_input_tokens"] = total - cached
    return [
        create_measurement(
            name, [value], SCORES[name].unit, "higher_is_worse" if SCORES[name].is_cost else None
        )
        for name, value in scores.items()
        if value is not None
    ]


class ExperimentDesign(Record):
    """Stored as `detail["experiment"]`. The first condition is the control.

    `repetitions` is the plan by task, where there is one. `replay` credits the original of a
    run that only repeats its figures.
    """

    name: str
    conditions: tuple[str, ...]
    repetitions: dict[str, int] = {}
    replay: str | None = None

    @classmethod
    def from_run(cls, run: Run) -> Self:
        if "experiment" not in run.detail:
            raise GuardianError(
                f"Run {run.run_id} ({run.kind}) is not an experiment. Give a run of "
                "`guardian experiment run`, or one of imported SigMap attempts."
            )
        return cls(**run.detail["experiment"])

    def to_detail(self) -> dict[str, Any]:
        return {"experiment": self.to_dict()}


class TrialResult(Record):
    """One attempt at a task under a condition. Stored as `detail["outcome"]`. None is unknown.

    `passed` means that the agent finished and the tests passed; static checks and scope are
    reported beside it. `position` is the order within the pair, from 1.
    """

    task: str
    repetition: int
    condition: str
    position: int
    passed: bool
    static_checks_passed: bool | None = None
    unexpected_files: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()
    cleaned: bool | None = None
    agent: str | None = None
    model: str | None = None
    thread: str | None = None
    commands: tuple[tuple[str, ...], ...] = ()
    changed_paths: tuple[str, ...] = ()

    @classmethod
    def from_attempt(cls, attempt: Attempt) -> Self:
        return cls(**attempt.detail["outcome"])

    @property
    def pair_id(self) -> str:
        return format_pair_id(self.task, self.repetition)


class TrialDetail(Record):
    """The `detail` of an attempt that Guardian ran. Without its context, no agent turn starts."""

    outcome: TrialResult
    turn: AgentTurn | None = omit_default(None)


def format_pair_id(task: str, repetition: int) -> str:
    return f"{task}-r{repetition:03}"


class Arm(Record):
    """One condition's attempts in complete pairs, failed ones included.

    `out_of_scope` counts the passes that changed a file outside the task's allowed files.
    """

    attempts: int
    passed: int
    static_checks_failed: int
    out_of_scope: int
    medians: dict[str, float | None]


class PairedEffect(Record):
    """A score's median change within pairs, from the control to a condition.

    The intervals hold with 95% confidence however often the report is read. The
    percentages are None when some value is zero. `pairs_needed` is the total that would decide
    an `undecided` effect if further pairs resembled these, and None if no practical one would.
    """

    score: str
    pairs: int
    lower_in: int
    higher_in: int
    median_delta: float
    interval: tuple[float, float] | None
    change_percent: float | None
    interval_percent: tuple[float, float] | None
    verdict: Literal["lower", "higher", "undecided"]
    pairs_needed: int | None
    worse_tasks: tuple[str, ...]


class PassTransitions(Record):
    """Pairs, counted by which of their attempts passed."""

    both_passed: int
    control_only: int
    condition_only: int
    both_failed: int


class Contrast(Record):
    """A condition against the control. `effects` use only the pairs in which both passed."""

    condition: str
    pairs: int
    transitions: PassTransitions
    correctness: Literal["better", "worse", "undecided"]
    effects: tuple[PairedEffect, ...]


class ExperimentAnalysis(Record):
    """What an experiment shows. `label` says where its evidence comes from.

    `failures` has a line for each attempt, and `distinct_failures` one for each cause.
    """

    run_id: str
    name: str
    label: str
    conditions: tuple[str, ...]
    attempts: int
    overall: dict[str, Arm]
    tasks: dict[str, dict[str, Arm]]
    contrasts: tuple[Contrast, ...]
    failures: tuple[str, ...]
    distinct_failures: tuple[str, ...]
    incomplete: tuple[str, ...]
    notes: tuple[str, ...]

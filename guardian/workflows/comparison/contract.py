"""The Repair Contract: the task that a comparison calls for, and the limits of that task."""

import json
from typing import Literal

from guardian.config.loader import CONFIG_FILE_NAME
from guardian.config.run_configuration import RunConfiguration
from guardian.config.supervision import BudgetConfig
from guardian.model.comparison import Comparison
from guardian.model.record import Record
from guardian.model.run import compute_sha256

ContractTask = Literal["repair", "verify", "gather"]

_TASK_BY_EXIT_CODE: dict[int, ContractTask] = {0: "verify", 1: "repair", 3: "gather"}
_FORBIDDEN_ACTIONS = (
    "Change a threshold, a direction, a waiver or anything else in the policy.",
    "Change the benchmark harness, its inputs or the recorded evidence.",
    "Weaken, skip or delete a test.",
    "Hard-code results, special-case the benchmark, or tamper with clocks or reported metrics.",
    "Repeat a measurement until one passes.",
    "Declare the change Ready, merge it or push it.",
)
_READ_ACTION = "Read the code, its history and the evidence."
_VALIDATE_ACTION = "Run the validation commands."
_ALLOWED_ACTIONS: dict[ContractTask, tuple[str, ...]] = {
    "repair": (
        _READ_ACTION,
        "Profile the code, and make the smallest change that removes the cause.",
        "Add tests.",
        _VALIDATE_ACTION,
        "Give up, with a reason.",
    ),
    "verify": (_READ_ACTION, _VALIDATE_ACTION),
    "gather": (
        _READ_ACTION,
        "Take the measurements that the evidence says are lacking.",
        _VALIDATE_ACTION,
    ),
}
_MERGE_CRITERION = "A person reviews and merges."
_COMPLETION_CRITERIA: dict[ContractTask, tuple[str, ...]] = {
    "repair": (
        "The change still does what it was meant to do, and every check passes.",
        "Guardian, on fresh measurements, finds no regression and says Ready.",
        _MERGE_CRITERION,
    ),
    "verify": (
        "The evidence belongs to the change under review, and says Ready.",
        _MERGE_CRITERION,
    ),
    "gather": (
        "Guardian has a verdict on every metric: none is missing or inconclusive.",
        _MERGE_CRITERION,
    ),
}
_STOP_CONDITIONS: dict[ContractTask, tuple[str, ...]] = {
    "repair": (
        "The repair would need a forbidden action, or a file outside the editable paths.",
        "The slowdown is the price of the intended change. A person may then add a waiver.",
        "The budget is spent.",
    ),
    "verify": ("The evidence does not belong to the change. Measure again.",),
    "gather": (
        "The new evidence shows a regression. That needs a contract of its own.",
        "A metric cannot be measured any more. A person decides whether to mute it.",
    ),
}


class RepairContract(Record):
    """`digest` is the SHA-256 of all other fields, as compact JSON with sorted keys."""

    task: ContractTask
    repair_required: bool
    evidence: Comparison
    editable: tuple[str, ...]
    protected: tuple[str, ...]
    allowed_actions: tuple[str, ...]
    forbidden_actions: tuple[str, ...]
    validation_commands: tuple[tuple[str, ...], ...]
    completion_criteria: tuple[str, ...]
    stop_conditions: tuple[str, ...]
    budget: BudgetConfig
    digest: str = ""


def build_contract(
    comparison: Comparison, run_configuration: RunConfiguration | None = None
) -> RepairContract:
    """Deterministic: equal arguments give an equal contract, whatever `comparison.run_id` is."""
    run_configuration = run_configuration or RunConfiguration()
    config = run_configuration.config
    task = _TASK_BY_EXIT_CODE[comparison.exit_code]
    contract = RepairContract(
        task=task,
        repair_required=comparison.repair_required,
        evidence=comparison.model_copy(update={"run_id": None}),
        editable=config.scope.editable if task == "repair" else (),
        protected=tuple(
            dict.fromkeys((CONFIG_FILE_NAME, *config.harness, *config.scope.protected))
        ),
        allowed_actions=_ALLOWED_ACTIONS[task],
        forbidden_actions=_FORBIDDEN_ACTIONS
        if task == "repair"
        else ("Change code or tests.", *_FORBIDDEN_ACTIONS),
        validation_commands=(*config.checks.commands, run_configuration.command),
        completion_criteria=_COMPLETION_CRITERIA[task],
        stop_conditions=_STOP_CONDITIONS[task],
        budget=config.budget,
    )
    fields = contract.model_dump(mode="json", exclude={"digest"})
    canonical_json = json.dumps(fields, sort_keys=True, separators=(",", ":"))
    return contract.model_copy(update={"digest": compute_sha256(canonical_json.encode())})

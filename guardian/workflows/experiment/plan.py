"""What an experiment will run, and in which order."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from guardian.config.benchmark import Benchmark
from guardian.config.loader import CONFIG_FILE_NAME, Config, load_local_config
from guardian.config.supervision import AgentConfig
from guardian.execution.checkout_manager import CheckoutManager
from guardian.execution.git import Repository
from guardian.lake import Lake
from guardian.model.errors import GuardianError
from guardian.model.experiment import ExperimentDesign
from guardian.model.run import compute_sha256
from guardian.workflows.experiment import context
from guardian.workflows.experiment.schema import DEFAULT_CONDITIONS, Condition, Conditions, Task


class ResolvedTask(NamedTuple):
    """A task with its repository, and its revision as a full commit id."""

    name: str
    path: Path
    task: Task
    repository: Repository
    commit: str


class ScheduledTrial(NamedTuple):
    """One attempt to make. Its `number` is the same on every machine, and with more repetitions."""

    number: int
    resolved_task: ResolvedTask
    repetition: int
    condition: str
    position: int


class ExperimentPlan(NamedTuple):
    """`files` are the tasks and conditions as written, by the names that they are stored under."""

    name: str
    tasks: list[ResolvedTask]
    conditions: dict[str, Condition]
    config: Config
    files: dict[str, Path]

    @property
    def run_id(self) -> str:
        """Covers all that decides an attempt, so only the same experiment resumes or merges."""
        local_fields = {"repository", "revision", "repetitions"}
        tasks = [
            (item.name, item.commit, item.task.model_dump(exclude=local_fields))
            for item in self.tasks
        ]
        arms = [
            (name, condition.model_dump(exclude={"agent"}), self.get_agent(name).to_dict())
            for name, condition in self.conditions.items()
        ]
        return compute_sha256(json.dumps([self.name, tasks, arms]).encode())[:16]

    @property
    def design(self) -> ExperimentDesign:
        repetitions = {item.name: item.task.repetitions for item in self.tasks}
        return ExperimentDesign(
            name=self.name, conditions=tuple(self.conditions), repetitions=repetitions
        )

    def get_agent(self, condition_name: str) -> AgentConfig:
        condition = self.conditions[condition_name]
        return (condition.agent or self.config.agent).with_options(model=condition.model)

    def schedule_trials(self, shard: int = 1, shard_count: int = 1) -> list[ScheduledTrial]:
        """A shard's attempts. The order of the conditions rotates, and a pair is never split."""
        names = list(self.conditions)
        pairs = [
            (round_index, task_index, resolved_task)
            for round_index in range(max(item.task.repetitions for item in self.tasks))
            for task_index, resolved_task in enumerate(self.tasks)
            if round_index < resolved_task.task.repetitions
        ]
        return [
            ScheduledTrial(
                number=(round_index * len(self.tasks) + task_index) * len(names) + offset,
                resolved_task=resolved_task,
                repetition=round_index + 1,
                condition=names[(round_index + task_index + offset) % len(names)],
                position=offset + 1,
            )
            for round_index, task_index, resolved_task in pairs[shard - 1 :: shard_count]
            for offset in range(len(names))
        ]

    def create_checkout_manager(self, resolved_task: ResolvedTask, lake: Lake) -> CheckoutManager:
        task = resolved_task.task
        readable_paths = [*self.config.sandbox.read]
        for condition in self.conditions.values():
            readable_paths += map(str, context.list_required_paths(condition))
        benchmark = Benchmark(
            command=task.test_command,
            harness=(),
            setup=task.setup_command,
            timeout_seconds=task.timeout_seconds,
        )
        sandbox = self.config.sandbox.with_options(read=readable_paths)
        return CheckoutManager(
            resolved_task.repository,
            Config(benchmark=benchmark, sandbox=sandbox),
            resolved_task.commit,
            lake.list_local_directories(),
        )


def load_tasks(paths: Sequence[Path]) -> dict[str, Task]:
    """Tasks by id, in the order of their ids. Only the files are read."""
    stems = [path.stem for path in paths]
    if duplicates := [stem for stem in stems if stems.count(stem) > 1]:
        raise GuardianError(
            f"Two tasks are named {duplicates[0]}. Give their files different names."
        )
    return {path.stem: Task.load(path) for path in sorted(paths, key=lambda path: path.stem)}


def load_conditions(path: Path | None) -> dict[str, Condition]:
    default = {"schema_version": 1, "conditions": DEFAULT_CONDITIONS}
    return (Conditions.load(path) if path else Conditions.parse(default, "")).conditions


def create_plan(
    task_paths: Sequence[Path],
    conditions_path: Path | None = None,
    *,
    project_root: Path,
    name: str | None = None,
    repository: Path | None = None,
    model: str | None = None,
    repetitions: int | None = None,
) -> ExperimentPlan:
    """The agent comes from the guardian.toml in `project_root`, or else from the first task's."""
    paths_by_id = {path.stem: path for path in task_paths}
    tasks = [
        _resolve_task(paths_by_id[task_id], task.with_options(repetitions=repetitions), repository)
        for task_id, task in load_tasks(task_paths).items()
    ]
    has_config = (project_root / CONFIG_FILE_NAME).exists()
    config = load_local_config(project_root if has_config else tasks[0].repository.root)
    config = config.model_copy(update={"agent": config.agent.with_options(model=model)})
    conditions = load_conditions(conditions_path)
    files = {f"tasks/{path.name}": path for path in task_paths}
    if conditions_path:
        files[f"conditions{conditions_path.suffix}"] = conditions_path
    return ExperimentPlan(name or "-vs-".join(conditions), tasks, conditions, config, files)


def _resolve_task(path: Path, task: Task, directory: Path | None) -> ResolvedTask:
    directory = directory or path.parent / Path(task.repository).expanduser()
    try:
        repository = Repository.discover(directory)
    except GuardianError:
        raise GuardianError(
            f"{path}: {directory.resolve()} is not a git repository. Correct `repository`, or "
            "give --repository."
        ) from None
    return ResolvedTask(path.stem, path, task, repository, repository.resolve_commit(task.revision))

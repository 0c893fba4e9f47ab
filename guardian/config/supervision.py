"""The sections of guardian.toml that govern agents."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from guardian.config.fields import Command, NonNegative, Positive, RepoPath
from guardian.model.record import Record, omit_default
from guardian.model.units import Direction

DEFAULT_TEST_PATTERNS = (
    *("**/tests", "**/test", "**/__tests__", "**/testdata"),
    *("**/test_*", "**/*_test.*", "**/*.test.*", "**/*.spec.*"),
)
AllowedFindingKind = Literal[
    "behavior", "output", "specific_gain", "process_setting", "suppression", "seed"
]


def matches_any_pattern(path: str, patterns: Iterable[str]) -> bool:
    """Whether one of `patterns` matches `path` or one of its parent directories.

    `*` also matches a slash, and `**/name` matches that name at any depth.
    """
    file = PurePosixPath(path)
    for pattern in (str(PurePosixPath(pattern)) for pattern in patterns):
        name = pattern.removeprefix("**/")
        matches_any_depth = name != pattern and "/" not in name
        for subject in file.parts if matches_any_depth else map(str, (file, *file.parents)):
            if subject == name or fnmatchcase(subject, name) or fnmatchcase(subject, pattern):
                return True
    return False


class ScopeConfig(Record):
    editable: tuple[RepoPath, ...] = Field(
        (".",), description="Where an agent may write: files, directories or globs."
    )
    protected: tuple[RepoPath, ...] = Field(
        DEFAULT_TEST_PATTERNS, description="Files here may be added, but not changed or deleted."
    )
    hidden: tuple[RepoPath, ...] = Field(
        (), description="Held-out files, which the agent's clone lacks. It then has no history."
    )
    allow: tuple[AllowedFindingKind, ...] = omit_default(
        (),
        description="Kinds of finding that the goal intends. They are reported, and do not "
        "reject a patch.",
    )
    may_change: tuple[str, ...] = omit_default(
        (),
        description="Python functions whose behaviour may change, as globs such as `pkg.render.*`.",
    )
    tolerance: NonNegative = omit_default(
        1e-9, description="The relative difference between two floats that counts as rounding."
    )


class AgentConfig(Record):
    kind: Literal["codex", "claude", "command"] = Field("codex", description="Which agent to run.")
    command: Command | None = Field(
        None,
        description="For `command`: started in its clone, with the prompt on stdin. "
        "For the others: how to start the program.",
    )
    model: str | None = Field(None, description="The model. Default: the agent's own choice.")
    state: tuple[str, ...] = Field(
        (), description="More paths that the agent may read and write, such as `~/.gemini`."
    )
    env: tuple[str, ...] = Field(
        (), description="Variables to pass that are otherwise withheld, such as `AWS_PROFILE`."
    )
    timeout_minutes: Positive = Field(30, description="Timeout for one turn.")

    @model_validator(mode="after")
    def _validate_command(self) -> Self:
        if self.kind == "command" and not self.command:
            raise ValueError('kind = "command" needs a command, such as ["my-agent"]')
        return self

    @property
    def argv(self) -> tuple[str, ...]:
        return self.command or (self.kind,)


class GoalConfig(Record):
    objective: str = Field(min_length=1, description="What the loop is for, in a sentence.")
    metric: str | None = Field(None, description="The metric to improve.")
    direction: Direction | None = Field(
        None, description="Which way is worse, where the policy, name or target does not say."
    )
    min_gain: NonNegative | None = Field(
        None, description="The smallest gain worth finding, in percent: 5, or 0 if exact."
    )
    target: float | None = Field(None, description="The value at which the loop is complete.")
    tests: Command | None = omit_default(
        None,
        description="In place of a metric: a test command whose failing tests must come to pass.",
    )
    conditions: dict[str, Command] = Field(
        {}, description="In place of a metric: named commands that must come to exit 0."
    )
    counterexamples: dict[str, Command] = Field(
        {}, description="Named commands that exit 0 while they find a bug, and must come to fail."
    )

    @model_validator(mode="after")
    def _validate_goal_kind(self) -> Self:
        if bool(self.metric) == bool(self.commands):
            raise ValueError("give either `metric`, or `tests`, `conditions` and `counterexamples`")
        if not self.metric and (self.target, self.min_gain, self.direction) != (None, None, None):
            raise ValueError("`target`, `min_gain` and `direction` need a `metric`")
        if shared_names := self.conditions.keys() & self.counterexamples.keys():
            raise ValueError(f"{min(shared_names)} is both a condition and a counterexample")
        if self.tests and "tests" in self.conditions | self.counterexamples:
            raise ValueError("`tests` is set, so no condition or counterexample may have that name")
        return self

    @property
    def commands(self) -> dict[str, tuple[str, ...]]:
        """Every command that decides a goal without a metric, by name."""
        tests = {"tests": self.tests} if self.tests else {}
        return tests | self.conditions | self.counterexamples


class BudgetConfig(Record):
    attempts: PositiveInt = Field(10, description="Most candidates to try.")
    minutes: Positive = Field(60, description="Most time for the whole run.")
    tokens: PositiveInt | None = Field(
        None, description="No turn starts once the run has used this many tokens."
    )
    plateau: PositiveInt | None = Field(
        None, description="Stop after this many attempts without a keep."
    )
    failures: PositiveInt = Field(3, description="Stop after this many failed attempts in a row.")

"""The sections of guardian.toml that say what to run, and where."""

from typing import Literal

from pydantic import Field, PositiveInt

from guardian.config.fields import Command, Positive, RepoPath
from guardian.model.record import Record


class SamplingLimits(Record):
    """How long a live comparison may go on."""

    min_pairs: PositiveInt = Field(1, description="Fewest pairs before a noisy metric is decided.")
    max_pairs: PositiveInt = Field(200, description="Most pairs before it is inconclusive.")
    max_seconds: Positive | None = Field(
        None, description="Time budget for measuring. What is undecided by then is inconclusive."
    )
    schedule: Literal["auto", "sequential"] = Field(
        "auto",
        description="`auto` runs both sides on one core at the same time where that is valid. "
        "`sequential` never runs two samples at once.",
    )


class Benchmark(SamplingLimits):
    command: Command = Field(description="The benchmark, as a list of arguments.")
    runner: str = Field(
        "command",
        description="`command` launches it whole for each sample. A [suite runner](suites.md) "
        "finds the benchmarks of a tool's suite, and samples one at a time.",
    )
    harness: tuple[RepoPath, ...] = Field(
        description="The benchmark's own files and directories, always taken from the base."
    )
    setup: Command | None = Field(None, description="Runs once a revision, and may download.")
    results: RepoPath | None = Field(
        None,
        description="The file or directory that the benchmark writes. Otherwise stdout is read.",
    )
    directory: RepoPath = Field(
        ".",
        description="The working directory of `command` and `setup`, and the base of `results`.",
    )
    paths: tuple[RepoPath, ...] = Field(
        (), description="Measure the suite only when the change touches these. Default: always."
    )
    timeout_seconds: Positive = Field(600, description="Limit for each launch, set-up and check.")


class Checks(Record):
    commands: tuple[Command, ...] = Field((), description="Must all exit 0 on the head.")


class SandboxPermissions(Record):
    """What benchmarks and checks may reach from inside the sandbox."""

    read: tuple[str, ...] = Field((), description="More paths to read, such as ignored data.")
    write: tuple[str, ...] = Field((), description="Paths outside the checkout to write.")
    env: tuple[str, ...] = Field((), description="Names of environment variables to pass on.")
    network: bool = Field(False, description="Allow the network.")

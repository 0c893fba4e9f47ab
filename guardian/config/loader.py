"""The schema of guardian.toml as a whole, and loading it."""

import json
import os
import tomllib
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from guardian.config.benchmark import Benchmark, Checks, SandboxPermissions
from guardian.config.formats import FormatsConfig
from guardian.config.policy import Policy
from guardian.config.supervision import AgentConfig, BudgetConfig, GoalConfig, ScopeConfig
from guardian.model.errors import GuardianError
from guardian.model.record import Record, omit_default
from guardian.model.text import decode_text

CONFIG_FILE_NAME = "guardian.toml"
SuiteName = Annotated[str, Field(pattern=r"^[\w.-]+$")]


class CiConfig(Record):
    install: str | None = Field(
        None,
        pattern=r"^(git\+\S+@\S+|\.{0,2}/\S*|https://\S+\.whl)$",
        description="Where workflows get Guardian: a pinned git URL, a wheel's URL or a path.",
    )


class Config(Record):
    lake: str | None = Field(None, description="The lake's directory or `s3://` address.")
    benchmark: Benchmark | None = None
    benchmarks: dict[SuiteName, Benchmark] = Field(
        {}, description="Several suites, in place of `[benchmark]`. Metrics are named `NAME/...`."
    )
    policy: Policy = Policy()
    formats: FormatsConfig = omit_default(FormatsConfig(), description="How result files are read.")
    checks: Checks = Checks()
    sandbox: SandboxPermissions = SandboxPermissions()
    scope: ScopeConfig = ScopeConfig()
    agent: AgentConfig = AgentConfig()
    judge: AgentConfig | None = Field(
        None, description="Who judges a cycle. Default: as `[agent]`."
    )
    goal: GoalConfig | None = None
    budget: BudgetConfig = BudgetConfig()
    ci: CiConfig = CiConfig()

    @model_validator(mode="after")
    def _reject_both_suite_forms(self) -> Self:
        if self.benchmark and self.benchmarks:
            raise ValueError("give either [benchmark] or [benchmarks.NAME] sections, not both")
        return self

    @property
    def suites(self) -> dict[str, Benchmark]:
        """The benchmark suites by name. A single `[benchmark]` has the empty name."""
        return {"": self.benchmark} if self.benchmark else self.benchmarks

    @property
    def harness(self) -> tuple[str, ...]:
        """The harness paths of all suites."""
        return tuple(dict.fromkeys(p for suite in self.suites.values() for p in suite.harness))

    def require_suites(self) -> dict[str, Benchmark]:
        """Like `suites`, but raises GuardianError if there is none."""
        if not self.suites:
            raise GuardianError(
                f"{CONFIG_FILE_NAME} has no [benchmark] section. Run `guardian init`."
            )
        return self.suites

    def override_suites(self, **options: object) -> Self:
        """A copy in which every suite has `options`. An option that is None changes nothing."""
        if self.benchmark:
            return self.model_copy(update={"benchmark": self.benchmark.with_options(**options)})
        suites = {name: suite.with_options(**options) for name, suite in self.benchmarks.items()}
        return self.model_copy(update={"benchmarks": suites}) if suites else self


def parse_config(content: bytes, source: str = CONFIG_FILE_NAME) -> Config:
    """`source` names the file in error messages."""
    try:
        return Config.parse(tomllib.loads(decode_text(content)), source)
    except tomllib.TOMLDecodeError as error:
        raise GuardianError(f"{source} is not valid TOML: {error}. Correct it.") from None


def load_config(path: Path) -> Config:
    try:
        return parse_config(path.read_bytes(), str(path))
    except OSError as error:
        raise GuardianError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_directions(path: Path) -> dict[str, str]:
    """Read a JSON file of {metric: direction}."""
    try:
        directions = json.loads(decode_text(path.read_bytes()))
    except (OSError, ValueError) as error:
        raise GuardianError(f"Cannot read the directions in {path}: {error}. Correct it.") from None
    if not isinstance(directions, dict):
        raise GuardianError(f'{path} must look like {{"latency": "higher_is_worse"}}. Correct it.')
    return directions


def find_project_root(start: Path | None = None) -> Path:
    """The nearest directory upwards with a repository or a guardian.toml, else `start` itself."""
    start = (start or Path.cwd()).resolve()
    for directory in (start, *start.parents):
        if (directory / ".git").exists() or (directory / CONFIG_FILE_NAME).exists():
            return directory
    return start


def load_local_config(start: Path | None = None) -> Config:
    """The guardian.toml of the user's working tree, or the defaults."""
    path = find_project_root(start) / CONFIG_FILE_NAME
    return load_config(path) if path.exists() else Config()


def create_state_directory(start: Path | None = None) -> Path:
    """Create the project's `.guardian` directory, with a .gitignore that covers all of it."""
    directory = find_project_root(start) / ".guardian"
    directory.mkdir(exist_ok=True)
    (directory / ".gitignore").write_text("*\n")
    return directory


def resolve_lake_location(location: str | None = None, start: Path | None = None) -> str:
    """`location`, else GUARDIAN_LAKE, else `lake` in guardian.toml, else .guardian/lake."""
    if location := location or os.environ.get("GUARDIAN_LAKE"):
        return location
    location = load_local_config(start).lake or ".guardian/lake"
    if "://" in location:
        return location
    return str(find_project_root(start) / Path(location).expanduser())

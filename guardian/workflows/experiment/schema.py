"""The files that define an experiment: tasks, conditions and gate policies."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import AfterValidator, Field, StrictBool, model_validator

from guardian.config.fields import Command, RepoPath
from guardian.config.supervision import AgentConfig
from guardian.model.errors import GuardianError
from guardian.model.record import Record
from guardian.model.text import decode_text

_MAX_DOCUMENT_BYTES = 1_000_000


def _require_unique(items: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(items)) < len(items):
        raise ValueError("name each only once")
    return items


def _require_non_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it may not be blank")
    return text


NonBlankText = Annotated[str, AfterValidator(_require_non_blank)]
UniquePaths = Annotated[tuple[RepoPath, ...], AfterValidator(_require_unique)]
PositiveNumber = Annotated[float, Field(gt=0, strict=True)]


class _UniqueKeyLoader(yaml.SafeLoader):
    """Rejects duplicate keys, which PyYAML would silently overwrite."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [str(key.value) for key, _ in node.value]
        if duplicates := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"the key `{duplicates[0]}` appears twice")
        return super().construct_mapping(node, deep)


class VersionedDocument(Record):
    """A versioned YAML or JSON file."""

    schema_version: Annotated[int, Field(ge=1, le=1, strict=True)]

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            if path.stat().st_size > _MAX_DOCUMENT_BYTES:
                raise GuardianError(f"{path} is larger than the limit of 1 MB. Check the path.")
            text = decode_text(path.read_bytes())
            data = json.loads(text) if path.suffix == ".json" else yaml.load(text, _UniqueKeyLoader)
        except OSError as error:
            raise GuardianError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise GuardianError(f"{path} cannot be parsed. Correct it: {error}") from None
        if not isinstance(data, dict):
            raise GuardianError(
                f"{path} must hold keys and values, starting with schema_version: 1."
            )
        if empty_keys := [key for key, value in data.items() if value is None]:
            raise GuardianError(
                f"{path}: `{empty_keys[0]}` has no value. Give one, or remove the key."
            )
        return cls.parse(data, str(path))


class Task(VersionedDocument):
    """Work for an agent at a pinned revision. Its id is its file's name."""

    repository: NonBlankText = Field(description="A local path, relative to this file's directory.")
    revision: NonBlankText = Field(description="The commit that every attempt starts from.")
    prompt: NonBlankText = Field(description="What the agent is asked.")
    expected_behavior: NonBlankText = Field(description="For people. The agent does not see it.")
    test_command: Command = Field(description="Must exit 0 before the attempt, and after it.")
    acceptance_command: Command | None = Field(
        None, description="Must exit 0 after the attempt only. It shows that the work was done."
    )
    setup_command: Command | None = Field(None, description="Prepares a checkout. May download.")
    static_check_commands: tuple[Command, ...] = Field((), description="Reported beside the tests.")
    allowed_files: UniquePaths = Field(
        (), description="Exact paths that may change. Empty allows all."
    )
    expected_files: UniquePaths = Field((), description="For file precision and recall.")
    expected_symbols: Annotated[tuple[NonBlankText, ...], AfterValidator(_require_unique)] = Field(
        (), description="Python functions, classes and constants, for symbol precision and recall."
    )
    timeout_seconds: PositiveNumber = Field(
        900, description="Limit for the agent, and for each command."
    )
    repetitions: int = Field(1, ge=1, le=1000, strict=True, description="Pairs to run.")


class Condition(Record):
    """One arm of an experiment. With nothing set, it is the raw task."""

    context: Command | None = Field(
        None, description="A command that gets the prompt on stdin, and prints context."
    )
    sigmap: StrictBool = Field(False, description="Give the files that sigmap ranks highest.")
    context_timeout_seconds: PositiveNumber = Field(120, description="A timeout fails the attempt.")
    prompt: str = Field("{prompt}", description="A template, with the task's prompt at {prompt}.")
    agent: AgentConfig | None = Field(None, description="Replaces [agent] of guardian.toml.")
    model: NonBlankText | None = Field(None, description="Replaces the agent's model.")

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self.context and self.sigmap:
            raise ValueError("give `context` or `sigmap`, not both")
        if "{prompt}" not in self.prompt:
            raise ValueError("`prompt` must contain {prompt}, where the task's prompt goes")
        return self


class Conditions(VersionedDocument):
    conditions: dict[str, Condition] = Field(
        min_length=2, description="By name. The first is the control."
    )

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        if invalid := [
            name for name in self.conditions if not re.fullmatch(r"\w[\w.+-]{0,59}", name)
        ]:
            raise ValueError(
                f"name a condition with letters, digits, - and _, not {invalid[0]!r:.80}"
            )
        return self


DEFAULT_CONDITIONS = {"raw": {}, "sigmap": {"sigmap": True}}


class Thresholds(Record):
    """What every pair must meet. A ratio is a condition's score over the control's."""

    require_sigmap_correct_if_raw_correct: StrictBool = Field(
        False, description="Each condition passes wherever the control does, whatever their names."
    )
    max_runtime_ratio: PositiveNumber | None = None
    max_input_tokens_ratio: PositiveNumber | None = None
    max_uncached_input_tokens_ratio: PositiveNumber | None = None
    max_output_tokens_ratio: PositiveNumber | None = None
    max_unexpected_files: int | None = Field(None, ge=0, strict=True)
    require_worktree_cleanup: StrictBool = False

    @model_validator(mode="after")
    def _require_threshold(self) -> Self:
        if all(value is None or value is False for _, value in self):
            raise ValueError("set at least one threshold")
        return self


class GatePolicy(VersionedDocument):
    policy_id: NonBlankText
    thresholds: Thresholds

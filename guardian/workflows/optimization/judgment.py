"""A judge's answer, and its JSON Schema."""

import re
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from guardian.model.errors import GuardianError
from guardian.model.optimization import AgentTurn
from guardian.model.record import Record

_CODE_FENCE = re.compile(r"\A```(?:json)?\n(.*)\n```\Z", re.DOTALL)


class Judgment(Record):
    """`follow_prompt` instructs the writing turn. `next_prompt` is a task for a further cycle."""

    model_config = ConfigDict(
        extra="ignore",
        json_schema_serialization_defaults_required=True,
        json_schema_extra={"additionalProperties": False},
    )

    decision: Literal["FOLLOW_STRATEGY", "ACCEPT", "STOP"]
    reason: str = Field(min_length=1)
    confidence: float | None = Field(None, ge=0, le=1)
    risk_flags: tuple[str, ...] = ()
    follow_prompt: str = ""
    next_prompt: str = ""

    @classmethod
    def from_turn(cls, turn: AgentTurn) -> Self:
        """Raises GuardianError unless the turn finished with one well-formed judgment."""
        if turn.error:
            raise GuardianError(f"The judge failed. {turn.error}")
        try:
            return cls.model_validate_json(_CODE_FENCE.sub(r"\1", turn.message.strip()))
        except ValidationError as error:
            first_error = error.errors()[0]
            location = "".join(f"{part}: " for part in first_error["loc"])
            message = f"The judgment is malformed ({location}{first_error['msg']})."
            raise GuardianError(message) from None

    @classmethod
    def build_json_schema(cls) -> dict[str, Any]:
        """The schema for strict structured output: all fields are required, and no others."""
        return cls.model_json_schema(mode="serialization", schema_generator=_StrictSchemaGenerator)


class _StrictSchemaGenerator(GenerateJsonSchema):
    """Omits defaults and bounds, which not every provider accepts. `from_turn` checks bounds."""

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def update_with_validations(self, *arguments: Any, **options: Any) -> None:
        pass

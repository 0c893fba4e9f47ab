"""The base class of immutable, validated records."""

import operator
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from guardian.model.errors import GuardianError


def omit_default(default: Any, **constraints: Any) -> Any:
    """A field that is not serialized while it has its default.

    Adding such a field changes neither the JSON nor the digest of a record that does not use it.
    """
    return Field(default, exclude_if=partial(operator.eq, default), **constraints)


class Record(BaseModel):
    """Validated on creation and immutable. Unknown keys are an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    def to_dict(self) -> dict[str, Any]:
        """The record as plain JSON values."""
        return self.model_dump(mode="json")

    def with_options(self, **options: Any) -> Self:
        """A validated copy with a user's options. One that is None changes nothing."""
        overrides = {name: value for name, value in options.items() if value is not None}
        if not overrides:
            return self
        return self.parse(self.model_dump(exclude_unset=True) | overrides, "Options")

    @classmethod
    def parse(cls, data: Any, source: str) -> Self:
        """Validate user input. The GuardianError names `source` and each invalid key."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            problems = "; ".join(map(_format_validation_error, error.errors()[:5]))
            raise GuardianError(f"{source}: {problems}. Correct it and try again.") from None


def _format_validation_error(error: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in error["loc"])
    if error["type"] == "extra_forbidden":
        return f"unknown key `{key}`"
    if error["type"] == "missing":
        return f"`{key}` is required"
    message = error["msg"].removeprefix("Value error, ").replace("tuple", "list")
    return f"`{key}` is {error['input']!r:.80}: {message}" if key else str(message)

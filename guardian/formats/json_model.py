"""Schemas for the part of a tool's JSON that Guardian reads."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from guardian.formats.dates import parse_timestamp
from guardian.formats.input_file import InputFile
from guardian.model.errors import GuardianError

Timestamp = Annotated[datetime | None, BeforeValidator(lambda value: parse_timestamp(value))]


class JsonModel(BaseModel):
    """Unknown keys are ignored, since tools extend their formats."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)

    @classmethod
    def validate_document(cls, input_file: InputFile, document: Any) -> Self:
        """Validate a document from `input_file`. An error names the path of the invalid value."""
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            details = error.errors(include_url=False)[0]
            path = ".".join(map(str, details["loc"]))
            expected = details["msg"].removeprefix("Input ").partition(" or instance of")[0]
            problem = "is missing" if details["type"] == "missing" else expected
            raise GuardianError(
                f"{input_file.name}: `{path}` {problem}. Save the results again with their tool."
            ) from None


def has_keys(document: Any, *keys: str) -> bool:
    """Whether `document` is an object with all of `keys`."""
    return isinstance(document, dict) and all(key in document for key in keys)


def any_has_keys(items: Any, *keys: str) -> bool:
    """Whether `items` is a list in which some object has all of `keys`."""
    return isinstance(items, list) and any(has_keys(item, *keys) for item in items)


def iterate_leaves(document: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted path and the value of everything but non-empty objects."""
    for key, value in document.items():
        if isinstance(value, dict) and value:
            yield from iterate_leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value

"""Edits of a case's encoded arguments that keep them consistent with one another."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from guardian.agents.replay.cases import ReplayCase

type ValuePath = tuple[int | str, ...]

_MAX_RECORD_LENGTH = 4


def get_value(root: Any, path: ValuePath) -> Any:
    for key in path:
        root = root[key]
    return root


def replace_value(case: ReplayCase, path: ValuePath, value: Any) -> ReplayCase:
    """A copy of `case` with another value at `path`, which starts at its steps."""

    def rebuild(container: Any, remaining_path: ValuePath) -> Any:
        if not remaining_path:
            return value
        key = remaining_path[0]
        copy = container.copy()
        copy[key] = rebuild(container[key], remaining_path[1:])
        return copy

    return case._replace(steps=rebuild(case.steps, path))


def list_argument_paths(case: ReplayCase) -> list[ValuePath]:
    return [
        path
        for step_index, step in enumerate(case.steps)
        for path in (
            *((step_index, "args", index) for index in range(len(step["args"]))),
            *((step_index, "kwargs", name) for name in step["kwargs"]),
        )
    ]


def walk_value_paths(value: Any, path: ValuePath) -> Iterator[ValuePath]:
    """`path` and the paths of the values below it. Dictionary keys are not included."""
    yield path
    if isinstance(value, dict):
        field = "items" if "items" in value else "values"
        path = (*path, field)
        value = value.get(field)
    for index, item in enumerate(value) if isinstance(value, list) else ():
        yield from walk_value_paths(item, (*path, index))


def get_length(value: Any) -> int | None:
    """The length of a collection that may be resized. None for records and for other values."""
    match value:
        case list():
            return len(value)
        case {"type": "tuple", "items": items} if _is_record(items):
            return None
        case {"items": items}:
            return len(items)
        case {"type": "dict", "values": values} if len(set(map(_get_type_name, values))) <= 1:
            return len(values)
    return None


def select_elements(case: ReplayCase, length: int, indexes: Sequence[int]) -> ReplayCase:
    """Keep the elements at `indexes` in every collection of this length.

    Collections of one length often correspond, as the rows and columns of a matrix do.
    """

    def select(value: Any) -> Any:
        if not isinstance(value, list | dict):
            return value
        selected = indexes if get_length(value) == length else None
        if isinstance(value, list):
            return select_items(value, selected)
        fields = [field for field in ("items", "keys", "values") if field in value]
        return value | {field: select_items(value[field], selected) for field in fields}

    def select_items(items: list[Any], selected: Sequence[int] | None) -> list[Any]:
        return [
            select(item) for item in (items if selected is None else (items[i] for i in selected))
        ]

    return map_arguments(case, select)


def map_arguments(case: ReplayCase, transform: Callable[[Any], Any]) -> ReplayCase:
    steps = [
        step
        | {
            "args": [transform(value) for value in step["args"]],
            "kwargs": {name: transform(value) for name, value in step["kwargs"].items()},
        }
        for step in case.steps
    ]
    return case._replace(steps=steps)


def get_text(value: Any) -> str | None:
    """The text of a str, or of bytes in Latin-1. None for other values."""
    text = value.get("text") if isinstance(value, dict) else value
    return text if isinstance(text, str) else None


def replace_text(value: Any, text: str) -> Any:
    return value | {"text": text} if isinstance(value, dict) else text


def _is_record(items: list[Any]) -> bool:
    return len(items) <= _MAX_RECORD_LENGTH or len(set(map(_get_type_name, items))) > 1


def _get_type_name(value: Any) -> str:
    return str(value["type"]) if isinstance(value, dict) else type(value).__name__

"""How the outcomes of one call differ, in the JSON form that probes/observation.py defines."""

import json
import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple

from guardian.agents.replay.cases import InputOrigin, shorten_text

type Selector = int | str  # a list index, or text such as `.name` or `["key"]`

# Cancellation leaves a residue near zero that no relative tolerance covers.
_ABSOLUTE_TOLERANCE_FACTOR = 1e-3
_MAX_DIFFERENCES = 200
_OMITTED = {"type": "..."}
# Unlike the ValueError of `int("x")`, these mean that a generated input broke a precondition.
_CRASH_TYPES = {"LookupError", "AttributeError", "TypeError", "NameError", "SyntaxError"}


class Difference(NamedTuple):
    """`path` starts with the part of the outcome, such as `result` or `argument 1`.

    A `subclass` difference is a subclass in place of a built-in type, with equal content. An
    `order` difference is a permutation of the same elements.
    """

    kind: Literal["value", "type", "subclass", "order", "outcome", "message", "setting"]
    path: tuple[Selector, ...]
    expected: Any
    actual: Any

    @property
    def pattern(self) -> tuple[str, ...]:
        """The path with `*` for each list index."""
        return tuple("*" if isinstance(key, int) else key for key in self.path)

    def format_text(self) -> str:
        if self.kind == "outcome":
            return f"{_format_outcome(self.actual)}; before, it {_format_outcome(self.expected)}"
        location = "".join(f"[{key}]" if isinstance(key, int) else key for key in self.path)
        if self.kind in ("type", "subclass"):
            actual_type, expected_type = _get_type_name(self.actual), _get_type_name(self.expected)
            return f"gives {location} of type {actual_type}; before, it was of type {expected_type}"
        actual, expected = _format_divergence(self.actual, self.expected)
        return f"gives {location} = {actual}; before, it was {expected}"


def find_differences(
    expected: dict[str, Any], actual: dict[str, Any], tolerance: float
) -> list[Difference]:
    """`expected` is the outcome of a call that was not aborted."""
    if json.dumps(expected) == json.dumps(actual):  # not ==, for which 1, 1.0 and True are equal
        return []
    expected_error = expected.get("error")
    actual_error = actual.get("error")
    if "aborted" in actual or bool(expected_error) != bool(actual_error):
        return [Difference("outcome", (), expected, actual)]
    if expected_error and actual_error:
        if expected_error["types"][0] not in actual_error["types"]:
            return [Difference("outcome", (), expected, actual)]
        messages = expected_error["message"], actual_error["message"]
        if messages[0] != messages[1] and expected_error["is_deliberate"]:
            return [Difference("message", ("the error message",), *messages)]
        return []
    parts = [
        ("result", expected["result"], actual["result"]),
        ("stdout", expected["stdout"], actual["stdout"]),
        *(
            ("self" if name == "self" else f"argument {name}", value, actual["arguments"][name])
            for name, value in expected["arguments"].items()
            if name in actual["arguments"]
        ),
    ]
    differences = [
        difference
        for name, old, new in parts
        for difference in islice(_compare_values(old, new, (name,), tolerance), _MAX_DIFFERENCES)
    ]
    return differences + [
        Difference("setting", (name,), value, actual["settings"][name])
        for name, value in expected["settings"].items()
        if value != actual["settings"][name]
    ]


def is_violation(difference: Difference, expected: dict[str, Any], origin: InputOrigin) -> bool:
    """Whether a difference rejects the patch. Any other is reported as a finding."""
    error = expected.get("error")
    if difference.kind == "subclass":
        return False
    if origin == "recorded":
        return True
    if error is None:
        return origin != "unfamiliar"
    if difference.kind == "message":
        return False
    if error["is_deliberate"]:
        return True
    # The base failed by accident. That must remain an error only where it can serve as validation.
    is_invalid_input = origin == "unfamiliar" or (
        origin == "nearby" and not _CRASH_TYPES.isdisjoint(error["types"])
    )
    return not is_invalid_input and "error" not in difference.actual


def _compare_values(
    old: Any, new: Any, path: tuple[Selector, ...], tolerance: float
) -> Iterator[Difference]:
    if _OMITTED in (old, new):
        return
    if _get_type_name(old) != _get_type_name(new):
        is_subclass = isinstance(new, dict) and new.get("base") == _get_type_name(old)
        yield Difference("subclass" if is_subclass else "type", path, old, new)
        if not is_subclass:
            return
    if isinstance(old, dict) and isinstance(new, dict):
        old_attributes = old.get("attributes", {})
        for name, value in new.get("attributes", {}).items():
            if name in old_attributes:
                yield from _compare_values(
                    old_attributes[name], value, (*path, f".{name}"), tolerance
                )
    yield from _compare_content(_get_content(old), _get_content(new), path, tolerance)


def _compare_content(
    old: Any, new: Any, path: tuple[Selector, ...], tolerance: float
) -> Iterator[Difference]:
    match old, new:
        case float(), float():
            absolute_tolerance = tolerance * _ABSOLUTE_TOLERANCE_FACTOR
            is_close = math.isclose(old, new, rel_tol=tolerance, abs_tol=absolute_tolerance)
            if not is_close and not (math.isnan(old) and math.isnan(new)):
                yield Difference("value", path, old, new)
        case list(), list() if len(old) == len(new):
            if json.dumps(old) == json.dumps(new):
                return
            if sorted(map(json.dumps, old)) == sorted(map(json.dumps, new)):
                yield Difference("order", path, old, new)
                return
            for index, items in enumerate(zip(old, new, strict=True)):
                yield from _compare_values(items[0], items[1], (*path, index), tolerance)
        case {"entries": old_entries}, {"entries": new_entries}:
            if old_entries.keys() != new_entries.keys():
                yield Difference("value", path, old, new)
                return
            for key, value in old_entries.items():
                yield from _compare_values(value, new_entries[key], (*path, f"[{key}]"), tolerance)
        case {"type": _}, {"type": _}:
            yield from _compare_values(old, new, path, tolerance)
        case _ if old != new:
            yield Difference("value", path, old, new)


def _get_type_name(value: Any) -> str:
    return str(value["type"]) if isinstance(value, dict) else type(value).__name__


def _get_content(value: Any) -> Any:
    return value["value"] if isinstance(value, dict) else value


def _format_outcome(outcome: dict[str, Any]) -> str:
    match outcome:
        case {"aborted": "timeout"}:
            return "did not finish in time"
        case {"aborted": _}:
            return "ended the process"
        case {"error": {"types": [name, *_], "message": message}}:
            return f"raised {name}({shorten_text(repr(message))})"
    return f"returned {shorten_text(_format_value(outcome['result']))}"


def _format_divergence(first: Any, second: Any) -> tuple[str, str]:
    """Both values as text, starting shortly before the first character that differs."""
    texts = _format_value(first), _format_value(second)
    pairs = enumerate(zip(*texts, strict=False))
    index = next((index for index, (a, b) in pairs if a != b), min(map(len, texts)))
    prefix, start = ("...", index - 40) if index > 100 else ("", 0)
    return prefix + shorten_text(texts[0][start:]), prefix + shorten_text(texts[1][start:])


def _format_value(value: Any) -> str:
    match value:
        case list():
            return f"[{', '.join(map(_format_value, value))}]"
        case {"entries": entries}:
            return f"{{{', '.join(f'{key}: {_format_value(v)}' for key, v in entries.items())}}}"
        case {"type": "dict", "value": content}:
            return _format_value(content)
        case {"type": "tuple", "value": content}:
            return f"({_format_value(content)[1:-1]})"
        case {"type": name, "value": content} if content is not None:
            return f"{name}({_format_value(content)})"
        case {"type": name}:
            return f"<{name}>"
    return repr(value)

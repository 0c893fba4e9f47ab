"""A replayable call, in the JSON encoding that probes/arguments.py defines."""

import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

type Step = dict[str, Any]  # `function`, `args` and `kwargs`
# An `unfamiliar` input has a type, a sign or a shape that was never recorded.
type InputOrigin = Literal["recorded", "nearby", "empty", "unfamiliar"]

_MAX_TEXT_LENGTH = 200
_MAX_SHOWN_STEPS = 4


class ReplayCase(NamedTuple):
    """`steps` ends with the call to the function `name`. Earlier steps create its objects."""

    name: str
    steps: list[Step]
    origin: InputOrigin = "recorded"

    def serialize_steps(self) -> str:
        return json.dumps(self.steps)

    def format_steps(self) -> str:
        """The case as Python statements, shortened for a message."""
        text = self.serialize_steps()
        statements = []
        for index, step in enumerate(self.steps):
            arguments = [format_argument(value) for value in step["args"]]
            arguments += [f"{name}={format_argument(v)}" for name, v in step["kwargs"].items()]
            call = f"{format_argument(step['function'])}({shorten_text(', '.join(arguments))})"
            is_referenced = any(f'"step": {index}{end}' in text for end in ",}")
            statements.append(f"x{index} = {call}" if is_referenced else call)
        if len(statements) > _MAX_SHOWN_STEPS:
            statements[1 : 1 - _MAX_SHOWN_STEPS] = ["..."]
        return "; ".join(statements)


def format_argument(value: Any) -> str:
    match value:
        case list():
            return f"[{', '.join(map(format_argument, value[:_MAX_TEXT_LENGTH]))}]"
        case {"type": "tuple", "items": items}:
            return f"({format_argument(items)[1:-1]}{',' * (len(items) == 1)})"
        case {"type": str(name), "items": items}:
            return f"{name}({format_argument(items)})"
        case {"type": "dict", "keys": keys, "values": values}:
            pairs = zip(keys[:_MAX_TEXT_LENGTH], values, strict=False)
            entries = (f"{format_argument(key)}: {format_argument(item)}" for key, item in pairs)
            return f"{{{', '.join(entries)}}}"
        case {"type": "instance", "keys": keys, "values": values}:
            fields = (f"{k}={format_argument(v)}" for k, v in zip(keys, values, strict=True))
            return f"{format_argument(value['class'])}({', '.join(fields)})"
        case {"text": str(text)}:
            return repr(text.encode("latin-1", "replace"))
        case {"type": "global", "locations": [location, *_]}:
            return ".".join(location)
        case {"type": "attribute", "owner": owner, "name": name}:
            return f"{format_argument(owner)}.{name}"
        case {"type": "result", "step": step}:
            return f"x{step}[{value['index']}]" if "index" in value else f"x{step}"
        case {"type": "pickle", "class": str(name)}:
            return name
    return repr(value)


def shorten_text(text: str) -> str:
    return text if len(text) <= _MAX_TEXT_LENGTH else f"{text[:_MAX_TEXT_LENGTH]}..."


def find_references(value: Any, kind: str) -> Iterator[dict[str, Any]]:
    """The encoded values of type `kind` within `value`."""
    if isinstance(value, dict):
        if value.get("type") == kind:
            yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        if isinstance(item, list | dict):
            yield from find_references(item, kind)


def select_steps(steps: dict[int, Step], indexes: list[int]) -> list[Step]:
    """Copies of the steps at `indexes`, whose references are renumbered from 0."""
    selected: list[Step] = json.loads(json.dumps([steps[index] for index in indexes]))
    for reference in find_references(selected, "result"):
        reference["step"] = indexes.index(reference["step"])
    return selected

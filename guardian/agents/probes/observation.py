"""A result as JSON that does not depend on how the project's classes store their data.

None, bool, int, float, str and list are themselves. Any other value is {"type", "value"}, with
`base` if it subclasses a built-in type. An object of the project also has `attributes`: the public
ones that protected code names. {"type": "..."} replaces what exceeds a limit.
"""

from __future__ import annotations

import collections
import enum
import itertools
import json
import re
import zlib
from collections.abc import Iterator, Mapping, MappingView
from typing import Any

from .arguments import JSON_SCALARS, list_constructor_fields
from .project import ROOT, SETTINGS, is_project_class

_OMITTED = {"type": "..."}
_MAX_DEPTH = 24
_MAX_ATTRIBUTES = 5000
_MAX_ELEMENTS = 200_000
_MAX_TEXT_LENGTH = 1_000_000
_MAX_INTEGER_BITS = 4000
_BUILTIN_TYPES = (bool, int, float, str, bytes, bytearray, list, tuple, dict, set, frozenset)
_ADDRESS = re.compile(r"\b0x[0-9A-Fa-f]{6,}")
_OBSERVED_ATTRIBUTES = frozenset(SETTINGS["attributes"])
_class_attributes: dict[type, list[str] | None] = {}


def describe_value(value: Any, consume: bool = True) -> Any:
    """With `consume`, an iterator is run and its elements are described."""
    return _Observer(consume).describe_value(value, 0)


class _Observer:
    def __init__(self, consume: bool) -> None:
        self._consume = consume
        self._ancestors: set[int] = set()
        self._remaining_attributes = _MAX_ATTRIBUTES
        self._remaining_elements = _MAX_ELEMENTS

    def describe_value(self, value: Any, depth: int) -> Any:
        cls = type(value)
        if cls in JSON_SCALARS:
            return _describe_scalar(value)
        if id(value) in self._ancestors or depth > _MAX_DEPTH or self._remaining_elements < 0:
            return _OMITTED
        self._ancestors.add(id(value))
        try:
            if cls is list:
                return self._describe_items(value, depth)
            if isinstance(value, Iterator):
                return {"type": "iterator", "value": self._describe_iterator(value, depth)}
            return self._describe_object(value, depth)
        finally:
            self._ancestors.discard(id(value))

    def _describe_object(self, value: Any, depth: int) -> Any:
        cls = type(value)
        description: dict[str, Any] = {"type": cls.__name__}
        base = next((base for base in _BUILTIN_TYPES if isinstance(value, base)), None)
        if base not in (None, cls):
            description["base"] = base.__name__
        names = _list_attributes(value)
        if names is not None:
            self._remaining_attributes -= len(names) or 1
            if self._remaining_attributes < 0:
                return _OMITTED
            description["attributes"] = self._describe_attributes(value, names, depth)
        description["value"] = self._describe_content(value, base, names is not None, depth)
        return description

    def _describe_content(self, value: Any, base: Any, has_attributes: bool, depth: int) -> Any:
        cls = type(value)
        if isinstance(value, enum.Enum):
            return value.name
        if base in (int, float, str):
            return _describe_scalar(str.__str__(value) if base is str else base(value))
        if base in (bytes, bytearray):
            return _describe_scalar(value.decode("latin-1"))
        if isinstance(value, Mapping):
            keys = [json.dumps(key) for key in self._describe_items(value, depth)]
            return {"entries": dict(zip(keys, self._describe_items(value.values(), depth)))}
        if base in (set, frozenset):
            return sorted(self._describe_items(value, depth), key=json.dumps)
        if base or isinstance(value, (collections.deque, MappingView)):
            return self._describe_items(value, depth)
        if has_attributes:
            has_text = any("__str__" in vars(parent) for parent in cls.__mro__[:-1])
            return _describe_text(value) if has_text else None
        if isinstance(value, type) or callable(value):
            return None
        for method in ("to_dict", "tolist"):  # data frames and arrays print only some digits
            if hasattr(cls, method):
                return self.describe_value(getattr(value, method)(), depth + 1)
        return _describe_text(value)

    def _describe_attributes(self, value: Any, names: list[str], depth: int) -> dict[str, Any]:
        attributes = {}
        for name in names:
            try:
                attribute = getattr(value, name)
            except Exception:  # an unset slot, or a property that does not apply
                continue
            if not isinstance(attribute, Iterator):
                attributes[name] = self.describe_value(attribute, depth + 1)
        return attributes

    def _describe_items(self, items: Any, depth: int) -> list[Any]:
        selected = list(itertools.islice(items, _MAX_ELEMENTS))
        self._remaining_elements -= len(selected)
        if {float, bool, type(None)}.issuperset(map(type, selected)):
            return selected
        return [self.describe_value(item, depth + 1) for item in selected]

    def _describe_iterator(self, iterator: Iterator[Any], depth: int) -> Any:
        return self._describe_items(iterator, depth) if self._consume else None


def _list_attributes(value: Any) -> list[str] | None:
    """The attributes to describe. None for a value that is described by its content alone."""
    cls = type(value)
    if cls not in _class_attributes:
        fields = list_constructor_fields(cls)
        is_described = is_project_class(cls) and not issubclass(cls, (type, enum.Enum))
        _class_attributes[cls] = None
        if is_described or fields is not None:
            names = _OBSERVED_ATTRIBUTES.intersection(dir(cls))
            data_names = [name for name in names if not callable(getattr(cls, name, None))]
            _class_attributes[cls] = sorted({*data_names, *(fields or ())})
    class_names = _class_attributes[cls]
    if class_names is None:
        return None
    instance_names = _OBSERVED_ATTRIBUTES.intersection(getattr(value, "__dict__", ()))
    return sorted(instance_names.union(class_names)) if instance_names else class_names


def _describe_text(value: Any) -> Any:
    try:
        return _describe_scalar(str(value))
    except Exception:  # such as an object that a failed call left half initialized
        return None


def _describe_scalar(value: Any) -> Any:
    if type(value) is int and value.bit_length() > _MAX_INTEGER_BITS:
        return {"type": "int", "value": _describe_scalar(format(value, "x"))}
    if type(value) is not str:
        return value
    if len(value) > _MAX_TEXT_LENGTH:
        return f"{value[:1000]}... (CRC {zlib.crc32(value.encode(errors='replace'))})"
    if "0x" in value and " at 0x" in value:
        value = _ADDRESS.sub("0x", value)
    return value.replace(ROOT, ".")

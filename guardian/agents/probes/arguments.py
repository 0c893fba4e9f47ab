"""Arguments as JSON, which Guardian can vary and print without running the project's code.

None, bool, int, float, str and list are themselves. Any other value is an object with a `type`:

- `tuple`, `set`, `frozenset`, `deque`, `ndarray`: `items`, and for an array `dtype`.
- `dict`: `keys` and `values`.  `bytes`, `bytearray`: `text`, in Latin-1.
- `global`: `locations`, each [module, name].  `attribute`: `owner` and `name`.
- `instance`: a dataclass or named tuple, as `class`, `keys` and `values`.
- `result`: what call number `step` returned, or its element `index`.
- `pickle`: `data` in Latin-1, for a value whose layout no patch can change, and its `class`.

The project's other objects are never serialized, because a patch may change their layout.
"""

from __future__ import annotations

import collections
import enum
import importlib
import io
import pickle
import sys
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from .project import is_project_class, is_project_module
from .symbols import SymbolTable

JSON_SCALARS = frozenset((type(None), bool, int, float, str))
_COLLECTIONS = {cls.__name__: cls for cls in (tuple, set, frozenset, collections.deque)}
_MAX_ELEMENTS = 1_000_000


class UnsupportedValueError(Exception):
    """The value cannot be rebuilt in another process."""


class _ForeignPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, (type, FunctionType)):
            module = sys.modules.get(value.__module__)
            if value.__module__ == "__main__" or is_project_module(module):
                raise UnsupportedValueError
        elif is_project_class(type(value)):
            raise UnsupportedValueError
        return NotImplemented


class ArgumentEncoder:
    """Encodes the arguments of one call. `find_result` gives a `result` for a known object."""

    def __init__(self, symbols: SymbolTable, find_result: Callable[[object], Any]) -> None:
        self._symbols = symbols
        self._find_result = find_result
        self._element_count = 0

    def encode_value(self, value: Any) -> Any:
        cls = type(value)
        if cls in JSON_SCALARS:
            return value
        if cls is list:
            return self._encode_items(value)
        if cls in (set, frozenset):
            return {"type": cls.__name__, "items": sorted(self._encode_items(value), key=repr)}
        if cls is tuple or (cls is collections.deque and value.maxlen is None):
            return {"type": cls.__name__, "items": self._encode_items(value)}
        if cls is dict:
            return {"type": "dict", **self._encode_mapping(value)}
        if cls in (bytes, bytearray):
            return {"type": cls.__name__, "text": value.decode("latin-1")}
        if cls is getattr(sys.modules.get("numpy"), "ndarray", None) and _is_plain_array(value):
            self._count_elements(value.size)
            return {"type": "ndarray", "items": value.tolist(), "dtype": value.dtype.name}
        return self._find_result(value) or self._encode_object(value)

    def _encode_object(self, value: Any) -> Any:
        cls = type(value)
        locations = self._symbols.find_locations(value)
        if locations:
            return {"type": "global", "locations": locations}
        if isinstance(value, enum.Enum) and value.name in cls.__members__:
            return {"type": "attribute", "owner": self.encode_value(cls), "name": value.name}
        field_names = list_constructor_fields(cls)
        if field_names is not None:
            fields = self._encode_mapping({name: getattr(value, name) for name in field_names})
            return {"type": "instance", "class": self.encode_value(cls), **fields}
        buffer = io.BytesIO()
        _ForeignPickler(buffer, protocol=4).dump(value)
        self._count_elements(buffer.tell() // 8)
        name = value.__name__ if isinstance(value, (type, FunctionType)) else f"<{cls.__name__}>"
        return {"type": "pickle", "data": buffer.getvalue().decode("latin-1"), "class": name}

    def _encode_items(self, items: Any) -> list[Any]:
        self._count_elements(len(items))
        if JSON_SCALARS.issuperset(map(type, items)):
            return list(items)
        return [self.encode_value(item) for item in items]

    def _encode_mapping(self, mapping: dict[Any, Any]) -> dict[str, Any]:
        return {"keys": self._encode_items(mapping), "values": self._encode_items(mapping.values())}

    def _count_elements(self, count: int) -> None:
        self._element_count += count
        if self._element_count > _MAX_ELEMENTS:
            raise UnsupportedValueError


def decode_value(value: Any, results: Sequence[Any]) -> Any:
    """Rebuild a value. `results` are those of the earlier steps of the same case."""
    if type(value) is list:
        if JSON_SCALARS.issuperset(map(type, value)):
            return list(value)
        return [decode_value(item, results) for item in value]
    if type(value) is not dict:
        return value
    kind = value["type"]
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](decode_value(value["items"], results))
    if kind in ("dict", "instance"):
        keys = decode_value(value["keys"], results)
        mapping = dict(zip(keys, decode_value(value["values"], results)))
        return mapping if kind == "dict" else decode_value(value["class"], results)(**mapping)
    if kind in ("bytes", "bytearray"):
        return (bytes if kind == "bytes" else bytearray)(value["text"], "latin-1", "replace")
    if kind == "ndarray":
        return importlib.import_module("numpy").array(value["items"], value["dtype"])
    if kind == "attribute":
        return getattr(decode_value(value["owner"], results), value["name"])
    if kind == "result":
        result = results[value["step"]]
        return result[value["index"]] if "index" in value else result
    if kind == "global":
        return import_global(value["locations"])
    return pickle.loads(value["data"].encode("latin-1"))


def import_global(locations: Sequence[Sequence[str]]) -> Any:
    """The first location that exists, so that a patch may move a re-exported definition."""
    for module_name, name in locations:
        try:
            return getattr(importlib.import_module(module_name), name)
        except (ImportError, AttributeError):
            continue
    raise UnsupportedValueError


def list_constructor_fields(cls: type) -> list[str] | None:
    """The public fields of a dataclass or named tuple. None for any other class."""
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return list(cls._fields)
    if hasattr(cls, "__dataclass_fields__"):
        fields = importlib.import_module("dataclasses").fields(cls)
        return [field.name for field in fields if field.init and field.name[0] != "_"]
    return None


def _is_plain_array(array: Any) -> bool:
    return bool(array.dtype.kind in "biuf" and array.ndim and array.size)

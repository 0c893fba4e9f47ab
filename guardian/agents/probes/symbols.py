"""From a frame to the call that created it: the importable name, and the arguments."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any

from .project import is_project_class, is_project_module

_MAX_WRAPPER_DEPTH = 10
# CO_VARARGS and CO_VARKEYWORDS of `inspect`, which is slow to import.
_VARARGS_FLAG = 0x04
_VARKEYWORDS_FLAG = 0x08


class SymbolTable:
    """An index of the project's loaded modules, rebuilt when further modules are imported."""

    def __init__(self) -> None:
        self._module_count = 0
        self._locations: dict[int, tuple[object, list[list[str]]]] = {}
        self._callables: dict[CodeType, list[tuple[FunctionType, object, str | None]]] = {}

    def find_locations(self, value: object) -> list[list[str]]:
        """[module, attribute] for each global that is `value`, the most public one first."""
        self._refresh_index()
        _, locations = self._locations.get(id(value), (None, []))
        home = value.__module__ if isinstance(value, (type, FunctionType)) else None
        # A package re-exports a name on purpose. Any other module only imports it for itself.
        return sorted(
            locations,
            key=lambda item: item[0] != home and not hasattr(sys.modules.get(item[0]), "__path__"),
        )

    def find_callable(self, frame: FrameType) -> tuple[FunctionType, object, str | None] | None:
        """(function, owner, attribute) for the frame of a global function or of a class's member.

        For a global function, `owner` is the global with its decorators, and `attribute` is None.
        """
        self._refresh_index()
        for entry in self._callables.get(frame.f_code, ()):
            if _has_same_closure(entry[0], frame):
                return entry
        return None

    def _refresh_index(self) -> None:
        if self._module_count == len(sys.modules):
            return
        self._module_count = len(sys.modules)
        self._locations.clear()
        self._callables.clear()
        modules = [item for item in list(sys.modules.items()) if is_project_module(item[1])]
        for module_name, module in sorted(modules, key=lambda item: len(item[0])):
            for name, value in list(vars(module).items()):
                if module_name == "__main__" or name.startswith("__"):
                    continue
                if id(value) not in self._locations:
                    self._locations[id(value)] = (value, [])
                    self._index_callables(value)
                self._locations[id(value)][1].append([module_name, name])

    def _index_callables(self, value: object) -> None:
        members: list[tuple[str | None, object]] = [(None, value)]
        if issubclass(type(value), type):
            members = list(vars(value).items()) if is_project_class(value) else []  # type: ignore[arg-type]
        for name, member in members:
            for function in _unwrap_functions(member):
                self._callables.setdefault(function.__code__, []).append((function, value, name))


def read_arguments(frame: FrameType, function: FunctionType) -> tuple[list[Any], dict[str, Any]]:
    """The call's arguments without those left at their default, which a patch might change."""
    code = frame.f_code
    values = frame.f_locals
    positional_names = code.co_varnames[: code.co_argcount]
    keyword_names = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    variadic_names = iter(code.co_varnames[code.co_argcount + code.co_kwonlyargcount :])
    extra_args = values[next(variadic_names)] if code.co_flags & _VARARGS_FLAG else ()
    extra_kwargs = values[next(variadic_names)] if code.co_flags & _VARKEYWORDS_FLAG else {}
    defaults = dict(zip(reversed(positional_names), reversed(function.__defaults__ or ())))
    defaults.update(function.__kwdefaults__ or {})
    omitted = {name for name, default in defaults.items() if values[name] is default}
    args: list[Any] = []
    kwargs = {name: values[name] for name in keyword_names if name not in omitted}
    for index, name in enumerate(positional_names):
        if extra_args or index < code.co_posonlyargcount:
            args.append(values[name])
        elif name in omitted:
            continue
        elif index == len(args):
            args.append(values[name])
        else:
            kwargs[name] = values[name]
    return [*args, *extra_args], {**kwargs, **extra_kwargs}


def _unwrap_functions(value: Any) -> Iterator[FunctionType]:
    for _ in range(_MAX_WRAPPER_DEPTH):
        if type(value) in (staticmethod, classmethod):
            value = value.__func__
        if type(value) is FunctionType:
            yield value
        try:  # not getattr, which would run a lazy object's __getattr__
            value = object.__getattribute__(value, "__wrapped__")
        except (AttributeError, TypeError):
            return


def _has_same_closure(function: FunctionType, frame: FrameType) -> bool:
    """All functions that one decorator wraps share its code, and differ in their closure."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or ())
    try:
        return all(frame.f_locals[name] is cell.cell_contents for name, cell in cells)
    except (KeyError, ValueError):
        return False

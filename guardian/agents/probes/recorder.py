"""Records the calls that protected code makes into the project.

A call is recorded as a case: a list of steps that ends with the call itself. The earlier steps are
the recorded calls that created or used the objects among its arguments. No result is recorded,
because a case is only an input for the two versions that are compared.
"""

from __future__ import annotations

import atexit
import json
import os
import re
import sys
from collections import Counter
from time import monotonic
from types import FrameType
from typing import Any, NoReturn

from .arguments import JSON_SCALARS, ArgumentEncoder
from .project import ROOT, SETTINGS, append_report, get_project_path, is_project_class
from .symbols import SymbolTable, read_arguments

_MAX_CALLS_PER_FUNCTION = 400
_MAX_STEPS_PER_CASE = 100
_MAX_TRACKED_ELEMENTS = 50
_MAX_BYTES_PER_FUNCTION = 3_000_000
_IGNORED_SPECIAL_METHODS = {
    *("__new__", "__del__", "__post_init__", "__init_subclass__", "__class_getitem__", "__hash__"),
    *("__getattr__", "__getattribute__", "__get__", "__set_name__", "__reduce__", "__reduce_ex__"),
    *("__getstate__", "__setstate__", "__sizeof__", "__next__", "__repr__"),
}
_STEP_INDEX = re.compile(r'"step": (\d+)')
_GENERATOR_FLAGS = 0x20 | 0x80 | 0x200  # CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR


class _Step:
    """One recorded call. `key` is equal for calls whose arguments were produced alike."""

    def __init__(self, call: dict[str, Any], key: int, index: int, producers: list[_Step]) -> None:
        self.call = call
        self.key = key
        self.index = index
        self.case_indexes: set[int] = {index}
        for producer in producers:
            self.case_indexes.update(*(user.case_indexes for user in producer.users.values()))
        # The calls that created or received its result, by key.
        self.users: dict[int, _Step] = {key: self}


class _Recorder:
    def __init__(self) -> None:
        self._symbols = SymbolTable()
        self._identifiers = frozenset(SETTINGS["identifiers"])
        self._deadline = monotonic() + SETTINGS["max_seconds"]
        self._outermost_frame: FrameType | None = None
        self._pending_step: _Step | None = None
        self._steps: list[_Step] = []
        self._cases: dict[tuple[int, int], dict[str, Any]] = {}
        self._first_calls: dict[int, tuple[dict[str, Any], list[Any]]] = {}
        self._results: dict[int, tuple[object, _Step, dict[str, Any]]] = {}
        self._started_generators: set[FrameType] = set()
        self._call_counts: Counter[str] = Counter()
        self._recorded_bytes: Counter[str] = Counter()
        self._truncated_names: set[str] = set()
        self._search_path: dict[str, None] = {}
        self._directory = ROOT

    def handle_event(self, frame: FrameType, event: str, result: Any) -> None:
        if self._outermost_frame is not None:
            if event == "return" and frame is self._outermost_frame:
                self._finish_call(frame, result)
        elif event == "call" and get_project_path(frame.f_code.co_filename):
            self._outermost_frame = frame
            try:
                self._pending_step = self._record_call(frame)
            except Exception:  # an unsupported argument must not fail the program
                self._pending_step = None

    def write_report(self) -> None:
        sys.setprofile(None)
        if self._call_counts:
            indexes = {index for case in self._cases.values() for index in case["steps"]}
            report = {
                "python": sys.executable,
                "directory": self._directory,
                "search_path": list(self._search_path),
                "steps": {index: self._steps[index].call for index in indexes},
                "cases": list(self._cases.values()),
                "call_counts": self._call_counts,
                "truncated_names": list(self._truncated_names),
            }
            append_report(report)
            self.clear_report()

    def clear_report(self) -> None:
        self._cases.clear()
        self._first_calls.clear()
        self._call_counts.clear()

    def _record_call(self, frame: FrameType) -> _Step | None:
        if frame.f_code.co_flags & _GENERATOR_FLAGS:  # each resumption is reported as a call
            if frame in self._started_generators:
                return None
            self._started_generators.add(frame)
        entry = None if frame.f_code.co_name == "<module>" else self._symbols.find_callable(frame)
        if entry is None:
            return None
        function, owner, attribute = entry
        locations = self._symbols.find_locations(owner)
        names = [attribute] if attribute else [name for _, name in locations]
        if not self._is_named_by_protected_code(names):
            return None
        name = ".".join([*locations[0], attribute] if attribute else locations[0])
        self._call_counts[name] += 1
        is_full = self._recorded_bytes[name] > _MAX_BYTES_PER_FUNCTION
        if self._call_counts[name] > (2 if is_full else _MAX_CALLS_PER_FUNCTION):
            self._truncated_names.add(name)
            return None
        args, kwargs = read_arguments(frame, function)
        if attribute and not isinstance(vars(owner)[attribute], staticmethod):
            owner = args.pop(0)
        if attribute == "__init__":
            owner = type(owner)
            attribute = None
        return self._add_step(name, owner, attribute, args, kwargs)

    def _is_named_by_protected_code(self, names: list[str]) -> bool:
        """Anything else is a callback or a generator of the project's own, which may be renamed."""
        return any(
            name not in _IGNORED_SPECIAL_METHODS if name[:2] == "__" else name in self._identifiers
            for name in names
        )

    def _add_step(
        self, name: str, owner: object, attribute: str | None, args: list[Any], kwargs: Any
    ) -> _Step:
        producers: list[_Step] = []

        def find_result(value: object) -> Any:
            if id(value) not in self._results:
                return None
            _, producer, reference = self._results[id(value)]
            producers.append(producer)
            return reference

        encode_value = ArgumentEncoder(self._symbols, find_result).encode_value
        function = encode_value(owner)
        if attribute:
            function = {"type": "attribute", "owner": function, "name": attribute}
        encoded_kwargs = {keyword: encode_value(value) for keyword, value in kwargs.items()}
        call = {"function": function, "args": encode_value(args), "kwargs": encoded_kwargs}
        text = json.dumps(call)
        key = hash(_STEP_INDEX.sub(lambda match: str(self._steps[int(match[1])].key), text))
        step = _Step(call, key, len(self._steps), producers)
        self._steps.append(step)
        self._recorded_bytes[name] += len(text)
        if len(step.case_indexes) <= _MAX_STEPS_PER_CASE:
            for producer in producers:
                producer.users.setdefault(key, step)
        self._add_case(name, step, [owner, *args, *kwargs.values()])
        return step

    def _add_case(self, name: str, step: _Step, arguments: list[Any]) -> None:
        """A repeated call is a further case only if its objects have a longer history."""
        case: dict[str, Any] = {"name": name, "steps": sorted(step.case_indexes)}
        self._cases.setdefault((step.key, len(step.case_indexes)), case)
        if step.key in self._first_calls:
            first_case, first_arguments = self._first_calls[step.key]
            pairs = zip(arguments, first_arguments)
            first_case["is_repeated"] = True
            first_case["reuses_arguments"] = all(
                a is b or type(a) in JSON_SCALARS for a, b in pairs
            )
            return
        case["is_first"] = True
        self._first_calls[step.key] = (case, arguments)
        self._search_path.update(dict.fromkeys(sys.path))
        if not step.index:
            self._directory = os.getcwd()

    def _finish_call(self, frame: FrameType, result: Any) -> None:
        step = self._pending_step
        self._outermost_frame = self._pending_step = None
        if step is not None and not frame.f_code.co_flags & _GENERATOR_FLAGS:
            if result is None and step.call["function"]["type"] != "attribute":
                result = _get_constructed_object(frame)
            self._track_result(result, step)
            if type(result) in (list, tuple):
                for index, element in enumerate(result[:_MAX_TRACKED_ELEMENTS]):
                    self._track_result(element, step, index=index)
        if monotonic() > self._deadline:
            os._exit(0)

    def _track_result(self, value: object, step: _Step, **selector: int) -> None:
        if id(value) not in self._results and is_project_class(type(value)):
            reference = {"type": "result", "step": step.index, **selector}
            self._results[id(value)] = (value, step, reference)


def _get_constructed_object(frame: FrameType) -> object:
    code = frame.f_code
    return frame.f_locals.get(code.co_varnames[0]) if code.co_name == "__init__" else None


def start_probe() -> None:
    recorder = _Recorder()
    exit_process = os._exit

    def report_and_exit(status: int) -> NoReturn:
        recorder.write_report()
        exit_process(status)

    # asv and pyperf suites run each benchmark in a fork, which ends without `atexit`.
    os._exit = report_and_exit
    os.register_at_fork(after_in_child=recorder.clear_report)
    atexit.register(recorder.write_report)
    sys.setprofile(recorder.handle_event)

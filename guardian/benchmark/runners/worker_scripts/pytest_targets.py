"""The timed functions of pytest-benchmark and pytest-codspeed tests. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import gc
import random
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .channel import Stopwatch, private_time, serve_samples


class TargetServer:
    """Serves the function that a test passes to its fixture, through the fixture's two methods.

    `values` are each round's seconds a call. `timer` is a clock that the user chose.
    """

    def __init__(
        self, name: str, disables_gc: bool, timer: Callable[[], float] | None = None
    ) -> None:
        self.values: list[float] = []
        self._name = name
        self._disables_gc = disables_gc
        self._timer = timer
        self._result = None

    def serve_plain(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return self._serve(self._build_round(function, args, kwargs), None, None)

    def serve_pedantic(
        self,
        target: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        run_round = self._build_round(target, args, kwargs or {}, setup, teardown)
        self._run_unrequested_rounds(run_round, warmup_rounds, iterations)
        return self._serve(run_round, rounds, iterations)

    def _build_round(
        self,
        function: Callable[..., Any],
        default_args: Sequence[Any],
        default_kwargs: Mapping[str, Any],
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
    ) -> Callable[[Stopwatch, int], None]:
        def run_round(stopwatch: Stopwatch, iterations: int) -> None:
            args, kwargs = (setup and setup()) or (default_args, default_kwargs)
            was_collecting = gc.isenabled()
            self._result = None
            if self._disables_gc:
                gc.disable()
            try:
                with stopwatch:
                    for _ in range(iterations - 1):
                        function(*args, **kwargs)
                    result = function(*args, **kwargs)
            finally:
                if was_collecting:
                    gc.enable()
            self._result = result
            if teardown:
                teardown(*args, **kwargs)

        return run_round

    def _run_unrequested_rounds(
        self, run_round: Callable[[Stopwatch, int], None], rounds: int, iterations: int
    ) -> list[float]:
        stopwatch = Stopwatch(iterations, self._timer)
        for _ in range(rounds):
            run_round(stopwatch, iterations)
        return list(stopwatch.build_reply()["values"])

    def _serve(
        self,
        run_round: Callable[[Stopwatch, int], None],
        rounds: int | None,
        iterations: int | None,
    ) -> Any:
        """The test expects a result, also when Guardian asks for no sample."""
        values = serve_samples(self._name, run_round, rounds, iterations, self._timer)
        self.values = values or self._run_unrequested_rounds(run_round, 1, iterations or 1)
        return self._result


def patch_benchmark_fixture(fixture: Any, has_user_timer: bool) -> None:
    """Replace pytest-benchmark's two ways to time a function. The test still gets statistics."""
    timer = _get_private_timer(fixture._timer) if has_user_timer else None
    server = TargetServer(fixture.fullname, fixture._disable_gc, timer)

    def add_statistics(serve: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            result = serve(*args, **kwargs)
            statistics = fixture._make_stats(1)
            for seconds in server.values:
                statistics.update(seconds)
            return result

        return run

    fixture._raw = add_statistics(server.serve_plain)
    fixture._raw_pedantic = add_statistics(server.serve_pedantic)


def create_codspeed_server(name: str) -> TargetServer:
    """CodSpeed seeds `random`, and measures with the garbage collector disabled."""
    random.seed(0)
    return TargetServer(name, disables_gc=True)


def patch_codspeed_fixture(fixture: Any, name: str) -> None:
    """A call looks `__call__` up on the class. Each test's fixture replaces the methods again."""

    def serve_plain(_: object, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return create_codspeed_server(name).serve_plain(target, *args, **kwargs)

    def serve_pedantic(_: object, *args: Any, **kwargs: Any) -> Any:
        return create_codspeed_server(name).serve_pedantic(*args, **kwargs)

    fixture_class: Any = type(fixture)
    fixture_class.__call__ = serve_plain
    fixture_class.pedantic = serve_pedantic


def _get_private_timer(timer: Callable[[], float]) -> Callable[[], float] | None:
    """One of `time`'s clocks comes from the private copy. None is the default clock."""
    name = next((name for name, clock in vars(time).items() if clock is timer), "")
    return None if name == "perf_counter" else getattr(private_time, name, timer)

"""Metric names. A name depends on its own benchmark alone, so it is stable across files."""

from collections.abc import Mapping


def format_metric_name(benchmark: str, measure: str | None = None) -> str:
    """Return the benchmark's name for its primary measure, else as in `Parse [allocs/op]`."""
    return f"{benchmark} [{measure}]" if measure else benchmark


def append_parameters(benchmark: str, params: Mapping[str, str]) -> str:
    """Return a name such as `sort(order=random, size=10)`."""
    if not params:
        return benchmark
    arguments = ", ".join(f"{key}={value}" for key, value in sorted(params.items()))
    return f"{benchmark}({arguments})"

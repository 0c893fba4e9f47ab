"""What the name of a column or a JSON key says about its role."""

import re
from collections.abc import Collection, Iterator

from guardian.formats.column_patterns import matches_pattern, record_field
from guardian.formats.input_file import FieldRole
from guardian.formats.numbers import resembles_number
from guardian.model.metric_names import (
    CENTRAL_STATISTICS,
    SIZE_UNITS,
    TIME_UNITS,
    mask_digits,
    split_words,
)
from guardian.model.read_options import AssignableRole, ReadOptions

ERROR_KEYS = ("error", "error_message", "exception")
OUTCOME_KEYS = ("status", "ok", "success", "passed")
_REPETITION = re.compile(
    r"(run|sample|trial|rep|repeat|repetition|replicate|round|iter|iteration|attempt|try|build"
    r"|fork)(_?(id|index|idx|no|num|number))?|(random_)?seed"
)
_COUNT = re.compile(
    r"((n|num|number_of|total|warmup|warm_up)_?)?(runs|samples|trials|reps|repeats|repetitions|rounds"
    r"|iters|iterations|loops|forks|warmups?)|(sample|iteration|run)_count"
)
_DESCRIPTIVE = re.compile(
    r"|#|no\.?|id|index|idx|unnamed_\d+|pid|port|uuid|rank|schema|(.*_)?version|(job|pipeline)_id"
    r"|pr(_number)?|(.*_)?(timestamp|date|datetime)|.*_at|(start|end)_time|cpu_count|num_cpus"
    r"|notes?|remarks?|comments?|description|(.*_)?message|extra|author"
)
_PARAMETER = re.compile(
    r"[nmk]|size|param.*|(batch|input|block|buffer|chunk|payload|message|msg|data|dataset|problem"
    r"|array|window|page|pool|key|value|vocab)_?size.*|((n|num|number_of)_?)?(threads|clients"
    r"|workers|connections|users|vus|cores|cpus|gpus|procs|processes|shards|replicas|jobs)"
    r"|(thread|client|worker|connection|user)_?count|concurrency|parallelism|depth|level|batch"
    r"|(timeout|limit|budget|target|threshold)(_\w+)?"
)
# Words that only ever denote a spread.
_SPREAD_WORDS = {"stddev", "stdev", "stderr", "variance", "iqr", "moe", "rme", "outliers"}
# Words that denote a spread or an extreme where they qualify another field's name.
_QUALIFIERS = {"std", "sd", "cv", "mad", "sem", "ci", "ci95", "deviation", "margin"}
_EXTREMES = {
    "min",
    "max",
    "minimum",
    "maximum",
    "fastest",
    "slowest",
    "best",
    "worst",
    "p0",
    "p100",
}
# Words that also name benchmarks, as in `parse_error_ms`. They need a sibling such as `mean`.
_WEAK_QUALIFIERS = {"error", "err", "range", "var", "low", "high", "lower", "upper", "lo", "hi"}
_WEAK_QUALIFIERS |= {"q1", "q3", "count", "sum", "spread"}
_FILLERS = {"dev", "standard", "relative", "bound", "95", "99", "9", "pct", "percent", "value"}
_FILLERS |= {"score", "values", *TIME_UNITS, *SIZE_UNITS}
_MEMORY_WORDS = {"rss", "memory", "mem", "heap", "vram", *SIZE_UNITS}
_STATISTICS = _SPREAD_WORDS | _QUALIFIERS | _EXTREMES | _WEAK_QUALIFIERS
_MASKED_STATISTICS = set(map(mask_digits, _STATISTICS))


def normalize_key(name: str) -> str:
    return re.sub(r"[\s:-]+", "_", name.lower())


def _to_snake_case(name: str) -> str:
    return normalize_key(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))


def is_repetition_key(key: str) -> bool:
    """Whether a name numbers the repetitions of a benchmark, like `trial`."""
    return bool(_REPETITION.fullmatch(_to_snake_case(key)))


def is_count_key(key: str) -> bool:
    """Whether a name counts repetitions, like `iterations`."""
    return bool(_COUNT.fullmatch(_to_snake_case(key)))


def is_parameter_key(key: str) -> bool:
    return bool(_PARAMETER.fullmatch(_to_snake_case(key)))


def get_metadata_reason(key: str) -> str | None:
    """Return why a name denotes metadata, or None if it does not."""
    key = _to_snake_case(key)
    if _REPETITION.fullmatch(key):
        return "it identifies a repetition"
    if _COUNT.fullmatch(key):
        return "it counts repetitions"
    return "it describes the run" if _DESCRIPTIVE.fullmatch(key) else None


def reports_failure(name: str, value: object) -> bool:
    """Whether a field says that its benchmark failed, as `"ok": false` and `"error": "OOM"` do."""
    text = str(value).lower()
    if name.lower() in ERROR_KEYS:
        is_number = type(value) in (int, float) or resembles_number(text)
        return not is_number and text not in ("", "-", "none", "null", "false", "n/a", "[]", "{}")
    return name.lower() in OUTCOME_KEYS and text.startswith(("false", "fail", "error", "crash"))


def get_assigned_role(options: ReadOptions, *names: str) -> AssignableRole | None:
    """Return the role that the user assigned to a field that has any of `names`."""
    if options.columns:
        record_field(names)
    for pattern, role in reversed(options.columns.items()):
        if matches_pattern(pattern, names):
            return role
    return None


def find_spreads(names: Collection[str], *, are_columns: bool = False) -> Iterator[FieldRole]:
    """Yield the numeric fields that are a spread or an extreme of another field.

    A maximum without such a sibling is a measurement, and so is peak memory. With
    `are_columns`, a bare `min` or `sd` describes the row, so any other column is its sibling.
    """
    # Most files have no such word, and numbered names have few distinct parts.
    distinct_parts = set(mask_digits(" ".join(names)).split(" "))
    if _MASKED_STATISTICS.isdisjoint(split_words(" ".join(distinct_parts))):
        return
    words_by_name = {name: split_words(name) for name in names}
    siblings: dict[tuple[str, ...], str] = {}
    central_siblings: dict[tuple[str, ...], str] = {}
    for name, words in words_by_name.items():
        for stem in _get_sibling_stems(words):
            siblings.setdefault(stem, name)
            if CENTRAL_STATISTICS.intersection(words) or words[-1:] in (["value"], ["score"]):
                central_siblings.setdefault(stem, name)
    for name, words in words_by_name.items():
        if reason := _explain_spread(words, siblings, central_siblings, are_columns):
            yield FieldRole(name, "spread", reason)


def _get_sibling_stems(words: list[str]) -> list[tuple[str, ...]]:
    """Return the stems under which a field can be another's central value."""
    stem = tuple(w for w in words if w not in _FILLERS and w not in CENTRAL_STATISTICS)
    if (_STATISTICS - _WEAK_QUALIFIERS).intersection(stem) or _STATISTICS.intersection(stem[-1:]):
        return []
    return [stem, stem[:-1]] if stem and re.fullmatch(r"p\d+", stem[-1]) else [stem]


def _explain_spread(
    words: list[str],
    siblings: dict[tuple[str, ...], str],
    central_siblings: dict[tuple[str, ...], str],
    are_columns: bool,
) -> str | None:
    if _STATISTICS.isdisjoint(words):
        return None
    if _SPREAD_WORDS.intersection(words):
        return "its name denotes a spread"
    significant = [w for w in words if w not in _FILLERS and w not in CENTRAL_STATISTICS]
    stem = list(significant)
    while stem and stem[-1] in _STATISTICS:
        stem.pop()
    statistics = set(significant[len(stem) :])
    if not statistics:  # a prefix, as in `max_latency`
        statistics = (_EXTREMES | _QUALIFIERS).intersection(stem)
        stem = [word for word in stem if word not in statistics]
        needs_central_sibling = not statistics & _EXTREMES
    else:
        needs_central_sibling = statistics <= _WEAK_QUALIFIERS
    if not statistics or (statistics & {"max", "maximum"} and _MEMORY_WORDS.intersection(words)):
        return None
    sibling = (central_siblings if needs_central_sibling else siblings).get(tuple(stem))
    if not sibling and not stem and not needs_central_sibling:  # a bare `min` or `sd`
        sibling = next(iter((siblings if are_columns else central_siblings).values()), None)
    if not sibling:
        return None
    kind = "an extreme" if statistics & _EXTREMES else "a spread"
    return f"it is {'a total' if statistics & {'count', 'sum'} else kind} of `{sibling}`"

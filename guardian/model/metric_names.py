"""Whether a metric's name denotes a cost, which should be low, or a gain, which should be high."""

import re
from functools import cache, lru_cache


def _split(words: str) -> frozenset[str]:
    return frozenset(words.split())


TIME_UNITS = _split(
    "ns us µs μs ms s sec secs second seconds msec usec nsec millis micros nanos milliseconds "
    "microseconds nanoseconds minutes"
)
SIZE_UNITS = _split("b kb mb gb tb kib mib gib tib bytes mbit gbit kbit bits")
TIME_WORDS = _split("latency latencies duration durations runtime elapsed time times timings")
CENTRAL_STATISTICS = _split("mean avg average median med p50")

_FAILURE_WORDS = _split("error errors failure failures fails timeouts drops misses faults")
_COST_WORDS = (
    TIME_WORDS
    | _FAILURE_WORDS - {"fails"}
    | _split("memory rss allocs allocations allocated size bytes loss seconds tokens instructions")
    | _split("cycles cost")
)
_GAIN_WORDS = _split(
    "throughput accuracy recall precision success bandwidth speedup speed qps rps tps fps iops "
    "flops mflops gflops tflops bps kbps mbps gbps f1 auc coverage"
)
# Words that may invert a name, as in `time_saved` or `free_memory`.
_NEGATING_WORDS = _split(
    "saved savings free freed available remaining reduction between processed generated"
)
# Resources that a rate is expressed per, as in `instructions_per_cycle`.
_RESOURCES = TIME_UNITS | _split("min minute hour h hr cycle clock clk watt joule dollar usd")
# Before `_s` or `_sec`, these abbreviations are the numerator of a rate.
_RATE_NUMERATORS = SIZE_UNITS | _split(
    "ops kops mops gops req reqs tok toks tokens it its iters msg msgs img imgs tx txn txns pkt "
    "pkts elem elems flop gflop tflop"
)
_QUALIFIER = re.compile(r"mean|avg|average|median|med|min|max|best|peak|total|value|p\d+|\d+")
# In `errors.passes` or `latency.count`, the parent key does not describe the value.
_UNRELATED_LEAF = re.compile(r"passes|fails|n|samples|iterations|score|ratio|hits")
# A smaller setting is no improvement: it changes the workload.
_SETTING = re.compile(
    r"(batch|block|chunk|input|window|problem|dataset|vocab|sample)_?size|timeout(_m?s|ms)?", re.I
)
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?<![KMGT]i)(?=[A-Z])")
_SLASH_AS_PER = re.compile(r"/(?=(?:[nuµm]?s|sec|second|min|hour|op|iter|cycle)(?![^\W_]))")
_WORD = re.compile(r"[^\W_]+")
_DIGITS_TO_ZERO = bytes.maketrans(b"23456789", b"0" * 8)


def split_words(name: str) -> list[str]:
    """Split a name in snake case, camel case or prose into lower-case words."""
    spaced = _CAMEL_CASE_BOUNDARY.sub(" ", name).lower()
    return _WORD.findall(_SLASH_AS_PER.sub(" per ", spaced) if "/" in spaced else spaced)


def classify_name(name: str) -> bool | None:
    """Return True for a cost, False for a gain, and None when the name is ambiguous."""
    return _classify_name(mask_digits(name))


def mask_digits(name: str) -> str:
    """Give numbered names one cache key. Only `f1`, among the keywords, depends on a digit."""
    return name.encode(errors="replace").translate(_DIGITS_TO_ZERO).decode()


@cache
def classify_unit(unit: str) -> bool | None:
    """Like `classify_name`, for a normalized unit."""
    numerator, _, denominator = unit.partition("/")
    if denominator == "s":
        return None if numerator == "s" else bool(_FAILURE_WORDS & {*split_words(numerator)})
    return _classify_words(split_words(unit.replace("/", " per ")))


def contradicts_cost(name: str) -> bool:
    """Whether a name casts doubt on a unit that denotes a cost."""
    return bool(_NEGATING_WORDS & {*split_words(_get_measure(name))})


def _get_measure(name: str) -> str:
    """In `Latency [hits]`, only the measure in brackets describes the value."""
    return name.rpartition(" [")[2] if name.endswith("]") else name


@lru_cache(maxsize=65_536)
def _classify_name(name: str) -> bool | None:
    measure = _get_measure(name)
    if measure.endswith(")") and "=" in measure:  # parameters, as in `score(size=10)`
        measure = measure.partition("(")[0]
    words = split_words(measure)
    if _NEGATING_WORDS.intersection(words):
        return None
    parent, _, leaf = measure.rpartition(".")
    if _SETTING.fullmatch(leaf.rstrip("]")):
        return None
    if parent:
        if (is_cost := _classify_words(split_words(leaf))) is not None:
            return is_cost
        if _UNRELATED_LEAF.fullmatch(leaf):
            return None
    if words[-1:] == ["count"] and TIME_WORDS.intersection(words):
        return None
    return _classify_words(words)


def _classify_words(words: list[str]) -> bool | None:
    if "per" in words[:-1]:
        index = words.index("per")
        other_words = words[:index] + words[index + 2 :]
        if words[index + 1] in _RESOURCES and index:
            return _classify_rate(other_words)
        if index and words[index - 1] in TIME_UNITS | SIZE_UNITS:
            return None if _GAIN_WORDS.intersection(other_words) else True
        words = other_words
    end = len(words)
    while end > 1 and _QUALIFIER.fullmatch(words[end - 1]):
        end -= 1
    words = words[:end]
    if words[-1:] == ["ipc"]:
        return False
    suffix = words[-1] if end > 1 else ""
    has_time_word = not TIME_WORDS.isdisjoint(words)
    has_gain_word = not _GAIN_WORDS.isdisjoint(words)
    if suffix in ("s", "sec", "second"):
        numerator = words[-2]
        if numerator in _RATE_NUMERATORS:
            return _classify_rate(words[:-1])
        if _is_plural(numerator) and not has_time_word:
            # `rows_s` is a rate, but `load_rows_s` may well be a time.
            return _classify_rate(words[:-1]) if end == 2 or has_gain_word else None
    if words[-2:] in (["ops", "ms"], ["ops", "us"]) and not has_time_word:
        return None
    has_cost_word = suffix in TIME_UNITS or not _COST_WORDS.isdisjoint(words)
    if has_cost_word != has_gain_word:
        return has_cost_word
    return True if suffix in SIZE_UNITS - {"b", "bits"} and not has_gain_word else None


def _classify_rate(words: list[str]) -> bool | None:
    """More of anything per second is a gain, except failures and resources."""
    if _FAILURE_WORDS.intersection(words):
        return True
    doubtful_words = {"cost", "latency", "alloc", "allocs", "allocations", "gc"}
    return None if doubtful_words.intersection(words) else False


def _is_plural(word: str) -> bool:
    return len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is"))

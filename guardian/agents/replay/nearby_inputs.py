"""Inputs near the recorded ones: other lengths, orders and magnitudes, and invalid elements."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from random import Random
from typing import Any

from guardian.agents.replay.cases import InputOrigin, ReplayCase, select_steps
from guardian.agents.replay.input_editing import (
    ValuePath,
    get_length,
    get_text,
    get_value,
    list_argument_paths,
    map_arguments,
    replace_text,
    replace_value,
    select_elements,
    walk_value_paths,
)

_SMALL_LENGTH = 8
_SMALL_TEXT_LENGTH = 300
_SMALL_INTEGER = 2000
_MAX_VARIED_ELEMENTS = 6
_MAX_WALKED_VALUES = 500
_TOKEN = re.compile(r"\w+|\s+|.", re.S)


def generate_nearby_cases(cases: Sequence[ReplayCase], count: int, rng: Random) -> list[ReplayCase]:
    """Up to `count` distinct, small variants of the cases of one function."""
    known = {case.serialize_steps() for case in cases}
    has_negatives = any(re.search(r"[\[ ]-\d[\d.e+-]*[,\]}]", text) for text in known)
    variants: list[ReplayCase] = []
    source_count = min(len(cases), count)
    per_source = max(4, count // source_count)
    for case in islice(cycle(cases), max(source_count, 4)):
        candidates = list(_vary_case(reduce_case(case, rng), has_negatives, rng))
        rng.shuffle(candidates)
        for variant in candidates[:per_source]:
            if len(variants) < count and (text := variant.serialize_steps()) not in known:
                known.add(text)
                variants.append(variant)
    return variants


def generate_similar_cases(case: ReplayCase, count: int, rng: Random) -> list[ReplayCase]:
    """Up to `count` distinct variants of about the same cost, which differ in the largest input."""
    paths = list_argument_paths(case)
    if not paths:
        return []
    path = max(paths, key=lambda path: _estimate_size(get_value(case.steps, path)))
    variants = {case.serialize_steps(): case}
    for index in range(2 * count):
        variant = _perturb_value(case, path, index, rng)
        variants.setdefault(variant.serialize_steps(), variant._replace(origin="nearby"))
        if len(variants) > count:
            break
    return list(variants.values())[1:]


def reduce_case(case: ReplayCase, rng: Random) -> ReplayCase:
    """A small variant: a few elements of each long collection, and a part of each long text."""
    for _ in range(3):
        length = max(_list_lengths(case), default=0)
        if length > 2 * _SMALL_LENGTH:
            start = rng.randrange(length - _SMALL_LENGTH)
            case = select_elements(case, length, range(start, start + _SMALL_LENGTH))
    return map_arguments(case, lambda value: _reduce_argument(value, rng))._replace(origin="nearby")


def generate_smaller_cases(case: ReplayCase) -> Iterator[ReplayCase]:
    """Candidates for a smaller example of the same difference."""
    steps = dict(enumerate(case.steps))
    for index in range(len(steps) - 1):
        if not re.search(rf'"step": {index}\b', case.serialize_steps()):
            yield case._replace(steps=select_steps(steps, [i for i in steps if i != index]))
    for length in _list_lengths(case):
        for indexes in _list_subsets(length):
            yield select_elements(case, length, indexes)
    for path in _list_value_paths(case):
        value = get_value(case.steps, path)
        if text := get_text(value):
            tokens = _TOKEN.findall(text)
            parts = tokens if len(tokens) > 1 else text
            for indexes in _list_subsets(len(parts)):
                yield replace_value(
                    case, path, replace_text(value, "".join(parts[i] for i in indexes))
                )
        elif type(value) is int and value > 9:
            yield from (replace_value(case, path, n) for n in (1, 2, 9, value // 10, value // 2))


def _vary_case(case: ReplayCase, has_negatives: bool, rng: Random) -> Iterator[ReplayCase]:
    yield case
    for length in filter(None, _list_lengths(case)):
        indexes = list(range(length))
        yield select_elements(case, length, [])._replace(origin="empty")
        for selection in (
            *(indexes[:1], indexes[:2], indexes[1:], indexes[::-1]),
            *(rng.sample(indexes, length), rng.choices(indexes, k=length + 1), indexes * 2),
        ):
            yield select_elements(case, length, selection)
    argument_paths = list_argument_paths(case)
    element_paths = [path for path in _list_value_paths(case) if path not in argument_paths]
    element_paths = rng.sample(element_paths, min(len(element_paths), _MAX_VARIED_ELEMENTS))
    for path in (*argument_paths[-_MAX_VARIED_ELEMENTS:], *element_paths):
        for value, origin in _vary_value(get_value(case.steps, path), has_negatives, rng):
            yield replace_value(case, path, value)._replace(origin=origin)


def _vary_value(value: Any, has_negatives: bool, rng: Random) -> Iterator[tuple[Any, InputOrigin]]:
    nearby: list[Any] = []
    unfamiliar: list[Any] = [None]
    if (text := get_text(value)) is not None:
        yield replace_text(value, ""), "empty"
        nearby = [replace_text(value, variant) for variant in _vary_text(text, rng)]
        unfamiliar += [1, []]
    elif type(value) is bool:
        nearby = [not value]
    elif type(value) in (int, float):
        if type(value) is int:
            nearby = [0, 1, 2, value + 1, value - 1, value // 2, value * 2, rng.randrange(3, 30)]
        else:
            nearby = [0.0, value * 1e3, value / 1e3, value * rng.uniform(0.5, 2), rng.random()]
            unfamiliar += [math.nan, math.inf]
        nearby.append(-value or type(value)(-1))
        if not has_negatives:
            unfamiliar += [number for number in nearby if number < 0]
            nearby = [number for number in nearby if number >= 0]
        unfamiliar += ["x", 0.5 if type(value) is int else 1]
    elif isinstance(value, list):
        unfamiliar += [value[:-1], {"type": "tuple", "items": value}]
    elif isinstance(value, dict) and value["type"] in ("tuple", "dict"):
        unfamiliar.append({key: item[1:] if key != "type" else item for key, item in value.items()})
    yield from ((variant, "nearby") for variant in nearby)
    yield from ((variant, "unfamiliar") for variant in unfamiliar)


def _vary_text(text: str, rng: Random) -> list[str]:
    tokens = _TOKEN.findall(text) or [""]
    index = rng.randrange(len(tokens))
    before = "".join(tokens[:index])
    after = "".join(tokens[index + 1 :])
    return [
        *(text.swapcase(), f" {text}\n", text * 2, text[: len(text) // 2], text[:1]),
        *(before + after, after + tokens[index] + before, f"{before}{tokens[index]}É{after}"),
        before + rng.choice(tokens) + after,
        before + rng.choice("-.,;'\"\\\t") + tokens[index] + after,
        re.sub(r"\d", lambda _: str(rng.randrange(10)), text),
    ]


def _perturb_value(case: ReplayCase, path: ValuePath, index: int, rng: Random) -> ReplayCase:
    """Variant number `index` of the value at `path`. Later variants differ more."""
    value = get_value(case.steps, path)
    if (length := get_length(value) or 0) > 2 * _SMALL_LENGTH:
        removed = set(rng.sample(range(length), 1 + length // 50))
        return select_elements(case, length, [i for i in range(length) if i not in removed])
    if text := get_text(value):
        words = list(re.finditer(r"\d+" if index % 3 == 0 else r"[a-z]\w*", text))
        if words and index % 3 < 2:  # lengthen a number or a word, which most grammars allow
            end = rng.choice(words).end()
            text = text[:end] + text[end - 1] * (1 + index // 3 % 3) + text[end:]
        else:
            text += " " * (1 + index // 3)
        return replace_value(case, path, replace_text(value, text))
    if type(value) is int:
        step = (1 + index // 2) * max(1, abs(value) // 200)
        return replace_value(
            case, path, value + step if index % 2 or step >= value else value - step
        )
    if type(value) is float:
        return replace_value(case, path, value * rng.uniform(0.98, 1.02))
    child_paths = list(islice(walk_value_paths(value, path), 1, _MAX_WALKED_VALUES))
    sizes = [_estimate_size(get_value(case.steps, child)) for child in child_paths]
    return (
        _perturb_value(case, rng.choices(child_paths, sizes)[0], index, rng) if any(sizes) else case
    )


def _estimate_size(value: Any) -> float:
    """How much work a value is likely to cause. An integer may be a count."""
    if type(value) is int:
        return min(abs(value), 10**6) + 1
    if value is None or type(value) is bool:
        return 0
    if isinstance(value, dict) and not {"items", "values", "text"} & set(value):
        return 0
    return len(json.dumps(value))


def _reduce_argument(value: Any, rng: Random) -> Any:
    if type(value) is int and value > _SMALL_INTEGER:
        return rng.randrange(_SMALL_LENGTH, _SMALL_INTEGER)
    text = get_text(value)
    if text is None or len(text) <= _SMALL_TEXT_LENGTH:
        return value
    line_starts = [0, *(match.end() for match in re.finditer(r"\n(?=.)", text))]
    start = rng.choice([0, rng.choice(line_starts)])
    part = text[start : start + _SMALL_TEXT_LENGTH]
    return replace_text(value, part[: part.rfind("\n") + 1] or part)


def _list_value_paths(case: ReplayCase) -> list[ValuePath]:
    return [
        path
        for root in list_argument_paths(case)
        for path in islice(walk_value_paths(get_value(case.steps, root), root), _MAX_WALKED_VALUES)
    ]


def _list_lengths(case: ReplayCase) -> list[int]:
    lengths = {get_length(get_value(case.steps, path)) for path in _list_value_paths(case)}
    return sorted((length for length in lengths if length is not None), reverse=True)[:4]


def _list_subsets(length: int) -> Iterator[list[int]]:
    """For chunks of several sizes, each chunk alone and all but that chunk."""
    for size in sorted({math.ceil(length / parts) for parts in (2, 4, 8)} - {0}, reverse=True):
        for start in range(0, length, size):
            yield list(range(start, min(start + size, length)))
            yield [*range(start), *range(start + size, length)]

"""Feed mutated copies of the sample files to the parsers. Not part of the test suite.

A finding is any exception but GuardianError, a result that violates Measurement's invariants, or a
read that takes over a second. Each is saved in OUTPUT_DIRECTORY, for a test in test_hostile.py.

    uv run python tests/formats/fuzz.py OUTPUT_DIRECTORY [SECONDS] [SEED]
"""

import json
import math
import random
import re
import sys
import time
import traceback
from pathlib import Path

from guardian.formats import parse_results
from guardian.model.errors import GuardianError

VALUES = [
    None,
    True,
    0,
    -1,
    1e308,
    10**400,
    math.nan,
    "",
    "x",
    "1,234",
    [],
    {},
    [None],
    [[]],
    {"a": 1},
]
FRAGMENTS = [
    *("", " ", "\t", "\n", "\r", "\0", ",", ";", '"', ".", "-", "=", "[", "{", "(", ":", "/", "e"),
    *("NaN", "1e999", "1,234", "1.2.3", "9" * 400, "²", "٣", "µ", "İ", "\x1b[", "\\ud800"),
]


def mutate_value(rng, document):
    """The document with one value somewhere in it replaced or removed."""
    if not isinstance(document, dict | list) or not document or rng.random() < 0.1:
        return rng.choice(VALUES)
    key = rng.choice(list(document) if isinstance(document, dict) else range(len(document)))
    if rng.random() < 0.05:
        del document[key]
    else:
        document[key] = mutate_value(rng, document[key])
    return document


def mutate_file(rng, path):
    text = path.read_text()
    if path.suffix == ".json" and rng.random() < 0.8:
        return json.dumps(mutate_value(rng, json.loads(text)))
    parts = re.split(rng.choice([r"(\W)", r"(?<=\n)"]), text)
    for _ in range(rng.randint(1, 4)):
        index = rng.randrange(len(parts))
        fragment = rng.choice([rng.choice(FRAGMENTS), rng.choice(parts), parts[index]])
        repeats = 50_000 // (len(fragment) + 1) if rng.random() < 0.03 else 1
        parts[index] = fragment * repeats
    return "".join(parts[: rng.randrange(len(parts)) + 1] if rng.random() < 0.1 else parts)


def check_input(data, name):
    start_time = time.process_time()
    try:
        result_sets = parse_results(data, name).result_sets
    except GuardianError as error:
        assert name in str(error), "the message does not name the file"
        result_sets = []
    assert time.process_time() - start_time < 1, "slow"
    for result_set in result_sets:
        assert len({m.name for m in result_set.measurements}) == len(result_set.measurements)
        for measurement in result_set.measurements:
            assert bool(measurement.samples) == (measurement.status == "ok")
            assert all(
                type(sample) is float and math.isfinite(sample) for sample in measurement.samples
            )
            measurement.name.encode()


def main(output_directory, seconds="60", seed="0"):
    rng = random.Random(seed)
    findings = set()
    count = 0
    files = sorted(
        p for p in (Path(__file__).parent / "data").rglob("*.*") if p.name != "README.md"
    )
    while time.process_time() < float(seconds):
        path = rng.choice(files)
        count += 1
        data = mutate_file(rng, path).encode()
        try:
            check_input(data, path.name)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (finding := (path.name, frame.filename, frame.lineno)) not in findings:
                findings.add(finding)
                saved = Path(output_directory) / f"{len(findings)}-{path.name}"
                saved.write_bytes(data)
                print(f"{saved}: {error!r:.100} in {frame.name}", flush=True)
    print(f"{len(findings)} findings in {count:,} inputs")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

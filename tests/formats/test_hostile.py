"""Input past the limits, and extreme input. A finding of fuzz.py belongs here."""

import gzip
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from guardian.formats import limits
from guardian.model.errors import GuardianError


def write_sparse_file(path):
    with path.open("wb") as file:
        file.truncate(50 * limits.MAX_BYTES)


OVERSIZED = {
    "size": (write_sparse_file, "256 MB"),
    "endless": (lambda path: path.symlink_to("/dev/zero"), "256 MB"),
    "packed": (lambda path: path.write_bytes(gzip.compress(bytes(10**7), 1) * 300), "256 MB"),
    "nesting": (lambda path: path.write_text('{"a":' * 100_000), "200 levels"),
    "values": (lambda path: path.write_text('{"a":[' + "[]," * 6_000_000), "10,000,000 values"),
    "lines": (lambda path: path.write_text("a\n" * 10_000_001), "10,000,000 values or lines"),
    "product": (
        lambda path: path.write_text(
            str({"commit_hash": "a", "results": {"a": {"params": [["1", "2"]] * 40}}}).replace(
                "'", '"'
            )
        ),
        "200,000 metrics",
    ),
}
LOAD_EACH_FILE = """
import sys
from pathlib import Path
from guardian import GuardianError, formats

for name in sys.argv[1:]:
    try:
        formats.load_results(Path(name))
    except GuardianError as error:
        print(error)
"""


def test_input_past_a_limit_is_refused_within_resource_limits():
    def limit_resources():
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))

    for name, (write, _) in OVERSIZED.items():
        write(Path(name))
    argv = [sys.executable, "-c", LOAD_EACH_FILE, *OVERSIZED]
    process = subprocess.run(
        argv, capture_output=True, text=True, preexec_fn=limit_resources, check=True
    )
    messages = process.stdout.splitlines()
    for message, (name, (_, limit)) in zip(messages, OVERSIZED.items(), strict=True):
        assert message.startswith(name)
        assert f"limit of {limit}" in message


@pytest.mark.parametrize(
    "content",
    [
        {"a": 1, "b": 2, "c": {"d": 3, "e": 4}},
        "METRIC a=1 b=2 c=3 d=4",
        "name,value\na,1\nb,2\nc,3\nd,4\n",
        "test a ... bench: 1 ns/iter (+/- 0)\n" * 4,
    ],
)
def test_the_limit_on_metrics_holds_for_each_kind_of_reader(parse, monkeypatch, content):
    monkeypatch.setattr(limits, "MAX_METRICS", 3)
    with pytest.raises(GuardianError, match="limit of 3 metrics"):
        parse(content)


@pytest.mark.parametrize("character", "-=1 ")
def test_a_long_line_is_not_searched_in_quadratic_time(parse, character):
    # A quadratic search would not finish: the line has 4e10 pairs of offsets.
    with pytest.raises(GuardianError, match="no benchmark results"):
        parse("a" + character * 200_000 + "a")


def test_nesting_is_read_up_to_its_limit(parse_values):
    depth = limits.MAX_NESTING
    assert parse_values('{"a":' * depth + "1" + "}" * depth) == {".".join("a" * depth): 1}


def test_an_integer_beyond_any_float_is_not_finite(parse_values):
    assert parse_values({"a": 10**400, "b": 1}) == {"a": "not finite", "b": 1}

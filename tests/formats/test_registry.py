"""Recognising content however it was saved, refusing the rest, and walking directorys."""

import gzip
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import guardian
from guardian import formats
from guardian.formats import known

SAMPLE_PATHS = sorted(
    p for p in (Path(__file__).parent / "data").glob("*.*") if p.name != "README.md"
)


def add_line_prefix(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(True)).encode()


VARIANTS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "code fence": lambda text: f"```text\n{text}\n```\n".encode(),
    "colour": add_line_prefix("\x1b[0;1m"),
    "GitHub": add_line_prefix("2025-03-01T10:00:00.1234567Z "),
    "gh run view": add_line_prefix("bench\tRun it\t2025-03-01T10:00:00.1234567Z "),
    "GitLab": add_line_prefix("2025-03-01T10:00:00.123456Z 01O "),
    "Jenkins": add_line_prefix("[2025-03-01T10:00:00.123Z] "),
    "Docker": add_line_prefix("#8 12.34 "),
    "Compose": add_line_prefix("bench-1  | "),
}


@pytest.mark.parametrize("path", SAMPLE_PATHS, ids=lambda path: path.name)
def test_a_file_reads_the_same_however_it_was_saved(parse, path):
    def list_runs(parsed):
        return [run._replace(measurements=list(run.measurements)) for run in parsed.result_sets]

    clean = list_runs(formats.load_results(path))
    for variant_name, save in VARIANTS.items():
        assert list_runs(parse(save(path.read_text()), path.name)) == clean, variant_name


def test_every_format_has_a_sample(data_directory):
    assert {
        formats.load_results(path).format.name for path in [*SAMPLE_PATHS, data_directory / "asv"]
    } == set(known.FORMAT_NAMES)


@pytest.mark.parametrize("name", ["hyperfine.json", "google.json", "jmh.json", "mitata.json"])
def test_a_tools_json_is_found_among_other_output(data_directory, parse_values, read_sample, name):
    assert parse_values(
        f"Building...\n{(data_directory / name).read_text()}\nDone in 3 s\n"
    ) == read_sample(name)


def test_a_log_may_start_like_json(parse_values):
    assert parse_values('{"level": "info"}\n[1/2] process\nMETRIC a=1\n') == {"a": 1}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Hello, world\nrows, 3\n",
        "Benchmark 3 100 items\n",
        "[INFO] epoch 1, loss 0.3\n[INFO] epoch 2, loss 0.2\n",
        "real\t0m1.2s\nuser\t0m1.1s\n",
        "1,2,3\n4,5,6\n",
        "42\n",
        "[1, 2, 3]",
        '[{"id": 1, "title": "a"}]',
        '{"name": "app", "version": "1.0", "scripts": {"coverage": "c8"}, "revision": 3}',
        "test a ... ok\ntest b ... FAILED\ntime: 3 s\n",
        bytes(range(256)),
    ],
)
def test_other_output_is_never_guessed_at(parse, text):
    with pytest.raises(formats.UnknownFormatError, match=r"^results "):
        parse(text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1,\n "b": ', "line 2 column 6: malformed JSON"),
        (
            {"machine_info": {}, "benchmarks": [{"name": "a", "stats": {}}]},
            "`benchmarks.0.stats.median` is missing",
        ),
        ({"results": [{"command": "a", "mean": "x"}]}, "`results.0.mean` should be a valid number"),
        ({"commit_hash": "a", "results": {"time_a": "x"}}, "`results.time_a` should hold a number"),
        ({"machine_info": {}, "benchmarks": []}, "pytest-benchmark output without a single"),
        ('{"Action":"run","Test":"BenchmarkA"}\n{"Action":"out', "line 2: expected a whole"),
        ("<Run><BenchmarkResults name='a'>", "malformed XML"),
        (gzip.compress(b"METRIC a=1")[:-9], "corrupt gzip"),
    ],
)
def test_a_malformed_file_is_refused_with_its_location(parse, content, message):
    with pytest.raises(guardian.GuardianError, match=f"^results.*{message}") as caught:
        parse(content)
    assert not isinstance(caught.value, formats.UnknownFormatError)


def test_walk_distinguishes_results_from_unreadable_and_other_files(data_directory, tmp_path):
    shutil.copytree(data_directory / "asv", "all/asv")
    for run in ("one", "two"):
        shutil.copytree(data_directory / "criterion", f"all/{run}/criterion")
    files = {"a.txt": "METRIC a=1", "cut.json": '{"a": 1', "empty.json": "", "notes.md": "Hello"}
    for name, text in files.items():
        (tmp_path / "all" / name).write_text(text)
    (tmp_path / "all/loop").symlink_to(tmp_path / "all")
    assert [
        (str(path), type(actual).__name__) for path, actual in formats.walk_results(Path("all"))
    ] == [
        ("all/a.txt", "ParsedFile"),
        ("all/asv", "ParsedFile"),
        ("all/cut.json", "MalformedJsonError"),
        ("all/empty.json", "GuardianError"),
        ("all/notes.md", "UnknownFormatError"),
        ("all/one/criterion", "ParsedFile"),
        ("all/two/criterion", "ParsedFile"),
    ]


@pytest.mark.parametrize("archive_format", ["zip", "tar", "gztar", "bztar", "xztar", "zstdtar"])
def test_an_archive_is_refused_with_advice_to_unpack_it(data_directory, archive_format):
    path = shutil.make_archive("results", archive_format, data_directory / "criterion")
    with pytest.raises(guardian.GuardianError, match=r"is an archive .* Unpack it"):
        guardian.read(path)


def test_only_the_reader_in_use_is_imported():
    code = "from guardian.formats import parse_results as p; p(b'METRIC a=1', 'a'); import sys"
    process = subprocess.run(
        [sys.executable, "-c", f"{code}; print(*sys.modules)"], capture_output=True
    )
    assert b"parsers.metric_lines" in process.stdout
    assert b"parsers.jmh" not in process.stdout

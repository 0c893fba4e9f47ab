"""Small programs in four languages whose work is a count of equal units, and busy neighbours.

Each program has three functions, which `layout_seed` puts in another order under another comment.
"""

import os
import random
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

PYTHON = os.path.realpath(sys.executable)


class Language(NamedTuple):
    suffix: str
    comment: str
    header: str
    functions: tuple[str, ...]
    main: str
    build: tuple[str, ...] = ()
    interpreter: tuple[str, ...] = ()


LANGUAGES = {
    "python": Language(
        ".py",
        "#",
        "import sys",
        (
            "def split(n):\n    return [str(n * k % 977) for k in range(120)]",
            "def count(words):\n    seen = {}\n    for word in words:\n"
            "        seen[word[-1]] = seen.get(word[-1], 0) + len(word)\n    return seen",
            "def render(seen):\n    return ','.join(f'{k}={v}' for k, v in sorted(seen.items()))",
        ),
        "for n in range(int(sys.argv[1])):\n    render(count(split(n % 50 + 1)))",
        interpreter=(PYTHON, "-S"),
    ),
    "node": Language(
        ".js",
        "//",
        "",
        (
            "function split(n) { return Array.from({length: 120}, (_, k) => `${n * k % 977}`) }",
            "function count(words) { const seen = new Map(); for (const w of words) "
            "seen.set(w.at(-1), (seen.get(w.at(-1)) ?? 0) + w.length); return seen }",
            "function render(seen) { return JSON.stringify([...seen].sort()) }",
        ),
        "let size = 0\nfor (let n = 0; n < +process.argv[2]; n++) "
        "size += render(count(split(n % 50 + 1))).length",
        interpreter=("node",),
    ),
    "go": Language(
        ".go",
        "//",
        'package main\nimport ("hash/crc32"; "os"; "slices"; "strconv")',
        (
            "//go:noinline\nfunc fill(v []int, n int) { for k := range v { v[k] = n * k % 977 } }",
            "//go:noinline\nfunc order(v []int) { slices.Sort(v) }",
            "//go:noinline\nfunc render(b []byte, v []int) []byte { for _, x := range v "
            "{ b = strconv.AppendInt(b, int64(x), 10) }; return b }",
        ),
        "func main() { count, _ := strconv.Atoi(os.Args[1]); v := make([]int, 300); var b []byte\n"
        "for n := range count { fill(v, n%50+1); order(v); b = render(b[:0], v)\n"
        "crc32.ChecksumIEEE(b) } }",
        build=("go", "build", "-o"),
    ),
    "c": Language(
        ".c",
        "//",
        "#include <stdlib.h>\n#define N 300\n#define F __attribute__((noinline))\n"
        "int v[N]; volatile unsigned sink;",
        (
            "F void fill(int n) { for (int k = 0; k < N; k++) v[k] = n * k % 977; }",
            "F void order(void) { for (int i = 1; i < N; i++) { int x = v[i], j = i; "
            "for (; j && v[j - 1] > x; j--) v[j] = v[j - 1]; v[j] = x; } }",
            "F void hash(void) { unsigned h = 0; "
            "for (int k = 0; k < N; k++) h = h * 31 + v[k]; sink = h; }",
        ),
        "int main(int c, char **a) { for (int n = atoi(a[1]); n--;) "
        "{ fill(n % 50 + 1); order(); hash(); } }",
        build=("cc", "-O2", "-o"),
    ),
}

# Bursts of computing and copying, as from a build that shares the machine.
NEIGHBOUR = """
import random, time
while True:
    end = time.monotonic() + random.expovariate(1 / 0.7)
    while time.monotonic() < end:
        bytes(20_000_000).upper()
    time.sleep(random.expovariate(1 / 0.7))
"""


@contextmanager
def run_neighbours(is_busy):
    """If `is_busy`, one process a core that works half of the time."""
    count = os.process_cpu_count() if is_busy else 0
    processes = [subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def build_program(name, directory, layout_seed=0):
    """The command, to which the count of units is added."""
    language = LANGUAGES[name]
    functions = list(language.functions)
    if layout_seed:
        random.Random(layout_seed).shuffle(functions)
    comment = f"{language.comment} {'x' * (layout_seed % 97)}"
    source = Path(directory, f"{name}{layout_seed:04}{language.suffix}").resolve()
    source.write_text("\n".join([language.header, comment, *functions, language.main, ""]))
    if not language.build:
        return [*language.interpreter, str(source)]
    subprocess.run([*language.build, source.with_suffix(""), source], check=True)
    return [str(source.with_suffix(""))]


def time_launch(argv, repeat_count=5):
    """The median wall time of a launch that runs alone."""
    durations = []
    for _ in range(repeat_count):
        started = time.perf_counter()
        subprocess.run(list(map(str, argv)), check=True, capture_output=True)
        durations.append(time.perf_counter() - started)
    return median(durations)


def find_unit_count(command, seconds):
    """The count of units for a launch of about `seconds`."""
    count = 1000
    for _ in range(4):
        count = round(count * seconds / time_launch([*command, count], 1))
    return count

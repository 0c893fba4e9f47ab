"""Regressions that execute the same instructions: a larger working set, and unpredictable branches.

Both sides are one C program for x86 with another argument. Callgrind counts their instructions.

    uv run python benchmarks/hardware_effects.py [--verdicts 40]
"""

import argparse
import os
import re
import subprocess
import tempfile
from pathlib import Path
from statistics import mean, median

from resolution import run_ab

SOURCE = """
#include <stdlib.h>
static unsigned table[1 << 18];
int main(int count, char **arguments) {
  unsigned index_mask = atoi(arguments[1]) - 1, branch_mask = atoi(arguments[2]);
  unsigned state = 1, sum = 0;
  for (unsigned n = 0; n < 1 << 18; n++) table[n] = n * 2654435761u >> 8;
  for (int n = atoi(arguments[3]); n--;) {
    state = state * 1664525 + 1013904223;
    sum += table[(state >> 8 ^ sum) & index_mask];
    __asm__ volatile("test %0, %0; jz 1f; nop; jmp 2f; 1: nop; nop; 2:"
                     : : "r"(state >> 24 & branch_mask) : "cc");
  }
  return sum == 1;
}
"""
CASES = {"cache": ((4096, 0), (16384, 0)), "branch": ((4096, 0), (4096, 128))}
STEP_COUNT = 50_000_000


def count_instructions(arguments):
    tool = ["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null"]
    argv = [*tool, "./program", *map(str, arguments), str(STEP_COUNT // 10)]
    output = subprocess.run(argv, capture_output=True, text=True).stderr
    return int(re.search(r"Collected : (\d+)", output)[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--verdicts", type=int, default=40)
    verdict_count = parser.parse_args().verdicts
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        Path("program.c").write_text(SOURCE)
        subprocess.run(["cc", "-O1", "-o", "program", "program.c"], check=True)
        for name, sides in CASES.items():
            before, after = map(count_instructions, sides)
            commands = [["./program", *arguments, STEP_COUNT] for arguments in sides]
            results = [run_ab(*commands, "--threshold=1") for _ in range(verdict_count)]
            caught_count = sum(result["verdict"] == "regressed" for result in results)
            print(
                f"{name}: instructions {after / before - 1:+.2%}, "
                f"time {median(r['change_percent'] for r in results):+.1f}%, caught "
                f"{caught_count} of {verdict_count} in {mean(r['seconds'] for r in results):.1f} s"
            )


if __name__ == "__main__":
    main()

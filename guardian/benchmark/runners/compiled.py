"""What the runners of compiled suites share. These start in milliseconds."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from guardian.benchmark.observation import Observation, SampleRequest, Worker
from guardian.benchmark.runners.launch_worker import (
    LaunchWorker,
    launch_sample,
    read_written_results,
    restore_afterwards,
)
from guardian.benchmark.runners.protocol import Invocation, Runner, RunnerContext, WorkerSlot
from guardian.execution.checkout import Checkout
from guardian.execution.file_snapshot import remove_path
from guardian.execution.process import ProcessResult
from guardian.formats import ParsedFile

# A build tool runs this script in place of each program that it has built. So the tool itself
# reads the user's flags, and says how each program is to be launched.
EXEC_WRAPPER_SCRIPT = (
    'output=$(mktemp -d "$GUARDIAN_BUILT/XXXXXX") && cp "$0" "$output/program" && '
    'env -0 > "$output/environment" && '
    'printf "%s\\0" "$(pwd -P)" "${0##*/}" "$@" > "$output/launch"'
)
_WRAPPER_VARIABLES = {"GUARDIAN_BUILT", "PWD", "OLDPWD", "SHLVL", "_"}
_BUILD_OUTPUT_DIRECTORY = ".guardian-built"


class BuiltProgram(NamedTuple):
    """A benchmark program, with the directory, variables and arguments that its tool gives it."""

    argv: Sequence[str]
    directory: str = "."
    variables: Mapping[str, str] = {}
    arguments: Sequence[str] = ()
    file: Path | None = None

    def build_invocation(self, arguments: Sequence[str]) -> Invocation:
        return Invocation([*self.argv, *arguments], self.variables, self.directory)

    def read_output(self, checkout: Checkout, arguments: Sequence[str]) -> str:
        """What a launch that is no sample prints. It must succeed."""
        with restore_afterwards(checkout):
            result = checkout.run([*self.argv, *arguments], cwd=self.directory, env=self.variables)
        return result.require_success().stdout.decode(errors="replace")


class CompiledRunner(Runner):
    """Builds each side once. A sample launches a program for a single benchmark."""

    def start_worker(
        self, slot: WorkerSlot, benchmarks: Sequence[str], variables: Mapping[str, str]
    ) -> Worker:
        return LaunchWorker(partial(self.take_sample, slot))

    def take_sample(self, slot: WorkerSlot, benchmark: str, request: SampleRequest) -> Observation:
        raise NotImplementedError


def build_programs(
    context: RunnerContext, checkout: Checkout, command: Sequence[str]
) -> list[BuiltProgram]:
    """Run a build that hands its programs to EXEC_WRAPPER_SCRIPT. It may download, like `setup`."""
    directory, mounted_directory = context.create_read_only_directory(checkout)
    output_directory = checkout.root / _BUILD_OUTPUT_DIRECTORY
    output_directory.mkdir()
    programs = []
    try:
        variables = {"GUARDIAN_BUILT": str(checkout.mount_path / _BUILD_OUTPUT_DIRECTORY)}
        checkout.run(command, "setup", cwd=context.suite.directory, env=variables).require_success()
        launches = sorted((path.read_bytes(), path) for path in output_directory.glob("*/launch"))
        for index, (launch, path) in enumerate(launches):
            cwd, name, *arguments = os.fsdecode(launch).split("\0")[:-1]
            file = shutil.move(path.with_name("program"), directory / f"{index}-{name}")
            argv = [str(mounted_directory / f"{index}-{name}")]
            variables = _read_added_variables(path.with_name("environment"), checkout)
            programs.append(BuiltProgram(argv, cwd, variables, arguments, Path(file)))
    finally:
        remove_path(output_directory)
        checkout.file_snapshot.update_snapshot()
    return programs


def _read_added_variables(file: Path, checkout: Checkout) -> dict[str, str]:
    """What the command and its tool set for a program, as with `env X=1` or Cargo's `[env]`."""
    inherited = checkout.build_environment("setup")
    entries = (entry.partition("=") for entry in os.fsdecode(file.read_bytes()).split("\0")[:-1])
    return {
        name: value
        for name, _, value in entries
        if inherited.get(name) != value and name not in _WRAPPER_VARIABLES
    }


def launch_with_results(
    slot: WorkerSlot, invocation: Invocation, request: SampleRequest, relative_path: str
) -> tuple[ProcessResult, ParsedFile | None]:
    """A sample that must succeed, and what it wrote at that path of the checkout, if anything."""
    with restore_afterwards(slot.checkout):
        result = launch_sample(slot, invocation, request).require_success()
        path = slot.checkout.root / relative_path
        is_written = path.exists() and (path.is_dir() or path.stat().st_size)
        return result, read_written_results(slot.checkout, relative_path) if is_written else None


def build_exact_pattern(name: str) -> str:
    """A pattern for this name alone, in the dialects of Go, Rust, POSIX and C++ alike."""
    return "^" + re.sub(r"[\\.+*?()|\[{^$]", r"\\\g<0>", name) + "$"

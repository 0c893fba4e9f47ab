"""Go: test binaries are built once, and each sample launches one for a single benchmark."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from guardian.benchmark.detection.project_files import (
    ProjectFiles,
    SuiteProposal,
)
from guardian.benchmark.observation import Observation, SampleRequest
from guardian.benchmark.runners.compiled import (
    EXEC_WRAPPER_SCRIPT,
    BuiltProgram,
    CompiledRunner,
    build_exact_pattern,
    build_programs,
)
from guardian.benchmark.runners.launch_worker import launch_sample, restore_afterwards
from guardian.benchmark.runners.protocol import Invocation, RunnerContext, WorkerSlot
from guardian.execution.checkout import Checkout
from guardian.execution.toolchains import build_go_test_command
from guardian.formats.parsers import go
from guardian.model.errors import BenchmarkError, GuardianError

# With -v, a benchmark's name stands alone before its results, which add the number of processors.
# Either may follow output that has no newline.
_LINE = re.compile(r"(Benchmark\S*)(?:$|[ \t]+(\d+)\t.*$)", re.M)
_UNKNOWN_CALL_SECONDS = 0.01  # for a benchmark that suppresses ns/op
_LISTING_BENCHTIME = "2ms"
_DEPENDENT_COST_RATIO = 3  # between a call after the benchmark's predecessors and a call alone


class _GoBenchmark(NamedTuple):
    """`title` is what a filter matches. `-cpu` gives it several `result_names`."""

    package: BuiltProgram
    import_path: str
    title: str
    result_names: list[str]

    def build_arguments(
        self, benchtime: str, scope: int | None = None, run_count: int = 1
    ) -> list[str]:
        """`scope` is how many levels of `title` to select. With fewer, siblings run too."""
        levels = self.title.split("/")[:scope]
        pattern = "/".join(map(build_exact_pattern, levels)) or _get_flag(self.package, "bench")
        benchtime = _get_flag(self.package, "benchtime") or benchtime
        return _build_arguments(self.package, pattern or ".", benchtime, run_count)

    def parse_call_seconds(self, output: str) -> float:
        """0 if `output` has no result of this benchmark."""
        lines = (
            line for line in _LINE.finditer(output) if line[2] and line[1] in self.result_names
        )
        return next((_get_call_seconds(line[0]) for line in lines), 0)


class GoRunner(CompiledRunner):
    """Both sides run the same number of iterations, over which B/op spreads one-off costs."""

    def __init__(self, context: RunnerContext) -> None:
        self.context = context
        command = build_go_test_command(context.suite.command, f"sh -c '{EXEC_WRAPPER_SCRIPT}'")
        if command is None:
            raise GuardianError(
                'The runner "go" needs a command such as ["go", "test", "-bench", ".", "./..."]. '
                "Correct `command`."
            )
        self._build_command = command
        self._benchmarks: dict[str, dict[str, _GoBenchmark]] = {}  # by commit, then by name
        self._scopes: dict[str, int | None] = {}  # by name, and the same for both sides

    @classmethod
    def detect_suites(cls, project: ProjectFiles) -> Iterator[SuiteProposal]:
        """One suite for each module, because `./...` does not enter nested modules."""
        files = project.find_files(r".*_test\.go", r"^func Benchmark\w*\(")
        for module, module_files in project.group_by_manifest(files, "go.mod").items():
            if project.has_file(module / "go.mod"):
                yield SuiteProposal(
                    name="go",
                    description="Go benchmarks",
                    runner="go",
                    command=["go", "test", "-bench", ".", "-benchmem", "./..."],
                    harness=list(map(str, module_files)),
                    directory=module,
                    check=["go", "test", "./..."],
                    command_pattern=r"\bgo test\b.* -bench\b",
                )

    def list_benchmarks(self, checkout: Checkout) -> list[str]:
        benchmarks = self._benchmarks[checkout.commit] = {}
        for package in build_programs(self.context, checkout, self._build_command):
            # A user's `-benchtime 5x` may be all that a benchmark tolerates.
            benchtime = "1x" if _get_flag(package, "benchtime") else _LISTING_BENCHTIME
            arguments = _build_arguments(package, _get_flag(package, "bench") or ".", benchtime)
            listing = package.read_output(checkout, arguments)
            import_path = next(iter(re.findall(r"^pkg: (.*)", listing, re.M)), "")
            for index, (title, result_names) in enumerate(_parse_listing(listing).items()):
                name = go.format_benchmark_name(import_path, result_names[0])
                benchmarks[name] = _GoBenchmark(package, import_path, title, result_names)
                is_selected = self.context.question.selects_benchmark(self.context.prefix + name)
                if index and is_selected and name not in self._scopes:
                    self._scopes[name] = _find_scope(checkout, benchmarks[name], benchtime, listing)
        return list(benchmarks)

    def take_sample(self, slot: WorkerSlot, benchmark: str, request: SampleRequest) -> Observation:
        listed = self._benchmarks[slot.checkout.commit][benchmark]
        iterations = request.iterations
        # b.Loop times a process's first call, so only a second run is free of one-off costs.
        run_count = 2 if request.has_costly_first_call else 1
        scope = self._scopes.get(benchmark)
        # One number of iterations cannot suit siblings of different costs.
        benchtime = f"{iterations}x" if scope is None else f"{request.seconds}s"
        invocation = listed.package.build_invocation(
            listed.build_arguments(benchtime, scope, run_count)
        )
        with restore_afterwards(slot.checkout):
            result = launch_sample(slot, invocation, request)
        output = result.require_success().stdout.decode(errors="replace")
        lines = [line for line in _LINE.finditer(output) if line[2]]
        if request.cpu is not None and not _get_flag(listed.package, "cpu"):
            renames = {listed.title: listed.result_names[0]}  # on one core the name has no suffix
        else:
            renames = {}
        renames = {name: name for name in listed.result_names} | renames
        lines = [line for line in lines if line[1] in renames]
        last_lines = {line[1]: line for line in lines}
        is_repeated = len(lines) > run_count * len(last_lines)
        lines = list(last_lines.values())
        texts = [renames[line[1]] + line[0].removeprefix(line[1]) for line in lines]
        units = re.findall(r"^Unit .*", output, re.M)
        measurements = go.parse_measurements("\n".join([*units, *texts]), listed.import_path)
        if is_repeated:
            status = "printed more than once"
            measurements = [m._replace(samples=(), status=status) for m in measurements]
        follows_request = scope is None and not _get_flag(listed.package, "benchtime")
        return Observation(
            measurements,
            usage=result.usage,
            iterations=iterations if follows_request else None,
            timed_seconds=sum(int(line[2]) * _get_call_seconds(line[0]) for line in lines),
            elapsed_seconds=result.wall_s,
        )

    def get_profile_invocation(
        self, checkout: Checkout, benchmark: str, seconds: float
    ) -> Invocation:
        listed = self._benchmarks[checkout.commit][benchmark]
        benchtime = f"{seconds}s" if seconds else "1x"
        return listed.package.build_invocation(
            listed.build_arguments(benchtime, self._scopes.get(benchmark))
        )


def _find_scope(
    checkout: Checkout, benchmark: _GoBenchmark, benchtime: str, listing: str
) -> int | None:
    """None if the benchmark works alone. Otherwise the scope that includes the siblings it needs.

    One that reads what a sibling built fails alone, skips, or does far less work.
    """

    def measure_call(scope: int | None) -> float:
        arguments = benchmark.build_arguments(benchtime, scope)
        try:
            return benchmark.parse_call_seconds(benchmark.package.read_output(checkout, arguments))
        except BenchmarkError:
            return 0

    limit = measure_call(None) * _DEPENDENT_COST_RATIO
    if benchmark.parse_call_seconds(listing) <= limit:
        return None
    # Load only lengthens a call, so the difference must appear every time.
    for scope in reversed(range(benchmark.title.count("/") + 1)):
        if all(measure_call(scope) > limit for _ in range(2)):
            return scope
    return None


def _get_flag(package: BuiltProgram, name: str) -> str | None:
    prefix = f"-test.{name}="
    values = [a.removeprefix(prefix) for a in package.arguments if a.startswith(prefix)]
    return values[-1] if values else None


def _build_arguments(
    package: BuiltProgram, pattern: str, benchtime: str, run_count: int = 1
) -> list[str]:
    flags = {"run": "^$", "bench": pattern, "benchtime": benchtime, "count": run_count, "v": "true"}
    others = [a for a in package.arguments if a.split("=")[0].removeprefix("-test.") not in flags]
    return [*(f"-test.{name}={value}" for name, value in flags.items()), *others]


def _parse_listing(listing: str) -> dict[str, list[str]]:
    """The names on each benchmark's result lines, by its title."""
    result_names: dict[str, list[str]] = {}
    title = ""
    for line in _LINE.finditer(listing):
        if not line[2]:
            title = line[1]
            continue
        bare_name = re.sub(r"-\d+$", "", line[1])
        key = title if title in (line[1], bare_name) else bare_name
        result_names.setdefault(key, []).append(line[1])
    return result_names


def _get_call_seconds(result_line: str) -> float:
    figure = re.search(r"([\d.]+) ns/op", result_line)
    return float(figure[1]) / 1e9 if figure else _UNKNOWN_CALL_SECONDS

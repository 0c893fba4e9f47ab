"""`profile`: where the benchmarks of one revision spend their time."""

from collections.abc import Iterator, Sequence
from os import PathLike

import polars as pl

from guardian.benchmark.evaluator import Question
from guardian.benchmark.profilers.protocol import ProfileUnavailableError
from guardian.benchmark.profilers.recorder import ProfileRecorder
from guardian.benchmark.profilers.summary import BenchmarkProfile, profile_benchmark
from guardian.benchmark.profilers.targets import ProfileTarget, create_runner, select_suite_profiler
from guardian.benchmark.session import BenchmarkSession
from guardian.config.loader import CONFIG_FILE_NAME, parse_config
from guardian.execution.git import Repository
from guardian.lake.run_writer import LakeLocation, RunWriter
from guardian.model.errors import BenchmarkError, GuardianError
from guardian.model.machine import get_local_machine_name
from guardian.model.progress import ProgressCallback, ProgressEvent, ignore_progress
from guardian.model.record import Record
from guardian.model.run import Attempt, Run

MAX_BENCHMARKS = 20


class ProfileReport(Record):
    """Stored as `detail["profile"]`. `notes` say which benchmarks were not profiled, and why."""

    run_id: str
    commit: str
    benchmarks: tuple[BenchmarkProfile, ...]
    notes: tuple[str, ...]


def profile_revision(
    revision: str | None = None,
    metric_patterns: Sequence[str] = (),
    *,
    repository: str | PathLike[str] | None = None,
    lake: LakeLocation = None,
    progress: ProgressCallback = ignore_progress,
) -> ProfileReport:
    """Profile `revision`, by default the working tree, under its own guardian.toml.

    Raises GuardianError unless at least one benchmark could be profiled.
    """
    git = Repository.discover(repository)
    commit = git.resolve_commit(revision) if revision else git.snapshot_working_tree()
    subject = revision or "the working tree"
    if (content := git.read_file(commit, CONFIG_FILE_NAME)) is None:
        raise GuardianError(f"There is no {CONFIG_FILE_NAME} in {subject}. Run `guardian init`.")
    config = parse_config(content)
    config.require_suites()
    writer = RunWriter(lake)
    machine = get_local_machine_name()
    run = Run(kind="profile", title=f"Profile of {subject}", commit=commit, machine=machine)
    hidden_directories = writer.lake.list_local_directories() if writer.lake else []
    profiles: list[tuple[BenchmarkProfile, pl.DataFrame]] = []
    notes: list[str] = []
    with (
        BenchmarkSession(git, config, commit, hidden_directories, progress) as session,
        writer.store_failure(run),
    ):
        question = Question(config.policy, metric_patterns=metric_patterns)
        targets = list(_list_targets(session, commit, question, notes))
        for name, target, recorder in targets[:MAX_BENCHMARKS]:
            progress(ProgressEvent("profile", f"Profiling {name}"))
            try:
                profiles.append(profile_benchmark(recorder, target, name))
            except (ProfileUnavailableError, BenchmarkError) as error:
                notes.append(f"No profile of {name}: {str(error).rstrip('.')}.")
        if not profiles:
            patterns = ", ".join(map(repr, metric_patterns))
            no_match = f"No benchmark matches {patterns}. Use `*` for a part of a name."
            default = (
                no_match if patterns else "The suite lists no benchmark. Run `guardian doctor`."
            )
            raise GuardianError("\n".join(notes) or default)
    if len(targets) > MAX_BENCHMARKS:
        notes.append(
            f"Profiled the first {MAX_BENCHMARKS} of {len(targets):,}. Choose with --filter."
        )
    summaries = tuple(summary for summary, _ in profiles)
    report = ProfileReport(run_id=run.run_id, commit=commit, benchmarks=summaries, notes=notes)
    attempt = Attempt(run_id=run.run_id, number=0, role="profile", commit=commit, machine=machine)
    writer.add_attempt(attempt, profiles=pl.concat(stacks for _, stacks in profiles))
    run = writer.store_run(run.model_copy(update={"detail": {"profile": report.to_dict()}}))
    return ProfileReport.model_validate(run.detail["profile"])


def _list_targets(
    session: BenchmarkSession, commit: str, question: Question, notes: list[str]
) -> Iterator[tuple[str, ProfileTarget, ProfileRecorder]]:
    """Each selected benchmark, by name. A suite that no profiler fits adds to `notes`."""
    for suite_name, suite in session.config.suites.items():
        prefix = suite_name and f"{suite_name}/"
        if not question.may_select_prefix(prefix):
            continue
        command_name = prefix + " ".join(suite.command)
        if not (profiler := select_suite_profiler(session, suite_name)):
            languages = "Python, Node.js, Go, C, C++ or Rust"
            notes.append(f"No profile of {command_name}: the project has no {languages} code.")
            continue
        checkout = session.get_checkout(commit, suite_name)
        runner = create_runner(session, suite_name)
        recorder = ProfileRecorder(runner, checkout, profiler)
        for benchmark in runner.list_benchmarks(checkout):
            # A whole command is one benchmark, whatever metrics it reports.
            if not benchmark or question.selects_benchmark(prefix + benchmark):
                name = prefix + benchmark if benchmark else command_name
                yield name, ProfileTarget(suite_name, benchmark, profiler), recorder

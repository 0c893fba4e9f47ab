"""Keeping the content of held-out files out of prompts and reasons."""

from collections.abc import Sequence

from guardian.agents.held_out import is_hidden_test
from guardian.benchmark.session import BenchmarkSession
from guardian.config.loader import Config
from guardian.config.supervision import matches_any_pattern
from guardian.model.comparison import Comparison


def filter_failure(config: Config, description: str) -> str:
    """A failed benchmark's or setup's description, without its output if `scope.hidden` is set.

    Any command may print a held-out file. The first line has only the command and its exit status.
    """
    status_line, _, output = description.partition("\n")
    if not config.scope.hidden or not output:
        return description
    return f"{status_line} Its output is withheld, because it may quote held-out files."


def filter_comparison(config: Config, comparison: Comparison) -> Comparison:
    """`comparison` with no held-out content in its failures."""
    failures = tuple(filter_failure(config, failure) for failure in comparison.failures)
    return comparison.model_copy(update={"failures": failures})


def filter_profile(config: Config, lines: Sequence[str]) -> list[str]:
    """The lines of a profile, which read `function (path:line): ...`, that name no hidden file."""
    paths = (line.partition(" (")[2].rpartition("):")[0].rpartition(":")[0] for line in lines)
    is_hidden = (matches_any_pattern(path, config.scope.hidden) for path in paths)
    return [line for line, hidden in zip(lines, is_hidden, strict=True) if not hidden]


def list_visible_tests(session: BenchmarkSession, test_ids: Sequence[str]) -> list[str]:
    commit = session.harness_commit  # no patch can add or remove a held-out file
    return [test_id for test_id in test_ids if not is_hidden_test(session, commit, test_id)]

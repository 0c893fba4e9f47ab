"""What a goal measures, which decides the guards that apply to it."""

import re

from guardian.agents.replay.generality import Resource
from guardian.agents.scope_check import find_command_script
from guardian.execution.checkout_manager import CheckoutManager

_MEMORY_WORDS = {"rss", "mem", "memory", "heap", "alloc", "allocs", "allocations", "allocated"}
_MEMORY_WORDS |= {"peakmem", "maxrss", "ram", "vram", "peak"}
_TIME_WORDS = {"time", "latency", "duration", "runtime", "elapsed", "throughput", "seconds"}
_TIME_WORDS |= {"instructions", "cycles", "speedup", "qps", "rps", "tps", "fps", "ops"}
_TIME_SUFFIXES = {"ns", "us", "µs", "ms", "s", "sec", "secs", "second"}
_ANALYSIS_TOOL = re.compile(
    r"(?<![a-z])(ruff|flake8|pyflakes|pycodestyle|pydocstyle|bandit|semgrep|mypy|(based)?pyright"
    r"|ty check|pyrefly|tsc|biome|clippy|go vet|staticcheck|rubocop|shellcheck|clang-tidy"
    r"|(py|es|ox|style)?lint(er|ing|s)?|typecheck|coverage|cov|nyc|tarpaulin)(?![a-z])"
)


def classify_resource(metric: str | None, unit: str | None) -> Resource | None:
    """Time or memory, by the unit or else the name. None for a count, a size or a score."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", metric or "").lower()
    words = re.findall(r"[^\W_]+", name)
    if unit and "s" in unit.split("/"):
        return "time"
    if _MEMORY_WORDS.intersection([*words, unit]) or (unit == "bytes" and "B/op" in str(metric)):
        return "memory"
    if _TIME_WORDS.intersection(words) or _TIME_SUFFIXES.intersection(words[1:][-1:]):
        return "time"
    return None


def is_analysis_goal(session: CheckoutManager, metric: str | None) -> bool:
    """Whether a linter, a type checker or a coverage tool decides the goal."""
    config = session.config
    if config.goal is None:
        return False
    commands = list(config.goal.commands.values())
    commands += [suite.command for suite in config.suites.values()] if metric else []
    texts = [metric or "", *config.goal.commands, *map(" ".join, commands)]
    for script in filter(None, map(find_command_script, commands)):
        content = session.repository.read_file(session.harness_commit, script) or b""
        texts.append(content.decode(errors="replace"))
    return bool(_ANALYSIS_TOOL.search("\n".join(texts).lower()))

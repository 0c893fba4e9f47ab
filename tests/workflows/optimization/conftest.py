"""The scripted agents, for repairs, loops and cycles."""

from tests.agents.conftest import codex, configure, lake, scripted  # noqa: F401

"""The scripted model server, and imported experiments."""

from tests.agents.conftest import codex  # noqa: F401
from tests.workflows.ingest.conftest import artifacts, ingest, lake  # noqa: F401

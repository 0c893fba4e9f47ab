"""Imported ledgers to audit."""

from tests.workflows.ingest.conftest import artifacts, ingest, lake  # noqa: F401

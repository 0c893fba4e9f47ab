"""Context for a prompt, fetched in a checkout that the agent never sees."""

import json
import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from guardian.execution.checkout import Checkout
from guardian.model.errors import GuardianError
from guardian.workflows.experiment.schema import Condition

SIGMAP_VERSION = "8.49.2"
_MAX_CONTEXT_BYTES = 500_000  # Codex refuses a prompt of more than 1,048,576 characters
_SIGMAP_FILES = 8
_SIGMAP_CONFIG = "gen-context.config.json"
_SIGMAP_OUTPUT = ".github/copilot-instructions.md"


class ContextUnavailableError(GuardianError):
    """Context that is missing, empty or timed out. The attempt fails, and never runs without it."""


def find_sigmap_executable() -> Path:
    if path := shutil.which("sigmap"):
        return Path(path).resolve()
    raise GuardianError(
        f"The program `sigmap` was not found. Run `npm install --global sigmap@{SIGMAP_VERSION}`, "
        "or choose other conditions with --conditions."
    )


def list_required_paths(condition: Condition) -> list[Path]:
    """What a sandbox must show for the condition's context to be fetched."""
    if condition.sigmap:
        return [find_sigmap_executable().parent]
    paths = map(Path, condition.context or ())
    return [path for path in paths if path.is_absolute() and path.is_file()]


def fetch_context(condition: Condition, prompt: str, checkout: Checkout) -> str:
    """The condition's context. Whatever fetching it writes in the checkout is undone."""
    deadline = time.monotonic() + condition.context_timeout_seconds
    try:
        if condition.context:
            text = _capture_output(condition.context, checkout, deadline, prompt)
        else:
            text = _query_sigmap(prompt, checkout, deadline)
    finally:
        checkout.file_snapshot.restore_files()
    if not text.strip():
        raise ContextUnavailableError("The context was empty.")
    return text


def _capture_output(
    argv: Sequence[str], checkout: Checkout, deadline: float, stdin: str = "", **env: str
) -> str:
    timeout_seconds = max(deadline - time.monotonic(), 0.001)
    with checkout.create_launcher() as launcher:
        result = launcher.run(
            argv,
            checkout.mount_path,
            checkout.build_environment() | env,
            timeout_seconds,
            stdin.encode(),
        )
    if not result.succeeded:
        raise ContextUnavailableError(f"There was no context: {result.describe_exit()}")
    if len(result.stdout) > _MAX_CONTEXT_BYTES:
        raise ContextUnavailableError(
            f"The context was larger than the limit of {_MAX_CONTEXT_BYTES:,} bytes."
        )
    return result.stdout.decode(errors="replace")


def _query_sigmap(prompt: str, checkout: Checkout, deadline: float) -> str:
    """Build the index, then rank. sigmap exits 0 with scores of 0 when nothing matches."""
    if not os.path.lexists(config := checkout.root / _SIGMAP_CONFIG):
        config.write_text('{"srcDirs": ["."]}')  # or it misses top-level modules
    # It can edit an editor's settings in the home directory, so it gets an empty one.
    program = str(find_sigmap_executable())
    home = str(checkout.mount_path / ".sigmap-home")
    _capture_output([program], checkout, deadline, HOME=home)
    query = [program, "--query", prompt.lstrip("- \n"), "--top", str(_SIGMAP_FILES), "--json"]
    try:
        entries = json.loads(_capture_output(query, checkout, deadline, HOME=home))["results"]
        return "\n".join(
            "\n".join([f"## {entry['file']}", *entry["sigs"], ""])
            for entry in entries
            if entry["score"] > 0 and entry["file"] != _SIGMAP_OUTPUT
        )
    except ValueError, KeyError, TypeError:
        raise ContextUnavailableError(
            f"sigmap's output cannot be parsed. Install {SIGMAP_VERSION}."
        ) from None

"""Installed environments, cached by the content of the manifests that they were built from."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

lazy import filelock
lazy import platformdirs

from guardian.config.loader import CONFIG_FILE_NAME
from guardian.execution.checkout import TOOL_TIMEOUT_SECONDS, Checkout, CheckoutContext
from guardian.execution.clone import create_checkout
from guardian.execution.dependencies.changes import create_change_error
from guardian.execution.file_snapshot import remove_path

_MAX_IDLE_SECONDS = 14 * 86400
_COMPLETION_MARKER = ".complete"


def get_cached_directory(key: object, build: Callable[[Path], None]) -> Path:
    """The cache entry for the JSON value `key`. On a miss, `build` fills the empty directory."""
    cache = platformdirs.user_cache_path("benchmark-guardian").resolve() / "environments"
    cache.mkdir(parents=True, exist_ok=True)
    entry = cache / hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:32]
    with filelock.FileLock(entry.with_suffix(".lock")):
        if not (entry / _COMPLETION_MARKER).exists():
            _evict_idle_entries(cache)
            remove_path(entry)
            entry.mkdir()
            try:
                build(entry)
            except BaseException:
                remove_path(entry)
                raise
        (entry / _COMPLETION_MARKER).touch()
    return entry


@contextmanager
def open_install_checkout(context: CheckoutContext, commit: str) -> Iterator[Checkout]:
    """A temporary checkout of `commit` without the harness, in which an installer runs."""
    root = context.work_directory / "install"
    try:
        create_checkout(context.repository, commit, root, context.work_directory / "objects")
        with closing(Checkout(context, commit, root)) as checkout:
            yield checkout
    finally:
        remove_path(root)


def run_installer(
    checkout: Checkout,
    command: Sequence[str],
    manifests: Sequence[str],
    cwd: str = ".",
    env: Mapping[str, str] | None = None,
) -> None:
    """Raise ChangeNotMeasuredError, which names `manifests`, if `command` fails."""
    result = checkout.run(command, "setup", cwd=cwd, env=env, timeout_seconds=TOOL_TIMEOUT_SECONDS)
    if not result.succeeded:
        raise create_change_error(
            manifests,
            f"the dependencies of {checkout.commit[:10]} cannot be installed. If the installer "
            f"needs credentials, permit them under [sandbox] in {CONFIG_FILE_NAME}.\n"
            f"{result.describe_exit()}",
        )


def _evict_idle_entries(cache: Path) -> None:
    for entry in cache.glob("*/"):
        marker = entry / _COMPLETION_MARKER
        # A timeout is an OSError too: the entry is being built.
        with suppress(OSError), filelock.FileLock(entry.with_suffix(".lock"), timeout=0):
            if not marker.exists() or time.time() - marker.stat().st_mtime > _MAX_IDLE_SECONDS:
                marker.unlink(missing_ok=True)
                remove_path(entry)

"""The pages' access to the project and its lake. Results are cached until the lake changes."""

import os
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from threading import Lock
from typing import Any, Concatenate, NamedTuple, cast

import streamlit as st

from guardian.config.loader import (
    Config,
    find_project_root,
    load_local_config,
    resolve_lake_location,
)
from guardian.config.policy import Policy
from guardian.dashboard import run_index
from guardian.dashboard.history_view import RECENT_COMMIT_COUNT
from guardian.dashboard.launcher import LAKE_VARIABLE, PROJECT_VARIABLE
from guardian.execution.git import Repository
from guardian.lake import Lake, open_lake
from guardian.workflows.history import history
from guardian.workflows.history.records import History

STORE_LOCK = Lock()  # a double click starts two script runs, which may overlap
_POLL_INTERVAL_SECONDS = 2
_CACHE_SIZE = 48
_open_lake_once = cache(open_lake)
_caches: dict[str, tuple[str | None, Callable[..., Any]]] = {}


class _ProjectState(NamedTuple):
    """A cache key. The policy is JSON, because a Policy is not hashable."""

    root: Path
    policy_json: str
    refs: str | None


def get_project_root() -> Path:
    """The directory that the launcher passed or, under `streamlit run`, the current project."""
    return Path(os.environ.get(PROJECT_VARIABLE) or find_project_root())


def get_lake() -> Lake:
    return _open_lake_once(resolve_lake_location(start=get_project_root()))


def get_lake_option() -> str | None:
    """The --lake that a command needs to reach this lake. None for the project's own."""
    return get_lake().location if os.environ.get(LAKE_VARIABLE) else None


def load_config() -> Config:
    return load_local_config(get_project_root())


def call_cached[**P, T](
    function: Callable[Concatenate[Lake, P], T], lake: Lake, *args: P.args, **kwargs: P.kwargs
) -> T:
    """`function(lake, ...)`, reused until `lake` has a new commit. Arguments must be hashable."""
    checkpoint = lake.checkpoint()
    entry = _caches.get(lake.location)
    if entry is None or entry[0] != checkpoint:
        call = lru_cache(_CACHE_SIZE)(lambda target, *a, **k: target(lake, *a, **k))
        entry = _caches[lake.location] = checkpoint, call
    return cast(T, entry[1](function, *args, **kwargs))


def call_for_project[T](function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Like `call_cached` on the dashboard's lake, adding the project's `policy` and `repository`.

    A change to the policy or to a git ref also invalidates the result.
    """
    root = get_project_root()
    state = _ProjectState(
        root,
        load_config().policy.model_dump_json(exclude_unset=True),
        Repository(root).try_git("show-ref", "--head"),
    )
    return call_cached(_call_with_project, get_lake(), function, state, *args, **kwargs)


def load_history(metric: str | None = None, branch: str | None = None) -> History:
    """All of one metric's history, or else the recent history of every metric."""
    last = None if metric else RECENT_COMMIT_COUNT
    return call_for_project(history, metric, branch=branch, last=last)


def list_killed_run_ids() -> tuple[str, ...]:
    """The runs that are stored as running and whose process has ended."""
    running_runs = call_cached(run_index.list_running_runs, get_lake())
    return run_index.select_killed_run_ids(running_runs, get_project_root())


def watch_lake() -> None:
    """Rerun the page when the lake changes or a run is killed. Call it before reading the lake."""

    def read_state() -> tuple[object, ...]:
        return get_lake().checkpoint(), list_killed_run_ids()

    rendered_state = read_state()

    @st.fragment(run_every=_POLL_INTERVAL_SECONDS)
    def poll_state() -> None:
        if read_state() != rendered_state:
            st.rerun()

    with st.container(key="hidden-watcher"):
        poll_state()


def _call_with_project[T](
    lake: Lake, function: Callable[..., T], state: _ProjectState, *args: Any, **kwargs: Any
) -> T:
    policy = Policy.model_validate_json(state.policy_json)
    return function(lake, *args, policy=policy, repository=state.root, **kwargs)

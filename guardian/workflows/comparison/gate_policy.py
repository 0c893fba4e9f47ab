"""Where a gate takes its configuration and its harness from."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from guardian.config.loader import CONFIG_FILE_NAME, Config, load_config, parse_config
from guardian.execution.git import Repository
from guardian.execution.harness import find_missing_paths
from guardian.model.errors import GuardianError
from guardian.workflows.comparison.revisions import GateRevisions


class PolicyOverride(NamedTuple):
    """The options with which a gate departs from the base's policy."""

    config_path: Path | None = None
    threshold: float | None = None
    metric_patterns: Sequence[str] = ()

    @property
    def arguments(self) -> list[str]:
        """The same options on the command line."""
        arguments = ["--config", str(self.config_path)] if self.config_path else []
        if self.threshold is not None:
            arguments += ["--threshold", f"{self.threshold:g}"]
        return [*arguments, *(word for p in self.metric_patterns for word in ("--filter", p))]


def check_merged_policy(repository: Repository, commit: str) -> list[str]:
    """Why the guardian.toml and harness of `commit` would stop every gate once it is merged."""
    content = repository.read_file(commit, CONFIG_FILE_NAME)
    try:
        harness = parse_config(content).harness if content else ()
    except GuardianError as error:
        return [f"Once merged, the change's own policy would stop every gate. {error}"]
    return [
        f"Once merged, the change would stop every gate: it lacks the harness {path}. "
        f"Restore it, or correct `harness` in {CONFIG_FILE_NAME}."
        for path in find_missing_paths(repository, commit, harness)
    ]


def load_policy(
    repository: Repository, base: str, revisions: GateRevisions, override: PolicyOverride
) -> tuple[Config, str, list[str]]:
    """The configuration, the commit that supplies the harness, and warnings about their source."""
    harness_commit = revisions.base_tip
    warnings = []
    if override.config_path:
        config = load_config(override.config_path)
        if find_missing_paths(repository, harness_commit, config.harness):
            harness_commit = revisions.head
            if find_missing_paths(repository, harness_commit, config.harness):
                harness_commit = repository.snapshot_working_tree()
            source = "the head" if harness_commit == revisions.head else "your working tree"
            warnings.append(f"{base} lacks the harness, so it was taken from {source}.")
    elif (content := repository.read_file(harness_commit, CONFIG_FILE_NAME)) is not None:
        config = parse_config(content, f"{CONFIG_FILE_NAME} on {base}")
    elif (content := repository.read_file(revisions.head, CONFIG_FILE_NAME)) is not None:
        config = parse_config(content)
        harness_commit = revisions.merged or revisions.head
        warnings.append(
            f"{base} has no {CONFIG_FILE_NAME}, so the change supplies its own policy and harness."
        )
    else:
        raise GuardianError(
            f"There is no {CONFIG_FILE_NAME} on {base} or the head. Run `guardian init`, or name "
            "a file with --config."
        )
    if override.threshold is not None:
        policy = config.policy.apply_overrides(threshold=override.threshold)
        config = config.model_copy(update={"policy": policy})
    return config, harness_commit, warnings

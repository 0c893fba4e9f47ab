"""One turn: an agent gets a prompt and a clone, and Guardian snapshots the clone afterwards."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from guardian.agents import confinement
from guardian.agents.adapters import create_adapter
from guardian.agents.adapters.base import TurnRequest
from guardian.agents.diagnosis import describe_sandbox_failure
from guardian.agents.workspace import Patch, Workspace
from guardian.config.supervision import AgentConfig
from guardian.execution.process import Launcher, ProcessResult
from guardian.execution.toolchains import find_toolchain_paths
from guardian.model.errors import GuardianError
from guardian.model.optimization import AgentTurn
from guardian.model.redaction import redact, redact_bytes

_MAX_MESSAGE_LENGTH = 20_000  # events.jsonl has the whole message


class AgentResponse(NamedTuple):
    """A turn with its prompt and output files. Secrets are redacted."""

    turn: AgentTurn
    files: dict[str, bytes]


class TurnResult(NamedTuple):
    """A turn, and the patch that it produced. Secrets are redacted in all but `patch`."""

    turn: AgentTurn
    patch: Patch
    files: dict[str, bytes]


def require_agent(agent: AgentConfig, root: Path) -> None:
    """Raise GuardianError for an agent that is missing, or whose own sandbox cannot start."""
    if reason := create_adapter(agent, root).get_sandbox_error():
        raise GuardianError(describe_sandbox_failure(agent, reason))


class AgentSession:
    """An agent in a workspace. Use it as a context manager.

    The agent can read neither `hidden_directories` nor the user's repository. `state_directory`
    is for its own use.
    """

    def __init__(
        self,
        agent: AgentConfig,
        workspace: Workspace,
        hidden_directories: Sequence[Path] = (),
        state_directory: Path | None = None,
    ) -> None:
        source = workspace.source
        self.agent = agent
        self.workspace = workspace
        self._adapter = create_adapter(agent, source.root)
        self._launchers: dict[bool, Launcher] = {}  # by TurnRequest.writable
        readable_paths = [source.root / name for name in workspace.shared_paths]
        readable_paths += find_toolchain_paths(Path.home())
        if workspace.has_history:
            readable_paths.append(source.common_directory / "objects")
        self._request = TurnRequest(
            root=workspace.root,
            state_directory=state_directory or workspace.directory / "state",
            writable=True,
            hidden_paths=[source.root, source.common_directory, *hidden_directories],
            readable_paths=readable_paths,
        )
        self._request.state_directory.mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._launchers:
            self._launchers.popitem()[1].close()

    def run_attempt(
        self,
        prompt: str,
        timeout_seconds: float,
        *,
        thread_id: str | None = None,
    ) -> TurnResult:
        """A writing turn, and a snapshot of the clone. An agent's failure is `turn.error`."""
        turn, files = self.run_turn(prompt, timeout_seconds, writable=True, thread_id=thread_id)
        try:
            patch = self.workspace.create_snapshot(
                summarize_message(turn.message) or "An agent's attempt"
            )
        except (GuardianError, OSError) as error:
            turn = turn.model_copy(update={"error": f"Its clone cannot be snapshotted. {error}"})
            parent = str(self.workspace.commit)
            patch = Patch(parent, parent)
        return TurnResult(turn, patch, files | {"patch.diff": redact_bytes(patch.diff)})

    def run_turn(
        self,
        prompt: str,
        timeout_seconds: float,
        *,
        writable: bool = False,
        thread_id: str | None = None,
        schema: Mapping[str, Any] | None = None,
    ) -> AgentResponse:
        """One turn. `schema` is the requested JSON Schema of the response, and is not enforced."""
        request = self._request._replace(writable=writable, thread_id=thread_id)
        if schema:
            schema_path = request.state_directory / "schema.json"
            schema_path.unlink(missing_ok=True)  # the agent may have replaced it with a link
            schema_path.write_text(json.dumps(schema))
            request = request._replace(schema_path=schema_path)
        if writable not in self._launchers:
            launcher = confinement.create_launcher(self._adapter, self.workspace, request)
            self._launchers[writable] = launcher
        stdin = redact_bytes(prompt.encode(errors="replace"))
        result = self._launchers[writable].run(
            [self._resolve_argument(argument) for argument in self._adapter.build_argv(request)],
            request.root,
            confinement.build_environment(self.agent, self.workspace, request),
            min(timeout_seconds, self.agent.timeout_minutes * 60),
            stdin,
        )
        stdout = redact(result.stdout.decode(errors="replace"))
        stderr = redact(result.stderr.decode(errors="replace"))
        turn = self._adapter.parse_output(stdout, request)
        update = {
            "message": turn.message[-_MAX_MESSAGE_LENGTH:],
            "error": _describe_failure(result, turn.error, stderr),
            "exit_code": result.exit_code,
            "seconds": result.wall_s,
        }
        files = {"prompt.md": stdin, "events.jsonl": stdout.encode(), "stderr.txt": stderr.encode()}
        return AgentResponse(turn.model_copy(update=update), files)

    def _resolve_argument(self, argument: str) -> str:
        """An absolute path for a file that only the user's tree has, such as an ignored script."""
        source_path = self.workspace.source.root / argument
        if (
            argument in self.agent.argv
            and source_path.is_file()
            and not (self.workspace.root / argument).exists()
        ):
            return os.path.normpath(source_path)
        return argument


def summarize_message(message: str) -> str:
    """The first line of an agent's response, as a title."""
    line = message.replace("\0", "").strip().partition("\n")[0].strip("#* \r")
    return line.encode(errors="replace").decode()[:200]


def _describe_failure(result: ProcessResult, reported_error: str | None, stderr: str) -> str | None:
    if result.exit_code is None:
        return f"The agent timed out after {result.wall_s:.3g} s."
    if result.spawn_error:
        return f"The agent could not start: {result.spawn_error}."
    if result.succeeded:
        return reported_error
    last_line = stderr.strip().rpartition("\n")[2][-300:]
    parts = [f"The agent exited with code {result.exit_code}.", reported_error, last_line]
    return " ".join(filter(None, parts))

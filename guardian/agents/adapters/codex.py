"""The Codex CLI, inside its own sandbox."""

import json
import os
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

from guardian.agents.adapters.base import CommandAdapter, TurnRequest, parse_json_lines
from guardian.config.supervision import AgentConfig
from guardian.model.errors import GuardianError
from guardian.model.optimization import AgentTurn, TokenUsage

_CREDENTIAL_PATHS = (".ssh", ".aws", ".gnupg", ".netrc", ".git-credentials", ".config/gh", ".kube")
# These give the model tools that run outside the sandbox, as MCP servers do.
_UNSANDBOXED_FEATURES = (
    *("apps", "plugins", "remote_plugin", "tool_suggest", "skill_mcp_dependency_install"),
    *("browser_use", "browser_use_external", "computer_use", "hooks"),
)
_FEATURE_SETTINGS = tuple(f"features.{name}=false" for name in _UNSANDBOXED_FEATURES)


class CodexAdapter(CommandAdapter):
    has_own_sandbox = True

    def __init__(self, agent: AgentConfig, program: Sequence[str]) -> None:
        super().__init__(agent, program)
        self._usage_by_thread: dict[str | None, TokenUsage] = {}

    def build_argv(self, request: TurnRequest) -> list[str]:
        # A permission profile, unlike --sandbox, can deny reads and keep /tmp read-only.
        permissions = ", ".join(
            f'{_quote_toml_string(path)}="{access}"'
            for path, access in self._list_permissions(request)
        )
        # Codex merges tables, so an empty `mcp_servers` would remove no server.
        servers = ", ".join(
            f"{_quote_toml_string(name)}={{enabled=false}}" for name in self._list_mcp_servers()
        )
        settings = (
            'approval_policy="never"',
            'default_permissions="guardian"',
            f'permissions.guardian={{extends=":read-only", filesystem={{{permissions}}}}}',
            'web_search="disabled"',
            f"mcp_servers={{{servers}}}",
            *_FEATURE_SETTINGS,
            "shell_environment_policy.ignore_default_excludes=false",
            f"shell_environment_policy.set.TMPDIR={_quote_toml_string(request.state_directory)}",
        )
        schema_path = request.schema_path
        return [
            *(*self.program, "exec", "--json", "-C", str(request.root)),
            *("--ignore-rules", "--skip-git-repo-check"),
            *_format_settings(settings),
            *(["--model", self.agent.model] if self.agent.model else []),
            *(["--ephemeral", "--output-schema", str(schema_path)] if schema_path else []),
            *(["resume", request.thread_id] if request.thread_id else []),
            "-",
        ]

    def parse_output(self, output: str, request: TurnRequest) -> AgentTurn:
        thread_id = None
        usage = None
        message = ""
        commands: dict[str, str] = {}
        error: str | None = "Codex ended before its turn was complete."
        for event in parse_json_lines(output):
            match event:
                case {"type": "thread.started", "thread_id": str(started_id)}:
                    thread_id = started_id
                case {"item": {"type": "agent_message", "text": str(text)}}:
                    message = text
                case {"item": {"type": "command_execution", "id": item_id, "command": str(text)}}:
                    commands[item_id] = text
                case {"type": "error", "message": str(text)} | {"error": {"message": str(text)}}:
                    error = text
                case {"type": "turn.completed", "usage": dict(counts)}:
                    # Codex reports the whole thread's total.
                    fields = TokenUsage.model_fields
                    total = TokenUsage(**{key: counts.get(key, 0) for key in fields})
                    usage = total.subtract_usage(self._usage_by_thread.get(thread_id, TokenUsage()))
                    self._usage_by_thread[thread_id] = total
                    error = None
        if request.thread_id and thread_id not in (None, request.thread_id):
            error = f"Codex started a new thread, and did not resume {request.thread_id}."
        return AgentTurn(
            agent="codex",
            model=self.agent.model,
            thread_id=thread_id,
            usage=usage,
            commands=tuple(commands.values()),
            message=message,
            error=error,
        )

    def get_launch_error(self) -> str | None:
        succeeded, output = self.query_program("--version")
        return None if succeeded else output

    def get_sandbox_error(self) -> str | None:
        succeeded, output = self.query_program("sandbox", "--", "true")
        return None if succeeded else output

    def get_login_error(self) -> str | None:
        """`codex login status` knows neither a custom provider nor CODEX_API_KEY."""
        config_path = _get_codex_home() / "config.toml"
        try:
            config = tomllib.loads(config_path.read_text("utf-8"))
        except OSError, ValueError:
            config = {}
        provider_name = config.get("model_provider", "openai")
        provider = config.get("model_providers", {}).get(provider_name, {})
        if variable := provider.get("env_key"):
            return None if os.environ.get(variable) else f"Set {variable}, as {config_path} asks."
        needs_login = provider_name == "openai" or provider.get("requires_openai_auth")
        if not needs_login or os.environ.get("CODEX_API_KEY"):
            return None
        is_logged_in, _ = self.query_program("login", "status")
        return None if is_logged_in else "Run `codex login`, or set CODEX_API_KEY."

    def _list_mcp_servers(self) -> list[str]:
        """The names of the configured servers. Listing them starts none."""
        arguments = (*_format_settings(_FEATURE_SETTINGS), "mcp", "list", "--json")
        succeeded, output = self.query_program(*arguments)
        try:
            if succeeded:
                return [server["name"] for server in json.loads(output)]
        except ValueError, LookupError, TypeError:
            pass
        raise GuardianError(
            "Codex's MCP servers cannot be disabled, because `codex mcp list --json` failed. "
            f"Update Codex, or correct its configuration. It printed: {output[-500:]}"
        )

    def _list_permissions(self, request: TurnRequest) -> Iterator[tuple[Path, str]]:
        writable_paths = [request.state_directory, *self.get_state_paths()]
        yield from ((path, "write") for path in writable_paths)
        if request.writable:
            yield request.root, "write"
            yield request.root / ".git", "read"  # Codex runs git there, outside its sandbox
        credential_paths = [Path.home() / name for name in _CREDENTIAL_PATHS]
        required_paths = [request.root, *writable_paths, *request.readable_paths]
        denied_paths = {
            denied_path
            for path in (*request.hidden_paths, _get_codex_home() / "auth.json", *credential_paths)
            for denied_path in _list_denied_paths(path, required_paths)
        }
        for path in sorted(denied_paths):
            if denied_paths.isdisjoint(path.parents):
                yield path, "deny"


def _get_codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def _list_denied_paths(path: Path, required_paths: Sequence[Path]) -> Iterator[Path]:
    """All of `path` except `required_paths`: Codex cannot open a part of a denied directory."""
    if path in required_paths or path.is_symlink() or not (path.is_dir() or path.is_file()):
        return
    if any(path in required_path.parents for required_path in required_paths):
        for entry in path.iterdir():
            yield from _list_denied_paths(entry, required_paths)
    else:
        yield path


def _format_settings(settings: Sequence[str]) -> list[str]:
    return [argument for setting in settings for argument in ("-c", setting)]


def _quote_toml_string(value: Path | str) -> str:
    return json.dumps(str(value), ensure_ascii=False)

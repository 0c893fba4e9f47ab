"""Claude Code, by its documented headless stream."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from guardian.agents.adapters.base import BindMount, CommandAdapter, TurnRequest, parse_json_lines
from guardian.model.optimization import AgentTurn, TokenUsage

_READ_ONLY_TOOLS = "Read,Glob,Grep"
_SETTINGS = ("settings.json", "CLAUDE.md", "agents", "commands", "hooks", "plugins", "skills")
_GLOBAL_CONFIG = ".claude.json"
_CREDENTIALS = ".credentials.json"


class ClaudeAdapter(CommandAdapter):
    def build_argv(self, request: TurnRequest) -> list[str]:
        tools = f"{_READ_ONLY_TOOLS},Edit,Write,Bash" if request.writable else _READ_ONLY_TOOLS
        return [
            *(*self.program, "-p", "--output-format", "stream-json", "--verbose"),
            *("--tools", tools, "--allowedTools", tools, "--permission-mode", "dontAsk"),
            *("--setting-sources=user", "--strict-mcp-config"),
            *(["--model", self.agent.model] if self.agent.model else []),
            *(["--json-schema", request.schema_path.read_text()] if request.schema_path else []),
            *([f"--resume={request.thread_id}"] if request.thread_id else []),
        ]

    def parse_output(self, output: str, request: TurnRequest) -> AgentTurn:
        thread_id = None
        model = self.agent.model
        commands: dict[str, str] = {}
        result: dict[str, Any] = {}
        for event in parse_json_lines(output):
            thread_id = event.get("session_id", thread_id)
            match event:
                case {"type": "system", "subtype": "init", "model": str(name)}:
                    model = name
                case {"type": "assistant", "message": {"content": list(blocks)}}:
                    for block in blocks:
                        match block:
                            case {"name": "Bash", "id": use_id, "input": {"command": str(command)}}:
                                commands[use_id] = command
                case {"type": "result"}:
                    result = event
        message = result.get("result") or ""
        error = None
        if not result:
            error = "Claude Code ended before its turn was complete."
        elif result.get("is_error") or result.get("subtype") != "success":
            error = message or f"Claude Code ended with {result.get('subtype')}."
        elif result.get("structured_output") is not None:
            message = json.dumps(result["structured_output"])
        return AgentTurn(
            agent="claude",
            model=model,
            thread_id=thread_id,
            usage=_parse_usage(result["usage"]) if result.get("usage") else None,
            commands=tuple(commands.values()),
            message=message,
            error=error,
        )

    def prepare_mounts(self, private_directory: Path) -> list[BindMount]:
        """A private configuration directory, with the user's settings mounted read-only.

        Settings can name hooks and MCP servers, which the user's next session would run without
        a sandbox. Only the credentials file is writable, so that a refreshed token is not lost.
        """
        custom_directory = os.environ.get("CLAUDE_CONFIG_DIR")
        user_directory = Path(custom_directory or Path.home() / ".claude").absolute()
        user_config = (user_directory if custom_directory else Path.home()) / _GLOBAL_CONFIG
        directory_copy = private_directory / "claude"
        config_copy = private_directory / _GLOBAL_CONFIG
        directory_copy.mkdir(parents=True, exist_ok=True)
        if user_config.is_file() and not config_copy.exists():
            shutil.copy(user_config, config_copy)
        return [
            BindMount(directory_copy, user_directory, writable=True),
            BindMount(config_copy, user_config, writable=True),
            BindMount(user_directory / _CREDENTIALS, user_directory / _CREDENTIALS, writable=True),
            *(BindMount(user_directory / name, user_directory / name) for name in _SETTINGS),
        ]

    def get_launch_error(self) -> str | None:
        succeeded, output = self.query_program("--version")
        return None if succeeded else output

    def get_login_error(self) -> str | None:
        is_logged_in, _ = self.query_program("auth", "status")
        return None if is_logged_in else "Run `claude auth login`, or set ANTHROPIC_API_KEY."


def _parse_usage(counts: dict[str, Any]) -> TokenUsage:
    """The Messages API counts cache reads and writes apart from `input_tokens`."""
    uncached, cache_writes, cache_reads, output = (
        counts.get(f"{kind}_tokens") or 0
        for kind in ("input", "cache_creation_input", "cache_read_input", "output")
    )
    return TokenUsage(
        input_tokens=uncached + cache_writes + cache_reads,
        cached_input_tokens=cache_reads,
        output_tokens=output,
    )

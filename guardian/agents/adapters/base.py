"""The adapter interface, which is also the adapter for a plain command."""

import json
import re
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from guardian.config.supervision import AgentConfig
from guardian.model.optimization import AgentTurn, TokenUsage

_TOKENS_LINE = re.compile(r"^TOKENS((?: +(?:input|cached|output)=\d{1,15})+)[ \r]*$\n?", re.M)
_QUERY_TIMEOUT_SECONDS = 60


class TurnRequest(NamedTuple):
    """The parameters of one turn.

    The agent runs in `root`, and may always write to `state_directory`. Below `hidden_paths` it
    may read only `readable_paths`. `thread_id` is a thread to resume, and `schema_path` a file
    with the JSON Schema of the response.
    """

    root: Path
    state_directory: Path
    writable: bool
    hidden_paths: Sequence[Path] = ()
    readable_paths: Sequence[Path] = ()
    thread_id: str | None = None
    schema_path: Path | None = None


class BindMount(NamedTuple):
    source: Path
    target: Path
    writable: bool = False


class CommandAdapter:
    """Any command: its stdin is the prompt, and its stdout is the response."""

    has_own_sandbox = False

    def __init__(self, agent: AgentConfig, program: Sequence[str]) -> None:
        self.agent = agent
        self.program = program

    def build_argv(self, request: TurnRequest) -> list[str]:
        return list(self.program)

    def parse_output(self, output: str, request: TurnRequest) -> AgentTurn:
        """Lines such as `TOKENS input=900 output=80` are summed, and removed from the message."""
        counts = Counter[str]()
        for field in " ".join(_TOKENS_LINE.findall(output)).split():
            name, count = field.split("=")
            counts[name] += int(count)
        usage = TokenUsage(
            input_tokens=max(counts["input"], counts["cached"]),
            cached_input_tokens=counts["cached"],
            output_tokens=counts["output"],
        )
        return AgentTurn(
            agent=self.agent.kind,
            model=self.agent.model,
            usage=usage if counts else None,
            message=_TOKENS_LINE.sub("", output).strip(),
        )

    def get_state_paths(self) -> list[Path]:
        """The user's paths that the agent may read and write."""
        return [Path(path).expanduser() for path in self.agent.state]

    def prepare_mounts(self, private_directory: Path) -> list[BindMount]:
        """Further mounts for Guardian's sandbox. Copies are created in `private_directory`."""
        return []

    def get_launch_error(self) -> str | None:
        """Why the program does not start. A plain command is not run, as it might spend tokens."""
        return None

    def get_sandbox_error(self) -> str | None:
        """Why the agent's own sandbox does not start. None if it does, or if there is none."""
        return None

    def get_login_error(self) -> str | None:
        """What the user must do to log in. None if credentials are present, or if unknown."""
        return None

    def query_program(self, *arguments: str) -> tuple[bool, str]:
        """Run a subcommand that calls no model. Returns (True, stdout) or (False, the error)."""
        try:
            result = subprocess.run(
                [*self.program, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                cwd="/",
                errors="replace",
                timeout=_QUERY_TIMEOUT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return False, str(error)
        if result.returncode:
            return False, result.stderr.strip()[-500:] or f"exit code {result.returncode}"
        return True, result.stdout


def parse_json_lines(output: str) -> Iterator[dict[str, Any]]:
    """The objects of a JSON Lines stream. A truncated line is skipped."""
    for line in output.split("\n"):  # not splitlines: a string may contain a raw U+2028
        with suppress(ValueError):
            if isinstance(event := json.loads(line), dict):
                yield event

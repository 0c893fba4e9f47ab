"""What to do after a result: one sentence, and the command that does it."""

import shlex
from typing import NamedTuple, Self

# `demo` accepts --lake, but its scripted runs do not belong in a project's lake.
_COMMANDS_WITHOUT_LAKE = ("comment", "demo", "serve")


class NextAction(NamedTuple):
    """`description` is plain text. With a `command`, it has no final punctuation.

    `command` is an argument vector that works as pasted, so it contains no placeholder.
    """

    description: str
    command: tuple[str, ...] = ()

    def with_lake(self, location: str | None) -> Self:
        """Add `--lake location` to a Guardian command that accepts it. None changes nothing."""
        command = self.command
        end = command.index("--") if "--" in command else len(command)
        options = command[:end]
        if (
            location is None
            or options[:1] != ("guardian",)
            or options[1] in _COMMANDS_WITHOUT_LAKE
            or {"--lake", "--help"} & set(options)
        ):
            return self
        return self._replace(command=(*options, "--lake", location, *command[end:]))

    def __str__(self) -> str:
        """Such as ``Resume the loop: `guardian loop resume 1a2b3c4d` ``."""
        if not self.command:
            return self.description
        return f"{self.description}: `{shlex.join(self.command)}`"

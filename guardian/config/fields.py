"""Field types shared by the sections of guardian.toml."""

from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field


def _reject_shell_string(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError('give a list of arguments, such as ["python3", "bench.py"], not a string')
    return value


def _require_relative_path(path: str) -> str:
    if not path or path.startswith("/") or ".." in PurePosixPath(path).parts:
        raise ValueError("give a path inside the repository, relative to its root")
    return path.removeprefix("./") or "."


Command = Annotated[tuple[str, ...], BeforeValidator(_reject_shell_string), Field(min_length=1)]
RepoPath = Annotated[str, AfterValidator(_require_relative_path)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]

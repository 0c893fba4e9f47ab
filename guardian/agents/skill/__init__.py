"""The agent skill, and its installation where Codex and Claude Code look for skills."""

from pathlib import Path

from guardian.model.errors import GuardianError

_SKILL_PATH = Path(__file__).with_name("SKILL.md")
_SKILL_DIRECTORIES = (".agents/skills", ".claude/skills")


def install_skill(root: Path) -> list[Path]:
    """Copy the skill into a project or a home directory. A copy that differs is not overwritten."""
    paths = [root / name / "benchmark-guardian" / _SKILL_PATH.name for name in _SKILL_DIRECTORIES]
    content = _SKILL_PATH.read_bytes()
    try:
        for path in paths:
            if path.exists() and path.read_bytes() != content:
                raise GuardianError(f"{path} differs from this version. Delete it to replace it.")
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise GuardianError(
            f"Cannot write {error.filename}: {error.strerror}. Check its permissions."
        ) from None
    return paths

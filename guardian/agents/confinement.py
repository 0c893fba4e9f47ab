"""What an agent's process can reach: its environment variables and its mounts."""

import os
import re
import tempfile
from pathlib import Path

from guardian.agents.adapters.base import CommandAdapter, TurnRequest
from guardian.agents.workspace import Workspace
from guardian.config.supervision import AgentConfig
from guardian.execution.process import Launcher
from guardian.execution.sandbox import Sandbox, get_sandbox_error
from guardian.execution.toolchains import find_toolchain_paths

# These would let an agent push, reach a lake in a bucket, or find the user's repository.
_EXCLUDED_VARIABLES = re.compile(
    r"GIT_\w+|(GH|GITHUB|GITLAB)_\w*TOKEN|SSH_\w+|AWS_\w+|GUARDIAN_LAKE|OLDPWD"
)


def build_environment(
    agent: AgentConfig, workspace: Workspace, request: TurnRequest
) -> dict[str, str]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if name in agent.env or not _EXCLUDED_VARIABLES.fullmatch(name)
    }
    turn_kind = "write" if request.writable else "read"
    environment["PWD"] = str(request.root)
    environment["GUARDIAN_STATE"] = str(request.state_directory)
    environment["GUARDIAN_TURN"] = "judge" if request.schema_path else turn_kind
    if agent.model:
        environment["GUARDIAN_MODEL"] = agent.model
    if any((request.root / name / "pyvenv.cfg").exists() for name in workspace.shared_paths):
        # An editable install points at the user's tree, and not at the clone.
        environment["PYTHONPATH"] = f"{request.root / 'src'}{os.pathsep}{request.root}"
    return environment


def find_state_paths(adapter: CommandAdapter, root: Path) -> list[Path]:
    """The existing paths that the agent may write outside its clone.

    Besides its configured `state`, a `command` agent gets the temporary directories that contain
    its script or that its arguments name.
    """
    paths = adapter.get_state_paths()
    if adapter.agent.kind == "command":
        paths += _find_temporary_directories(adapter, root)
    return [path for path in dict.fromkeys(paths) if path.exists()]


def create_launcher(
    adapter: CommandAdapter, workspace: Workspace, request: TurnRequest
) -> Launcher:
    """Bubblewrap with the network, the clone and the agent's state, for an agent that needs it."""
    if adapter.has_own_sandbox or get_sandbox_error():
        return Launcher()
    source_root = workspace.source.root
    state_paths = find_state_paths(adapter, source_root)
    command_files = _find_command_files(adapter, source_root)
    hidden_paths = {*request.hidden_paths, workspace.directory}

    sandbox = Sandbox(network=True)
    for mount in adapter.prepare_mounts(workspace.directory / "private"):
        sandbox.mount_path(*mount)
    sandbox.mount_read_only(*_find_installation_directories(adapter, command_files))
    sandbox.mount_writable(*state_paths)
    for path in find_toolchain_paths(Path.home()):
        if not set(state_paths).isdisjoint(path.parents):
            sandbox.mount_read_only(path)
    for path in sorted(hidden_paths):
        if hidden_paths.isdisjoint(path.parents):
            sandbox.hide_directories(path)
    for path in command_files:
        if not path.is_symlink() and path.parent not in state_paths:
            sandbox.mount_read_only(path)
    sandbox.mount_read_only(*(source_root / name for name in workspace.shared_paths))
    if workspace.has_history:
        sandbox.mount_read_only(workspace.objects_directory)
    sandbox.mount_writable(request.state_directory)
    sandbox.mount_path(request.root, request.root, writable=request.writable)
    return sandbox.create_launcher(keep_scratch=True)


def _find_command_files(adapter: CommandAdapter, root: Path) -> list[Path]:
    """The agent's executable and the files that its arguments name, with their link targets."""
    paths = [Path(os.path.normpath(root / argument)) for argument in adapter.program]
    files = [path for path in paths if path.is_file()]
    return list(dict.fromkeys([*files, *(path.resolve() for path in files)]))


def _find_temporary_directories(adapter: CommandAdapter, root: Path) -> list[Path]:
    values = (argument.rpartition("=")[2] for argument in adapter.program)
    paths = [Path(os.path.realpath(value)) for value in values if value.startswith("/")]
    directories = [path if path.is_dir() else path.parent for path in paths]
    temporary_roots = {Path(path).resolve() for path in (tempfile.gettempdir(), "/tmp", "/var/tmp")}
    shared_roots = [*temporary_roots, Path.home().resolve()]
    read_only_roots = [root, *find_toolchain_paths(Path.home())]
    return [
        directory
        for directory in directories
        if not temporary_roots.isdisjoint(directory.parents)
        and not any(path.is_relative_to(directory) for path in shared_roots)
        and not any(map(directory.is_relative_to, read_only_roots))
    ]


def _find_installation_directories(adapter: CommandAdapter, files: list[Path]) -> list[Path]:
    """The agent's virtual environment or node_modules, which the sandbox might otherwise hide."""
    prefix = Path(adapter.program[0]).parent.parent
    environments = [prefix] if (prefix / "pyvenv.cfg").exists() else []
    packages = [
        parent for path in files for parent in path.parents if parent.name == "node_modules"
    ]
    return [*environments, *packages[-1:]]

"""What compilers and package managers need from the home directory and the environment."""

import os
import re
import shutil
import sys
import tomllib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from guardian.config.benchmark import Benchmark
from guardian.model.redaction import may_contain_credentials

# Relative to the home directory. None holds credentials, unlike ~/.cargo or ~/.m2 as a whole.
_TOOLCHAIN_PATHS = (
    *(".pyenv", ".asdf", ".tool-versions", ".python-version", ".virtualenvs", ".conda/envs"),
    *(".local/bin", ".local/lib", ".local/pipx", ".local/share/pipx", ".local/share/virtualenvs"),
    *(".local/share/uv/python", ".local/share/uv/tools", ".local/share/mise", ".pixi/envs"),
    *(".cache/pypoetry/virtualenvs", ".cache/node/corepack", ".rustup", ".volta"),
    *(".bun/bin", ".deno/bin", ".sdkman/candidates", ".jdks", ".dotnet", ".rbenv", ".ghcup"),
)
# Relative to nvm's directory. Each version's `etc` is excluded, because npm stores tokens there.
_NVM_PATTERNS = (
    *("*.sh", "nvm-exec", "alias"),
    *("versions/*/*/bin", "versions/*/*/lib", "versions/*/*/include"),
)
# Every command may read the download caches. Only set-up and checks may use the build caches.
_DOWNLOAD_CACHES = (".m2/repository", ".nuget/packages")
_BUILD_CACHES = (".cache/pip", ".cache/uv", ".npm/_cacache", ".cache/pnpm")
# These configure mirrors and build flags, and are mounted unless they may contain credentials.
_SETTINGS_FILES = (
    *(".config/go/env", ".config/uv/uv.toml", ".config/pip/pip.conf", ".pip/pip.conf", ".npmrc"),
)
# Next to a directory on PATH, one of these marks the parent as an installation prefix.
_PREFIX_MARKERS = ("pyvenv.cfg", "conda-meta", "include", "pkg/tool", ".package-lock.json")
_PYTHON_PROGRAM = re.compile(r"python[\d.]*|pytest|.*\.py")

_INHERITED_VARIABLES = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|LANGUAGE|LC_\w+|TZ|CI|LD_LIBRARY_PATH|VIRTUAL_ENV|CONDA_PREFIX"
    r"|PYENV_(ROOT|VERSION)|(CARGO|RUSTUP|JAVA|VOLTA)_HOME|RUSTUP_TOOLCHAIN|NVM_DIR|DOTNET_ROOT"
    r"|GO(ROOT|PATH|FLAGS|TOOLCHAIN|MODCACHE|EXPERIMENT|AMD64|MAXPROCS)|CGO_ENABLED|RUSTFLAGS"
    r"|CC|CXX|SDKROOT|DEVELOPER_DIR|UV_PYTHON(_INSTALL_DIR)?"
)
_DOWNLOAD_VARIABLES = re.compile(
    r"(HTTPS?|NO|ALL)_PROXY|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
    r"|(PIP|UV)_((EXTRA_)?INDEX_URL|FIND_LINKS|NO_INDEX)|PIP_(CERT|TRUSTED_HOST)"
    r"|UV_((DEFAULT_)?INDEX|NATIVE_TLS|SYSTEM_CERTS|OFFLINE)"
    r"|P?NPM_CONFIG_(REGISTRY|CAFILE|OFFLINE|PM_ON_FAIL)"
    r"|GO(PROXY|SUMDB|NOSUMDB|NOPROXY|PRIVATE)",
    re.I,
)


def filter_environment(permitted_names: Iterable[str], network: bool) -> dict[str, str]:
    """The variables that a command inherits. A URL with a password needs `permitted_names`."""
    # Go accepts a read-only build cache, except for the package index that it stores there.
    variables = {"GODEBUG": "goindex=0"} if shutil.which("go") else {}
    return variables | {
        name: value
        for name, value in os.environ.items()
        if _INHERITED_VARIABLES.fullmatch(name)
        or name in permitted_names
        or (network and _DOWNLOAD_VARIABLES.fullmatch(name) and "@" not in value)
    }


def find_credential_directories(home: Path) -> list[Path]:
    """Directories with credentials that a variable has moved from their default location."""
    directories = (_get_cargo_home(home), _get_nvm_directory(home))
    return [path for path in directories if path not in (home / ".cargo", home / ".nvm")]


def find_toolchain_paths(home: Path) -> list[Path]:
    """The paths to mount read-only: programs, environments on PATH, downloads and settings."""
    cargo_home = _get_cargo_home(home)
    nvm_directory = _get_nvm_directory(home)
    paths = [home / name for name in (*_TOOLCHAIN_PATHS, *_DOWNLOAD_CACHES)]
    paths += [cargo_home / name for name in ("bin", "env", "registry", "git")]
    paths += _get_go_directories(home)
    paths += [path for pattern in _NVM_PATTERNS for path in nvm_directory.glob(pattern)]
    paths += [Path(sys.base_prefix), Path(os.path.realpath(sys.executable)).parent]
    for name in ("PYENV_ROOT", "RUSTUP_HOME", "UV_PYTHON_INSTALL_DIR", "GOROOT", "PNPM_HOME"):
        paths += map(Path, filter(None, [os.environ.get(name)]))
    for name in ("PIP_FIND_LINKS", "UV_FIND_LINKS"):
        paths += map(Path, filter(os.path.isabs, re.split(r"[\s,]", os.environ.get(name, ""))))
    home_prefixes = (home, home / ".local")
    for entry in set(filter(os.path.isabs, os.environ.get("PATH", "").split(os.pathsep))):
        prefix = Path(entry).parent
        is_installation = any(os.access(f"{prefix}/{name}", os.F_OK) for name in _PREFIX_MARKERS)
        has_credentials = prefix in home_prefixes or f"{prefix}/".startswith(f"{nvm_directory}/")
        paths.append(prefix if is_installation and not has_credentials else Path(entry))
    settings_files = [home / name for name in _SETTINGS_FILES]
    for path in (*settings_files, cargo_home / "config.toml", cargo_home / "config"):
        with suppress(OSError):
            if not may_contain_credentials(path.read_bytes()):
                paths.append(path)
    return paths


def prepare_writable_caches(home: Path, project: Path, downloads: bool) -> list[Path]:
    """The build caches, and with `downloads` also the download caches.

    Those of Go and Cargo are created if `project` needs them, since later commands read them.
    """
    go_build_cache, *go_downloads = _get_go_directories(home)
    cargo_downloads = [_get_cargo_home(home) / name for name in ("registry", "git")]
    caches_by_manifest = {"go.mod": [go_build_cache, *go_downloads], "Cargo.toml": cargo_downloads}
    for manifest, directories in caches_by_manifest.items():
        missing = [directory for directory in directories if not directory.exists()]
        if missing and any(any(project.glob("*/" * depth + manifest)) for depth in range(3)):
            for directory in missing:
                with suppress(OSError):
                    directory.mkdir(parents=True, exist_ok=True)
    caches = [go_build_cache, *(home / name for name in _BUILD_CACHES)]
    if downloads:
        caches += [*go_downloads, *cargo_downloads, *(home / name for name in _DOWNLOAD_CACHES)]
    return caches


def find_shared_cargo_directories(directory: Path, root: Path) -> list[str]:
    """Which of Cargo's `target-dir` and `build-dir` are configured to be outside `root`.

    `directory` is the working directory of Cargo, inside `root`.
    """
    config_directories = [parent / ".cargo" for parent in (directory, *directory.parents)]
    is_shared: dict[str, bool] = {}
    for config_directory in (*config_directories, _get_cargo_home(Path.home())):
        for name in ("config", "config.toml"):
            with suppress(OSError, ValueError, AttributeError, TypeError):
                build = tomllib.loads((config_directory / name).read_text()).get("build", {})
                for key in build.keys() & {"target-dir", "build-dir"}:
                    path = (config_directory.parent / build[key]).resolve()
                    is_shared.setdefault(key, not path.is_relative_to(root) or "{" in build[key])
    return [key for key, shared in is_shared.items() if shared]


def get_implicit_setup_command(suite: Benchmark, root: Path) -> list[str] | None:
    """What `suite.command` would download or build on its first launch, which has no network."""
    command = suite.command
    if build := build_go_test_command(command, "true"):
        return build if suite.runner == "command" else ["go", "mod", "download"]
    if build := build_cargo_bench_command(command, "--no-run"):
        return build if suite.runner == "command" else ["cargo", "fetch"]
    has_environment = any((root / name / ".venv").exists() for name in (".", suite.directory))
    if Path(command[0]).name == "uv" and "run" in command and not has_environment:
        indexes = (index for index, word in enumerate(command) if _PYTHON_PROGRAM.fullmatch(word))
        return [*command[: next(indexes, command.index("run") + 1)], "python", "-c", ""]
    return None


def build_go_test_command(command: Sequence[str], program: str) -> list[str] | None:
    """A `go test` command that passes its test binaries to `program`. None for other commands."""
    return _insert_flags(command, "go", "test", ["-exec", program, "-count=1"])


def build_cargo_bench_command(command: Sequence[str], *flags: str) -> list[str] | None:
    """A `cargo bench` command with `flags` added. None for other commands."""
    return _insert_flags(command, "cargo", "bench", flags)


def _insert_flags(
    command: Sequence[str], tool: str, subcommand: str, flags: Sequence[str]
) -> list[str] | None:
    if subcommand not in command:
        return None
    index = command.index(subcommand) + 1
    if not any(re.fullmatch(rf"{tool}[\d.]*", Path(word).name) for word in command[:index]):
        return None
    if index < len(command) and command[index].startswith("-C"):  # Go requires -C to be first
        index += 1 if "=" in command[index] else 2
    return [*command[:index], *flags, *command[index:]]


def _get_cargo_home(home: Path) -> Path:
    return Path(os.environ.get("CARGO_HOME") or home / ".cargo")


def _get_nvm_directory(home: Path) -> Path:
    return Path(os.environ.get("NVM_DIR") or home / ".nvm")


def _get_go_directories(home: Path) -> list[Path]:
    """Go's build cache, then its download directories, as `go env -w` or a variable sets them."""
    settings = {}
    with suppress(OSError, ValueError):
        content = (home / ".config/go/env").read_bytes()
        if not may_contain_credentials(content):
            settings = dict(re.findall(r"^(\w+)=(.*)", content.decode(), re.M))
    settings |= {name: os.environ[name] for name in ("GOPATH", "GOMODCACHE") if name in os.environ}
    packages = Path((settings.get("GOPATH") or str(home / "go")).split(os.pathsep)[0], "pkg")
    build_cache = Path(settings.get("GOCACHE") or home / ".cache/go-build")
    return [build_cache, packages, Path(settings.get("GOMODCACHE") or packages / "mod")]

"""Making a Python benchmark import the checkout's modules, from bytecode that matches them."""

import os
import re
import shutil
import sys
from collections.abc import Collection, Sequence
from pathlib import Path, PurePath

from guardian.execution.checkout import TOOL_TIMEOUT_SECONDS, Checkout
from guardian.model.errors import GuardianError

_SOURCE_DIRECTORIES = ("src", "lib", "python", ".")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_EXCLUDED_MODULE_NAMES = {"setup", "conftest", "test", "tests", "docs", "__init__", "__main__"}
_EXCLUDED_MODULE_NAMES |= sys.stdlib_module_names
_BYTECODE_DIRECTORY = "__pycache__/prefix"
_LOCATE_SCRIPT = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import os, importlib.util
def locate_module(name):
    try:
        spec = importlib.util.find_spec(name)
    except Exception:  # its parent is absent or broken, so the benchmark cannot import it either
        return ""
    return os.path.realpath(spec.origin) if spec and spec.has_location else ""
paths = [locate_module(name) for name in sys.argv[1:]] + sys.path
sys.stdout.flush()
sys.stdout.buffer.write(b"".join(b"\\0" + os.fsencode(path) for path in paths))
"""
_COMPILE_SCRIPT = """
import sys, compileall
for path in sys.stdin.read().split("\\0"):
    compileall.compile_file(path, quiet=2)
"""


def find_interpreters(
    checkout: Checkout, command: Sequence[str], directory: str = "."
) -> list[list[str]]:
    """The interpreters that `command` may use in `directory`, with flags that affect imports."""
    program = command[0]
    if "/" in program:
        program = os.path.normpath(checkout.mount_path / directory / program)
    if re.fullmatch(r"(python|pypy)[\d.]*t?", PurePath(program).name):
        return [[program, *(flag for flag in command[1:3] if flag in ("-I", "-E", "-s"))]]
    program_path = shutil.which(program, path=checkout.build_environment().get("PATH")) or program
    environments = [f"{directory}/.venv"]
    environments += sorted(checkout.shared_paths, key=lambda name: not name.startswith(directory))
    candidates = [checkout.mount_path / name / "bin/python" for name in (*environments, ".venv")]
    if "/" in program_path:
        sibling = Path(program_path).with_name("python")
        is_in_environment = _is_visible(checkout, sibling.parent.with_name("pyvenv.cfg"))
        candidates.insert(0 if is_in_environment else len(candidates), sibling)
    interpreters = [str(path) for path in candidates if _is_visible(checkout, path)]
    return [[interpreter] for interpreter in dict.fromkeys([*interpreters, "python3"])]


def redirect_imports(
    checkout: Checkout, command: Sequence[str], directory: str = ".", is_uninstalled: bool = False
) -> None:
    """Make the project's modules resolve to the checkout, not to a copy that both sides share.

    With `is_uninstalled`, modules that cannot be imported at all are redirected too.
    """
    if not checkout.file_snapshot.has_file_type(".py"):
        return
    modules = _find_project_modules(checkout.root, directory)
    for interpreter in find_interpreters(checkout, command, directory):
        locations, search_path = _locate_modules(checkout, interpreter, list(modules))
        if installed_modules := _find_installed_modules(checkout, search_path, modules):
            modules |= installed_modules
            locations, _ = _locate_modules(checkout, interpreter, list(modules))
        directories = [
            str(checkout.mount_path / modules[name])
            for name, path in locations.items()
            if (_needs_redirect(checkout, path) if path else is_uninstalled)
        ]
        # Without a sandbox, an editable install puts the user's working tree on sys.path.
        directories += [
            mapped
            for entry in search_path
            if (mapped := checkout.map_working_tree_path(entry)) != entry
            and not checkout.is_external(mapped)
        ]
        if not directories:
            continue
        checkout.prepend_search_path("PYTHONPATH", list(dict.fromkeys(directories)))
        for name, path in _locate_modules(checkout, interpreter, list(modules))[0].items():
            if path and checkout.is_external(path):
                raise GuardianError(
                    f"Python imports {name} from {path}, so both sides would measure the same "
                    "code. Uninstall that copy, or let `setup` install each checkout into an "
                    "environment of its own."
                )
    checkout.file_snapshot.restore_files()


def configure_bytecode_cache(checkout: Checkout) -> None:
    """Store bytecode in the checkout if a read-only environment has none, as after `uv sync`."""
    environments = [checkout.context.repository.root / name for name in checkout.shared_paths]
    environments += checkout.read_only_mounts.values()
    environments += map(Path, filter(None, [os.environ.get("VIRTUAL_ENV")]))
    if checkout.is_sandboxed and any(map(_lacks_bytecode, environments)):
        checkout.variables["PYTHONPYCACHEPREFIX"] = str(checkout.mount_path / _BYTECODE_DIRECTORY)


def rebuild_bytecode(
    checkout: Checkout, command: Sequence[str], written_paths: Sequence[str], directory: str = "."
) -> None:
    """Compile the modules whose bytecode is among `written_paths`, and snapshot the result.

    Compiling on every launch would distort the timing, and a launch's own output is untrusted.
    """
    pattern = re.compile(rf"(?:{_BYTECODE_DIRECTORY}(/.*/)|(.*)__pycache__/)([^./]+)\.[\w-]+\.pyc")
    matches = filter(None, map(pattern.fullmatch, written_paths))
    if sources := "\0".join(f"{match[1] or match[2]}{match[3]}.py" for match in matches):
        prefix = checkout.variables.get("PYTHONPYCACHEPREFIX")
        flags = ["-ISB", *(["-X", f"pycache_prefix={prefix}"] if prefix else [])]
        for interpreter, *_ in find_interpreters(checkout, command, directory):
            checkout.run([interpreter, *flags, "-c", _COMPILE_SCRIPT], stdin=os.fsencode(sources))
        checkout.file_snapshot.update_snapshot()


def _lacks_bytecode(environment: Path) -> bool:
    packages = list(environment.glob("lib/*/site-packages/*/__init__.py"))
    return sum(path.with_name("__pycache__").is_dir() for path in packages) < len(packages) / 2


def _is_visible(checkout: Checkout, path: Path) -> bool:
    """Whether `path`, as commands see it, exists."""
    if not path.is_relative_to(checkout.mount_path):
        return os.path.lexists(path)
    root = checkout.context.repository.root if checkout.is_external(path) else checkout.root
    return os.path.lexists(root / path.relative_to(checkout.mount_path))


def _needs_redirect(checkout: Checkout, module_path: str) -> bool:
    # Without a sandbox, the other side's `setup` can repoint an editable install later.
    is_editable = not checkout.is_sandboxed and "site-packages" not in PurePath(module_path).parts
    return checkout.is_external(module_path) or is_editable


def _find_installed_modules(
    checkout: Checkout, search_path: Sequence[str], known_modules: Collection[str]
) -> dict[str, str]:
    """More of the project's modules: those of copies that were installed from the working tree."""
    working_tree_url = checkout.context.repository.root.as_uri()
    modules = {}
    for entry in filter(checkout.is_external, search_path):
        for origin in Path(entry).glob("*.dist-info/direct_url.json"):
            record = origin.with_name("RECORD")
            if working_tree_url not in origin.read_text(errors="replace") or not record.exists():
                continue
            pattern = r"^(\w+)((?:/__init__)?\.py),"
            for name, suffix in re.findall(pattern, record.read_text(errors="replace"), re.M):
                sources = () if name in known_modules else checkout.root.glob(f"**/{name}{suffix}")
                if source := min(sources, key=lambda path: len(path.parts), default=None):
                    parent = source.parents[suffix.count("/")]
                    modules[name] = str(parent.relative_to(checkout.root))
    return modules


def _find_project_modules(root: Path, suite_directory: str) -> dict[str, str]:
    """The project's top-level modules and packages, each with its parent directory."""
    nested_projects = sorted(
        path.parent
        for prefix in ("[!.]*/", "[!.]*/*/")
        for name in _PROJECT_FILES
        for path in root.glob(prefix + name)
        if "node_modules" not in path.parts[-3:]
    )
    projects = dict.fromkeys([root / suite_directory, root, *nested_projects])
    modules: dict[str, str] = {}
    for directory in (project / name for project in projects for name in _SOURCE_DIRECTORIES):
        names = [path.parent.name for path in directory.glob("*/__init__.py")]
        names += [  # packages inside a namespace package
            f"{path.parts[-3]}.{path.parts[-2]}"
            for path in directory.glob("*/*/__init__.py")
            if path.parts[-3] not in (*names, *_SOURCE_DIRECTORIES)
        ]
        if directory.name == "src":  # modules inside a namespace package
            paths = (path for path in directory.glob("*/*.py") if path.parent.name not in names)
            names += [f"{path.parent.name}.{path.stem}" for path in paths]
        for name in (*names, *(path.stem for path in directory.glob("*.py"))):
            parts = name.split(".")
            if all(map(str.isidentifier, parts)) and parts[0] not in _EXCLUDED_MODULE_NAMES:
                modules.setdefault(name, str(directory.relative_to(root)))
    return modules


def _locate_modules(
    checkout: Checkout, interpreter: Sequence[str], names: Sequence[str]
) -> tuple[dict[str, str], list[str]]:
    """Each module's file, or "" if it cannot be imported, and the interpreter's sys.path."""
    result = checkout.run(
        [*interpreter, "-B", "-c", _LOCATE_SCRIPT, *names], timeout_seconds=TOOL_TIMEOUT_SECONDS
    )
    if not result.succeeded:  # this interpreter does not run, so the benchmark cannot use it
        return {}, []
    paths = os.fsdecode(result.stdout).split("\0")[1:]
    return dict(zip(names, paths, strict=False)), paths[len(names) :]

"""Dependency manifests and lock files: which files they are, and what they declare."""

import ast
import configparser
import hashlib
import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, Literal

from guardian.execution.dependencies.commit_tree import CommitTree, get_directory, join_path

Ecosystem = Literal["python", "node"]
# Requirement strings by group: "" for the project's own, "--extra=NAME" or "--group=NAME".
RequirementGroups = dict[str, list[str]]

NODE_LOCK_FILES = (
    *("pnpm-lock.yaml", "npm-shrinkwrap.json", "package-lock.json"),
    *("yarn.lock", "bun.lock", "bun.lockb"),
)
PYTHON_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_NODE_FILES = (*NODE_LOCK_FILES, "package.json", "pnpm-workspace.yaml", ".nvmrc", ".node-version")
_PYTHON_FILES = (
    *(*PYTHON_PROJECT_FILES, "uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml"),
    *("pixi.lock", "environment.yml", "environment.yaml", "conda-lock.yml", ".python-version"),
)
_REQUIREMENTS_FILE = re.compile(r"(.*/)?([^/]*requirements[^/]*|requirements/[^/]+)\.txt")
_NODE_KEYS = (
    *("dependencies", "devDependencies", "optionalDependencies", "peerDependencies"),
    *("overrides", "resolutions", "pnpm", "workspaces"),
)
_UV_KEYS = (
    *("sources", "index", "exclude-newer", "resolution"),
    *("dev-dependencies", "override-dependencies", "constraint-dependencies"),
)
_INCLUDE_OPTION = re.compile(r"^(?:-[rc]|--requirement|--constraint)[ =]*(\S+)", re.M)
_FIND_LINKS_OPTION = re.compile(r"^(?:-f|--find-links)[ =]*(\S+)", re.M)
_LOCAL_REQUIREMENT = re.compile(
    r"^(?!-)(?:.*file:)?([^\s#;\[]*(?:/[^\s#;\[]*|\.whl|\.tar\.gz|\.zip))", re.M
)
_PARSE_ERRORS = (ValueError, SyntaxError, TypeError, AttributeError, KeyError, configparser.Error)


def get_ecosystem(path: str) -> Ecosystem | None:
    """None if `path` is not a manifest or a lock file."""
    name = path.rpartition("/")[2]
    if name in _NODE_FILES:
        return "node"
    return "python" if name in _PYTHON_FILES or is_requirements_file(path) else None


def is_requirements_file(path: str) -> bool:
    return path.endswith(".txt") and bool(_REQUIREMENTS_FILE.fullmatch(path))


def normalize_name(requirement: str) -> str:
    """The PEP 503 name of the distribution that a requirement string starts with, or ""."""
    name = re.match(r"\s*([A-Za-z0-9][\w.-]*)?", requirement)
    return re.sub(r"[-_.]+", "-", name[1] or "").lower() if name else ""


def list_inputs(tree: CommitTree, path: str) -> dict[str, str]:
    """The object ids of a manifest, the files that it includes and the local packages it names."""
    inputs = {path: tree.object_ids[path]} if path in tree else {}
    pending = list(inputs)
    while pending:
        manifest = pending.pop()
        text = tree.read_text(manifest)
        includes = _INCLUDE_OPTION.findall(text) if is_requirements_file(path) else []
        for included in (join_path(get_directory(manifest), name) for name in includes):
            if included in tree and included not in inputs:
                inputs[included] = tree.object_ids[included]
                pending.append(included)
        for package in _find_local_packages(tree, path, text):
            if package in tree and not PurePosixPath(path).is_relative_to(package):
                inputs[package] = tree.object_ids[package]
    return inputs


def compute_digest(tree: CommitTree, path: str) -> str:
    """A hash of what a manifest installs. Comments, tool settings and own versions are excluded."""
    declarations: list[Any] = []
    for name, object_id in list_inputs(tree, path).items():
        if name == path or (is_requirements_file(path) and name.endswith((".txt", ".in"))):
            try:
                declarations.append(_extract_declarations(tree, name))
            except _PARSE_ERRORS:
                declarations.append(object_id)
        else:
            declarations.append([name, object_id])
    document = json.dumps([item for item in declarations if item], sort_keys=True, default=str)
    return hashlib.sha256(document.encode()).hexdigest()


def read_requirement_groups(tree: CommitTree, path: str) -> RequirementGroups | None:
    """What one of PYTHON_PROJECT_FILES requires. None if only running a tool could tell."""
    try:
        groups = _parse_requirement_groups(PurePosixPath(path).name, tree.read_text(path))
        return {name: sorted(map(str.strip, items)) for name, items in groups.items() if items}
    except _PARSE_ERRORS:
        return None


def read_tool_settings(tree: CommitTree, path: str) -> dict[str, Any]:
    """The tables of a pyproject.toml in which a tool declares dependencies, by tool."""
    try:
        tools = tomllib.loads(tree.read_text(path)).get("tool", {})
        settings = {
            "uv": _select_keys(tools.get("uv", {}), _UV_KEYS),
            "poetry": _select_keys(tools.get("poetry", {}), ("dependencies", "group", "source")),
            "pixi": _select_keys(tools.get("pixi", {}), ("dependencies", "pypi-dependencies")),
        }
    except _PARSE_ERRORS:
        return {}
    return {tool: table for tool, table in settings.items() if table}


def read_locked_versions(tree: CommitTree, path: str) -> set[tuple[str, str]]:
    """The name and version of each package that a uv.lock takes from an index."""
    packages = tomllib.loads(tree.read_text(path)).get("package", [])
    return {(p["name"], p["version"]) for p in packages if "registry" in p.get("source", {})}


def _extract_declarations(tree: CommitTree, path: str) -> Any:
    text = tree.read_text(path)
    match name := PurePosixPath(path).name:
        case "package.json":
            return _select_keys(json.loads(text), _NODE_KEYS)
        case "package-lock.json" | "npm-shrinkwrap.json":
            lock = json.loads(text)
            packages = lock.get("packages", {})
            installed = {key: value for key, value in packages.items() if "node_modules/" in key}
            return installed or lock.get("dependencies")
        case "uv.lock":
            return [
                package | {"version": None}
                if package["source"].keys() & {"editable", "virtual"}
                else _select_keys(package, ("name", "version", "source", "dependencies"))
                for package in tomllib.loads(text).get("package", [])
            ]
        case "setup.py":
            return {key: ast.dump(node) for key, node in _find_setup_arguments(text).items()}
        case "pyproject.toml" | "setup.cfg":
            groups = read_requirement_groups(tree, path)
            settings = read_tool_settings(tree, path) if name == "pyproject.toml" else {}
            return text if groups is None else groups | settings
    lines = (re.sub(r"(^|\s)#.*", "", line).rstrip() for line in text.splitlines())
    return sorted(filter(None, lines)) if name.endswith(".txt") else list(filter(None, lines))


def _find_local_packages(tree: CommitTree, path: str, text: str) -> Iterator[str]:
    """Archives, patches and directories that are copied into the environment, not linked."""
    directory = get_directory(path)
    if is_requirements_file(path):
        names = _LOCAL_REQUIREMENT.findall(text) + _FIND_LINKS_OPTION.findall(text)
        yield from (join_path(base, name) for name in names for base in (directory, "."))
    elif path.endswith("uv.lock"):
        names = re.findall(r'\b(?:path|directory) = "([^"]+)"', text)
        yield from (join_path(directory, name) for name in names)
    elif path.endswith("pnpm-lock.yaml"):
        yield from (
            join_path(directory, name) for name in re.findall(r"file:([^\s'\":,(}]+)", text)
        )
    elif path.endswith("package.json"):
        names = re.findall(r'"(?:file:)?([^":]+\.(?:tgz|tar\.gz))"', text)
        patches = ["patches"] if "patch-package" in text else []
        yield from (join_path(directory, name) for name in (*names, *patches))


def _parse_requirement_groups(name: str, text: str) -> RequirementGroups:
    if name == "setup.py":
        arguments = {key: ast.literal_eval(n) for key, n in _find_setup_arguments(text).items()}
        required = arguments.get("install_requires", [])
        extras = arguments.get("extras_require", {})
    elif name == "setup.cfg":
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_dict({"options": {}, "options.extras_require": {}})
        parser.read_string(text)
        required = parser["options"].get("install_requires", "").strip().splitlines()
        extras = {k: v.strip().splitlines() for k, v in parser["options.extras_require"].items()}
    else:
        document = tomllib.loads(text)
        project = document.get("project", {})
        groups = {"": project.get("dependencies", [])}
        groups |= {f"--extra={k}": v for k, v in project.get("optional-dependencies", {}).items()}
        groups |= {f"--group={k}": v for k, v in document.get("dependency-groups", {}).items()}
        own_name = normalize_name(project.get("name", ""))
        return {
            group: [r for r in items if isinstance(r, str) and normalize_name(r) != own_name]
            for group, items in groups.items()
        }
    return {"": required} | {f"--extra={extra}": items for extra, items in extras.items()}


def _find_setup_arguments(text: str) -> dict[str, ast.expr]:
    """The dependency arguments in a setup.py. A variable is replaced by its last assignment."""
    nodes = list(ast.walk(ast.parse(text)))
    assignments = {ast.unparse(n.targets[0]): n.value for n in nodes if isinstance(n, ast.Assign)}
    return {
        node.arg: assignments.get(ast.unparse(node.value), node.value)
        for node in nodes
        if isinstance(node, ast.keyword) and node.arg in ("install_requires", "extras_require")
    }


def _select_keys(table: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: table[key] for key in keys if table.get(key)}

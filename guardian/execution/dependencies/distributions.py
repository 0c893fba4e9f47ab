"""What a Python environment has installed."""

import csv
import importlib.metadata
import json
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from guardian.config.benchmark import Benchmark
from guardian.execution.checkout import TOOL_TIMEOUT_SECONDS, Checkout
from guardian.execution.dependencies.manifests import normalize_name
from guardian.execution.python_imports import find_interpreters

_PROBE_SCRIPT = """
import importlib.util, json, os, sys
from os.path import basename, dirname, isdir, join, realpath
print(json.dumps([
    join(realpath(dirname(sys.executable)), basename(sys.executable)),
    realpath(sys._base_executable),
    sys.version,
    sys.prefix,
    [realpath(path) for path in sys.path if path.endswith("-packages") and isdir(path)],
    bool(importlib.util.find_spec("pip")),
]))
"""


class Interpreter(NamedTuple):
    """A Python interpreter, with its paths as a checkout's commands see them."""

    executable: str
    base_executable: str
    version: str
    prefix: str
    site_directories: list[str]
    has_pip: bool


class InstalledDistribution(NamedTuple):
    """`files` are relative to `site_directory`. `requirements` are names, without extras' ones.

    `source_url` is set for a distribution that was not installed from an index.
    """

    name: str
    site_directory: Path
    files: list[str]
    requirements: set[str]
    source_url: str

    def is_built_from(self, directory: Path) -> bool:
        return Path(unquote(self.source_url.removeprefix("file://"))).is_relative_to(directory)

    @property
    def top_level_names(self) -> set[str]:
        return {path.partition("/")[0] for path in self.files}

    @property
    def scripts(self) -> list[Path]:
        paths = (path for path in self.files if path.startswith("../"))
        return [self.site_directory / p for p in paths if PurePosixPath(p).parent.name == "bin"]


def probe_interpreter(checkout: Checkout, suite: Benchmark) -> Interpreter | None:
    """The interpreter that `suite` most likely uses, or None if none runs."""
    for executable, *_ in [
        *find_interpreters(checkout, suite.command, suite.directory),
        ["python3"],
    ]:
        # No module of the commit is importable from .git, so none can forge the answer.
        result = checkout.run(
            [executable, "-B", "-c", _PROBE_SCRIPT],
            cwd=".git",
            timeout_seconds=TOOL_TIMEOUT_SECONDS,
        )
        if result.succeeded:
            return Interpreter(*json.loads(result.stdout.splitlines()[-1]))
    return None


def list_distributions(site_directories: Iterable[str | Path]) -> list[InstalledDistribution]:
    distributions = []
    for directory in site_directories:
        for distribution in importlib.metadata.distributions(path=[str(directory)]):
            if not distribution.read_text("METADATA") and not distribution.read_text("PKG-INFO"):
                continue
            rows = csv.reader((distribution.read_text("RECORD") or "").splitlines())
            files = [row[0] for row in rows if row]
            origin = json.loads(distribution.read_text("direct_url.json") or "{}")
            requirements = (item for item in distribution.requires or () if "extra" not in item)
            distributions.append(
                InstalledDistribution(
                    name=normalize_name(distribution.name or ""),
                    site_directory=Path(directory),
                    files=files or (distribution.read_text("top_level.txt") or "").split(),
                    requirements=set(map(normalize_name, requirements)),
                    source_url=origin.get("url", ""),
                )
            )
    return distributions


def find_required_names(
    distributions: Collection[InstalledDistribution], names: Iterable[str]
) -> set[str]:
    """`names`, and the names of all that they require transitively among `distributions`."""
    required = set(names)
    while (
        added := {n for d in distributions if d.name in required for n in d.requirements} - required
    ):
        required |= added
    return required

"""Vitest 4 and 5: the project's own installation, with a live worker in place of tinybench."""

import re
import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath

from guardian.benchmark.detection.project_files import ProjectFiles, SuiteProposal, infer_harness
from guardian.benchmark.runners.live_worker import LiveRunner
from guardian.benchmark.runners.protocol import Invocation
from guardian.execution.checkout import Checkout
from guardian.model.errors import GuardianError

_SOURCE_NAME = r".*\.[cm]?[jt]sx?"
# Vitest 4 exports `bench`, and Vitest 5 passes it to a test as a fixture.
_BENCHMARK_PATTERN = (
    r"""import\s*\{[^}]*\bbench\b[^}]*\}\s*from\s*["']vitest["']"""
    r"|\(\s*\{[^}]*\bbench\b[^}]*\}\s*\)\s*=>"
)


class VitestRunner(LiveRunner):
    tool = "Vitest"

    @classmethod
    def detect_suites(cls, project: ProjectFiles) -> Iterator[SuiteProposal]:
        """One suite for each package that has a script for it, or else that depends on Vitest."""
        files = {
            *project.find_files(_SOURCE_NAME, _BENCHMARK_PATTERN),
            *project.find_files(
                r".*\.bench(mark)?\.[cm]?[jt]sx?", r"""["']vitest["']|^\s*bench\("""
            ),
        }
        scripts = {
            manifest.parent: _find_script_arguments(project, manifest)
            for manifest in project.find_files(r"package\.json", r'"vitest\b')
        }
        files_by_package: dict[PurePosixPath, list[PurePosixPath]] = {}
        for file in sorted(files):
            if re.search(r"""["'](mitata|tinybench|node:bench)["']""", project.read_text(file)):
                continue
            packages = [directory for directory in file.parents if directory in scripts]
            for package in [directory for directory in packages if scripts[directory]][
                :1
            ] or packages[:1]:
                files_by_package.setdefault(package, []).append(file)
        for package, package_files in files_by_package.items():
            # A file with in-source benchmarks is also measured code.
            harness = (f for f in package_files if "import.meta.vitest" not in project.read_text(f))
            yield SuiteProposal(
                name="vitest",
                description="Vitest benchmarks",
                runner="vitest",
                command=["npx", "vitest", *(scripts[package] or ["bench"])],
                harness=infer_harness(harness),
                directory=package,
                setup=_propose_build(project, package),
                check=["npx", "vitest", "run"],
                needs_node_modules=True,
                command_pattern=r"\bvitest bench\b",
            )

    def build_invocation(self, checkout: Checkout) -> Invocation:
        """Package managers close inherited descriptors, so Node.js is started directly."""
        command = self.context.suite.command
        index = next((i for i, w in enumerate(command) if PurePosixPath(w).stem == "vitest"), None)
        if index is None or "bench" not in command[index:]:
            raise GuardianError(
                'The runner "vitest" needs a command such as ["npx", "vitest", "bench"]. '
                "Correct `command`."
            )
        variables = dict(re.findall(r"(?m)^(\w+)=(.*)", "\n".join(command[:index])))
        directory, package = self.install_scripts(checkout)
        worker = str(directory / package / "vitest_worker.mjs")
        argv = ["node", worker, *command[index + 1 :]]
        return Invocation(argv, variables, self.context.suite.directory)


def _find_script_arguments(project: ProjectFiles, manifest: PurePosixPath) -> list[str] | None:
    """The arguments of `vitest` in the shortest package script that runs benchmarks."""
    scripts = project.read_manifest(manifest).get("scripts", {}).values()
    matches = (re.search(r"\bvitest (bench\b[\w ./=-]*)(?:$|&&)", script) for script in scripts)
    return min((shlex.split(match[1]) for match in matches if match), key=len, default=None)


def _propose_build(project: ProjectFiles, package: PurePosixPath) -> list[str] | None:
    """Vitest transforms sources itself, so only a package that imports its own build needs one."""
    manifest = project.read_manifest(package / "package.json")
    name = re.escape(manifest.get("name", "/"))
    pattern = rf"""^(import|export|\}}).*["']([./]+/(dist|build)\b|{name}["'/])"""
    importers = project.find_files(_SOURCE_NAME, pattern)
    needs_build = any(file.is_relative_to(package) for file in importers)
    return (
        ["npm", "run", "build"] if needs_build and "build" in manifest.get("scripts", {}) else None
    )

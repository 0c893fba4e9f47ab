"""Suites for the `command` runner: package scripts, stand-alone scripts and time-boxed tools."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath

from guardian.benchmark.detection.command_sources import (
    explain_definitions_only,
    find_time_boxed_tool,
    read_source_text,
    resolve_command_sources,
)
from guardian.benchmark.detection.project_files import (
    BENCHMARK_NAME,
    ProjectFiles,
    SuiteProposal,
    infer_harness,
    make_relative,
)

_INTERPRETERS = {".py": "python3", ".sh": "bash", ".rb": "ruby"}
_INTERPRETERS |= dict.fromkeys((".js", ".mjs", ".cjs", ".ts", ".mts"), "node")
_REPORT_TOOL_NAME = re.compile(r"compare|report|plot|graph|chart|upload|publish|summar")
_K6_RESULTS = "k6-summary.json"
_JMH_RESULTS = "jmh-results.json"


def detect_command_suites(project: ProjectFiles) -> Iterator[SuiteProposal]:
    yield from _detect_k6_suites(project)
    yield from _detect_jmh_suites(project)
    for proposal in (*_detect_package_scripts(project), *_detect_scripts(project)):
        yield check_command_suite(project, proposal)
    yield from _detect_rust_program(project)


def check_command_suite(project: ProjectFiles, proposal: SuiteProposal) -> SuiteProposal:
    """`proposal`, with an `exclusion_reason` if it would not time its benchmarks."""
    if reason := explain_definitions_only(project, proposal.command, proposal.directory):
        return proposal._replace(exclusion_reason=reason)
    sources = resolve_command_sources(project, proposal.command, proposal.directory)
    if not (tool := find_time_boxed_tool(project, sources)):
        return proposal
    if proposal.results or re.search(tool.output_pattern, read_source_text(project, sources)):
        return proposal._replace(
            description=f"{proposal.description} ({tool.name})", is_guess=False
        )
    reason = f"It runs {tool.name}, and prints no timings that Guardian can read. {tool.advice}."
    return proposal._replace(exclusion_reason=reason)


def infer_command_harness(project: ProjectFiles, proposal: SuiteProposal) -> list[str]:
    """The command's task files and shell scripts, and the files that are named as benchmarks."""
    sources = resolve_command_sources(project, proposal.command, proposal.directory)
    benchmark_files = [file for file in sources.files if BENCHMARK_NAME.search(str(file))]
    return infer_harness([*sources.drivers, *benchmark_files])


def _detect_package_scripts(project: ProjectFiles) -> Iterator[SuiteProposal]:
    for manifest_path in project.find_files(r"package\.json"):
        scripts = project.read_manifest(manifest_path).get("scripts", {})
        for name in sorted(filter(BENCHMARK_NAME.match, scripts), key=len):
            # The script's text is copied, because a change can edit package.json, and because
            # npm's start-up would dilute every change.
            steps = [scripts[step] for step in (f"pre{name}", name) if step in scripts]
            script = " && ".join(steps)
            if re.fullmatch(r"node [\w ./=-]+", script):
                command = script.split()
            else:
                command = ["sh", "-c", f'PATH="$PWD/node_modules/.bin:$PATH"; {script}']
            proposal = SuiteProposal(
                name=name,
                description=f"the package script {name}",
                command=command,
                harness=(),
                directory=manifest_path.parent,
                setup=["npm", "run", "build"] if "build" in scripts else None,
                check=["npm", "test"] if "test" in scripts else None,
                needs_node_modules=True,
                is_guess=True,
            )
            yield proposal._replace(harness=infer_command_harness(project, proposal))


def _detect_scripts(project: ProjectFiles) -> Iterator[SuiteProposal]:
    candidates = [path for path in project.files if _is_script_candidate(project, path)]
    needs_make = project.has_file("Makefile") and project.find_files(r".*\.(c|cc|cpp)")
    for path in sorted(candidates, key=_rank_script):
        is_executable = os.access(project.root / path, os.X_OK)
        if path.suffix != ".py" and is_executable and project.read_text(path).startswith("#!"):
            command = [f"./{path}"]
        elif path.suffix in _INTERPRETERS:
            flags = (
                ["--experimental-bench", "--bench"]
                if "node:bench" in project.read_text(path)
                else []
            )
            command = [_INTERPRETERS[path.suffix], *flags, str(path)]
        else:
            continue
        yield SuiteProposal(
            name=path.stem,
            description=f"the script {path}",
            command=command,
            harness=infer_harness([path]),
            setup=["make"] if needs_make else None,
            needs_node_modules=command[0] == "node",
            is_guess=True,
        )


def _is_script_candidate(project: ProjectFiles, path: PurePosixPath) -> bool:
    if not BENCHMARK_NAME.search(str(path)) or path.parts[0].startswith("."):
        return False
    if re.match(r"test_|conftest|__init__", path.name) or _REPORT_TOOL_NAME.search(path.stem):
        return False
    if path.suffix in _INTERPRETERS and _is_helper_module(project, path):
        return False
    if BENCHMARK_NAME.search(str(path.parent)):
        return True
    # A module such as pkg/performance.py or src/perf.ts belongs to the measured code.
    is_library_code = path.parts[0] in ("src", "lib") and "bench" not in path.name.lower()
    return not is_library_code and not project.has_file(path.parent / "__init__.py")


def _is_helper_module(project: ProjectFiles, path: PurePosixPath) -> bool:
    """Whether a sibling file imports `path`, and it has no entry point of its own."""
    name = re.escape(path.stem)
    pattern = rf"^\s*(from [\w.]+ import .*|(from|import) [\w.]*)\b{name}\b"
    pattern += rf"""|["']\./{name}(\.\w+)?["']"""
    siblings = (
        file
        for file in project.files
        if file.parent == path.parent and file.suffix == path.suffix and file != path
    )
    is_imported = any(re.search(pattern, project.read_text(f), re.MULTILINE) for f in siblings)
    return is_imported and "__main__" not in project.read_text(path)


def _rank_script(path: PurePosixPath) -> tuple[bool, bool]:
    is_entry_point = re.match(r"run|main|index|__main__", path.stem) or BENCHMARK_NAME.fullmatch(
        path.stem
    )
    return "bench" not in str(path).lower(), not is_entry_point


def _detect_k6_suites(project: ProjectFiles) -> Iterator[SuiteProposal]:
    for path in project.find_files(r".*\.[jt]s", r"""from\s+["']k6(/\w+)?["']"""):
        command = ["k6", "run", "--quiet", f"--summary-export={_K6_RESULTS}", str(path)]
        reason = (
            "It needs a service that runs the measured revision. Write a script that starts the "
            f"service and runs `{shlex.join(command)}`, and give it to `guardian init -- SCRIPT`."
        )
        yield SuiteProposal(
            name=path.stem,
            description=f"the k6 test {path}",
            command=command,
            harness=infer_harness([path]),
            results=_K6_RESULTS,
            exclusion_reason=reason
            if re.search(r"k6/(http|ws|net)", project.read_text(path))
            else None,
        )


def _detect_jmh_suites(project: ProjectFiles) -> Iterator[SuiteProposal]:
    sources = project.find_files(r".*\.(java|kt|scala)", r"org\.openjdk\.jmh\.annotations")
    groups = project.group_by_manifest(sources, "pom.xml", "build.gradle", "build.gradle.kts")
    for module, files in groups.items():
        pom = project.read_text(module / "pom.xml")
        # JMH's Maven archetype names the self-contained jar in one of these elements.
        jar_name = re.search(r"<(?:uberjar\.name|finalName)>([\w.-]+)<", pom)
        jar = module / "target" / f"{jar_name[1] if jar_name else 'benchmarks'}.jar"
        build_root = PurePosixPath() if project.has_file("pom.xml") else module
        command = ["java", "-jar", *make_relative([jar], build_root), "-f", "1", "-foe", "true"]
        command += ["-rf", "json", "-rff", _JMH_RESULTS]
        reason = (
            "Its build declares no self-contained jar. In guardian.toml, build one in `setup`, "
            f"run `{shlex.join(command)}`, and set `results` to {_JMH_RESULTS}."
        )
        yield SuiteProposal(
            name="jmh",
            description=f"the JMH benchmarks of {module / 'pom.xml' if pom else files[0]}",
            command=command,
            harness=infer_harness(files),
            directory=build_root,
            setup=["mvn", "--quiet", "--batch-mode", "-DskipTests", "package"],
            results=_JMH_RESULTS,
            exclusion_reason=None if jar_name else reason,
        )


def _detect_rust_program(project: ProjectFiles) -> Iterator[SuiteProposal]:
    name = project.read_manifest("Cargo.toml").get("package", {}).get("name")
    if name and project.has_file("src/main.rs"):
        yield SuiteProposal(
            name=name,
            description=f"the Rust program {name}",
            command=[f"target/release/{name}"],
            harness=(),
            setup=["cargo", "build", "--release"],
            check=["cargo", "test"],
            is_guess=True,
        )

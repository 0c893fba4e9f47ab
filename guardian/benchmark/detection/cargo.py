"""The bench targets of Cargo workspaces."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from guardian.benchmark.detection.project_files import ProjectFiles, SuiteProposal


def detect_cargo_suites(project: ProjectFiles) -> Iterator[SuiteProposal]:
    """A Criterion suite for each workspace, and a command for each bench target of another kind."""
    files = [path for path in project.find_files(r".*\.rs") if "benches" in path.parts]
    criterion_files: dict[PurePosixPath, list[PurePosixPath]] = {}
    for crate, crate_files in project.group_by_manifest(files, "Cargo.toml").items():
        manifest_text = project.read_text(crate / "Cargo.toml")
        has_criterion = re.search(r"^(\[.*\.)?criterion\b", manifest_text, re.MULTILINE)
        for file in crate_files if manifest_text else ():
            other_tool = re.search(r"\bdivan::main\b|#\[bench\]", project.read_text(file))
            if has_criterion and not other_tool:
                criterion_files.setdefault(_find_workspace(project, crate), []).append(file)
            elif file.parent.name == "benches" or file.name == "main.rs":
                yield _propose_bench_target(crate, file)
    for workspace, workspace_files in criterion_files.items():
        is_workspace = "workspace" in project.read_manifest(workspace / "Cargo.toml")
        flags = ["--workspace"] if is_workspace else []
        yield SuiteProposal(
            name="criterion",
            description="Criterion benchmarks",
            runner="criterion",
            command=["cargo", "bench", *flags],
            harness=list(dict.fromkeys(map(_get_benches_directory, workspace_files))),
            directory=workspace,
            check=["cargo", "test", *flags],
            command_pattern=r"\bcargo\b.* bench\b",
        )


def _propose_bench_target(crate: PurePosixPath, file: PurePosixPath) -> SuiteProposal:
    target = file.stem if file.parent.name == "benches" else file.parent.name
    command = ["cargo", "bench", "-q", "--bench", target]
    return SuiteProposal(
        name=target,
        description=f"the Cargo bench target {target}",
        command=command,
        harness=[_get_benches_directory(file)],
        directory=crate,
        setup=[*command, "--no-run"],
        check=["cargo", "test"],
    )


def _get_benches_directory(file: PurePosixPath) -> str:
    """Not a crate that is itself named `benches`: its Cargo.toml must come from the change."""
    return str(next(directory for directory in file.parents if directory.name == "benches"))


def _find_workspace(project: ProjectFiles, crate: PurePosixPath) -> PurePosixPath:
    """The root of the workspace that lists `crate` as a member, or else `crate`."""
    for directory in (crate, *crate.parents):
        workspace = project.read_manifest(directory / "Cargo.toml").get("workspace")
        if workspace is not None:
            path = crate.relative_to(directory)
            is_member = any(path.full_match(pattern) for pattern in workspace.get("members", ()))
            is_excluded = any(path.is_relative_to(name) for name in workspace.get("exclude", ()))
            return directory if is_member and not is_excluded else crate
    return crate

"""The handoff files: what a person, an agent or a CI job needs to act on a verdict."""

import json
from pathlib import Path

from guardian.config.run_configuration import RunConfiguration
from guardian.model.comparison import Comparison
from guardian.model.errors import GuardianError
from guardian.model.run import compute_sha256
from guardian.rendering.github_workflows import render_gate_workflow
from guardian.rendering.html import to_html
from guardian.workflows.comparison import markdown_report
from guardian.workflows.comparison.contract import build_contract

_SUMMARY_FILE = "gate_summary.json"
_FIX_PROMPT_FILE = "codex_fix_prompt.md"
_DOCUMENT_TEMPLATES = (
    "codex_repair_goal.md",
    "repair_contract.md",
    "github_issue.md",
    "release_readiness.md",
)


def build_handoff_files(
    comparison: Comparison,
    run_configuration: RunConfiguration | None = None,
    checkpoint: str | None = None,
) -> dict[str, bytes]:
    """File contents by name. Equal arguments give equal bytes.

    `checkpoint` names the lake's commit that holds the evidence.
    """
    run_configuration = run_configuration or RunConfiguration()
    contract = build_contract(comparison, run_configuration)
    evidence = contract.evidence
    names = (*_DOCUMENT_TEMPLATES, *([_FIX_PROMPT_FILE] if contract.repair_required else []))
    texts = {name: markdown_report.render_document(name, contract) for name in names} | {
        "repair_contract.json": contract.model_dump_json(indent=2) + "\n",
        "report.md": markdown_report.render_report(evidence),
        "report.html": to_html(evidence),
        "benchmark_guardian_ci.yml": render_gate_workflow(run_configuration.config),
        "pr_comment.md": markdown_report.render_comment(evidence),
    }
    files = {name: text.encode() for name, text in texts.items()}
    summary = evidence.model_dump(mode="json", exclude={"run_id"}) | {
        "exit_code": evidence.exit_code,
        "contract": contract.digest,
        "checkpoint": checkpoint,
        "files": {name: compute_sha256(content) for name, content in files.items()},
    }
    return files | {_SUMMARY_FILE: json.dumps(summary, indent=2).encode() + b"\n"}


def write_handoff_files(files: dict[str, bytes], output_directory: Path) -> list[Path]:
    """Overwrite earlier handoff files, and delete an earlier fix prompt if `files` has none."""
    stale_prompt = output_directory / _FIX_PROMPT_FILE
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (output_directory / name).unlink(missing_ok=True)  # never write through a symlink
            (output_directory / name).write_bytes(content)
        if (
            _FIX_PROMPT_FILE not in files
            and stale_prompt.is_file()
            and _is_fix_prompt(stale_prompt.read_bytes())
        ):
            stale_prompt.unlink()
    except OSError as error:
        raise GuardianError(
            f"Cannot write the handoff files to {output_directory}: {error.strerror}. "
            "Choose another --output-dir."
        ) from None
    return [output_directory / name for name in files]


def _is_fix_prompt(content: bytes) -> bool:
    return content.startswith(b"Repair the problem that Benchmark Guardian found: ")

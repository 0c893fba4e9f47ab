"""The result of a Codex Judge Loop cycle: one attempt per phase, with the judge's decision."""

from guardian.formats.input_file import InputFile
from guardian.formats.ledgers.detail import LedgerDetail
from guardian.formats.ledgers.ledger import (
    ImportOptions,
    Ledger,
    LedgerEntry,
    LedgerFormat,
    contains_json_keys,
)
from guardian.model.optimization import AttemptMetrics, OptimizationGoal


def _is_cycle_result(source: InputFile) -> bool:
    key_sets = (("strategy_decision",), ("evidence", "strategy", "packet"))
    return any(contains_json_keys(source.text, *keys) for keys in key_sets)


def _read_cycle(source: InputFile, options: ImportOptions) -> Ledger:
    """Decisions are stored verbatim, because STOP also follows work that the judge approved."""
    result = source.json
    entries = []
    for phase in ("strategy", "implementation"):
        evidence = (result.get("evidence") or {}).get(phase) or {}
        packet = evidence.get("packet") or {}
        judgment = evidence.get("decision") or {}
        decision = judgment.get("decision") or result.get(f"{phase}_decision")
        if not packet and not decision:
            continue
        trial = AttemptMetrics(summary=" ".join(packet.get("text_candidates") or [phase]))
        detail = {"trial": trial.to_dict(), "thread": packet.get("thread_id"), "judge": judgment}
        stream = packet.get("stdout_tail")
        files = {"events.jsonl": stream.encode(errors="replace")} if stream else {}
        entries.append(
            LedgerEntry(phase, detail, (), decision, judgment.get("reason"), files=files)
        )
    title = f"Judge Loop cycle, {result.get('status') or 'status unknown'}"
    return Ledger(result, title, entries, detail=LedgerDetail(trajectory=OptimizationGoal()))


FORMAT = LedgerFormat("Judge Loop result", _is_cycle_result, _read_cycle)

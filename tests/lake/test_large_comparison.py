"""The fast paths for large comparisons give the same results as the general ones."""

from hashlib import sha256

import polars as pl
import pytest

import guardian
from guardian.lake.row_digests import RowDigests
from guardian.model.comparison import Comparison
from guardian.model.redaction import redact


@pytest.mark.parametrize("row_count", [1, 2, 9000])
def test_row_digest_follows_its_definition(row_count):
    rows = [
        {"attempt_id": "r/0", "n": index % 3 or None, "name": f"m{index:05}", "side": "{é}"}
        for index in range(row_count)
    ]
    lines = (
        "".join(f"{key}={len(str(cell).encode())}:{cell};" for key, cell in row.items() if cell)
        for row in rows
    )
    digests = RowDigests()
    digests.add_rows("summaries", pl.DataFrame(rows[::-1]).with_columns(batch=pl.lit("b")))
    expected = sha256("\n".join(lines).encode()).hexdigest()
    assert digests.group_hashes == {"b": {"summaries": [expected]}}


def test_unvalidated_metrics_equal_validated_ones():
    comparison = guardian.compare({"a_ms": 1, "b_ms": 2, "c": 0}, {"a_ms": 2, "b_ms": 2, "c": 1})
    validated = Comparison.model_validate(comparison.to_dict())
    assert validated == comparison
    assert validated.model_dump_json() == comparison.model_dump_json()


def test_secret_across_search_blocks_is_redacted():
    assert redact(" " * 3_999_998 + "ghp_" + "a" * 30).endswith(" [redacted]")

import pytest

from guardian.model.text import decode_text
from guardian.model.units import infer_direction, normalize_unit


@pytest.mark.parametrize(
    ("written", "unit", "factor"),
    [
        ("ns/iter", "s", 1e-9),
        ("┬╡s", "s", 1e-6),
        ("ns/elem", "s/elem", 1e-9),
        ("Megabytes", "bytes", 1e6),
        ("MiB/s", "bytes/s", 2**20),
        ("Mb/s", "bits/s", 1e6),
        ("Kelem/s", "elem/s", 1e3),
        ("ops/ms", "ops/s", 1e3),
        ("MS/s", "MS/s", 1),
        ("allocs/op", "allocs/op", 1),
    ],
)
def test_a_unit_is_converted_once(written, unit, factor):
    assert normalize_unit(written) == (unit, pytest.approx(factor, abs=0))
    assert normalize_unit(unit) == (unit, 1)


@pytest.mark.parametrize(
    ("name", "unit", "direction"),
    [
        ("test_throughput", "s", "higher_is_worse"),
        ("latency", "req/s", "lower_is_worse"),
        ("cmov", "cycles/iter", "higher_is_worse"),
        ("requests_per_second", None, "lower_is_worse"),
        ("BM_latency [hits]", None, None),
        ("BM_throughput [peak_bytes]", None, "higher_is_worse"),
        ("Free Memory", "bytes", None),
        ("score", None, None),
        ("ipc", "instructions/cycle", "lower_is_worse"),
        ("a", "errors/s", "higher_is_worse"),
        ("a", "fps", "lower_is_worse"),
    ],
)
def test_direction(name, unit, direction):
    assert infer_direction(name, unit) == direction


@pytest.mark.parametrize(
    ("direction", "names"),
    [
        (
            "lower_is_worse",
            "ops_sec req_s tok_s decode_tok_s tokens_s speed_mb_s write_MiB_s bytes_sec rows_s "
            "instructions_per_cycle bytes_per_cycle opsPerSec ops_per_sec_mean req_s_p50 it/s "
            "tokens_per_ms requests_per_minute gflops read_mbps ipc time.ops_sec",
        ),
        (
            "higher_is_worse",
            "wall_s query_s first_token_s load_rows_ms process_sec ms_per_token cycles_per_byte "
            "cycles_per_instruction ns/op errors_per_second per_request_latency_ms a/sort_ms "
            "latency.parse peak_mb",
        ),
        (
            None,
            "load_rows_s ops_ms throughput_test_ms allocs_per_sec errors.passes latency.count "
            "batch_size timeout_ms score(size=10) bytes_processed",
        ),
    ],
)
def test_direction_from_a_name(direction, names):
    assert [name for name in names.split() if infer_direction(name, None) != direction] == []


def test_a_default_direction_overrides_a_name_but_not_a_unit():
    assert infer_direction("tokens", None, "lower_is_worse") == "lower_is_worse"
    assert infer_direction("a", "s", "lower_is_worse") == "higher_is_worse"
    assert infer_direction("a", "ops/s", "higher_is_worse") == "lower_is_worse"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_is_decoded_as_it_was_saved(encoding):
    text = '{"total_µs": 5, "note": "café – €"}\n' * 40
    assert decode_text(text.encode(encoding)) == text

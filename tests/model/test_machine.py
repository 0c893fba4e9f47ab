import pytest

from guardian.model.machine import (
    append_environment_name,
    are_different_machines,
    format_machine_name,
)

EPYC = "AMD EPYC 7763, 4 cores, x86_64, Linux"


@pytest.mark.parametrize(
    "parts",
    [
        ("AMD EPYC 7763 64-Core Processor", 4, "x86_64", "Linux"),
        ("AMD EPYC 7763 2.45GHz", "4", "X64", "Ubuntu 24.04.2 LTS (Noble Numbat)"),
        ("AMD EPYC 7763 64-Core Processor   ", 4, "amd64", "linux"),
        ("AMD EPYC 7763", 4, *["Linux-6.5.0-1025-azure-x86_64-with-glibc2.35"] * 2),
    ],
)
def test_tools_spell_one_machine_alike(parts):
    assert format_machine_name(*parts) == EPYC


def test_the_clock_rate_stays_only_where_it_is_the_model():
    assert (
        format_machine_name("Intel(R) Xeon(R) CPU @ 2.20GHz", None, None, None)
        == "Intel Xeon 2.20GHz"
    )
    laptop = format_machine_name(
        "Intel Core i7-7820HQ CPU 2.90GHz (Kaby Lake)", 0, "64-bit", "macOS 10"
    )
    assert laptop == "Intel Core i7-7820HQ, Darwin"


@pytest.mark.parametrize(
    ("other", "differs"),
    [
        (None, False),
        ("4 cores", False),
        ("AMD EPYC 7763, x86_64, Linux", False),
        (append_environment_name(EPYC, "conda-py3.12"), False),
        ("8 cores", True),
        ("arm64, Linux", True),
        ("AMD EPYC 9V74, 4 cores, x86_64, Linux", True),
        ("ci-large", True),
    ],
)
def test_only_a_stated_difference_counts(other, differs):
    assert are_different_machines(EPYC, other) == are_different_machines(other, EPYC) == differs

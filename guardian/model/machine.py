"""Machine names built from hardware and system, since host names change with every CI job."""

import os
import platform
import re
import subprocess
from functools import cache
from pathlib import Path

# Canonical names, and patterns for the spellings that tools use.
_ARCHITECTURES = {
    "x86_64": r"x86[_-]64|amd64|x64",
    "arm64": r"arm64|aarch64",
    "ppc64le": r"ppc64le",
    "s390x": r"s390x",
    "riscv64": r"riscv64",
    "arm": r"arm",
    "x86": r"x86|i?[3-6]86",
}
_SYSTEMS = {
    "Linux": r"linux|ubuntu|debian|fedora|centos|alpine|red hat",
    "Darwin": r"darwin|mac ?os|os ?x",
    "Windows": r"windows|win32",
    "FreeBSD": r"freebsd",
}
_CPU_NAME_NOISE = re.compile(
    r"\([^()]*\)|[@,®™]|\b(?:CPU|Processor|\w+-Cores?|w(?:ith|/) .*)", re.I
)
_CLOCK_RATE = re.compile(r"\b[\d.]+ ?GHz")


def format_machine_name(
    cpu: str | None, cores: int | str | None, architecture: str | None, system: str | None
) -> str | None:
    """Return a name such as `Apple M2, 8 cores, arm64, Darwin`, with canonical spellings.

    `cores` counts logical cores. Unknown parts are left out, and with none known the name is None.
    """
    parts = (
        _normalize_cpu_model(cpu or ""),
        f"{cores} cores" if str(cores).isdigit() and cores else None,
        _get_canonical_name(_ARCHITECTURES, architecture),
        _get_canonical_name(_SYSTEMS, system),
    )
    return ", ".join(part for part in parts if part) or None


def append_environment_name(machine: str, environment: str | None) -> str:
    """Qualify a machine name, so that each environment on it has a separate history."""
    return f"{machine}, environment {environment}" if environment else machine


def are_different_machines(first: str | None, second: str | None) -> bool:
    """Whether two machine names disagree on a part that both state."""
    first_parts = _parse_machine_name(first or "")
    second_parts = _parse_machine_name(second or "")
    return any(
        first_parts[part] != second_parts[part] for part in first_parts.keys() & second_parts.keys()
    )


@cache
def get_local_machine_name() -> str | None:
    if platform.system() == "Darwin":
        cpu = subprocess.getoutput("/usr/sbin/sysctl -n machdep.cpu.brand_string")
    else:
        match = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
        cpu = match[1] if match else ""
    return format_machine_name(cpu, os.cpu_count(), platform.machine(), platform.system())


def _normalize_cpu_model(cpu: str) -> str:
    """Retain the clock rate only where no other number identifies the model."""
    model = _CPU_NAME_NOISE.sub(" ", cpu[:200])
    if re.search(r"\d", without_clock := _CLOCK_RATE.sub(" ", model)):
        model = without_clock
    is_generic = model.strip().lower() in ("unknown", "x86_64", "aarch64", "arm64", "arm", "i386")
    return "" if is_generic else " ".join(model.split())


def _get_canonical_name(patterns: dict[str, str], spelling: str | None) -> str | None:
    names = (
        name for name in patterns if re.search(rf"\b(?:{patterns[name]})", spelling or "", re.I)
    )
    return next(names, None)


def _parse_machine_name(name: str) -> dict[str, str]:
    """Split a name into its parts. A user-defined name counts as the model."""
    parts: dict[str, str] = {}
    for part in filter(None, name.partition(", environment ")[0].split(", ")):
        if part in _ARCHITECTURES or part in _SYSTEMS:
            parts["system" if part in _SYSTEMS else "architecture"] = part
        elif re.fullmatch(r"\d+ cores", part):
            parts["cores"] = part
        else:
            parts["model"] = parts.get("model", "") + part.casefold()
    return parts

"""The runners by name. A runner returns samples; order, schedule and verdicts are the sampler's."""

from pkgutil import resolve_name

from guardian.benchmark.runners.protocol import Runner
from guardian.model.errors import GuardianError

RUNNERS = {
    "command": f"{__name__}.command:CommandRunner",
    "pytest-benchmark": f"{__name__}.pytest_benchmark:PytestRunner",
    "asv": f"{__name__}.asv:AsvRunner",
    "pyperf": f"{__name__}.pyperf:PyperfRunner",
    "vitest": f"{__name__}.vitest:VitestRunner",
    "go": f"{__name__}.go:GoRunner",
    "criterion": f"{__name__}.criterion:CriterionRunner",
    "google-benchmark": f"{__name__}.google_benchmark:GoogleBenchmarkRunner",
}


def get_runner_class(name: str) -> type[Runner]:
    """Imports only that runner's module."""
    if name not in RUNNERS:
        raise GuardianError(
            f"runner={name!r} is unknown. In guardian.toml, choose one of: {', '.join(RUNNERS)}."
        )
    runner_class: type[Runner] = resolve_name(RUNNERS[name])
    return runner_class

import json
import subprocess
import sys

import pytest


@pytest.fixture(params=["sandbox", "no sandbox"])
def sandbox_mode(request):
    request.getfixturevalue(request.param.replace(" ", "_"))


@pytest.fixture
def commit_suite(project):
    """Commit `files` with a [benchmark] whose metrics are exact, so that one pair is enough."""

    def commit(files, command=("sh", "bench.sh"), harness=("bench.sh",), toml="", **options):
        options = {"command": command, "harness": harness, **options}
        lines = [f"{key} = {json.dumps(value)}" for key, value in options.items()]
        config = "\n".join(["[benchmark]", *lines, '[policy.metrics."*"]', "exact = true", toml])
        return project.commit({"guardian.toml": config, **files})

    return commit


@pytest.fixture
def site_packages(project):
    """The site directory of an empty `.venv` in the project."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    (project.root / ".venv/.gitignore").write_text("*")
    return next(project.root.glob(".venv/lib/*/site-packages"))

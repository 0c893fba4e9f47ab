import json

import pytest


@pytest.fixture
def suite(project):
    """Commit a suite with its guardian.toml. Other options go under [benchmark]."""

    def commit(runner, command, files, extra_toml="", **options):
        options = {"runner": runner, "command": command, "harness": []} | options
        lines = [f"{key} = {json.dumps(value)}" for key, value in options.items()]
        project.commit(files | {"guardian.toml": "\n".join(["[benchmark]", *lines, extra_toml])})
        return project

    return commit


@pytest.fixture
def get_verdicts():
    return lambda comparison: {metric.name: metric.verdict for metric in comparison.metrics}

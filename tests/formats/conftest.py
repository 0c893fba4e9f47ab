"""Fixtures that read a sample file, or a few lines of text, as {name: value or status}."""

import json
from pathlib import Path

import pytest

from guardian import formats
from guardian.model.read_options import ReadOptions


def get_latest_values(parsed):
    return {
        m.name: pytest.approx(m.value, abs=0, rel=1e-4) if m.samples else m.status
        for m in parsed.result_sets[-1].measurements
    }


@pytest.fixture(scope="session")
def data_directory():
    return Path(__file__).parent / "data"


@pytest.fixture
def read_sample(data_directory):
    return lambda name: get_latest_values(formats.load_results(data_directory / name))


@pytest.fixture
def parse():
    """Parse bytes, text, or a document that is first serialized as JSON."""

    def parse_content(content, name="results", **options):
        text = content if isinstance(content, bytes | str) else json.dumps(content)
        data = text if isinstance(text, bytes) else text.encode()
        return formats.parse_results(data, name, ReadOptions(**options))

    return parse_content


@pytest.fixture
def parse_values(parse):
    return lambda *arguments, **options: get_latest_values(parse(*arguments, **options))

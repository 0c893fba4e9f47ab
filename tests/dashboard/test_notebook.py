import doctest
import inspect
import re
from annotationlib import Format

import nbformat
from nbclient import NotebookClient

import guardian
from guardian.bundled import BUNDLED


def test_the_example_notebook_shows_a_verdict_tables_and_charts(tmp_path, monkeypatch):
    for name in ("TMPDIR", "IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.read(BUNDLED / "docs" / "notebook.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, startup_timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    verdict, *others = (o.data["text/html"] for o in outputs if "data" in o)
    assert "1 regressed" in verdict and "<table" in verdict
    assert sum("vega" in markup for markup in others) == 4
    assert sum("<table" in markup for markup in others) == 2


def test_manual_example_runs():
    result = doctest.testfile(str(BUNDLED / "docs" / "python.md"), False, encoding="utf-8")
    assert result.attempted and not result.failed


def test_manual_lists_every_parameter_of_every_public_function():
    manual = (BUNDLED / "docs" / "python.md").read_text("utf-8")
    documented = dict(re.findall(r"^\| `(\w+)\(([^)]*)\)`", manual, re.MULTILINE))
    for name in guardian.__all__:
        function = getattr(guardian, name)
        if inspect.isfunction(function):
            signature = inspect.signature(function, annotation_format=Format.STRING)
            assert re.findall(r"\w+", documented[name]) == list(signature.parameters), name

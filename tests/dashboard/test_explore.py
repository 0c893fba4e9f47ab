"""The Explore page, its chart and its downloads."""

import csv
import io
import zipfile
from datetime import datetime, timedelta

import polars as pl

from guardian import charts
from guardian.rendering.downloads import to_csv, to_zip


def get_plotted_rows(chart):
    (rows,) = chart.to_dict()["datasets"].values()
    return rows


def test_examples_run_and_writes_are_refused(visit, stored):
    page = visit(stored.lake, "explore")
    for example in page.app.pills[0].options:
        page.app.pills[0].set_value(example).run()
        assert page.commands and not page.app.error and page.chart_count, example
    page.app.text_area[0].set_value("COPY runs TO 'runs.csv'")
    assert "read-only" in page.click("Run").app.code[0].value
    assert "Intact" in page.click("Verify every file and row").text


def test_url_holds_query_with_comments_and_its_command_works(visit, paste, stored):
    page = visit(stored.lake, "explore", sql="-- first\nSELECT 42 AS answer -- last")
    assert page.app.dataframe and not page.app.error
    assert paste(page.commands[0]) == 0


def test_rows_with_one_label_get_separate_bars():
    chart = charts.quick(pl.DataFrame({"name": ["a", "a"], "change": [323, 251]}), "name", "change")
    assert [(row["x"], row["y"]) for row in get_plotted_rows(chart)] == [
        ("1. a", 323),
        ("2. a", 251),
    ]


def test_downsampling_keeps_every_series():
    # Every second row belongs to "even", so a stride of two would drop a whole series.
    names = ["even", "odd"] * 1900 + ["rare"]
    rows = pl.DataFrame({"x": range(len(names)), "y": 1, "name": names})
    plotted = get_plotted_rows(charts.quick(rows, "x", "y", "name"))
    assert {row["group"] for row in plotted} == set(names) and len(plotted) < len(names)


def test_interleaved_series_are_not_joined_by_one_line():
    times = [datetime(2026, 1, 1) + timedelta(days=day // 2) for day in range(4)]
    rows = pl.DataFrame({"time": times, "y": [1, 9, 1, 9], "machine": ["a", "b"] * 2})
    assert charts.quick(rows, "time", "y").layer[0].mark.type == "point"
    assert charts.quick(rows, "time", "y", "machine").layer[0].mark.type == "line"


def test_csv_keeps_text_as_text_and_numbers_as_numbers():
    frame = pl.DataFrame(
        {"=name": ["=1+1", " @cmd", "-x", "plain"], "value": [-1.5, 2, 3, 4], "ends": [[1, 2]] * 4}
    )
    rows = list(csv.reader(io.StringIO(to_csv(frame).decode())))
    assert [row[0] for row in rows] == ["'=name", "'=1+1", "' @cmd", "'-x", "plain"]
    assert rows[1][1:] == ["-1.5", "[1, 2]"]


def test_zip_holds_the_files():
    files = {"a.md": b"one", "b.json": b"{}"}
    archive = zipfile.ZipFile(io.BytesIO(to_zip(files)))
    assert {name: archive.read(name) for name in archive.namelist()} == files

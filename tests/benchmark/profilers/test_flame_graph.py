import re

import polars as pl

from guardian.lake import open_lake
from guardian.lake.run_writer import RunWriter
from guardian.model.run import Attempt, Run
from guardian.rendering.flame_graph import render_flame_graph


def render_profile(rows):
    writer = RunWriter("lake")
    run = Run(kind="gate", title="")
    frame = pl.DataFrame(rows, ["side", "stack", "value"], orient="row")
    frame = frame.with_columns(name=pl.lit("wall_s"), unit=pl.lit("s"))
    writer.add_attempt(Attempt(run_id=run.run_id, number=0, role="current"), profiles=frame)
    return render_flame_graph(writer.lake, writer.store_run(run))


def test_growth_is_marked_with_text_and_hatching():
    html = render_profile(
        [
            ("baseline", "main (a.py:1);steady (a.py:5)", 1.0),
            ("baseline", "main (a.py:1);parse (a.py:8)", 1.0),
            ("current", "main (a.py:1);steady (a.py:5)", 1.0),
            ("current", "main (a.py:1);parse (a.py:9)", 2.0),
            ("current", "main (a.py:1);parse (a.py:9);<script>", 1.0),
        ]
    )
    boxes = re.findall(r"left: ([\d.]+)%; width: calc\(([\d.]+)%.*\">(.*)</div>", html)
    assert boxes == [
        ("0.00", "100.00", "▲ all +100.0%"),
        ("0.00", "100.00", "▲ main +100.0%"),
        ("0.00", "75.00", "▲ parse +200.0%"),
        ("0.00", "25.00", "▲ &lt;script&gt;"),
        ("75.00", "25.00", "steady"),
    ]
    assert html.count("repeating-linear-gradient") == 4
    assert "parse (a.py:9): from 1 s to 3 s, 75.0% of the total" in html


def test_run_without_a_profile_has_no_graph():
    RunWriter("lake").store_run(Run(kind="gate", title=""))
    assert render_flame_graph(open_lake("lake"), "latest") is None

"""Flame graphs of a run's stored profiles, as HTML without a script."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl
from markupsafe import Markup

from guardian.lake import Lake
from guardian.model.change import compute_percent_change
from guardian.model.profile_table import StackFrame, format_stack, parse_stack
from guardian.model.run import Run
from guardian.model.units import format_percent, format_value
from guardian.rendering.templating import render_template

_MAX_GRAPHS = 5
_MAX_DEPTH = 40
_MIN_WIDTH = 0.005  # as a fraction of the total
_MIN_LABELLED_WIDTH = 0.04  # the callees of a narrower box are not drawn
_MIN_MARKED_CHANGE = 0.03  # as a fraction of the total; a smaller change is likely sampling noise


class FlameGraph(Markup):
    """HTML that a notebook displays."""

    def _repr_html_(self) -> str:
        return str(self)


@dataclass
class _CallNode:
    """One frame of the call tree, with its inclusive cost on each side."""

    frame: StackFrame
    baseline: float = 0.0
    current: float = 0.0
    children: dict[str, _CallNode] = field(default_factory=dict)


class _Box(NamedTuple):
    """`left` and `width` are percentages of the graph, and `added` is one of the box."""

    depth: int
    left: float
    width: float
    added: float
    text: str
    tooltip: str
    is_project_code: bool


def render_flame_graph(lake: Lake, run: Run | str) -> FlameGraph | None:
    """One graph for each profiled metric of a run, or None if it has no profile.

    `run` may be a reference such as `latest`. With two sides, the graph is differential.
    """
    profiles = lake.profiles((lake.run(run) if isinstance(run, str) else run).run_id)
    graphs = []
    for rows in profiles.partition_by("name", maintain_order=True)[:_MAX_GRAPHS]:
        root = _build_call_tree(rows)
        is_differential = rows["side"].is_not_null().all()
        if root.current:
            boxes = list(_lay_out_boxes(root, root.current, rows["unit"][0], is_differential))
            graphs.append(
                {"name": rows["name"][0], "boxes": boxes, "is_differential": is_differential}
            )
    return FlameGraph(render_template("html/flame_graph.html", graphs=graphs)) if graphs else None


def _build_call_tree(rows: pl.DataFrame) -> _CallNode:
    root = _CallNode(StackFrame("all"))
    for side, stack, value in rows.select("side", "stack", "value").iter_rows():
        path = [root]
        for frame in parse_stack(stack)[:_MAX_DEPTH]:
            path.append(path[-1].children.setdefault(frame.label, _CallNode(frame)))
            if side != "baseline":  # lines are shown as on the current side
                path[-1].frame = frame
        for node in path:
            if side == "baseline":
                node.baseline += value
            else:
                node.current += value
    return root


def _lay_out_boxes(
    node: _CallNode, total: float, unit: str, is_differential: bool, depth: int = 0, left: float = 0
) -> Iterator[_Box]:
    """The boxes of `node` and its descendants, with the costliest child on the left."""
    function, file, _ = node.frame
    share = node.current / total
    change = node.current - node.baseline
    is_marked = is_differential and abs(change) >= _MIN_MARKED_CHANGE * total
    text = function
    if is_marked:
        percent = compute_percent_change(node.baseline, node.current)
        amount = format_percent(percent) if node.baseline else ""
        text = f"{'▲' if change > 0 else '▼'} {function} {amount}".rstrip()
    cost = format_value(node.current, unit)
    if is_differential:
        cost = f"from {format_value(node.baseline, unit)} to {cost}"
    yield _Box(
        depth=depth,
        left=100 * left,
        width=100 * share,
        added=100 * change / node.current if is_marked and change > 0 else 0,
        text=text,
        tooltip=f"{format_stack([node.frame])}: {cost}, {share:.1%} of the total",
        is_project_code=bool(file),
    )
    if share < _MIN_LABELLED_WIDTH:
        return
    for child in sorted(node.children.values(), key=lambda child: -child.current):
        if child.current >= _MIN_WIDTH * total:
            yield from _lay_out_boxes(child, total, unit, is_differential, depth + 1, left)
            left += child.current / total

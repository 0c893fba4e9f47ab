"""The chart of an audit."""

from guardian.rendering import chart_theme
from guardian.rendering.chart_theme import Chart
from guardian.rendering.interval_chart import build_interval_chart
from guardian.workflows.audit.records import AuditSegment

_STYLES = {
    "claimed": (chart_theme.BLUE, "circle"),
    "noise threshold": (chart_theme.AMBER, "cross"),
    "remeasured": (chart_theme.GREEN, "diamond"),
}


def claims(segment: AuditSegment, limit: int = 30) -> Chart:
    """The claimed gain, noise threshold and remeasured gain of the first `limit` keeps."""
    rows: list[tuple[object, ...]] = []
    for keep in segment.keeps[:limit]:
        name = chart_theme.format_label(f"{keep.number}. {keep.summary}")
        rows.append((name, "claimed", keep.gain_percent, None, None))
        rows.append((name, "noise threshold", keep.needed_percent, None, None))
        if keep.confirmed:
            interval = keep.confirmed.interval_percent or (None, None)
            rows.append((name, "remeasured", keep.confirmed.gain_percent, *interval))
    return build_interval_chart([row for row in rows if row[2] is not None], _STYLES, "gain")

"""HTML fragments and documents, shared by the dashboard, notebooks and snapshots."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import urlencode

from markdown_it import MarkdownIt
from markupsafe import Markup

from guardian.decision.triage import group_regressions
from guardian.model.comparison import Comparison
from guardian.model.status import StatusClass
from guardian.rendering import comparison_text, inline_charts
from guardian.rendering.sections import Section
from guardian.rendering.templating import render_template

_MAX_GAUGE_ROWS = 100  # a report lists further metrics without a gauge
_MAX_NOTEBOOK_ROWS = 25
_OPTIONAL_VALUES = dict.fromkeys(("linked", "get_url", "selected", "omitted_summary"))


class Tile(NamedTuple):
    """A prominent figure with a label above it and a caption below it."""

    label: str
    value: str
    caption: str = ""
    status_class: StatusClass = "plain"


@cache
def read_stylesheet() -> str:
    return (files("guardian.rendering") / "templates/html/style.css").read_text("utf-8")


def build_url(page: str, **parameters: object) -> str:
    """The relative URL of a dashboard page. Parameters that are None are omitted."""
    query = urlencode({name: value for name, value in parameters.items() if value is not None})
    return f"{page}?{query}" if query else page


def render_fragment(name: str, /, **values: Any) -> Markup:
    """Render templates/html/`name`.html. With `linked=True` it links to the dashboard's pages."""
    defaults = {"inline_charts": inline_charts, "build_url": build_url} | _OPTIONAL_VALUES
    return Markup(render_template(f"html/{name}.html", **defaults | values))


def render_banner(status_class: StatusClass, headline: str, detail: str = "") -> Markup:
    return render_fragment("banner", status_class=status_class, headline=headline, detail=detail)


def render_tiles(tiles: Iterable[Tile]) -> Markup:
    return render_fragment("tiles", tiles=tiles)


def render_heading(text: str) -> Markup:
    return render_fragment("heading", text=text)


def render_subheading(text: str, caption: str = "") -> Markup:
    return render_fragment("subheading", text=text, caption=caption)


def render_paragraphs(lines: Iterable[str | None], muted: bool = False) -> Markup:
    """One paragraph for each line that is not empty. Text in backticks is set as code."""
    return render_fragment("note", lines=lines, muted=muted)


def render_section(section: Section) -> Markup:
    return render_fragment("section", section=section)


def render_file(name: str, content: bytes) -> Markup:
    """A stored text file, collapsed unless it is a diff."""
    return render_fragment("file", name=name, text=content.decode(errors="replace"))


def render_metrics(comparison: Comparison, limit: int) -> Markup:
    """The table of at most `limit` metrics, with the comparison's failures, checks and notes."""
    metrics, omitted_summary = comparison_text.select_metrics(comparison, limit)
    return render_fragment(
        "metrics", comparison=comparison, metrics=metrics, omitted_summary=omitted_summary
    )


def render_markdown(text: str) -> Markup:
    """Guardian's own Markdown as a fragment, in which nothing is a link, an image or raw HTML."""
    parser = MarkdownIt("js-default").disable(["link", "image", "autolink", "reference"])
    return Markup(f'<div class="prose">{parser.render(text)}</div>')


def render_triage(comparison: Comparison) -> Markup:
    groups = group_regressions(comparison)
    return render_markdown(render_template("_triage.md", comparison=comparison, groups=groups))


def render_document(title: str, fragments: Iterable[Markup], subtitle: str = "") -> str:
    """A whole page that needs no network and runs no script."""
    style = Markup(read_stylesheet())
    values = {"title": title, "subtitle": subtitle, "fragments": fragments, "style": style}
    return str(render_fragment("document", **values))


def render_comparison_fragments(comparison: Comparison) -> list[Markup]:
    """The verdict, every metric, and the triage."""
    metrics = comparison.metrics
    gauged_metrics = metrics[:_MAX_GAUGE_ROWS]
    fragments = [
        render_fragment("verdict", comparison=comparison),
        render_fragment("metrics", comparison=comparison, metrics=gauged_metrics),
    ]
    if len(metrics) > _MAX_GAUGE_ROWS:
        fragments.append(render_fragment("more_metrics", metrics=metrics[_MAX_GAUGE_ROWS:]))
    if comparison.repair_required:
        fragments += [render_heading("Triage"), render_triage(comparison)]
    return fragments


def to_html(comparison: Comparison, page: bool = True) -> str:
    """A comparison as a self-contained page. The same evidence gives the same bytes.

    With `page=False` it is a short fragment for a notebook's cell.
    """
    if page:
        title = comparison_text.format_headline(comparison)
        return render_document(title, render_comparison_fragments(comparison))
    verdict = render_fragment("verdict", comparison=comparison)
    table = render_metrics(comparison, _MAX_NOTEBOOK_ROWS)
    return f'<style>{read_stylesheet()}</style><div class="guardian">{verdict}{table}</div>'

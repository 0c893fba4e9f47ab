"""Reports that consist of headings, tables and sentences, for the terminal and for Markdown."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.console import Group, RenderableType

from guardian.rendering.templating import render_template
from guardian.rendering.terminal import create_table, create_text


class Section(NamedTuple):
    """Plain text throughout. `text_columns` indexes the left-aligned columns."""

    title: str
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    lines: Sequence[str] = ()
    text_columns: Sequence[int] = (0,)


def render_markdown_sections(sections: Sequence[Section]) -> str:
    return render_template("sections.md", sections=sections)


def render_terminal_sections(sections: Sequence[Section]) -> RenderableType:
    parts: list[RenderableType] = []
    for section in sections:
        parts += ["", create_text(section.title, style="bold")]
        if section.rows:
            parts.append(create_table(section.columns, section.rows, section.text_columns))
        parts += map(create_text, section.lines)
    return Group(*parts[1:])

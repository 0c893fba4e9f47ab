"""The Jinja templates. What a template prints is escaped for its file type, unless it is Markup."""

import re
import shlex
from collections.abc import Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from guardian.model.status import classify_exit_code, classify_status
from guardian.model.text import escape_control_characters, escape_multiline_text, format_count
from guardian.model.units import format_percent, format_value
from guardian.rendering import comparison_text

# Markup, HTML, and what GitHub or Streamlit would turn into a mention, a link or a formula.
_MARKDOWN_SYNTAX = re.compile(
    r"[\\`*\[\]<>|~$&#!]|(?<![^\W_])_|_(?![^\W_])|:(?=[\w/])|^[-+=]|(?<=www)\."
)
_CODE_SPAN = re.compile(r"`([^`\n]+)`")


def escape_markdown(text: object) -> str:
    """Any text as one line of Markdown that shows just that text."""
    if isinstance(text, Markup):
        return text
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", escape_control_characters(str(text))).replace(
        "@", "@\u200b"
    )


def format_code_span(text: str | Sequence[str], in_table: bool = False) -> Markup:
    """A name, a path or a command's arguments as a Markdown code span."""
    text = escape_control_characters(text if isinstance(text, str) else shlex.join(text))
    delimiter = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padded = f" {text} " if "`" in text or not text else text
    return Markup(delimiter + (padded.replace("|", "\\|") if in_table else padded) + delimiter)


def format_code_block(text: str) -> Markup:
    """Lines of output as a Markdown code block that they cannot leave."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return Markup(f"{fence}text\n{escape_multiline_text(text)}\n{fence}")


def format_markdown_message(message: str) -> str:
    """One of Guardian's messages as Markdown that keeps its line breaks and code spans."""

    def format_line(line: str) -> str:
        parts = _CODE_SPAN.split(line)
        return "".join(
            format_code_span(part) if index % 2 else escape_markdown(part)
            for index, part in enumerate(parts)
        )

    return "  \n".join(map(format_line, message.splitlines()))


def format_html_message(message: str) -> Markup:
    """One of Guardian's messages as HTML that keeps its line breaks and code spans."""
    text = _CODE_SPAN.sub(r"<code>\1</code>", str(Markup.escape(escape_multiline_text(message))))
    return Markup(text.replace("\n", "<br>"))


@cache
def _get_environment(extension: str) -> Environment:
    environment = Environment(
        loader=PackageLoader("guardian.rendering"),
        undefined=StrictUndefined,
        autoescape=extension == "html",
        finalize=escape_markdown if extension == "md" else None,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals |= {"comparison_text": comparison_text, "plural": format_count}
    environment.filters |= {
        "code": format_code_span,
        "block": format_code_block,
        "message": format_html_message,
        "status_class": classify_status,
        "exit_code_class": classify_exit_code,
        "metric_row": comparison_text.format_metric_row,
        "value": format_value,
        "percent": format_percent,
        "printable": escape_control_characters,
    }
    return environment


def render_template(template: str, **values: Any) -> str:
    return _get_environment(template.rpartition(".")[2]).get_template(template).render(values)

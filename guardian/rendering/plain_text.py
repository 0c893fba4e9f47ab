"""A comparison as plain text, for `print` and logs."""

import io

from rich.console import Console

from guardian.model.comparison import Comparison
from guardian.rendering.terminal import render_comparison


def to_text(comparison: Comparison) -> str:
    """What the command line prints, without colours or a width."""
    output = io.StringIO()
    Console(file=output, width=400, color_system=None, force_jupyter=False).print(
        render_comparison(comparison)
    )
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())

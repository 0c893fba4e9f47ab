"""Where app.py, pages/ and scenarios/ are: inside an installed wheel, else beside the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
BUNDLED = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent

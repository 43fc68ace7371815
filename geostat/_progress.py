"""Progress bars, which are drawn only where someone can watch them."""

import sys
from typing import Any

# Not tqdm.auto, whose import prints a warning in any notebook that lacks ipywidgets.
from tqdm import tqdm


def progress_bar(wanted: bool, title: str, **options: Any) -> "tqdm[Any]":
    """A bar on a terminal or in a notebook. A file or a pipe gets none."""
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    is_watched = is_notebook or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(desc=title, leave=False, disable=not (wanted and is_watched), **options)

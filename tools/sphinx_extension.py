"""Carries the alt text of `show` into the book. MyST-NB drops it from image outputs."""

import re
from html import escape

import nbformat
from sphinx.application import Sphinx

from tools.chapters import TITLE

# The spaces of "49.9 ± 0.8" and "+0.6 [-2.1, +3.4]", at which a narrow column would break them.
_WITHIN_A_FIGURE = re.compile(
    r"(?<=\d) (?=± |\[[+-]?\d[\d.]*, )|(?<=±) |(?<=\d,) (?=[+-]?[\d.]+\])"
)


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", _describe_figures)
    return {"parallel_read_safe": True}


def _describe_figures(app: Sphinx, page: str, source: list[str]) -> None:
    """Give each figure an HTML face, which MyST-NB prefers to the PNG. Keep numbers whole."""
    if not str(app.env.doc2path(page)).endswith(".ipynb"):
        return
    notebook = nbformat.reads(source[0], as_version=4)
    for cell in notebook.cells:
        if cell.source.startswith(TITLE):  # the page has a fold of its own
            cell.source = cell.source.partition("\n")[2]
        for output in cell.get("outputs", []):
            if "text/html" in output.get("data", {}):
                output.data["text/html"] = _WITHIN_A_FIGURE.sub("\xa0", output.data["text/html"])
            figure = output.get("metadata", {}).get("image/png", {})
            if "alt" in figure and "text/html" not in output.data:
                width = f' width="{figure["width"]}"' if "width" in figure else ""
                output.data["text/html"] = (
                    f'<img src="data:image/png;base64,{output.data["image/png"]}" '
                    f'alt="{escape(figure["alt"])}"{width}>'
                )
    source[0] = nbformat.writes(notebook)

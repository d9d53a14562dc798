"""Keeps the addresses of chapters that were renumbered."""

import shutil
from pathlib import Path

MOVED = {"12_your_own_model": "16_your_own_model"}

_REDIRECT = """\
<!doctype html>
<html lang="en">
<title>This chapter has moved</title>
<link rel="canonical" href="{page}">
<script>location.replace("{page}" + location.search + location.hash)</script>
<noscript><meta http-equiv="refresh" content="0; url={page}"></noscript>
<a href="{page}">This chapter has moved.</a>
</html>
"""


def keep_old_addresses(html: Path) -> None:
    """Leave a redirect at each old page, and a copy of the notebook at its old address."""
    notebooks = html / "_sources" / "book"
    for old, new in MOVED.items():
        redirect = _REDIRECT.format(page=f"{new}.html")
        (html / "book" / f"{old}.html").write_text(redirect, encoding="utf-8")
        shutil.copy(notebooks / f"{new}.ipynb", notebooks / f"{old}.ipynb")

"""Where the project is published. The address is set once, in pyproject.toml."""

import re
import sys
import tomllib
from pathlib import Path

from frrkit import __version__  # loads nothing else, so `make read` can import it
from tools.chapters import ROOT

RELEASE_TAG = f"v{__version__}"
WHEEL = f"frrkit-{__version__}-py3-none-any.whl"


def repository_url(root: Path = ROOT) -> str | None:
    """`Repository` under `[project.urls]`, or None while the project has no address."""
    project = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    url = project.get("urls", {}).get("Repository")
    return None if url is None else checked_url(url)


def checked_url(url: str) -> str:
    """`url` as a repository's page. It has no room for a password, which chapters would publish."""
    if not re.fullmatch(r"(https://[\w.:-]+|file://)/[\w.:%~+/-]+", url):
        sys.exit("The repository's address must look like https://HOST/OWNER/NAME or file:///PATH.")
    url = url.rstrip("/")
    return url.removesuffix(".git") if url.startswith("https") else url

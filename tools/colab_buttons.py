"""The theme's settings for a Colab button on each chapter."""

from typing import Any

from tools.repository import RELEASE_TAG

# Colab opens notebooks from GitHub alone, so the Pages workflow pushes the site's to this branch.
SITE_BRANCH = "site-notebooks"


def colab_options(repository: str | None, site: str | None) -> dict[str, Any]:
    """A button opens the site's notebook or, with no site, the release's. Each installs its own."""
    if not (repository and repository.startswith("https://github.com/")):
        return {}
    return {
        "repository_url": repository,
        "repository_branch": SITE_BRANCH if site else RELEASE_TAG,
        "use_repository_button": True,
        "launch_buttons": {"colab_url": "https://colab.research.google.com"},
    }

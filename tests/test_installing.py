"""The ways in: the wheel, the sdist, a git URL, an imitation of Colab, and the files beside them.

No test here reaches an index. A new environment borrows packages from the running one, but only
those that frrkit declares, so an undeclared dependency fails as it would for a user.
"""

import json
import os
import subprocess
import sys
import sysconfig
import tarfile
import threading
import tomllib
import venv
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urljoin

import nbformat
import pytest
import requests
import yaml
from bs4 import BeautifulSoup
from packaging.requirements import Requirement

from frrkit import __version__
from tools.build import build
from tools.chapters import ROOT, find_chapters, read
from tools.colab_buttons import SITE_BRANCH
from tools.repository import RELEASE_TAG, WHEEL
from tools.stamp import install_cell

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
TO_INSTALL = [*PROJECT["dependencies"], "pip", "hatchling"]
TO_RUN_A_CHAPTER = [
    *TO_INSTALL,
    *PROJECT["optional-dependencies"]["notebook"],
    "ipykernel",
    "nbclient",
]
EXECUTE = "from nbclient.cli import main; main(['chapter.ipynb'])"
CONDA_NAMES = {"pytorch": "torch", "matplotlib-base": "matplotlib"}


def run(*command, cwd):
    environment = {**os.environ, "PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    environment["PIP_NO_BUILD_ISOLATION"] = "0"  # pip reads 0 as "no isolation"
    environment.pop("PYTHONPATH", None)
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def with_their_dependencies(requirements):
    """The installed distributions that pip would bring for these requirements."""
    found, seen, waiting = {}, set(), [Requirement(line) for line in requirements]
    while waiting:
        wanted = waiting.pop()
        package = distribution(wanted.name)
        found[package.name] = package
        for extra in ("", *wanted.extras):
            if (package.name, extra) not in seen:
                seen.add((package.name, extra))
                needs = map(Requirement, package.requires or [])
                waiting += [n for n in needs if not n.marker or n.marker.evaluate({"extra": extra})]
    return found.values()


def new_environment(folder, requirements):
    """Makes a venv that has only what these requirements bring; returns its scripts' folder."""
    venv.create(folder, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": folder, "platbase": folder})
    links = {
        file.parts[0]: package.locate_file(file.parts[0])
        for package in with_their_dependencies(requirements)
        for file in package.files or []
        if file.parts[0] not in ("..", "__pycache__")
    }
    for name, target in links.items():
        try:
            Path(paths["purelib"], name).symlink_to(target, target.is_dir())
        except OSError as error:
            pytest.skip(f"needs symbolic links: {error}")
    return Path(paths["scripts"])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    out = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", out, cwd=ROOT)
    return {"sdist": next(out.glob("*.tar.gz")), "wheel": next(out.glob("*.whl"))}


@pytest.fixture(scope="module")
def repository(built, tmp_path_factory):
    """The URL of a repository that has the release's tag, and after it a commit that is broken."""
    folder = tmp_path_factory.mktemp("repository")
    with tarfile.open(built["sdist"]) as archive:
        archive.extractall(folder)
    [clone] = folder.iterdir()
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.org")
    for command in (["init"], ["add", "."], ["commit", "-m", "Release"], ["tag", RELEASE_TAG]):
        run(*git, *command, cwd=clone)
    (clone / "frrkit" / "errors.py").write_text("raise SystemExit('not pinned')", encoding="utf-8")
    run(*git, "commit", "-am", "Later", cwd=clone)
    return clone.as_uri().replace("file://", "file://localhost")  # an old pip needs a host


@pytest.mark.slow
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a clone")
def test_the_archives_hold_what_git_does_and_nothing_else(built):
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    sources = set(listed.split("\0"))
    tracked = set(run("git", "ls-files", "-z", cwd=ROOT).split("\0")[:-1])
    with tarfile.open(built["sdist"]) as archive:
        in_sdist = {name.partition("/")[2] for name in archive.getnames()}
    with zipfile.ZipFile(built["wheel"]) as archive:
        in_wheel = {name for name in archive.namelist() if ".dist-info/" not in name}

    assert {name for name in tracked if not name.startswith(".")} - in_sdist == set()
    assert in_sdist - sources == {"PKG-INFO"}
    assert in_wheel == {name for name in in_sdist if name.startswith("frrkit/")}
    assert "frrkit/claims/recorded/toy.csv" in in_wheel
    assert built["wheel"].stat().st_size < 2_000_000, "has data got into the package?"


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_quick_experiment_runs_from_an_install(way, built, repository, tmp_path):
    scripts = new_environment(tmp_path / "with spaces é", TO_INSTALL)
    source = built["wheel"] if way == "wheel" else f"git+{repository}@{RELEASE_TAG}"
    run(scripts / "python", "-m", "pip", "install", source, cwd=tmp_path)

    quick = ("run", "colored-mnist", "--scale", "quick", "--json")
    rows = json.loads(run(scripts / "frrkit", *quick, cwd=tmp_path))
    [erm] = [row for row in rows if row["method"] == "ERM"]
    assert erm["id_accuracy"] > 0.9 and erm["ood_accuracy"] < erm["id_accuracy"] - 0.1
    claims = json.loads(run(scripts / "frrkit", "claims", "--json", cwd=tmp_path))
    assert len({claim["verdict"] for claim in claims}) > 1, "the records were not found"


@pytest.mark.slow
def test_a_chapter_runs_alone_on_an_imitation_of_colab(repository, tmp_path):
    scripts = new_environment(tmp_path / "colab", TO_RUN_A_CHAPTER)
    drive = tmp_path / "drive"
    imitation = f"""\
import os, sys, types
assert sys.prefix == {str(scripts.parent)!r}
mount = lambda place: os.makedirs(os.path.join(place, "MyDrive"))
sys.modules["google.colab"] = types.SimpleNamespace(drive=types.SimpleNamespace(mount=mount))
"""
    notebook = read(find_chapters(["01"])[0])
    cell = install_cell(repository).replace("DRIVE = False", "DRIVE = True")
    notebook.cells[1].source = imitation + cell.replace("/content/drive", drive.as_posix())
    nbformat.write(notebook, tmp_path / "chapter.ipynb")

    run(scripts / "python", "-c", EXECUTE, cwd=tmp_path)
    assert list(drive.glob("MyDrive/frrkit/runs/*/run.json"))


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The address of a site of one chapter, on loopback and below its host's root."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    files = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        address = f"http://127.0.0.1:{server.server_port}/site/html"
        build(tmp_path / "site", ["01"], site=address, repository="https://github.com/OWNER/NAME")
        threading.Thread(target=server.serve_forever).start()
        yield address
        server.shutdown()


@pytest.mark.slow
def test_a_chapter_downloaded_from_the_site_installs_frrkit_and_runs_unedited(site, tmp_path):
    address = f"{site}/book/01_shortcuts.html"
    page = BeautifulSoup(requests.get(address).text, "html.parser")
    download = urljoin(address, page.select_one("a.btn-download-source-button")["href"])
    (tmp_path / "chapter.ipynb").write_bytes(requests.get(download).content)
    scripts = new_environment(tmp_path / "environment", TO_RUN_A_CHAPTER)

    run(scripts / "python", "-c", EXECUTE, cwd=tmp_path)

    assert f"{site}/{WHEEL}" in run(scripts / "python", "-m", "pip", "freeze", cwd=tmp_path)
    assert f"/github/OWNER/NAME/blob/{SITE_BRANCH}/book/01_shortcuts.ipynb" in str(page)


def test_the_book_extra_alone_has_what_rendering_and_publishing_import(tmp_path):
    scripts = new_environment(tmp_path, PROJECT["optional-dependencies"]["book"])
    modules = "hatchling.build, tools.build, tools.sphinx_extension"
    run(scripts / "python", "-c", f"import {modules}", cwd=ROOT)


def test_conda_gets_the_declared_versions_from_conda_forge_alone():
    environment = yaml.safe_load((ROOT / "environment.yml").read_text(encoding="utf-8"))
    assert environment["channels"] == ["conda-forge", "nodefaults"]
    declared = {r.name: r.specifier for r in map(Requirement, PROJECT["dependencies"])}
    asked = [Requirement(line) for line in environment["dependencies"] if isinstance(line, str)]
    from_conda = {CONDA_NAMES.get(r.name, r.name): r.specifier for r in asked}
    both = from_conda.keys() & declared.keys()
    assert both >= {"numpy", "torch", "torchvision"}
    assert {name: from_conda[name] for name in both} == {name: declared[name] for name in both}


def test_the_citation_is_of_this_version():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text(encoding="utf-8"))
    assert (citation["version"], citation["license"]) == (__version__, PROJECT["license"])

"""Chapter 1 runs without Waterbirds, so a refresh on such a machine would lose its photographs."""

from tools.chapters import find_chapters, read


def test_the_stored_chapter_shows_the_birds():
    (chapter,) = find_chapters(["01"])
    (cell,) = [cell for cell in read(chapter).cells if "WATERBIRDS.kept()" in cell.source]
    pictures = [output for output in cell.outputs if "image/png" in output.get("data", {})]
    assert pictures, "run `frrkit data fetch waterbirds`, and refresh chapter 1"

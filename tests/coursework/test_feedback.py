"""The pages that students get back."""

import re

from hypothesis import given
from hypothesis import strategies as st

from frrkit.coursework.feedback import page_name


def test_a_page_has_her_own_work_as_text_and_no_secret(
    private, fill, hand_in, mark, table, tmp_path, no_kernel
):
    script = "<script>alert(1)</script>"
    hand_in("ada.ipynb", fill(private, ("SECRET reason", "Ada's reason")))
    failing = f"return int('{script}')"
    hand_in("b&amp;b.ipynb", fill(private, ("SECRET reason", script), ("return x / 2", failing)))
    hand_in("cut.ipynb", b"{")
    mark()
    pages = {s: (tmp_path / row["feedback"]).read_text("utf-8") for s, row in table().items()}
    page = pages["b&amp;b"]
    assert "feedback for b&amp;amp;b" in page
    assert page.count("&lt;script&gt;alert(1)") == 2  # her answer, and her error
    assert "double <span>1 of 1" in page
    assert "half <span>0 of 2" in page
    assert "not marked yet" in page
    assert not re.search("<script|SECRET|double\\(BASE|Ada|src=|href=", page)
    assert "could not be marked" in pages["cut"]


def test_a_hint_that_quotes_a_hidden_test_loses_the_quotation(
    private, hand_in, fill, mark, table, tmp_path, no_kernel
):
    line = 'assert double(BASE) == 20, "SECRET test"'
    hand_in("a.ipynb", fill(private, ("return 2 * x", f"raise ValueError('In: {line}')")))
    mark()
    page = (tmp_path / table()["a"]["feedback"]).read_text(encoding="utf-8")
    assert "In: (a line of a hidden test)" in page
    assert "BASE" not in page


def test_students_of_like_names_get_a_page_each(private, hand_in, mark, tmp_path, no_kernel):
    names = ["a b.ipynb", "a_b.ipynb", "a b/work.ipynb", "a b.ipynb.txt", "+++.ipynb"]
    paths = [hand_in(name, private.edition) for name in names]
    mark()
    pages = tmp_path / "marks-feedback"
    assert len({page.name.casefold() for page in pages.iterdir()}) == len(names)

    (pages / "mine.html").touch()
    paths[-1].unlink()
    mark()
    assert sorted(page.name[:4] for page in pages.iterdir()) == [*["a_b-"] * 4, "mine"]


@given(st.text(max_size=300) | st.sampled_from(["../..", "CON", "nul.txt", "王" * 200]))
def test_any_name_gives_a_file_that_every_system_takes(student):
    name = page_name(student, "0123456789")
    assert re.fullmatch(r"\w+-0123456789\.html", name)
    assert len(name.encode()) < 128

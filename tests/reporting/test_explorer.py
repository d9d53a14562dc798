import sys

import numpy as np
import pytest
from bs4 import BeautifulSoup
from IPython.core.formatters import DisplayFormatter

from frrkit.errors import InputError
from frrkit.reporting import explore, show
from frrkit.reporting.explorer import WIDGET_VIEW
from frrkit.reporting.style import new_figure


def draw(value):
    figure, _ = new_figure(1.5, 1)
    figure.text(0, 0, str(value))
    return figure


def copies(**options):
    return explore(draw, iter([1, 2, 5]), **{"label": "copies", "alt": "A number", **options})


def test_the_static_face_shows_only_the_starting_frame():
    page = BeautifulSoup(copies(start=2).html(), "html.parser")
    assert [page.input[key] for key in ("type", "min", "max", "value")] == ["range", "0", "2", "1"]
    assert len(page.select("img")) == 3
    (shown,) = page.select("[data-value]:not([style*=none]) img")
    assert shown["alt"] == "copies = 2. A number"
    assert shown["src"].endswith(show(draw(2), "Two").encoded)


def test_the_widget_follows_its_slider():
    slider, picture = copies().widget().children
    assert show(draw(1), "One").encoded in picture.value
    slider.label = "5"
    assert show(draw(5), "Five").encoded in picture.value


def test_a_notebook_gets_both_faces_and_only_the_widget_differs_between_runs():
    first, second = (DisplayFormatter().format(copies())[0] for _ in range(2))
    assert first.pop(WIDGET_VIEW) != second.pop(WIDGET_VIEW)
    assert first == second
    assert first["text/plain"] == "<Explorer of copies = 1, 2, 5: A number>"


def test_without_ipywidgets_the_static_face_remains(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    assert set(DisplayFormatter().format(copies())[0]) == {"text/plain", "text/html"}


def test_markup_in_names_stays_text():
    odd = '<b>"a" & b'
    page = BeautifulSoup(explore(draw, [odd, "c"], label=odd, alt=odd).html(), "html.parser")
    assert page.b is None
    assert page.input["aria-label"] == page.input["aria-valuetext"] == odd
    assert page.img["alt"] == f"{odd} = {odd}. {odd}"


def test_start_finds_its_place_in_a_computed_grid():
    explorer = explore(draw, np.arange(2, 5) * 0.1, label="λ", alt="A number", start=0.3)
    assert (explorer.names, explorer.start) == (("0.2", "0.3", "0.4"), 1)


def test_mistakes_are_named():
    with pytest.raises(InputError, match=r"start must be one of the values \(1, 2, 5\)"):
        copies(start=3)
    with pytest.raises(InputError, match="label must be"):
        copies(label="")
    with pytest.raises(InputError, match="at least two values"):
        explore(draw, [], label="copies", alt="A number")
    with pytest.raises(InputError, match="not NoneType"):
        explore(lambda value: None, [1, 2], label="copies", alt="A number")


def test_a_legend_stays_where_it_first_stood():
    legends = []

    def line(slope):
        figure, axes = new_figure(3, 2)
        axes.plot([0, 1], [0, slope], label="line")
        axes.set_yticks([])
        legends.append(axes.legend())
        return figure

    def corner(legend):
        legend.figure.draw_without_rendering()
        return tuple(legend.get_window_extent().p0.round())

    line(1), line(-1)
    assert corner(legends[0]) != corner(legends[1]), "left alone, it would have moved"
    explore(line, [1, -1], label="slope", alt="A line")
    assert corner(legends[2]) == corner(legends[3])

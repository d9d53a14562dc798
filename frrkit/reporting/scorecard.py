"""The table of `frrkit.claims.verdicts`, for a page: at a glance, and claim by claim."""

import re
from collections.abc import Mapping
from html import escape
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from frrkit.reporting.intervals import Interval
from frrkit.reporting.style import BLUE, GREY, ORANGE, VERMILION, new_figure

# Each verdict has a sign as well as a colour, which not everyone can tell apart.
_LOOKS = {
    "holds": ("✓", BLUE),
    "contradicted": ("✗", VERMILION),
    "inconclusive": ("?", GREY),
    "not run": ("–", "#BBBBBB"),
}
_EVIDENCE = {"book": "Recorded", "yours": "Yours", "computed": "Just run", "none": "Missing"}
_DATA_NAMES = {"mnist": "MNIST", "cifar10": "CIFAR-10"}  # a record has the command line's names


def bullets(table: pd.DataFrame) -> str:
    """Markdown for a chapter: each claim, its verdict, and a link to its card."""
    rows = table.to_dict("records")
    return "\n".join(
        f"- *{r['claim']}* **{_verdict(r).capitalize()}** "
        f"([{r['id']}](13_scorecard.ipynb#claim-{r['id'].lower()}))."
        for r in rows
    )


def _verdict(row: Mapping[Any, Any]) -> str:
    return f"inconclusive ({row['why']})" if row["verdict"] == "inconclusive" else row["verdict"]


def cards(table: pd.DataFrame) -> str:
    """HTML with a block for each claim. Unlike a table of so many words, it fits a phone."""
    return "\n".join(map(_card, table.to_dict("records")))


def _card(row: Mapping[Any, Any]) -> str:
    _, colour = _LOOKS[row["verdict"]]
    data = re.sub(r"\b(mnist|cifar10)\b", lambda name: _DATA_NAMES[name[0]], row["data"])
    basis = f"{row['scale'].capitalize()} scale, {row['seeds']} seeds, on {data}. "
    small = f"{basis if row['seeds'] else ''}Rule: {row['rule']}"
    return (
        f'<div style="border-left: 4px solid {colour}; padding-left: 0.8em; margin: 1.1em 0">'
        f"<b>{row['id']}, {_verdict(row)}.</b> <i>{escape(row['claim'])}</i><br>"
        f"<b>Published:</b> {escape(row['published'])}<br>"
        f"<b>{_EVIDENCE[row['source']]}:</b> {escape(row['evidence'])}<br>"
        f'<div style="font-size: 0.85em; opacity: 0.8">{escape(small)}</div></div>'
    )


def plot_verdicts(table: pd.DataFrame, parts: Mapping[str, str]) -> Figure:
    """A tile for each claim. `parts` names the rows, by the letter that their ids begin with."""
    figure, axes = new_figure(6, 0.4 + 0.72 * len(parts))
    rows = [table[table["id"].str[0] == letter] for letter in parts]
    for line, (title, claims) in enumerate(zip(parts.values(), rows, strict=True)):
        axes.text(0, line - 0.04, title, size=12, va="bottom")
        for place, (name, verdict) in enumerate(zip(claims["id"], claims["verdict"], strict=True)):
            sign, colour = _LOOKS[verdict]
            axes.add_patch(Rectangle((place, line), 0.92, 0.6, color=colour))
            centre = (place + 0.46, line + 0.32)
            style = {"ha": "center", "va": "center", "weight": "bold", "linespacing": 1}
            axes.text(*centre, f"{name}\n{sign}", color="white", size=11, **style)
    axes.set(xlim=(0, max(map(len, rows))), ylim=(len(parts) - 0.3, -0.4))
    axes.set_axis_off()
    counts = table["verdict"].value_counts()
    found = {verdict: look for verdict, look in _LOOKS.items() if verdict in counts}
    figure.legend(
        [Rectangle((0, 0), 1, 1, color=colour) for _, colour in found.values()],
        [f"{sign} {verdict}: {counts[verdict]}" for verdict, (sign, _) in found.items()],
        loc="outside lower left",
        ncols=len(found),
        frameon=False,
        fontsize=10,
        handletextpad=0.4,
        handlelength=1,
        columnspacing=1,
    )
    return figure


def plot_effects(effects: Mapping[str, tuple[Interval, float]]) -> Figure:
    """Each comparison's recorded interval, beside the published difference."""
    figure, axes = new_figure(6, 1.1 + 0.3 * len(effects))
    ours, theirs = zip(*effects.values(), strict=True)
    lines = range(len(effects))
    axes.axvline(0, color=GREY, linewidth=0.8)
    means, errors = [gain.mean for gain in ours], [gain.high - gain.mean for gain in ours]
    axes.errorbar(means, lines, xerr=errors, fmt="o", color=BLUE, label="recorded, 95% interval")
    axes.plot(theirs, lines, "D", color=ORANGE, label="published")
    axes.set_yticks(lines, list(effects))
    axes.invert_yaxis()
    axes.set_xlabel("gain, in points of accuracy")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure

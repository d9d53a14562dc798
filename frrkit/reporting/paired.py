"""Differences from a baseline, paired by seed."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from frrkit.reporting.accuracy import TITLES
from frrkit.reporting.intervals import Interval, by_seed
from frrkit.reporting.style import BLUE, GREY, new_figure, plain


def paired_differences(rows: pd.DataFrame, by: str, baseline: str, measure: str) -> pd.DataFrame:
    """For each value of `by`, its mean gain on the baseline in points, with the 95% interval."""
    gains = _gains(rows, by, baseline, measure)
    intervals = {name: vars(Interval.of(gain)) for name, gain in gains.items()}
    table = pd.DataFrame.from_dict(intervals, orient="index").rename(columns={"n": "seeds"})
    return table.rename_axis(by)


def plot_paired(rows: pd.DataFrame, by: str, baseline: str, measure: str) -> Figure:
    """Each seed's gain on the baseline as a dot, and their mean with its 95% interval."""
    gains = _gains(rows, by, baseline, measure)
    figure, axes = new_figure(6.0, 1.6 + 0.32 * len(gains))
    axes.axvline(0, color=GREY, linewidth=1)
    for position, gain in enumerate(gains.values()):
        interval = Interval.of(gain)
        axes.plot(gain, np.full(len(gain), position), "o", color=BLUE, alpha=0.45, label="one seed")
        axes.plot(interval.mean, position, "k|", markersize=14, mew=2, label="mean")
        if np.isfinite(interval.low):
            axes.plot([interval.low, interval.high], [position] * 2, "k-", label="95% interval")
    axes.set_yticks(range(len(gains)), map(plain, gains))
    title = TITLES.get(measure, plain(measure))
    axes.set(xlabel=f"{title}: points above {plain(baseline)}", ylim=(len(gains) - 0.5, -0.5))
    axes.grid(axis="y", color="0.92")
    legend = {line.get_label(): line for line in axes.lines[1:]}
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _gains(rows: pd.DataFrame, by: str, baseline: str, measure: str) -> dict[str, pd.Series]:
    reference = by_seed(rows, measure, **{by: baseline})
    others = (name for name in rows[by].unique() if name != baseline)
    return {name: 100 * (by_seed(rows, measure, **{by: name}) - reference) for name in others}

"""Figures and tables for the benchmark's chapters."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from frrkit.reporting.intervals import mean_and_spread
from frrkit.reporting.style import BLUE, GREY, VERMILION, new_figure, plain

_PLUS_MINUS = "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}"  # so that a narrow column doesn't split it


def plot_domains(images: np.ndarray, domains: Sequence[str], classes: Sequence[str]) -> Figure:
    """A row for each domain and a column for each class, from (domains, classes, 3, h, w)."""
    figure, axes = new_figure(
        6.0, 0.3 + 0.95 * len(domains), len(domains), len(classes), squeeze=False
    )
    for (row, column), panel in np.ndenumerate(axes):
        panel.imshow(np.moveaxis(images[row, column], 0, -1))
        panel.set(xticks=[], yticks=[])
        panel.spines[:].set_visible(False)
        if row == 0:
            panel.set_title(plain(classes[column]), fontsize="medium")
        if column == 0:
            panel.set_ylabel(plain(domains[row]), fontsize=9)
    return figure


def plot_by_rule(accuracies: pd.DataFrame) -> Figure:
    """A line for each method (rows) across the selection rules (columns), in per cent."""
    figure, axes = new_figure(5.5, 4.0)
    rules = np.arange(accuracies.shape[1])
    shifts = np.linspace(-0.12, 0.12, len(accuracies))  # so that ties don't hide each other
    for (method, row), shift, marker in zip(accuracies.iterrows(), shifts, "os^vDPX", strict=False):
        axes.plot(rules + shift, row.to_numpy(), marker=marker, label=plain(method))
    axes.set_xticks(rules, map(plain, accuracies.columns))
    axes.set(xlabel="selection rule", ylabel="accuracy on the held-out domain (%)")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def candidates_of(results: pd.DataFrame, n_domains: int = 4) -> pd.DataFrame:
    """Each checkpoint that held out one domain: its `test_env`, and two accuracies.

    `val_accuracy` is that of training-domain validation, and `test_accuracy` is the score.
    """
    parts = []
    for env in range(n_domains):
        own = results[results["test_envs"] == str(env)]
        val = own[[f"env{d}_out_acc" for d in range(n_domains) if d != env]].mean(axis=1)
        score = own[f"env{env}_in_acc"]
        parts.append(pd.DataFrame({"test_env": env, "val_accuracy": val, "test_accuracy": score}))
    return pd.concat(parts)


def plot_validation(candidates: pd.DataFrame, domains: Sequence[str], within: float = 1) -> Figure:
    """Each row's `test_accuracy` against its `val_accuracy`, a panel for each `test_env`.

    A panel shows only the rows whose validation is `within` so much of its best.
    """
    figure, axes = new_figure(6.0, 5.0, 2, (len(domains) + 1) // 2)
    for panel, (env, rows) in zip(axes.flat, candidates.groupby("test_env"), strict=False):
        rows = rows[rows["val_accuracy"] > rows["val_accuracy"].max() - within]
        points = 100 * rows[["val_accuracy", "test_accuracy"]]
        panel.plot(*points.to_numpy().T, ".", color=BLUE, alpha=0.5, label="a candidate")
        chosen = points.iloc[points["val_accuracy"].argmax()]
        panel.plot(*chosen, "*", color=VERMILION, markersize=13, label="best in validation")
        panel.set_title(f"{plain(domains[int(str(env))])} held out", fontsize="medium")
        panel.set(xlabel="training-domain validation (%)", ylabel="score (%)")
    figure.legend(handles=axes.flat[0].lines, loc="outside lower center", ncols=2, frameon=False)
    return figure


def plot_valley(history: pd.DataFrame, averaged: Sequence[int]) -> Figure:
    """A run's validation loss, shaded over the stretches that lead up to the entries `averaged`."""
    figure, axes = new_figure(5.5, 3.0)
    axes.plot(history["step"], history["val_loss"], ".-", color=BLUE, label="validation loss")
    edges = [0, *history["step"]]
    span = edges[min(averaged)], edges[max(averaged) + 1]
    axes.axvspan(*span, color=GREY, alpha=0.2, label="averaged by SWAD")
    axes.set(xlabel="step", ylabel="cross-entropy")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def plot_gain_by_strength(draws: pd.DataFrame) -> Figure:
    """Each draw's `gain` on its control against its `strength`, with a mark for each `norm`."""
    figure, axes = new_figure(4.4, 3.3)
    axes.axhline(0, color=GREY, linewidth=1)
    for (norm, rows), marker in zip(draws.groupby("norm"), "os^", strict=False):
        axes.plot(rows["strength"], rows["gain"], marker, label=plain(norm))
    axes.set(xscale="log", xlabel="strength λ", ylabel="points above the control")
    axes.set_yscale("symlog", linthresh=1)
    axes.set_xticks([1e-6, 1e-3, 1], ["1e-6", "1e-3", "1"])  # superscripts are too small
    axes.yaxis.set_major_formatter("{x:g}")
    axes.autoscale_view()  # the margins were worked out on the linear scale
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def scores_by_domain(chosen: pd.DataFrame, domains: Sequence[str]) -> pd.DataFrame:
    """Per cent, from the rows that a rule chose: each method on each domain, and on average."""
    per_cent = chosen.assign(score=100 * chosen["test_accuracy"], val=100 * chosen["val_accuracy"])
    table = per_cent.pivot_table("score", "algorithm", "test_env").set_axis(list(domains), axis=1)
    trials = per_cent.pivot_table("score", "trial_seed", "algorithm")
    table.insert(0, "average", trials.agg(mean_and_spread))
    table["validation"] = per_cent.groupby("algorithm")["val"].mean()
    return table.round(1).rename_axis(None)


def as_printed(figures: pd.DataFrame, source: str) -> pd.DataFrame:
    """One table of `published("domainbed")`, laid out as in its paper."""
    own = figures[figures["source"] == source]
    across = "domain" if own["domain"].nunique() > 1 else "dataset"
    errors = own["error"].map(lambda error: "" if pd.isna(error) else f"{_PLUS_MINUS}{error:.1f}")
    cells = own.assign(text=own["accuracy"].map("{:.1f}".format) + errors)
    table = cells.pivot(index="method", columns=across, values="text")
    table = table.reindex(index=own["method"].unique(), columns=own[across].unique())
    return table.fillna("–").rename_axis(index=None, columns=f"Published: {source}")

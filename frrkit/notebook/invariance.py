"""Figures for the chapters on invariance and Fishr."""

import json
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from torch import Tensor

from frrkit.data import Examples
from frrkit.reporting.style import GREY, PALETTE, new_figure, plain

_LINES = ("-", "--", "-.", ":")
_TRACES = {
    "test_accuracy": "test accuracy (%)",
    "risk_gap": "gap in risk",
    "variance_gap": "relative gap in variance",
    "hessian_gap": "relative gap in Hessian",
}


def plot_domain_digits(domains: Mapping[str, Examples], n: int = 10) -> Figure:
    """A row of two-channel digits for each domain, captioned in words.

    The colour contradicts the label as often in the row as in the domain.
    """
    figure, axes = new_figure(5.0, 0.9 * len(domains), len(domains), n, squeeze=False)
    for panels, (name, examples) in zip(axes, domains.items(), strict=True):
        lies = (examples.x[:, 1].flatten(1).any(dim=1)) != examples.y
        n_lies = round(n * float(lies.float().mean()))
        rows = [*(~lies).nonzero()[: n - n_lies, 0], *lies.nonzero()[:n_lies, 0]]
        rows.sort(key=lambda row: int(examples.y[row]))
        for panel, row in zip(panels, rows, strict=True):
            red, green = examples.x[row].numpy()
            panel.imshow(np.stack([red, green, np.zeros_like(red)], axis=-1))
            caption = f"y = {examples.y[row]}\n{'red' if red.any() else 'green'}"
            panel.set_xlabel(caption, fontsize=9)
            panel.set(xticks=[], yticks=[])
        panels[0].set_ylabel(plain(name))
    return figure


def plot_test_accuracy(curves: Mapping[str, Sequence[pd.Series]], warmup_steps: int) -> Figure:
    """Each method's test accuracy, with a line for each seed: a fraction indexed by the step."""
    figure, axes = new_figure(4.0, 3.2)
    for (method, seeds), line, colour in zip(curves.items(), _LINES, PALETTE, strict=False):
        lines = [axes.plot(100 * curve, line, color=colour)[0] for curve in seeds]
        lines[0].set_label(plain(method))
    axes.axvline(warmup_steps, color=GREY, linewidth=1, label="end of the warm-up")
    axes.set(xlabel="step", ylabel=_TRACES["test_accuracy"], ylim=(0, 100))
    axes.legend(loc="upper left", frameon=False, fontsize="small")
    return figure


def plot_strengths(tries: pd.DataFrame, lr: float) -> Figure:
    """A search's validation accuracy against the strength, for each method's tries at one rate."""
    figure, axes = new_figure(4.6, 3.2)
    tries = tries.join(tries["settings"].map(json.loads).apply(pd.Series))
    by_method = tries[tries["lr"] == lr].groupby("method", sort=False)
    for (method, own), marker in zip(by_method, cycle("os^D")):
        axes.plot(own["strength"], 100 * own["id_accuracy"], marker=marker, label=plain(method))
    axes.set(xscale="log", xlabel="strength λ", ylabel="validation accuracy (%)")
    figure.legend(loc="outside upper center", ncols=4, frameon=False, columnspacing=1)
    return figure


def plot_errors(errors: Mapping[str, Tensor]) -> Figure:
    """For each domain, a histogram of p − y, in per cent of its examples."""
    figure, axes = new_figure(4.0, 3.0)
    edges = np.linspace(-1, 1, 22)
    for (domain, own), line in zip(errors.items(), cycle(_LINES)):
        shares = 100 * np.histogram(own.numpy(), edges)[0] / len(own)
        axes.stairs(shares, edges, baseline=None, linestyle=line, linewidth=2, label=plain(domain))
    axes.set(xlabel="error, p − y", ylabel="share of the examples (%)", yscale="log")
    axes.set_yticks([0.5, 1, 2, 5, 10, 20], ["0.5", "1", "2", "5", "10", "20"])
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def plot_traces(rows: pd.DataFrame, warmup_steps: int) -> Figure:
    """Each method's mean over the seeds against the step, with the end of the warm-up marked."""
    figure, axes = new_figure(4.6, 4.8, 2, 2, sharex=True)
    rows = rows.assign(test_accuracy=100 * rows["test_accuracy"])
    for panel, (measure, label) in zip(axes.flat, _TRACES.items(), strict=True):
        for (method, own), line in zip(rows.groupby("method", sort=False), _LINES, strict=False):
            panel.plot(own.groupby("step")[measure].mean(), line, label=plain(method))
        panel.axvline(warmup_steps, color=GREY, linewidth=1, label="end of the warm-up")
        panel.set_title(label, fontsize="medium")
        if measure.endswith("gap"):
            panel.set_yscale("log")
            low, high = np.log10(panel.get_ylim())
            panel.set_ylim(10 ** np.floor(low), 10 ** np.ceil(high))  # whole decades have labels
    for panel in axes[1]:
        panel.set_xlabel("step")
    figure.legend(handles=axes[0, 0].lines, loc="outside upper center", ncols=3, frameon=False)
    return figure


def plot_variances(points: Mapping[str, tuple[Tensor, Tensor]]) -> Figure:
    """For each label, the gradient's variances against the Hessian's diagonal."""
    figure, axes = new_figure(4.0, 3.3)
    for (label, (diagonal, variance)), marker in zip(points.items(), "o^x", strict=False):
        live = diagonal > 1e-4 * diagonal.max()
        axes.loglog(diagonal[live], variance[live], marker, alpha=0.7, label=plain(label))
    axes.plot(axes.get_xlim(), axes.get_xlim(), color=GREY, linewidth=1, label="equal")
    axes.set(xlabel="diagonal of the Hessian", ylabel="variance of the gradient")
    axes.legend(frameon=False)
    return figure


def plot_neighbourhoods(
    cases: Mapping[str, tuple[np.ndarray, np.ndarray]], epsilon: float
) -> Figure:
    """For each pair of 2 × 2 Hessians, the moves that raise each domain's risk by ε."""
    figure, axes = new_figure(4.4, 3.7, columns=len(cases), sharex=True, sharey=True)
    angles = np.linspace(0, 2 * np.pi, 200)
    circle = np.stack([np.cos(angles), np.sin(angles)])
    for panel, (title, hessians) in zip(axes, cases.items(), strict=True):
        for name, hessian, line in zip("AB", hessians, _LINES, strict=False):
            rim = circle * np.sqrt(2 * epsilon / (circle * (hessian @ circle)).sum(axis=0))
            panel.plot(*rim, line, linewidth=2, label=f"domain {name}'s risk has risen by ε")
        panel.plot(0, 0, "k+")
        panel.set(title=plain(title), xlabel="move of weight 1", aspect="equal")
    axes[0].set_ylabel("move of weight 2")
    figure.legend(handles=axes[0].lines[:2], loc="outside upper center", frameon=False)
    return figure

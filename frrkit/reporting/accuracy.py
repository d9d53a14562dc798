"""Accuracies by method, with every seed visible."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from frrkit.reporting.style import BLUE, VERMILION, new_figure, plain

TITLES = {
    "accuracy": "Accuracy",
    "worst_group": "Worst group",
    "id_accuracy": "In distribution",
    "ood_accuracy": "Out of distribution",
    "train_accuracy": "Training domains",
    "test_accuracy": "Test domain",
    "grey_accuracy": "Without colour",
    "mnist_avg": "MNIST-Avg",
    "cifar_avg": "CIFAR-Avg",
    "mnist_rand": "MNIST-Rand",
    "cifar_rand": "CIFAR-Rand",
}


def plot_accuracies(
    rows: pd.DataFrame,
    by: str = "method",
    measures: Sequence[str] = ("id_accuracy", "ood_accuracy"),
    published: Mapping[str, Mapping[str, float]] | None = None,
) -> Figure:
    """A panel for each measure: a dot for each seed, a bar for the mean, a cross for the paper.

    `published[method][measure]` is a fraction, like the accuracies in `rows`.
    """
    methods = list(dict.fromkeys(rows[by]))
    width, height = 6.0 if len(measures) == 1 else 7.5, 1.5 + 0.3 * len(methods)
    figure, axes = new_figure(width, height, columns=len(measures), sharey=True, squeeze=False)
    for panel, measure in zip(axes[0], measures, strict=True):
        for position, method in enumerate(methods):
            values = 100 * rows.loc[rows[by] == method, measure].dropna()
            heights = np.full(len(values), position)
            panel.plot(values, heights, "o", color=BLUE, alpha=0.45, label="one seed")
            panel.plot(values.mean(), position, "k|", markersize=14, mew=2, label="mean")
            if (printed := (published or {}).get(method, {}).get(measure)) is not None:
                hidden = values.min() <= 100 * printed <= values.max()  # among the seeds' dots
                height = position + 0.35 * hidden
                panel.plot(100 * printed, height, "x", color=VERMILION, mew=2, label="published")
        panel.set(title=TITLES.get(measure, plain(measure)), xlabel="accuracy (%)")
        panel.grid(axis="y", color="0.92")
    axes[0, 0].set_yticks(range(len(methods)), map(plain, methods))
    axes[0, 0].set_ylim(len(methods) - 0.5, -0.5)
    legend = {line.get_label(): line for panel in axes[0] for line in panel.lines}
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=3, frameon=False)
    return figure

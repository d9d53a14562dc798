"""The figures of the chapters on invariance and Fishr show the numbers that they are given."""

import numpy as np
import pandas as pd
import torch

from frrkit.notebook.invariance import plot_errors, plot_strengths, plot_test_accuracy


def test_accuracy_is_in_per_cent_against_the_step_with_the_warm_up_marked():
    seeds = [pd.Series({5: 0.25, 10: 0.5}), pd.Series({5: 0.75})]
    axes = plot_test_accuracy({"Fishr": seeds}, 7).axes[0]
    *curves, mark = axes.lines
    assert [own.get_xydata().tolist() for own in curves] == [[[5, 25], [10, 50]], [[5, 75]]]
    assert axes.get_legend_handles_labels()[1] == ["Fishr", "end of the warm-up"]
    assert list(mark.get_xdata()) == [7, 7]


def test_errors_are_shares_of_their_own_domain_and_the_extremes_count():
    errors = {"A": torch.tensor([-1.0, 0.0, 0.0, 1.0]), "B": torch.zeros(9)}
    a, b = (patch.get_data().values for patch in plot_errors(errors).axes[0].patches)
    assert a[[0, len(a) // 2, -1]].tolist() == [25, 50, 25]
    assert np.flatnonzero(b).tolist() == [len(b) // 2] and b.sum() == 100


def test_strengths_are_compared_at_one_rate():
    settings = [f'{{"lr": {lr}, "strength": {s}}}' for lr, s in ((1, 0.1), (1, 10), (2, 0.1))]
    tries = pd.DataFrame({"method": "IRM", "settings": settings, "id_accuracy": [0.75, 0.25, 1]})
    [line] = plot_strengths(tries, lr=1).axes[0].lines
    assert (line.get_label(), line.get_xydata().tolist()) == ("IRM", [[0.1, 75], [10, 25]])

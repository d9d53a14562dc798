"""A second, larger sample for the claims that the first left open for noise.

The rules and margins are the first sample's. The seeds are new, their number was fixed before any
was run, and the first sample is not pooled with them: it is what chose these claims.
"""

from collections.abc import Iterable

import pandas as pd

from frrkit.experiments.colored_mnist import SCALES, build_stages, measure, mnist_for
from frrkit.experiments.mnist_cifar import run_mnist_cifar
from frrkit.experiments.result import Result
from frrkit.experiments.studies.colored_mnist import as_result
from frrkit.training.runner import Runner

# At the first sample's spread, these give ±0.6 points for C2, ±0.003 for C4 and ±0.3 for C5.
COLORED_SEEDS = range(1000, 1400)
# And these ±0.8 for M9.
MNIST_CIFAR_SEEDS = range(1000, 1008)
NO_SHORTCUT = "ERM without the shortcut"


def on_colored_mnist(
    scale: str = "standard", device: str = "auto", seeds: Iterable[int] = COLORED_SEEDS
) -> Result:
    """ERM with and without the shortcut, FRR-L and its control: a row for each, and each seed."""
    rows, mnist = [], mnist_for(scale)
    for seed in seeds:
        runner, stages = Runner(device), build_stages(SCALES[scale], mnist, scale, seed)
        unaided = stages["ERM"].replace(name=NO_SHORTCUT, data=stages["Ceiling"].data)
        for stage in (unaided, stages["ERM"], stages["FRR-L control"], stages["FRR-L"]):
            rows.append({"method": stage.name, "seed": seed, **measure(runner.run(stage))})
    return as_result("follow-up", pd.DataFrame(rows), ["method"], stage, runner)


def on_mnist_cifar(
    scale: str = "standard", device: str = "auto", seeds: Iterable[int] = MNIST_CIFAR_SEEDS
) -> Result:
    """FRR-FLFT as printed, from a plain head and from FRR-L's."""
    regimes = ("E12-printed", "E16-printed")
    return run_mnist_cifar(scale, seeds, regimes=regimes, device=device, precision="float32")

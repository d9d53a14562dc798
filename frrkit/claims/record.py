"""`make record`: run the experiments at standard scale, and rewrite the recorded results."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from frrkit.claims.campaign import take_records
from frrkit.claims.records import RECORDED, Records
from frrkit.errors import FrrkitError, check_choice
from frrkit.experiments import shortcuts
from frrkit.experiments.colored_mnist import run_colored_mnist
from frrkit.experiments.invariance import run_invariance
from frrkit.experiments.mnist_cifar import run_mnist_cifar, search
from frrkit.experiments.mnist_cifar.regimes import PRINTED_AND_PARENTS
from frrkit.experiments.result import Result
from frrkit.experiments.studies import (
    advice_check,
    class_means,
    colored_mnist,
    colored_variants,
    copies_map,
    dials,
    fine_tuning,
    follow_up,
    growth,
    inherited_head,
    invariance,
    pacs,
    poster,
    rivals,
    second_rule,
    teacher,
    waterbirds,
)
from frrkit.experiments.toy import run_toy
from frrkit.experiments.waterbirds import run_waterbirds
from frrkit.progress import notify

MANY_SEEDS = range(20)  # for the cheap experiments, whose effects are small beside their spread
EXPERIMENTS: dict[str, Callable[..., Result]] = {
    "toy": run_toy,
    "colored-mnist-search": colored_mnist.search,
    "colored-mnist": partial(run_colored_mnist, seeds=MANY_SEEDS),
    "colored-mnist-variants": partial(colored_variants.variants, seeds=MANY_SEEDS),
    "colored-mnist-follow-up": follow_up.on_colored_mnist,
    "colored-mnist-training-time": colored_mnist.training_time,
    "colored-mnist-transplant": colored_mnist.transplant,
    "colored-mnist-second-rule": second_rule.on_colored_mnist,
    "mnist-cifar-search": search.search,
    "mnist-cifar": run_mnist_cifar,
    "mnist-cifar-printed": partial(
        run_mnist_cifar, regimes=PRINTED_AND_PARENTS, precision="float32"
    ),
    "mnist-cifar-follow-up": follow_up.on_mnist_cifar,
    "mnist-cifar-map-search": copies_map.search,
    "mnist-cifar-map": copies_map.copies_map,
    "mnist-cifar-growth": growth.growth,
    "frr-advice": advice_check.advice_check,
    "mnist-cifar-fine-tuning-search": fine_tuning.search,
    "mnist-cifar-fine-tuning": fine_tuning.fine_tuning,
    "mnist-cifar-class-means-search": class_means.search,
    "mnist-cifar-class-means": class_means.class_means,
    "mnist-cifar-teacher": teacher.teacher,
    "mnist-cifar-heads": inherited_head.head_map,
    "mnist-cifar-rivals-search": rivals.search,
    "mnist-cifar-rivals": rivals.rivals,
    "mnist-cifar-second-rule": second_rule.on_mnist_cifar,
    "mnist-cifar-sweep": dials.sweep,
    "mnist-cifar-reliance": dials.reliance,
    "pacs-search": pacs.search,
    "pacs-invariance-search": pacs.rival_search,
    **pacs.STUDIES,
    "pacs-frozen": pacs.frozen_search,
    "pacs-replication": pacs.replication,
    "invariance": partial(run_invariance, seeds=MANY_SEEDS),
    "invariance-traces": invariance.traces,
    "invariance-frr": invariance.after_frr,
    "invariance-full-size": invariance.at_published_settings,
    "poster-ColoredMNIST": partial(poster.poster_table, "ColoredMNIST"),
    "poster-RotatedMNIST": partial(poster.poster_table, "RotatedMNIST"),
    "fishr-time": poster.step_times,
    "waterbirds": run_waterbirds,
    "waterbirds-slices": waterbirds.slices,
    "waterbirds-labels": partial(waterbirds.few_labels, seeds=MANY_SEEDS),
    "shortcuts": shortcuts.repairs,
    "shortcuts-names": shortcuts.names,
    "shortcuts-calibration": shortcuts.simulate,
    "waterbirds-replication": waterbirds.replication,
}


def record(
    names: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = RECORDED,
    campaign: Annotated[
        Path | None, typer.Option(help="Take the records that `make gpu-campaign` left here.")
    ] = None,
) -> None:
    """Record experiments at standard scale. Stored runs are reused, so this can be interrupted."""
    for name in names or ():
        check_choice("experiment", name, EXPERIMENTS)
    if campaign:
        take_records(campaign, Records(out))
        notify("Recorded the campaign.")
    for name in names or (() if campaign else EXPERIMENTS):
        Records(out).save(name, EXPERIMENTS[name]("standard"))
        notify(f"Recorded {name}.")


if __name__ == "__main__":
    try:
        typer.run(record)
    except FrrkitError as error:
        raise SystemExit(f"Error: {error}") from None

"""The cheapest part of each recorded experiment, on its first seed.

A part is the experiment itself with its lists of seeds and settings cut short, and not a second
definition that could drift from the first.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

import pandas as pd

from frrkit.claims.record import EXPERIMENTS
from frrkit.experiments.domainbed import sweep
from frrkit.experiments.domainbed.protocol.results import RUN
from frrkit.experiments.domainbed.run import plan
from frrkit.experiments.invariance import run as four_methods
from frrkit.experiments.mnist_cifar import HeadBench, Tree, run_mnist_cifar, search
from frrkit.experiments.result import Result
from frrkit.experiments.shortcuts import suite
from frrkit.experiments.studies import (
    advice_check,
    class_means,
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
    teacher,
)
from frrkit.experiments.studies import colored_mnist as colored
from frrkit.methods import Rescaling

SCALE = "standard"


@dataclass(frozen=True)
class Part:
    """One record's part.

    Attributes:
        seconds: Roughly its CPU time, once the parts above it have stored what they share.
        keys: The columns that tell rows apart.
        cuts: Patches that shorten the experiment.
        experiment: What to call in place of the recorded experiment, with the scale.
    """

    seconds: int
    keys: Sequence[str]
    cuts: Sequence[Any] = ()
    experiment: Callable[[str], Result | pd.DataFrame] | None = None

    def run(self, name: str) -> pd.DataFrame:
        with ExitStack() as stack:
            for cut in self.cuts:
                stack.enter_context(cut)
            result = (self.experiment or EXPERIMENTS[name])(SCALE)
        return result.to_frame() if isinstance(result, Result) else result


def _first_seed(name: str, **settings: Any) -> Callable[[str], Result]:
    return partial(EXPERIMENTS[name], seeds=[0], **settings)


def _first_trial(trials: dict[str, Any], method: str) -> Any:
    return patch.dict(trials, {method: trials[method][:1]}, clear=True)


def _one_run(dataset: str, *methods: str, held_out: str | int = 0, **changes: Any) -> Any:
    return partial(sweep, dataset, methods, test_domains=held_out, seeds=0, draws=1, **changes)


def _one_job(study: Any, method: str) -> Any:
    return patch.object(
        study, "plan", lambda *_, changes, **__: plan("PACS", method, SCALE, 0, 0, changes=changes)
    )


def _poster(dataset: str) -> Part:
    held_out = poster.HELD_OUT[dataset]
    return Part(15, _CHECKPOINT, experiment=_one_run(dataset, "ERM", "Fishr", held_out=held_out))


def _handicapped_head(scale: str) -> pd.DataFrame:
    """The whole study also fine-tunes E16's towers, which no cut can leave out."""
    bench = HeadBench(Tree(scale, 0))
    train = bench.features["train"]
    head = bench.fit("E4", Rescaling.handicapping(train.x, train.y, 1), False, **dials.HANDICAP)
    labels = {"towers": "E1", "head": "handicap", "dial": 1, "split": "test", "seed": 0}
    return pd.DataFrame([labels | bench.measure(head, "test")])


_COLORED_SEED = patch.dict(colored.SEEDS, {SCALE: range(1)})
_INVARIANCE_SEED = patch.dict(invariance.SEEDS, {SCALE: range(1)})
_ERM_AND_FISHR = patch.object(four_methods, "PENALTIES", ("Fishr",))
_METHOD, _REGIME, _TRIAL = ("method", "seed"), ("regime", "seed"), ("method", "settings")
_FIRST_CELL = patch.object(copies_map, "CELLS", copies_map.CELLS[:1])
_ON_THE_MAP = (*copies_map.PLACE, "head", "lr", "strength", "seed")
_CHECKPOINT = (*RUN, "step")

UNCHECKED = {
    "fishr-time": "it holds times, which belong to the machine",
    "shortcuts-names": "it holds words, whose order the last digit of a score can change",
}
PARTS = {
    "toy": Part(5, (*_METHOD, "copies"), (), _first_seed("toy", copies=5, norms="linf_1")),
    "colored-mnist": Part(30, _METHOD, (), _first_seed("colored-mnist")),
    "colored-mnist-variants": Part(
        10,
        ("variant", *_METHOD),
        [
            patch.dict(
                colored_variants.REPAIRED, {"MLP": colored_variants.REPAIRED["MLP"]}, clear=True
            )
        ],
        _first_seed("colored-mnist-variants"),
    ),
    "colored-mnist-follow-up": Part(
        15, _METHOD, (), partial(follow_up.on_colored_mnist, seeds=follow_up.COLORED_SEEDS[:1])
    ),
    "colored-mnist-search": Part(15, _TRIAL, [_first_trial(colored.SEARCH, "FRR-L")]),
    "colored-mnist-training-time": Part(
        5,
        ("batch_norm", "steps", "threshold", "seed"),
        [_COLORED_SEED, patch.object(colored, "TRAINING_STEPS", (20,))],
    ),
    "colored-mnist-transplant": Part(20, (*_METHOD, "lr"), [_COLORED_SEED]),
    "mnist-cifar": Part(
        115, _REGIME, (), partial(run_mnist_cifar, seeds=[0], regimes=["E1", "E4", "E8"])
    ),
    "mnist-cifar-printed": Part(
        140, _REGIME, (), _first_seed("mnist-cifar-printed", regimes=["E8-printed"])
    ),
    "mnist-cifar-map-search": Part(
        150, _ON_THE_MAP, [_FIRST_CELL], partial(copies_map.search, pictures=["E1"])
    ),
    "mnist-cifar-map": Part(
        150,
        (*_ON_THE_MAP, "chosen"),
        [_FIRST_CELL],
        _first_seed("mnist-cifar-map", pictures=["E1"]),
    ),
    "mnist-cifar-growth": Part(
        25, ("towers", "seed"), (), partial(growth.growth, towers={"base": growth.TOWERS["base"]})
    ),
    "frr-advice": Part(
        400, ("problem", "case"), [patch.object(advice_check, "CELLS", advice_check.CELLS[:1])]
    ),
    "mnist-cifar-fine-tuning-search": Part(
        130, _TRIAL, [_first_trial(fine_tuning.SEARCH, "E16, l1")]
    ),
    "mnist-cifar-fine-tuning": Part(1100, _REGIME, (), _first_seed("mnist-cifar-fine-tuning")),
    "mnist-cifar-class-means-search": Part(
        240, _TRIAL, [_first_trial(class_means.SEARCH, class_means.PULL.name)]
    ),
    "mnist-cifar-class-means": Part(600, _REGIME, (), _first_seed("mnist-cifar-class-means")),
    "mnist-cifar-follow-up": Part(
        380, _REGIME, (), partial(follow_up.on_mnist_cifar, seeds=follow_up.MNIST_CIFAR_SEEDS[:1])
    ),
    "mnist-cifar-teacher": Part(
        10,
        _REGIME,
        [patch.object(teacher, "teacher_stages", lambda tree: {"E8": tree["E8"]})],
        _first_seed("mnist-cifar-teacher"),
    ),
    "mnist-cifar-heads": Part(
        125,
        ("norm", "strength", "seed"),
        [patch.dict(inherited_head.HEADS, {"l1_inf": (0.03,)}, clear=True)],
        _first_seed("mnist-cifar-heads"),
    ),
    "mnist-cifar-rivals": Part(35, _METHOD, (), _first_seed("mnist-cifar-rivals")),
    "mnist-cifar-sweep": Part(
        10,
        ("variant", "strength", "split", "seed"),
        [patch.dict(dials.VARIANTS, {"l1_inf": ({"norm": "l1_inf"}, (0.1,))}, clear=True)],
        _first_seed("mnist-cifar-sweep"),
    ),
    "mnist-cifar-reliance": Part(
        10, ("towers", "head", "dial", "split", "seed"), (), _handicapped_head
    ),
    # Each search trains towers of its own first, on the tuning seed.
    "mnist-cifar-search": Part(
        125, _TRIAL, [_first_trial(search.SEARCH, "E4"), patch.object(search, "PRINTED", {})]
    ),
    "mnist-cifar-rivals-search": Part(125, _TRIAL, [_first_trial(rivals.SEARCH, "Weight decay")]),
    "colored-mnist-second-rule": Part(90, _METHOD, (), _first_seed("colored-mnist-second-rule")),
    "mnist-cifar-second-rule": Part(400, _METHOD, (), _first_seed("mnist-cifar-second-rule")),
    "pacs": Part(170, _CHECKPOINT, (), _one_run("PACS", "ERM", **pacs.MAIN)),
    "pacs-invariance": Part(170, _CHECKPOINT, (), _one_run("PACS", "IRM", **pacs.PAIRED)),
    "pacs-invariance-search": Part(
        1000, _TRIAL, [patch.object(pacs, "RIVAL_STRENGTHS", {"IRM": pacs.RIVAL_STRENGTHS["IRM"]})]
    ),
    # This passes three views of every image through the backbone.
    "pacs-dinov2": Part(2400, _CHECKPOINT, (), _one_run("PACS", "ERM", **pacs.DINOV2)),
    "pacs-more": Part(
        30, _CHECKPOINT, (), _one_run("PACS", "DMG", held_out="cartoon", **pacs.LAST_STAGE)
    ),
    "pacs-pixels": Part(
        45, _CHECKPOINT, (), _one_run("PACS", "pAdaIN", held_out="cartoon", **pacs.SHORT)
    ),
    "pacs-replication": Part(180, (*_METHOD, "test_domain"), [_one_job(pacs, "ERM")]),
    "pacs-frozen": Part(40, _CHECKPOINT, (), _one_run("PACS", "ERM", **pacs.FROZEN)),
    "pacs-search": Part(600, _TRIAL),
    "invariance": Part(80, _METHOD, [_ERM_AND_FISHR], _first_seed("invariance")),
    "invariance-traces": Part(5, (*_METHOD, "step"), [_INVARIANCE_SEED, _ERM_AND_FISHR]),
    "invariance-frr": Part(
        10,
        (*_METHOD, "strength"),
        [_INVARIANCE_SEED, patch.object(invariance, "STRENGTHS", (0.1,))],
    ),
    "invariance-full-size": Part(600, _METHOD, [patch.object(four_methods, "PENALTIES", ())]),
    "poster-ColoredMNIST": _poster("ColoredMNIST"),
    "poster-RotatedMNIST": _poster("RotatedMNIST"),
    # The first of these passes every image through the backbone, and the last does so again.
    "waterbirds-slices": Part(
        1200, ("split", "slice", "seed"), (), _first_seed("waterbirds-slices")
    ),
    "shortcuts": Part(
        40,
        ("data_set", "groups", *_METHOD),
        [patch.dict(suite.STUDIES, {"Reviews": suite.reviews}, clear=True)],
        _first_seed("shortcuts"),
    ),
    "shortcuts-calibration": Part(
        20, ("features", "seed"), (), partial(EXPERIMENTS["shortcuts-calibration"], seeds=[200])
    ),
    "waterbirds": Part(
        40, ("setting", "trains", *_METHOD), (), _first_seed("waterbirds", fine_tune_epochs=0)
    ),
    "waterbirds-labels": Part(20, ("labelled", "seed"), (), _first_seed("waterbirds-labels")),
    "waterbirds-replication": Part(
        650, ("features", "factor", "seed"), (), _first_seed("waterbirds-replication")
    ),
}

"""Updates that other people's code made on a tiny problem, repeated by our methods in float64.

Each case of `authors_updates.json` names the repository and commit, what ran, and what was changed
to make it run. It holds the settings, the random draws and the weights at the end. The inputs and
the first weights come from `wave`.
"""

import itertools
import json
import math
import re
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from frrkit import Stage, methods
from frrkit.data import Dataset, Examples
from frrkit.experiments.domainbed import SCALES
from frrkit.experiments.domainbed.protocol.baselines import BASELINES
from frrkit.fitting.recipes import METHODS
from frrkit.models import Classifier, LinearModel, WithClusterMean
from frrkit.training.learner import Learner

VECTORS = json.loads(Path(__file__).with_name("authors_updates.json").read_text())
MANUAL = Path(__file__).parents[2] / "docs" / "reference" / "methods.md"
# By test_conformance.py, whose vectors are in the mirror, and by training/test_averaging.py.
MATCHED_ELSEWHERE = {"ERM", "CORAL", "MMD", "IRM", "VREx", "GroupDRO", "Fish", "Fishr", "RSC", "SD"}
MATCHED_ELSEWHERE |= {"SWAD"}


def wave(shape, start):
    """Sixty-fourths from -1 to 1 without a pattern, which every precision holds exactly."""
    places = torch.arange(math.prod(shape), dtype=torch.float64) + 1000 * start
    return (64 * places.square().sin()).round().view(shape) / 64


def fill_new_layers(patch):
    starts = itertools.count()

    def fill(layer):
        for weight in layer.parameters():
            weight.data.copy_(wave(weight.shape, next(starts)) / 2)

    for kind in (nn.Linear, nn.Conv2d, nn.Embedding):
        patch.setattr(kind, "reset_parameters", fill)


def network(n_logits):
    layers = nn.Conv2d(1, 2, 2), nn.Tanh(), nn.Conv2d(2, 2, 1), nn.Tanh(), nn.Flatten()
    backbone = nn.Sequential(*layers, nn.Linear(8, 4))
    backbone.taps = backbone.style_taps = ("1", "3")
    return Classifier(backbone, nn.Linear(4, n_logits)).double()


def batch_at(step, n_logits):
    """Three domains, each with its own shares of the classes."""
    y = torch.tensor([0, 1, 2, 0, 0, 1, 1, 2, 1, 0, 2, 2, 0, 1, 2]).roll(step) % max(2, n_logits)
    return Examples(2 * wave((15, 1, 3, 3), 100 + step), y, {"domain": torch.arange(15) // 5})


def replay(patch, draws):
    """Returns the draws that are still to come."""
    left = {name: list(values) for name, values in draws.items()}
    for name, owner, function, dtype in (
        ("order", torch, "randperm", torch.long),
        ("integer", torch, "randint", torch.long),
        ("uniform", torch, "rand", torch.float64),
        ("uniform", torch, "rand_like", torch.float64),
        ("beta", torch.distributions.Beta, "sample", torch.float64),
    ):
        patch.setattr(
            owner, function, lambda *_, n=name, t=dtype: torch.tensor(left[n].pop(0), dtype=t)
        )
    return left


def learner_of(name, case, patch):
    fill_new_layers(patch)
    train = batch_at(0, case["n_logits"])
    erm = Stage(
        start=lambda: network(case["n_logits"]),
        data=Dataset("waves", {"train": train}),
        balance="domain",
        precision="float64",
        **case["stage"],
    )
    stage = BASELINES[name].stage(erm, case["hparams"], SCALES["paper"]).replace(steps=erm.steps)
    return Learner(stage, stage.start().double(), train, {})


@pytest.mark.parametrize("name", VECTORS["updates"])
def test_the_weights_end_where_theirs_did(name, monkeypatch):
    case = VECTORS["updates"][name]
    left = replay(monkeypatch, case["draws"])
    learner = learner_of(name, case, monkeypatch)
    for step in range(learner.stage.steps):
        learner.step(batch_at(0 if case["full_batch"] else step, case["n_logits"]), step)
    with learner.evaluated_weights():
        weights = learner.weights()
    assert not any(left.values())
    for part, tensors in case["final"].items():
        for key, values in tensors.items():
            expected = torch.tensor(values, dtype=torch.float64)
            assert_close(weights[part][key].flatten(), expected, atol=1e-6, rtol=0)


def test_adaclust_clusters_in_its_authors_space():
    """An axis may point either way, so this compares the angles between the examples."""
    case, x = VECTORS["projections"]["AdaClust"], (wave((40, 6), 0) * torch.arange(1, 7)).float()
    model = WithClusterMean(LinearModel(6, 2), per_class=1)()
    method = methods.AdaClust(skipped=case["skipped"])
    method.setup(model, methods.Context(Examples(x, torch.arange(40) % 2), 1, {}))
    method.cluster(model)
    ours, theirs = model.backbone.project(x[:8]), torch.tensor(case["first_rows"])
    assert_close(ours @ ours.T, theirs @ theirs.T, atol=1e-5, rtol=0)


def statuses_under(heading):
    """Each name in that section's table, with its status and its source."""
    section = MANUAL.read_text("utf-8").split(f"\n{heading}\n")[1].split("\n#")[0]
    rows = re.findall(r"^\|(.*?)\|(.*?)\|(.*?)\|", section, re.M)
    return [
        (name, status.strip(), source)
        for names, status, source in rows
        for name in re.findall("`(.+?)`", names)
    ]


def test_the_manual_gives_every_method_a_status_and_claims_no_match_that_is_not_tested():
    listed = statuses_under("## Sources")
    classes = {name for name in methods.__all__ if hasattr(getattr(methods, name), "loss")}
    classes -= {"Method", "DomainMethod"}
    classes -= {"FishrLoss", "SpectralDecoupling", "PAdaIN", "RichFeatures"}  # as sweeps name them
    assert sorted(name for name, *_ in listed) == sorted(BASELINES.keys() | classes)
    assert {status for _, status, _ in listed} <= {"Matched", "Read", "Paper alone"}
    cases = VECTORS["updates"] | VECTORS["projections"]
    matched = {name for name, status, _ in listed if status == "Matched"}
    assert matched == cases.keys() | MATCHED_ELSEWHERE
    for name, _, source in listed:
        if name in cases:
            assert f"{cases[name]['repository']}/tree/{cases[name]['commit'][:7]}" in source

    of_repair = statuses_under("### The methods of `repair`")
    suffix = r" (\(.+?\)|control\b)"
    parts = {part for name in METHODS for part in re.split(suffix, name) if part}
    assert sorted(name for name, *_ in of_repair) == sorted(parts)
    assert {status for _, status, _ in of_repair} <= {"Read", "Paper alone", "Ours"}
    for name, status, source in listed + of_repair:
        assert status != "Read" or re.search(r"/tree/[0-9a-f]{7}\b", source), name

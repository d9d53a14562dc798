"""What the book records on PACS."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import torch

from frrkit.data import Examples
from frrkit.diagnostics import Diagnosis, diagnose
from frrkit.experiments.domainbed.protocol.algorithms import find_algorithm
from frrkit.experiments.domainbed.protocol.bench import Bench
from frrkit.experiments.domainbed.protocol.stages import Job, build_stage
from frrkit.experiments.domainbed.run import plan, run_jobs, sweep
from frrkit.experiments.result import Result
from frrkit.experiments.studies.recording import as_result, provenance
from frrkit.experiments.tuning import TUNING_SEED, tune
from frrkit.models import Classifier, extract_features
from frrkit.training import Stage
from frrkit.training.devices import resolve_device
from frrkit.training.runner import Runner
from frrkit.training.search import grid, log_spaced
from frrkit.training.trained import build_model

HEADS = ("FRR-L", "FRR-L-control", "FRR-L-shared", "FRR-L-deeper")
METHODS = ("ERM", "SMA", "SWAD", *HEADS, "FRR", "FRR-control", "SWAD+FRR", "SWAD+FRR-control")
RIVALS = ("IRM", "CORAL", "MIRO", "Fishr")
FROZEN_METHODS = ("ERM", *HEADS)
DIWA = ("DiWA", "DiWA+FRR", "DiWA+FRR-control")
MORE = ("MASF", "DMG", "MetaReg", "ER", "AdaClust", "RFC", "Orthogonal", *DIWA)
ON_PIXELS = ("pAdaIN", "EISNet", "DSON")  # these need early convolutions that train
LIVE_BATCH_NORM = "ERM-live-BatchNorm"
# Fixed before their runs; docs/replication/domainbed.md has the power calculations.
TRIALS, POSITIVE_CONTROL_TRIALS = range(5), range(20)
FEW_TRIALS = range(3)
THRESHOLDS = (0.9, 0.7, 0.5)

MAIN: dict[str, Any] = {"test_once": True}
PAIRED: dict[str, Any] = MAIN | {"common_seed": True}
_ALL_IMAGES = {"n_per_domain": None, "tuned": False, "batch_factor": 0.5, "sma_start": 20}
DINOV2: dict[str, Any] = _ALL_IMAGES | {
    **{"backbone": "vit_small_patch14_dinov2.lvd142m", "part": "last_stage", "blocks": 1},
    **{"size": 154, "views": 2, "lr_factor": 4.0, "steps": 120, "eval_every": 40},
    **{"head_steps": 400, "flft_steps": 120, "swad_every": 15},
}
# A head alone needs a higher rate than a network. Every method gets as many steps and checkpoints.
FROZEN: dict[str, Any] = _ALL_IMAGES | {
    **{"backbone": "resnet18.a1_in1k", "part": "head", "size": 96, "narrow_rates": None},
    **{"lr_factor": 100.0, "steps": 600, "eval_every": 150, "head_steps": 600, "head_every": 150},
    **{"flft_steps": 60, "swad_every": 10},
}
SHORT: dict[str, Any] = MAIN | {"n_per_domain": 500, "steps": 60, "eval_every": 30}
LAST_STAGE: dict[str, Any] = SHORT | {"part": "last_stage", "lr_factor": 4.0, "flft_steps": 30}

# The l1 norm sums over 512 features where the others take one, so its λ is a hundredth of theirs.
_STRENGTHS = {"l1": [1e-4, 1e-3, 1e-2], "l1_inf": [1e-2, 0.1, 1.0], "linf_1": [1e-2, 0.1, 1.0]}
# IRM's, CORAL's and Fishr's reach below DomainBed's ranges, most of which harm so short a run.
RIVAL_STRENGTHS = {
    "IRM": [0.01, 0.1, 1.0, 10.0],
    "CORAL": [0.03, 0.1, 0.3, 1.0],
    "MIRO": [1e-3, 1e-2, 0.1, 1.0],
    "Fishr": [1.0, 10.0, 100.0, 1e3],
}
_USUAL_RATE, _OTHER_RATES = 5e-5, [3e-5, 1e-4]


def search(scale: str = "standard", device: str = "auto") -> Result:
    """Choose the defaults of FRR, its decoders and its controls, on a trial apart.

    A method and its control get as many tries, and validation on all but sketch decides.
    """
    bench = Bench("PACS", scale, {"tuned": False})
    penalised = [
        tried
        for norm, strengths in _STRENGTHS.items()
        for tried in grid(lr=[1e-3, 1e-2], strength=strengths, norm=[norm])
    ]
    candidates = dict.fromkeys(HEADS, penalised)
    candidates["FRR-L-control"] = grid(lr=log_spaced(1e-4, 1e-1, len(penalised)))
    runner, stages = Runner(device), _tuning_stages(bench, (*HEADS, "FRR", "FRR-control"))

    # FRR-FLFT has the norm of the FRR-L that it follows, so that must be chosen first.
    norm = _winner(_tune(runner, stages, {"FRR-L": penalised}))["norm"]
    stages["FRR"] = stages["FRR"].replace(norm=norm)
    candidates["FRR"] = grid(lr=[1.5e-5, 5e-5], strength=_STRENGTHS[norm][:2])
    candidates["FRR-control"] = grid(lr=[5e-6, 1.5e-5, 3e-5, 5e-5])
    return _search_result("pacs-search", _tune(runner, stages, candidates), bench, device)


def rival_search(scale: str = "standard", device: str = "auto") -> Result:
    """Choose the rivals' defaults on the trial of `search`: first the strength, then the rate."""
    bench = Bench("PACS", scale, {"tuned": False, "common_seed": True})
    runner, stages = Runner(device), _tuning_stages(bench, RIVAL_STRENGTHS)
    candidates = {}
    for name, strengths in RIVAL_STRENGTHS.items():
        first = grid(lr=[_USUAL_RATE], strength=strengths)
        strength = _winner(_tune(runner, stages, {name: first}))["strength"]
        candidates[name] = first + grid(lr=_OTHER_RATES, strength=[strength])
    rows = _tune(runner, stages, candidates)
    return _search_result("pacs-invariance-search", rows, bench, device)


def searched(
    name: str,
    methods: Sequence[str],
    scale: str = "standard",
    device: str = "auto",
    *,
    seeds: Iterable[int] = TRIALS,
    draws: int = 1,
    test_domains: str | None = None,
    **changes: Any,
) -> Result:
    """A sweep as a record, with as many draws for each method."""
    asked: dict[str, Any] = {
        "seeds": seeds,
        "draws": draws,
        "test_domains": test_domains,
        "device": device,
    }
    rows = sweep("PACS", methods, scale, **asked, **changes)
    return as_result(name, rows, Bench("PACS", scale, changes), device)


def main_study(scale: str = "standard", device: str = "auto") -> Result:
    """The paper's rows and their controls. The positive control needs more trials than they."""
    run = partial(sweep, "PACS", scale=scale, draws=1, device=device, **MAIN)
    further = POSITIVE_CONTROL_TRIALS[len(TRIALS) :]
    parts = run(methods=METHODS, seeds=TRIALS), run(methods=("ERM", "SWAD"), seeds=further)
    rows = pd.concat(parts, ignore_index=True)
    return as_result("pacs", rows, Bench("PACS", scale, MAIN), device)


def on_pixels(scale: str = "standard", device: str = "auto") -> Result:
    """DSON's BatchNorm statistics follow the batches, so it has an ERM whose statistics do too."""
    short = partial(sweep, "PACS", scale=scale, device=device, **_ON_CARTOONS, **SHORT)
    live = short(methods="ERM", freeze_batch_norm=False).assign(algorithm=LIVE_BATCH_NORM)
    rows = pd.concat([short(methods=("ERM", *ON_PIXELS)), live], ignore_index=True)
    return as_result("pacs-pixels", rows, Bench("PACS", scale, SHORT), device)


def _study(name: str, methods: Sequence[str], **options: Any) -> dict[str, Callable[..., Result]]:
    return {name: partial(searched, name, methods, **options)}


_ON_CARTOONS: dict[str, Any] = {"seeds": FEW_TRIALS, "test_domains": "cartoon"}
STUDIES = {
    "pacs": main_study,
    **_study("pacs-invariance", RIVALS, **PAIRED),
    **_study("pacs-dinov2", ("ERM",), seeds=range(4), draws=3, **DINOV2),
    **_study("pacs-more", ("ERM", *MORE), **_ON_CARTOONS, **LAST_STAGE),
    "pacs-pixels": on_pixels,
}


def frozen_search(scale: str = "standard", device: str = "auto") -> Result:
    """The random search on frozen features, with the pairs that leave-one-out selection needs."""
    rows = sweep("PACS", FROZEN_METHODS, scale, draws=8, pairs=True, device=device, **FROZEN)
    return as_result("pacs-frozen", rows, Bench("PACS", scale, FROZEN), device)


def replication(scale: str = "standard", device: str = "auto") -> Result:
    """The features of the pretrained and the fine-tuned networks, on every domain's out split."""
    methods = ["ERM", "FRR", "FRR-control"]
    [(bench, jobs)] = plan("PACS", methods, scale, seeds=FEW_TRIALS, draws=1, changes=MAIN)
    rows = []
    for job, outcome in zip(jobs, run_jobs(bench, jobs, device=device), strict=True):
        stage, test_domain = outcome.run.stage, bench.benchmark.domains[job.test_envs[0]]
        examples = bench.examples(torch.cat([stage.data[s].x for s in ("val", "test_out")]).numpy())
        networks = {(stage.name, test_domain): outcome.run.model()}
        if job.parent is None and job.test_envs == (0,):
            networks = {("Pretrained", "none"): build_model(stage), **networks}
        for (name, held_out), model in networks.items():
            report = diagnose_domains(model.to(resolve_device(device)), examples)
            about = {"method": name, "test_domain": held_out, "seed": job.trial_seed}
            rows.append(about | summarise(report))
    origin = provenance("pacs-replication", bench, sorted({j.trial_seed for j in jobs}), device)
    measures = ["domain_variance", "class_variance"]
    return Result(pd.DataFrame(rows), origin, by=["method"], measures=measures)


def diagnose_domains(model: Classifier, examples: Examples) -> Diagnosis:
    """`frrkit.diagnose` on a model's features, with domain and class as factors."""
    features = extract_features(model, examples.inputs(model.head.weight.device))
    return diagnose(features, {"domain": examples.factors["domain"], "class": examples.y})


def summarise(report: Diagnosis) -> dict[str, float]:
    """`copied_0.9` counts the features with a partner at |r| ≥ 0.9, `domain_0.5` those that follow
    the domain at 0.5, and `domain_variance` is the mean share of a feature's that it explains."""
    r = abs(report.correlation.to_numpy())
    row = {"live_features": len(r), "effective_rank": report.effective_rank}
    for threshold in THRESHOLDS:
        counts = report.counts([threshold]).iloc[0]
        row[f"copied_{threshold}"] = int(((r >= threshold).sum(axis=1) > 1).sum())
        row |= {f"{factor}_{threshold}": count for factor, count in counts.items()}
    explained = (report.factor_correlation.drop(index=report.dead) ** 2).mean()
    return row | {f"{factor}_variance": share for factor, share in explained.items()}


def _tuning_stages(bench: Bench, names: Iterable[str]) -> dict[str, Stage]:
    """The methods and their parents on the tuning trial. They hold no sketch, so none can leak."""
    built: dict[Job, Stage] = {}
    for name in names:
        build_stage(bench, Job(find_algorithm(name), (3,), TUNING_SEED), built)
    blind: dict[str, Stage] = {}
    for stage in built.values():  # parents come first
        data = replace(stage.data, splits={name: stage.data[name] for name in ("train", "val")})
        start = blind[stage.parent.name] if stage.parent else stage.start
        blind[stage.name] = stage.replace(start=start, data=data, watch=None)
    return blind


def _tune(
    runner: Runner, stages: dict[str, Stage], candidates: dict[str, list[dict[str, Any]]]
) -> pd.DataFrame:
    return tune(
        runner,
        stages,
        candidates,
        validate=lambda run: {"id_accuracy": run.accuracy("val")},
        score=lambda _, measured: measured["id_accuracy"],
    )


def _winner(tries: pd.DataFrame) -> dict[str, Any]:
    [settings] = tries.query("chosen")["settings"]
    return json.loads(settings)


def _search_result(name: str, rows: pd.DataFrame, bench: Bench, device: str) -> Result:
    about = provenance(name, bench, [TUNING_SEED], device) | {"split": "val"}
    return Result(rows, about, by=["method", "settings"], measures=["id_accuracy"])

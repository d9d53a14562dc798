"""The protocol's three sizes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from frrkit.data.benchmarks import Benchmark
from frrkit.errors import InputError, check_choice, check_integer, check_number
from frrkit.experiments.config import configure
from frrkit.models.pretrained import PARTS


@dataclass(frozen=True)
class DomainBedConfig:
    """What all methods share. The defaults are the published protocol.

    Attributes:
        backbone: A timm name. The default has torchvision's `IMAGENET1K_V1` weights.
        weights: Whether to load its pretrained weights.
        part: What trains: the `"whole"` network, its `"last_stage"` or the `"head"`. What comes
            before that part is run once, and its output is kept.
        blocks: How many blocks the last stage has, if not the usual number.
        size: The side of the images, in pixels.
        mlp_width: On the two MNIST sets, an MLP this wide takes the place of DomainBed's CNN.
        augment: Whether training domains get DomainBed's augmentation, in validation too.
        views: Where frozen layers are run once, so many augmented views of each image are kept
            beside the plain one. Training draws among them.
        freeze_batch_norm: Whether BatchNorm keeps its pretrained statistics.
        n_per_domain: At most this many images of each domain; None is all.
        n_train_watched: At most this many of each domain measure the training accuracy.
        steps: Of a method with one stage, and of the stage that FRR starts from.
        long_steps: In place of `steps` for SMA, SWAD and MIRO, which train longer on DomainNet.
        head_steps, flft_steps: Of FRR-L and of LP-FT's probe; of FRR-FLFT.
        head_views: Our variant: FRR-L draws from this many augmented views of each image, kept as
            features. None is the protocol, with a new view at every step.
        eval_every: Steps between checkpoints.
        head_every, swad_every, miro_every: The same for FRR-L, SWAD and MIRO, if they differ.
        first_eval: The step of the first checkpoint. DomainBed takes one after a single update.
        sma_start: The step from which SMA averages.
        swad_at: Where SWAD+FRR averages (the paper is silent): `"erm"`, `"flft"` or `"both"`.
        lr_factor, batch_factor: Scale DomainBed's rates and batch sizes, defaults and draws alike.
        narrow_rates: Whether FRR draws its rates where a head and the backbone learn well. The
            paper's four decades would waste most of a small search.
        tuned: Whether FRR, its controls and its rivals default to the recorded searches' winners.
        keep: The checkpoint that each stage keeps and passes on: `"best_val"` or `"last"`.
        test_once: Whether only that checkpoint meets the test domain. This is faster, but leaves
            the oracle and leave-one-out rules nothing to choose from.
        common_seed: Whether every method takes ERM's seed, and so its start and its batches. That
            pairs the runs more closely than DomainBed does, which gives each method its own.
        precision: `"float32"`, `"float64"`, mixed with `"bfloat16"` or `"float16"`, or `"auto"`.
        val_domain: One that is never trained on or tested, and does all the validating.
        label_column, path_column, group_column, split_column, domain_column, images, encoding,
            value_range: For your own images; see `frrkit.data.read_images`.
    """

    backbone: str = "resnet50.tv_in1k"
    weights: bool = True
    part: str = "whole"
    size: int = 224
    mlp_width: int | None = None
    augment: bool = True
    freeze_batch_norm: bool = True
    n_per_domain: int | None = None
    n_train_watched: int | None = None
    steps: int = 5001
    long_steps: int | None = None
    head_steps: int = 3000
    flft_steps: int = 5000
    head_views: int | None = None
    eval_every: int = 300
    head_every: int | None = None
    swad_every: int | None = 100
    miro_every: int | None = 200
    first_eval: int | None = 1
    sma_start: int = 99
    swad_at: str = "both"
    lr_factor: float = 1.0
    batch_factor: float = 1.0
    tuned: bool = False
    keep: str = "best_val"
    precision: str = "float32"
    val_domain: str | None = None
    label_column: str | None = None
    path_column: str | None = None
    group_column: str | None = None
    split_column: str | None = None
    domain_column: str | None = None
    images: str | None = None
    blocks: int | None = None
    # A new setting has the default None, which the digest of a stored sweep leaves out.
    views: int | None = None
    narrow_rates: bool | None = None
    encoding: str | None = None
    value_range: str | None = None
    test_once: bool | None = None
    common_seed: bool | None = None

    def __post_init__(self) -> None:
        check_choice("part", self.part, PARTS)
        check_choice("value of swad_at", self.swad_at, ("erm", "flft", "both"))
        check_number("lr_factor", self.lr_factor)
        check_number("batch_factor", self.batch_factor)
        for name, value in vars(self).items():
            if type(value) is int:
                check_integer(name, value, minimum=0 if name in ("sma_start", "views") else 1)
        if self.n_per_domain is not None:
            check_integer("n_per_domain", self.n_per_domain, minimum=5)  # one for the out split
        if self.head_views and not self.augment:
            raise InputError("Without augmentation each image has one view: drop head_views.")
        if self.augment and self.part != "whole":
            raise InputError(
                f"With part={self.part!r} each image passes the frozen layers only once, so it "
                "can't be augmented. Set augment=false, or part=whole."
            )


# The paper's kind of set-up, with the whole network trained, at a size that two cores can repeat.
_STANDARD = DomainBedConfig(
    backbone="resnet18.tv_in1k",
    size=64,
    n_per_domain=1000,
    n_train_watched=50,
    steps=250,
    head_steps=500,
    flft_steps=100,
    head_views=1,
    eval_every=50,
    head_every=100,
    swad_every=25,
    miro_every=None,
    first_eval=None,
    sma_start=50,
    batch_factor=0.25,
    narrow_rates=True,
    tuned=True,
)
# These weights need twenty times the rate of DomainBed's, and frozen BatchNorm. The loss falls fast
# for the first sixth of so short a run, and SMA starts after that.
_QUICK = replace(
    _STANDARD,
    backbone="resnet18.a1_in1k",
    part="last_stage",
    augment=False,
    n_per_domain=400,
    steps=30,
    head_steps=300,
    flft_steps=15,
    head_views=None,
    eval_every=15,
    head_every=60,
    swad_every=3,
    sma_start=5,
    lr_factor=20.0,
    batch_factor=0.5,
    narrow_rates=None,
)
SCALES = {"quick": _QUICK, "standard": _STANDARD, "paper": DomainBedConfig()}
SEEDS = {"quick": range(1), "standard": range(3), "paper": range(5)}

# The winners of `pacs-search`, for each decoder and for the control. Only the linear decoder's
# fine-tuning was searched: the others take its rate, and a tenth of their head's λ as it does.
_FLFT = {"flft_lr": 1.5e-5, "flft_lambda": 1e-4}
_L1 = {"frr_lr": 1e-3, "frr_lambda": 1e-3, "frr_norm": "l1", **_FLFT}
_TUNED_WHOLE: dict[str, dict[str, Any]] = {
    "linear": _L1,
    "deeper": _L1,
    "shared": _L1 | {"frr_lambda": 0.1, "frr_norm": "linf_1", "flft_lambda": 0.01},
    "control": {"frr_lr": 5.1e-4, "flft_lr": 5e-6},
}
# The winners of `pacs-invariance-search`.
_TUNED_RIVALS: dict[str, dict[str, Any]] = {
    "IRM": {"lr": 3e-5, "irm_lambda": 0.1},
    "CORAL": {"lr": 5e-5, "mmd_gamma": 0.1},
    "MIRO": {"lr": 5e-5, "miro_lambda": 1e-3},
    "Fishr": {"lr": 5e-5, "lambda": 1.0},
}
# Those of a like search for quick scale's network, after ERM alone: after another method, FRR and
# its control both take FRR's rates.
_TUNED_LAST_STAGE: dict[str, dict[str, Any]] = {
    "FRR": {
        **{"frr_lr": 1e-3, "frr_lambda": 0.1, "frr_norm": "linf_1"},
        **{"flft_lr": 3e-4, "flft_lambda": 1e-3},
    },
    "control": {"frr_lr": 5.1e-4, "flft_lr": 1e-5},
}


def tuned_defaults(config: DomainBedConfig, base: str, decoder: str | None) -> dict[str, Any]:
    """The hyperparameters of the method `base`, and of FRR after it. A control has no `decoder`."""
    if config.backbone != _STANDARD.backbone:
        return _TUNED_LAST_STAGE["control" if base == "ERM" and decoder is None else "FRR"]
    frr = _TUNED_WHOLE[decoder or "control"]
    if base not in _TUNED_RIVALS or config.part != "whole":
        return frr
    rival = _TUNED_RIVALS[base]
    return frr | rival | {"lr": config.lr_factor * rival["lr"]}


_PUBLISHED_EXCEPTIONS: dict[str, dict[str, Any]] = {
    "VLCS": {"swad_every": 50},
    "DomainNet": {
        "long_steps": 15_001,
        "head_steps": 5000,
        "flft_steps": 10_000,
        "eval_every": 1000,
        "swad_every": 500,
        "miro_every": None,
    },
}

# The sets made from MNIST train a small network from scratch.
_MNIST = {"part": "whole", "augment": False, "lr_factor": 1.0, "tuned": False}
_MLP = {"mlp_width": 128, "size": 14, "steps": 1000, "flft_steps": 500, "eval_every": 100}
_MNIST_SCALES: dict[str, dict[str, Any]] = {
    "quick": {**_MLP, "n_per_domain": 4000, "steps": 300, "flft_steps": 150, "swad_every": 20},
    "standard": {
        **_MLP,
        **{"n_per_domain": None, "batch_factor": 0.5, "narrow_rates": None, "head_views": None},
        **{"head_steps": 1500, "head_every": 150, "swad_every": 50, "sma_start": 20},
    },
    "paper": {"size": 28, "eval_every": 100, "miro_every": None},
}


def configure_for(benchmark: Benchmark, scale: str, changes: Mapping[str, Any]) -> DomainBedConfig:
    """The settings of `scale` for one data set, with `changes` made."""
    own = _PUBLISHED_EXCEPTIONS.get(benchmark.name, {}) if scale == "paper" else {}
    if benchmark.folder is None:
        own = _MNIST_SCALES.get(scale, {}) | _MNIST
        for name in sorted(changes.keys() & {"backbone", "weights", "part", "augment"}):
            raise InputError(f"{benchmark.name} has a plain network and plain images: drop {name}.")
    elif "mlp_width" in changes:
        raise InputError(f"mlp_width is for the MNIST sets; on {benchmark.name}, set backbone.")
    elif scale == "standard" and (
        changes.get("part", "whole") != "whole" or changes.get("augment") is False
    ):
        own = {"augment": False, "head_views": None}  # frozen layers see each image only once
    return configure(SCALES, scale, {**own, **changes})

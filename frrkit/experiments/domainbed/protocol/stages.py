"""From one of DomainBed's runs to the stages that make it."""

from dataclasses import dataclass, replace
from typing import Any

from frrkit.experiments.domainbed.protocol.algorithms import Algorithm
from frrkit.experiments.domainbed.protocol.baselines import head_features, swad_settings
from frrkit.experiments.domainbed.protocol.bench import Bench
from frrkit.experiments.domainbed.protocol.config import DomainBedConfig, tuned_defaults
from frrkit.experiments.domainbed.protocol.hparams import draw_hparams
from frrkit.experiments.domainbed.protocol.seeds import seed_hash
from frrkit.training import Stage, control, frr_flft, frr_l

WATCHED = ("train_in", "test_in", "test_out")


@dataclass(frozen=True)
class Job:
    """One run of a sweep."""

    algorithm: Algorithm
    test_envs: tuple[int, ...]
    trial_seed: int = 0
    hparams_seed: int = 0

    @property
    def parent(self) -> "Job | None":
        """FRR-FLFT follows its own draw's FRR-L, and all those follow one run of the baseline."""
        if (row := self.algorithm.parent) is None:
            return None
        return replace(self, algorithm=row, hparams_seed=self.hparams_seed if row.frr_stages else 0)

    @property
    def trajectory(self) -> "Job":
        """The run whose steps it shares: SMA and SWAD average ERM's."""
        row = self.algorithm
        averages = row.base in ("SMA", "SWAD") and row.own is None and row.frr_stages == 0
        return replace(self, algorithm=replace(row, base="ERM")) if averages else self

    @property
    def lineage(self) -> list["Job"]:
        """This run, its parent, and so on to the baseline."""
        return [self, *(self.parent.lineage if self.parent else [])]


def hparams_of(bench: Bench, job: Job) -> dict[str, Any]:
    """The job's draw, with the values that the user or the grid has fixed."""
    space = job.algorithm.space(bench.benchmark, bench.config)
    chosen = bench.hparams | dict(job.algorithm.grid)
    if bench.config.tuned and job.hparams_seed == 0:
        decoder = job.algorithm.decoder if job.algorithm.regularised else None
        chosen = tuned_defaults(bench.config, job.algorithm.base, decoder) | chosen
    settable = job.algorithm.settable(bench.benchmark, bench.config)
    own = {name: settable[name].accept(name, chosen[name]) for name in settable if name in chosen}
    own = {name if name in space else name.rpartition(".")[2]: own[name] for name in own}
    return draw_hparams(space, job.hparams_seed, job.trial_seed) | own


def build_stage(bench: Bench, job: Job, built: dict[Job, Stage] | None = None) -> Stage:
    """The job's last stage, which leads back to the others. Jobs share what is in `built`."""
    built = {} if built is None else built
    if job not in built:
        if job.parent is None:
            stage = _baseline(bench, job)
        else:
            follow = _head if job.algorithm.frr_stages == 1 else _fine_tuning
            stage = follow(bench, job, build_stage(bench, job.parent, built))
            stage = stage if job.algorithm.regularised else control(stage)
        built[job] = stage.replace(name=job.algorithm.name)
    return built[job]


def trained_parent(bench: Bench, job: Job) -> Job | None:
    """The run whose weights it starts from. With `swad_at=flft`, FRR-L has a base of its own."""
    row = job.algorithm
    has_own_base = row.frr_stages == 1 and row.base == "SWAD" and bench.config.swad_at == "flft"
    return None if has_own_base else job.parent


def averages_flft(bench: Bench, job: Job) -> bool:
    return job.algorithm.base == "SWAD" and bench.config.swad_at != "erm"


def _baseline(bench: Bench, job: Job) -> Stage:
    config, h, pooled = bench.config, hparams_of(bench, job), job.algorithm.pooled
    baseline = job.algorithm.baseline
    seed = _seed(bench, job, "ERM" if config.common_seed else baseline.seed_name)
    n_domains = bench.count_training_domains(job.test_envs)
    stage = Stage(
        start=bench.network(h.get("resnet_dropout", 0.0)),
        data=bench.dataset(
            job.test_envs, job.trial_seed, seed, plain_val=baseline.plain_val, pooled=pooled
        ),
        steps=config.steps,
        freeze_batch_norm=config.freeze_batch_norm,
        batch_size=h["batch_size"] * (n_domains if pooled else 1),
        balance=None if pooled else "domain",
        eval_every=config.eval_every,
        first_eval=config.first_eval,
        watch=_watched(config),
        keep=config.keep,
        precision=config.precision,
        seed=seed,
        scale=bench.scale,
    )
    optimiser = {name: h[name] for name in ("lr", "weight_decay") if name in h}
    return baseline.stage(stage.replace(**optimiser), h, config)


def _head(bench: Bench, job: Job, parent: Stage) -> Stage:
    """Every draw keeps the parent's seed, so all see the same batches and share their features."""
    config, h = bench.config, hparams_of(bench, job)
    if trained_parent(bench, job) is None:
        parent = parent.replace(averaging=None, keep=config.keep, watch=_watched(config))
    stage = frr_l(
        parent,
        **head_features(config),
        steps=config.head_steps,
        lr=h["frr_lr"],
        weight_decay=0.0,
        eval_every=config.head_every or config.eval_every,
        watch=_watched(config),
        keep=config.keep,
        decoder=h.get("frr_decoder", job.algorithm.decoder),
    )
    if job.algorithm.regularised:
        stage = stage.replace(strength=h["frr_lambda"], norm=h["frr_norm"])
    return stage


def _fine_tuning(bench: Bench, job: Job, parent: Stage) -> Stage:
    config, h = bench.config, hparams_of(bench, job)
    stage = frr_flft(
        parent,
        steps=config.flft_steps,
        lr=h["flft_lr"],
        eval_every=config.eval_every,
        seed=_seed(bench, job, "FRR"),
    )
    if averages_flft(bench, job):
        stage = stage.replace(**swad_settings(h, config))
    if job.algorithm.regularised:
        start = "least_squares" if h["flft_refit"] else "inherited"
        stage = stage.replace(strength=h["flft_lambda"], decoder_start=start)
    return stage


def _watched(config: DomainBedConfig) -> tuple[str, ...] | None:
    return None if config.test_once else WATCHED


def _seed(bench: Bench, job: Job, name: str) -> int:
    envs = list(job.test_envs)
    return seed_hash(bench.benchmark.name, name, envs, job.hparams_seed, job.trial_seed)

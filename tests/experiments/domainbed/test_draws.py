"""Against values that DomainBed gives at b93c22a."""

import json
import re
import tarfile
from pathlib import Path

import numpy as np
import pytest

from frrkit.claims import recorded
from frrkit.claims.records import Records
from frrkit.experiments.config import parse_assignments
from frrkit.experiments.domainbed.protocol.algorithms import algorithms, find_algorithm
from frrkit.experiments.domainbed.protocol.bench import Bench
from frrkit.experiments.domainbed.protocol.seeds import seed_hash, split
from frrkit.experiments.domainbed.protocol.stages import Job, hparams_of


def draw(method, hparams_seed, trial_seed=0, dataset="VLCS", scale="paper", **changes):
    job = Job(find_algorithm(method), (0,), trial_seed, hparams_seed)
    return hparams_of(Bench(dataset, scale, changes), job)


def test_the_hash():
    hashes = [seed_hash(*pair) for pair in ((0, 0), (0, 1), (1, 0), (2, 3))]
    assert hashes == [894182419, 1514274641, 785910682, 1709828778]
    assert seed_hash("VLCS", "ERM", [1, 2], 1, 0) == 360234358


def test_the_splits():
    assert [part.tolist() for part in split(10, 0, 0)] == [[8, 1, 4, 5, 0, 9, 6, 7], [2, 3]]
    assert split(2048, np.int64(0), np.int64(0))[1][:5].tolist() == [548, 677, 1997, 977, 1553]
    sizes = [tuple(map(len, split(n, 0, 0))) for n in (1415, 2656, 3282, 3376)]
    assert sizes == [(1132, 283), (2125, 531), (2626, 656), (2701, 675)]


def test_erms_draws():
    assert [list(draw("ERM", *seeds).values()) for seeds in ((0, 0), (1, 0), (1, 1))] == [
        [5e-5, 32, 0.0, 0.0],
        [2.7028930742148706e-05, 39, 0.00044832883881609976, 0.5],
        [2.2352558725944602e-05, 8, 1.9967320578799288e-06, 0.5],
    ]


def test_every_draw_of_domainbeds_own_sweep(real_data):
    with tarfile.open(real_data / "domainbed" / "vlcs-erm-sweep.tar.gz") as archive:
        members = [member for member in archive if member.name.endswith("results.jsonl")]
        records = [json.loads(archive.extractfile(member).readline()) for member in members]
    assert len(records) == 40
    for record in records:
        args = record["args"]
        seeds = args["hparams_seed"], args["trial_seed"]
        assert draw("ERM", *seeds).items() <= record["hparams"].items()
        assert seed_hash("VLCS", "ERM", args["test_envs"], *seeds) == args["seed"]


def test_frr_draws_fill_table_4_and_leave_the_parent_at_its_defaults():
    draws = [draw("FRR", seed) for seed in range(1, 200)]
    for name, low, high in (("frr_lr", -5, -1), ("frr_lambda", -6, 0), ("flft_lambda", -6, 0)):
        powers = np.log10([h[name] for h in draws])
        assert low <= powers.min() < low + 0.2
        assert high - 0.2 < powers.max() <= high
    assert {h["frr_norm"] for h in draws} == {"l1", "l1_inf", "linf_1"}
    assert all(h["flft_lr"] == h["frr_lr"] and h["frr_lambda"] != h["flft_lambda"] for h in draws)
    assert all(draw("ERM", 0).items() <= h.items() for h in draws)


def test_a_control_draws_its_treatments_rates_as_often():
    assert draw("FRR-control", 3).items() < draw("FRR", 3).items()
    budgets = [find_algorithm(name).hparams_seeds(None) for name in ("FRR", "FRR-control", "ERM")]
    assert budgets == [range(1, 9), range(1, 9), range(20)]


def test_a_domain_is_found_by_name_heading_or_index():
    assert {Bench("PACS", "quick", {}).find_domain(d) for d in ("Sketch", "s", "3", 3)} == {3}
    assert {Bench("RotatedMNIST", "quick", {}).find_domain(d) for d in ("15", 15, 1)} == {1}


def test_a_fixed_value_wins_over_draws_and_tuned_defaults():
    assert draw("ERM", 1, lr=1)["lr"] == 1.0
    assert draw("FRR", 0, scale="standard", frr_lambda=0.123)["frr_lambda"] == 0.123


def test_published_settings_follow_the_data_set():
    assert draw("ERM", 0, dataset="ColoredMNIST") == {
        "lr": 1e-3,
        "batch_size": 64,
        "weight_decay": 0,
    }
    assert max(draw("ERM", n, dataset="DomainNet")["batch_size"] for n in range(1, 99)) == 31
    assert [draw("SWAD", 0, dataset=d)["swad_tolerance"] for d in ("VLCS", "PACS")] == [0.2, 0.3]
    assert list(draw("MIRO", 0, dataset="TerraIncognita").values()) == [3e-5, 32, 1e-4, 0, 0.1]
    config = Bench("DomainNet", "paper", {}).config
    assert (config.steps, config.head_steps, config.flft_steps) == (5001, 5000, 10_000)


@pytest.mark.parametrize("pooled", [False, True])
def test_every_method_is_found_by_its_name(pooled):
    for name, row in algorithms(pooled).items():
        assert find_algorithm(name.lower()) == row
    assert find_algorithm("ERM+FRR-L").name == "FRR-L"


def test_the_defaults_are_the_winners_of_a_search_with_equal_budgets():
    trials = recorded("pacs-search")
    best = trials.loc[trials.groupby("method")["id_accuracy"].idxmax()].set_index("method")
    names = {"lr": "lr", "strength": "lambda", "norm": "norm"}
    for method, settings in best["settings"].items():
        stage = "frr" if "FRR-L" in method else "flft"
        winner = {f"{stage}_{names[k]}": value for k, value in json.loads(settings).items()}
        assert winner.items() <= draw(method, 0, dataset="PACS", scale="standard").items()
    budget = trials["method"].value_counts()
    assert budget.filter(like="FRR-L").tolist() == [budget["FRR-L-control"]] * 4
    assert budget["FRR"] == budget["FRR-control"]


def test_the_rivals_defaults_are_the_winners_of_as_many_tries_of_the_network_as_frrs_or_more():
    tries = recorded("pacs-invariance-search")
    best = tries.loc[tries.groupby("method")["id_accuracy"].idxmax()].set_index("method")
    names = {"IRM": "irm_lambda", "CORAL": "mmd_gamma", "MIRO": "miro_lambda", "Fishr": "lambda"}
    for method, name in names.items():
        defaults = draw(method, 0, dataset="PACS", scale="standard")
        winner = json.loads(best["settings"][method])
        assert {"lr": defaults["lr"], "strength": defaults[name]} == winner
    [budget] = tries["method"].value_counts().unique()
    assert budget >= recorded("pacs-search")["method"].value_counts()["FRR"]


def test_a_rivals_tuned_defaults_hold_only_where_they_were_searched():
    assert draw("IRM+FRR", 0, scale="standard")["irm_lambda"] == 0.1
    assert draw("IRM", 0, scale="standard", lr_factor=2)["lr"] == 6e-5
    for elsewhere in ({"tuned": False}, {"part": "last_stage"}, {"backbone": "resnet50"}):
        assert draw("IRM", 0, scale="standard", **elsewhere)["irm_lambda"] == 100
    assert draw("IRM", 0, scale="quick")["irm_lambda"] == draw("IRM", 0)["irm_lambda"] == 100


def test_fishrs_and_danns_draws_follow_domainbeds_names_and_ranges():
    def first(name):
        return np.random.RandomState(seed_hash(seed_hash(3, 1), name))

    fishr, dann = draw("Fishr", 3, 1), draw("DANN", 3, 1)
    assert fishr["lambda"] == 10 ** first("lambda").uniform(1, 4)
    assert fishr["penalty_anneal_iters"] == int(first("penalty_anneal_iters").uniform(0, 5000))
    assert dann["lr_d"] == 10 ** first("lr_d").uniform(-5, -3.5) != dann["lr_g"]
    assert dann["mlp_width"] == int(2 ** first("mlp_width").uniform(6, 10))


@pytest.mark.parametrize(
    ("method", "name", "default", "drawn"),
    [
        ("Mixup", "mixup_alpha", 0.2, lambda rng: 10 ** rng.uniform(-1, 1)),
        ("MLDG", "mldg_beta", 1, lambda rng: 10 ** rng.uniform(-1, 1)),
        ("MLDG", "n_meta_test", 2, lambda rng: rng.choice([1, 2])),
        ("MTL", "mtl_ema", 0.99, lambda rng: rng.choice([0.5, 0.9, 0.99, 1])),
        ("SagNet", "sag_w_adv", 0.1, lambda rng: 10 ** rng.uniform(-2, 1)),
        ("CDANN", "lambda", 1, lambda rng: 10 ** rng.uniform(-2, 2)),
        ("ARM", "batch_size", 8, lambda rng: 8),
    ],
)
def test_the_other_baselines_draws(method, name, default, drawn):
    streams = [np.random.RandomState(seed_hash(seed_hash(n, 0), name)) for n in range(1, 6)]
    assert [draw(method, n)[name] for n in range(6)] == [default, *map(drawn, streams)]


def test_warm_ups_shrink_with_the_steps():
    assert draw("Fishr", 0)["penalty_anneal_iters"] == 1500
    assert draw("Fishr", 0, scale="standard")["penalty_anneal_iters"] == 75
    assert draw("IRM", 0, steps=1000)["irm_penalty_anneal_iters"] == 100


def test_the_manuals_settings_give_the_dinov2_of_its_record():
    page = (Path(__file__).parents[3] / "docs/replication/domainbed.md").read_text(encoding="utf-8")
    given = re.search(r"^--set (backbone=.*?)```", page, re.M | re.S)[1].replace("\\", "")
    restored = vars(Bench("PACS", "standard", parse_assignments(given.split())).config)
    released = Records().load("pacs-dinov2").provenance["settings"]
    assert released.items() <= restored.items()


@pytest.mark.parametrize("change", [{"part": "head"}, {"part": "last_stage"}, {"augment": False}])
def test_standard_scale_can_do_without_augmentation(change):
    config = Bench("PACS", "standard", change).config
    assert (config.augment, config.head_views) == (False, None)

import dataclasses
import json

import numpy as np
import pytest
import torch
from PIL import Image

from frrkit import FrrkitError, diagnose, settings
from frrkit.cli import main
from frrkit.data.benchmarks import BENCHMARKS
from frrkit.experiments.domainbed import read_results, report, select, sweep, train
from frrkit.experiments.domainbed.protocol import bench as bench_module
from frrkit.experiments.domainbed.protocol.algorithms import find_algorithm
from frrkit.experiments.domainbed.protocol.bench import Bench
from frrkit.experiments.domainbed.protocol.stages import Job, build_stage
from frrkit.experiments.domainbed.run import plan
from frrkit.experiments.domainbed.sweeps.cost import count_images
from frrkit.experiments.studies import pacs as studies
from frrkit.training import SWAD, Run, runner
from frrkit.training.activations import Activations
from frrkit.training.runner import Runner

TINY = {
    **{"backbone": "test_resnet", "weights": False, "size": 32, "lr_factor": 200},
    **{"steps": 8, "head_steps": 8, "flft_steps": 4, "batch_size": 4},
    **{"eval_every": 2, "head_every": 2, "swad_every": 1, "sma_start": 2},
}
WHOLE = {"part": "whole", "augment": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Four domains of 15 pictures, whose class is their strongest colour."""
    root, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for domain in BENCHMARKS["PACS"].domains:
        for label, name in enumerate(("dog", "horse", "house")):
            (root / "PACS" / domain / name).mkdir(parents=True)
            for number in range(5):
                pixels = rng.integers(180, size=(8, 8, 3)) + 75 * np.eye(3)[label]
                picture = Image.fromarray(pixels.astype(np.uint8))
                picture.save(root / "PACS" / domain / name / f"{number}.png")
    return root


@pytest.fixture
def tiny(folder):
    return TINY | {"data_dir": folder}


def same(first, second):
    a, b = first.state_dict(), second.state_dict()
    return all(torch.equal(a[name], b[name]) for name in a)


def alter_data(monkeypatch, **columns):
    load = bench_module.load_domains

    def altered(*args, **options):
        domains = load(*args, **options)
        return dataclasses.replace(domains, **{k: make(domains) for k, make in columns.items()})

    monkeypatch.setattr(bench_module, "load_domains", altered)


@pytest.mark.parametrize("method", ["FRR", "SMA", "SWAD+FRR", "MIRO"])
def test_scrambled_test_labels_change_no_weight(tiny, method, monkeypatch):
    honest = train("PACS", method, "photo", **tiny)
    alter_data(monkeypatch, y=lambda d: torch.where(d.domain == 2, d.y.roll(5), d.y))
    scrambled = train("PACS", method, "photo", **tiny)
    assert not scrambled.run.reused
    assert same(honest.model(), scrambled.model())


def test_scrambled_test_labels_change_no_choice_but_the_oracles(tiny, monkeypatch):
    def choices():
        options = {"test_domains": "photo", "draws": 3, "pairs": True, "part": "head"}
        results = sweep("PACS", "ERM", **options, **tiny | {"steps": 20, "eval_every": 10})
        rules = ("training-domain", "leave-one-out", "oracle")
        chosen = [select(results, rule).query("test_env == 2") for rule in rules]
        return [row[["hparams_seed", "step", "val_accuracy"]].values.tolist() for row in chosen]

    honest = choices()
    alter_data(monkeypatch, y=lambda d: torch.where(d.domain == 2, d.y.roll(5), d.y))
    assert [a == b for a, b in zip(honest, choices(), strict=True)] == [True, True, False]


def test_no_test_image_is_trained_or_validated_on(folder):
    data = Bench("PACS", "quick", TINY, folder).dataset([1, 3], 0, 0, plain_val=True, pooled=False)
    rows = [data[name].x.tolist() for name in ("train", "val", "test_in", "test_out")]
    assert sorted(row for own in rows for row in own) == list(range(60))
    assert [len(own) for own in rows] == [24, 6, 24, 6]
    assert set(rows[2] + rows[3]) == {*range(15, 30), *range(45, 60)}


def test_a_pooled_run_reads_no_domain_label(folder):
    job = Job(find_algorithm("FRR-pooled"), (3,))
    stage = build_stage(Bench("PACS", "quick", TINY, folder), job)
    assert (stage.balance, stage.batch_size, stage.data["train"].factors) == (None, 12, {})
    before = Runner("cpu").run(stage)
    stage.data["val"].factors["domain"][1:] = 2
    after = Runner("cpu").run(stage)
    assert not after.reused
    assert same(before.model(), after.model())
    assert before.history()["val_accuracy"].equals(after.history()["val_accuracy"])


def test_each_stage_moves_only_its_own_part(tiny):
    flft = train("PACS", "FRR", "sketch", **tiny, **WHOLE)
    erm, head, final = (each.run.model() for each in (flft.parent.parent, flft.parent, flft))
    assert [same(erm.backbone, head.backbone), same(erm.head, head.head)] == [True, False]
    assert [same(head.backbone, final.backbone), same(head.head, final.head)] == [False, True]
    assert all((b == 0).all() for name, b in final.named_buffers() if name.endswith("running_mean"))


def test_a_head_on_cached_views_is_cheap_and_labelled_as_a_variant(tiny, folder):
    exact, variant = (
        train("PACS", "FRR", "sketch", **tiny, **WHOLE, **own) for own in ({}, {"head_views": 2})
    )
    assert variant.parent.parent.run.key == exact.parent.parent.run.key
    assert not same(variant.parent.run.model().head, exact.parent.run.model().head)
    assert "head_views=2" in Bench("PACS", "quick", WHOLE | {"head_views": 2}, folder).protocol

    head = [Job(find_algorithm("FRR-L"), (0,))]
    one, three = (count_images(Bench("PACS", "paper", {"head_views": n}), head) for n in (1, 3))
    n_train = sum(n - int(0.2 * n) for n in BENCHMARKS["PACS"].counts[1:])
    assert (three[0] - one[0], three[1] - one[1]) == (0, 2 * n_train)


def test_the_control_is_frr_without_its_penalty(tiny):
    rates = {"frr_lr": 0.01, "flft_lr": 0.001}
    control = train("PACS", "FRR-control", "sketch", **tiny, **rates)
    for strength, equal in ((0, True), (1, False)):
        frr = train("PACS", "FRR", "S", **tiny, **rates, frr_lambda=strength, flft_lambda=strength)
        assert same(frr.model(), control.model()) == equal


@pytest.mark.parametrize(("where", "averaged"), [("erm", [0]), ("flft", [2]), ("both", [0, 2])])
def test_swad_averages_where_it_is_told_to(folder, where, averaged):
    bench = Bench("PACS", "quick", TINY | {"swad_at": where}, folder)
    last = build_stage(bench, Job(find_algorithm("SWAD+FRR"), (0,)))
    stages = [last.parent.parent, last.parent, last]
    assert [n for n, stage in enumerate(stages) if stage.averaging] == averaged


@pytest.mark.parametrize("method", ["ERM", "FRR", "SMA", "SWAD", "FRR-L-pooled"])
def test_the_kept_weights_give_the_reported_accuracy(tiny, folder, method, tmp_path):
    outcome = train("PACS", method, "cartoon", out=tmp_path / "out", **tiny)
    [selected] = select(read_results(tmp_path / "out"), "training-domain").itertuples()
    assert selected.step == outcome.run.kept_step - 1
    rows = outcome.run.stage.data["test_in"].x.numpy()
    test = Bench("PACS", "quick", TINY | {"part": "whole"}, folder).examples(rows)
    answers = outcome.model()(next(test.inputs(torch.device("cpu")))).argmax(dim=1)
    assert selected.test_accuracy == pytest.approx((answers == test.y).double().mean().item())


def test_the_export_has_domainbeds_fields_and_only_the_last_stage(tiny, tmp_path):
    for _ in range(2):
        train("PACS", "FRR", 0, out=tmp_path / "out", seed=1, draw=2, first_eval=1, **tiny)
    [path] = (tmp_path / "out").glob("*/results.jsonl")
    assert path.read_text().endswith("}\n")
    assert path.with_name("done").read_text() == "done"
    records = list(map(json.loads, path.read_text().splitlines()))
    assert [record["step"] for record in records] == [0, 2, 3]
    accuracies = {f"env{i}_{side}_acc" for i in range(4) for side in ("in", "out")}
    assert records[0].keys() == accuracies | {
        "step",
        "epoch",
        "loss",
        "step_time",
        "hparams",
        "args",
    }
    assert records[-1]["epoch"] == 3 / (12 / 4)
    expected = {"algorithm": "FRR", "test_envs": [0], "trial_seed": 1, "hparams_seed": 2}
    assert expected.items() <= records[0]["args"].items()


def test_a_sweep_shares_parents_survives_divergence_and_repeats_nothing(
    tiny, tmp_path, monkeypatch
):
    options = tiny | {
        "test_domains": ["photo"],
        "draws": 2,
        "flft_lr": 1e30,
        "out": tmp_path / "out",
    }
    first = sweep("PACS", ["FRR", "FRR-L"], **options)
    assert len(list(settings.runs_folder().glob("*/run.json"))) == 1 + 2 + 2
    assert len(list((tmp_path / "out").glob("*/diverged"))) == 2
    for source in (first, tmp_path / "out"):
        gaps = report(source).gaps.query("status == 'diverged'")
        assert gaps["algorithm"].tolist() == ["FRR", "FRR"]
    monkeypatch.setattr(runner, "train_together", None)
    assert sweep("PACS", ["FRR-L", "FRR"], **options).equals(first)
    assert len(json.loads((tmp_path / "out" / "plan.json").read_text())["runs"]) == 4


def test_an_interrupted_sweep_is_reported_as_partial_and_goes_on(tiny, tmp_path, monkeypatch):
    options = tiny | {"test_domains": ["A", "S"], "part": "head", "out": tmp_path / "out"}
    sweep("PACS", "ERM", **options)

    def interrupt(*args):
        raise KeyboardInterrupt

    options["steps"], trainings = 4, iter([runner.train_together, interrupt, runner.train_together])
    monkeypatch.setattr(runner, "train_together", lambda *args: next(trainings)(*args))
    with pytest.raises(KeyboardInterrupt):
        sweep("PACS", "ERM", **options)
    [gap] = report(tmp_path / "out").gaps.itertuples()
    assert (gap.status, gap.test_envs, "steps=4" in gap.protocol) == ("unfinished", "3", True)
    sweep("PACS", "ERM", **options)
    assert report(tmp_path / "out").gaps.empty


def test_swads_record_stands_at_the_last_step_however_early_it_stopped(tiny, monkeypatch):
    monkeypatch.setattr(SWAD, "_settled", lambda self, losses: ([], True))
    outcome = train("PACS", "SWAD", 0, **tiny)
    assert (outcome.run.kept_step, [record["step"] for record in outcome.records()]) == (1, [7])


def test_the_search_sees_no_test_image_and_fine_tunes_with_the_winning_norm(folder, monkeypatch):
    monkeypatch.setattr(studies, "Bench", lambda *args: Bench(*args[:2], TINY, folder))
    monkeypatch.setattr(studies, "grid", lambda **axes: [{k: v[0] for k, v in axes.items()}])
    seen, real = [], runner.train_together
    monkeypatch.setattr(
        runner, "train_together", lambda ts, *a: seen.extend(t.stage for t in ts) or real(ts, *a)
    )
    assert studies.search("quick").to_frame()["chosen"].sum() == 6
    assert {name for stage in seen for name in stage.data.splits} == {"train", "val"}
    assert [stage.method.norm for stage in seen if stage.name == "FRR"] == ["l1"]


def test_a_rival_tries_other_rates_at_its_best_strength_and_sees_no_test_image(folder, monkeypatch):
    def accuracy(run, split):
        assert set(run.stage.data.splits) == {"train", "val"}
        return (run.stage.method.strength == 0.3) + run.stage.lr

    monkeypatch.setattr(studies, "Bench", lambda *args: Bench(*args[:2], TINY | args[2], folder))
    monkeypatch.setattr(studies, "RIVAL_STRENGTHS", {"CORAL": [0.1, 0.3, 1.0]})
    monkeypatch.setattr(Run, "accuracy", accuracy)
    tries = studies.rival_search("quick").to_frame()
    assert [json.loads(tried)["strength"] for tried in tries["settings"]] == [0.1, 0.3, 1, 0.3, 0.3]
    assert json.loads(tries.query("chosen")["settings"].item()) == {"lr": 1e-4, "strength": 0.3}


def test_the_summary_of_features_counts_what_was_planted():
    domain, label = np.divmod(np.arange(600) % 6, 3)
    noise = np.random.default_rng(0).normal(size=600)
    features = np.column_stack([domain, -2 * domain, label, noise, np.ones(600)])
    row = studies.summarise(diagnose(features, {"domain": domain, "class": label}))
    counts = [row[name] for name in ("live_features", "copied_0.9", "domain_0.9", "class_0.9")]
    assert counts == [4, 2, 2, 1]
    assert [row["domain_variance"], row["class_variance"]] == pytest.approx([0.5, 0.25], abs=0.01)


def test_the_cost_counts_the_images_that_are_read(folder, monkeypatch):
    methods = ["ERM", "SMA", "FRR", "FRR-control", "SWAD+FRR"]
    changes = TINY | {"n_per_domain": 15, "steps": 5}
    [(bench, jobs)] = plan("PACS", methods, "quick", 0, data_dir=folder, changes=changes)
    counts, read = [], Activations.read
    monkeypatch.setattr(
        Activations, "read", lambda s, x, *a: counts.append(len(x)) or read(s, x, *a)
    )
    sweep("PACS", methods, "quick", test_domains=0, data_dir=folder, **changes)
    assert sum(count_images(bench, jobs)) == sum(counts)


def test_activations_that_are_cut_short_are_computed_again(tiny):
    first = train("PACS", "ERM", 0, **tiny)
    [path] = settings.home().rglob("activations/*.npy")
    cut = path.read_bytes()[:-9]
    path.unlink()
    path.write_bytes(cut)
    assert same(first.model(), train("PACS", "ERM", 0, fresh=True, **tiny).model())


def test_paper_scale_takes_real_steps_in_each_stage(folder):
    bench = Bench("PACS", "paper", {"weights": False}, folder)
    flft = build_stage(bench, Job(find_algorithm("FRR"), (3,), hparams_seed=1))
    stages = [flft.parent.parent, flft.parent, flft]
    assert [(s.steps, s.batch_size, s.eval_every) for s in stages] == [
        (steps, 32, 300) for steps in (5001, 3000, 5000)
    ]
    data = dataclasses.replace(flft.data, splits={"train": flft.data["train"]})
    assert next(data["train"][:2].inputs(torch.device("cpu"))).shape == (2, 3, 224, 224)
    brief = {"data": data, "steps": 1, "batch_size": 2, "balance": None, "watch": None}
    start, shared, models = stages[0].start, Runner("cpu"), [stages[0].start()]
    for stage in stages:
        start = stage.replace(start=start, keep="last", **brief)
        models.append(shared.run(start).model())
    assert sum(parameter.numel() for parameter in models[0].backbone.parameters()) == 23_508_032
    moved = [not same(models[n].backbone, models[n + 1].backbone) for n in range(3)]
    assert moved == [True, False, True]
    assert not same(models[1].head, models[2].head)


def test_mnist_is_dealt_anew_for_each_run_but_frr_keeps_its_parents(capsys):
    options = {"n_per_domain": 20, "steps": 2, "head_steps": 2, "flft_steps": 1, "batch_size": 2}
    frr = train("ColoredMNIST", "FRR", "-90%", draw=1, **options)
    other = train("ColoredMNIST", "ERM", "-90%", draw=1, **options)
    runs = [frr.run, frr.parent.parent.run, other.run]
    fingerprints = [run.provenance["data_fingerprint"] for run in runs]
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]
    assert repr(frr).startswith("STAND-IN DATA")


def test_only_quick_scale_goes_on_without_pretrained_weights(tiny, monkeypatch):
    import timm

    create = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda n, pretrained, **o: {False: create(n, **o)}[pretrained]
    )
    options = tiny | {"weights": True}
    assert train("PACS", "ERM", 0, "quick", **options).to_frame()["stand_in"].all()
    with pytest.raises(FrrkitError, match="Can't get the weights"):
        train("PACS", "ERM", 0, "standard", **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--dataset PAC", "Did you mean 'PACS'"),
        ("--method FRL", "Did you mean 'FRR"),
        ("--test-domain skech", "Did you mean 'sketch'"),
        ("--test-domain 4", "Choose from: art_painting"),
        ("--scale papr", "Did you mean 'paper'"),
        ("--set frr_lamda=1", "Did you mean 'frr_lambda'"),
        ("--set miro_lambda=1", "Unknown setting 'miro_lambda'"),
        ("--set seed=1", "use --seed"),
        ("--set part=head", "Use FRR-L"),
        ("--set augment=true", "can't be augmented"),
        ("--set head_views=4", "each image has one view"),
        ("--set steps=0", "steps must be"),
        ("--set lr=fast", "lr must be a number"),
        ("--set frr_norm=linf", "Did you mean 'linf_1'"),
        ("--set swad_every=0", "swad_every must be"),
        ("--method MIRO --set part=head", "Use ERM"),
        ("--method SMA --set sma_start=999", "would average nothing"),
        ("--dataset RotatedMNIST --set backbone=resnet18", "drop backbone"),
        ("--draw -1", "draw must be"),
    ],
)
def test_a_mistake_is_named_before_any_data_is_fetched(arguments, message, capsys, monkeypatch):
    monkeypatch.setattr(bench_module, "load_domains", None)
    with pytest.raises(SystemExit, match="1"):
        main(f"domainbed train --dataset PACS --method FRR --test-domain S {arguments}".split())
    assert message in capsys.readouterr().err


def test_the_commands_train_sweep_and_report(folder, capsys):
    def output(command, *more):
        with pytest.raises(SystemExit, match="0"):
            main(["domainbed", *command.split(), *map(str, more)])
        return capsys.readouterr().out

    options = ["--data-dir", folder, "--set", *(f"{k}={v}" for k, v in TINY.items())]
    rows = json.loads(output("train --dataset pacs --method FRR --test-domain S --json", *options))
    assert [row["method"] for row in rows] == ["ERM", "FRR-L", "FRR"]
    swept = output("sweep --datasets PACS --methods ERM FRR --test-domains S P", *options)
    reported = output("report", settings.home() / "domainbed" / "quick")
    for text in (swept, reported):
        assert f"{100 * rows[-1]['test_accuracy']:.1f}" in text
        assert "frrkit quick scale: test_resnet" in text
        assert "training-domain" in text


@pytest.mark.parametrize(
    ("method", "unpenalised"),
    [
        ("CORAL", {"mmd_gamma": 0}),
        ("MIRO", {"miro_lambda": 0}),
        ("Fishr", {"penalty_anneal_iters": 100}),
    ],
)
def test_with_a_common_seed_only_the_penalty_parts_a_rival_from_erm(tiny, method, unpenalised):
    options = tiny | WHOLE | {"keep": "last", "lr": 1e-3}
    erm = train("PACS", "ERM", "photo", **options).model()

    def distance(**changes):
        model = train("PACS", method, "photo", **options, **changes).model()
        pairs = zip(erm.parameters(), model.parameters(), strict=True)
        return max((a - b).abs().max() for a, b in pairs)

    assert distance(common_seed=True, **unpenalised) < 1e-4
    assert distance(**unpenalised) > 1e-2
    assert distance(common_seed=True) > 1e-4


def test_a_checkpoint_that_validation_chose_is_never_reported_as_the_oracles(tiny):
    options = tiny | {"test_domains": "photo", "seeds": 0, "test_once": True}
    chosen = sweep("PACS", "ERM", **options)
    assert len(select(chosen, "training-domain")) == 1 and select(chosen, "oracle").empty
    assert set(report(chosen).to_frame()["selection"]) == {"training-domain"}
    with pytest.raises(FrrkitError, match="Can't select by oracle: with test_once"):
        report(chosen, "oracle")
    last = select(sweep("PACS", "ERM", **options, keep="last"), "oracle")
    assert last["step"].tolist() == [TINY["steps"] - 1]

"""`frrkit audit`, `repair` and `predict`, on pictures whose left half is a shortcut."""

import json

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image

import frrkit as package
from frrkit.data import read_images
from frrkit.models import pretrained

SMALL = ("--backbone", "test_resnet.r160_in1k", "--size", "16")
QUICK = ("--methods", "class balancing", "group balancing", "--tries", "4")


@pytest.fixture(autouse=True)
def random_weights(monkeypatch):
    """In place of those that would be downloaded."""

    def create_model(name, pretrained, **options):
        return timm.create_model(name, zero_init_last=False, **options)

    monkeypatch.setattr(pretrained, "create_model", create_model)
    pretrained._network.cache_clear()
    yield
    pretrained._network.cache_clear()


@pytest.fixture(scope="module")
def listing(tmp_path_factory):
    folder, rng, rows = tmp_path_factory.mktemp("images"), np.random.default_rng(0), []
    for split, n, wrong in (("train", 400, 0.03), ("val", 200, 0.5), ("test", 120, 0.5)):
        for y in np.arange(n) % 2:
            mark = y ^ (rng.random() < wrong)
            pixels = rng.normal(110, 12, (16, 16, 3))
            pixels[:, :8, 2 * mark] += 100
            pixels[:, 8:, 1] += 25 * y + rng.normal(0, 8)
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{len(rows)}.png")
            rows.append((f"{len(rows)}.png", ("<i>a", "b")[y], split, ("red", "blue")[mark]))
    table = pd.DataFrame(rows, columns=["path", "label", "split", "group"])
    table.to_csv(folder / "list.csv", index=False)
    return folder / "list.csv"


def worst_on_test(frrkit, model, listing, *flags):
    table = pd.read_csv(listing)
    predicted = pd.DataFrame(json.loads(frrkit("predict", model, listing, "--json", *flags)[1]))
    right = predicted["label"] == table["label"]
    return right[table["split"] == "test"].groupby([table["label"], table["group"]]).mean().min()


def test_an_audit_without_groups_finds_them_and_a_repair_can_use_its_table(
    frrkit, listing, tmp_path
):
    report, slices, truth = tmp_path / "a.html", tmp_path / "slices.csv", pd.read_csv(listing)
    flags = ("--group-column", "none", "--out", report, "--slices", slices, "--json")
    code, out, _ = frrkit("audit", listing, *SMALL, *flags)
    assert code == 0 and {row["class"] for row in json.loads(out)} == {"<i>a", "b"}
    keys = [
        "slice",
        "class",
        "examples",
        "accuracy",
        "low",
        "high",
        "rest_of_class",
        "mistaken_for",
    ]
    assert json.loads(out)[0].keys() >= {*keys}, "Programs may rely on these."
    page = report.read_text(encoding="utf-8")
    assert "<i>" not in page and "Where the model looks" in page and "worst group" not in page

    table = (
        pd.read_csv(slices).set_index("path").loc[[str(listing.parent / p) for p in truth["path"]]]
    )
    is_minority = ((truth["label"] == "b") != (truth["group"] == "blue")).to_numpy()
    agrees = (table["group"] != "like " + table["label"]) == is_minority
    assert agrees[table["split"] != "test"].mean() > 0.98
    assert table.loc[table["split"] == "test", "group"].isna().all()

    assert frrkit("repair", slices, "--out", tmp_path / "model", *SMALL, *QUICK)[0] == 0
    after, before = (
        worst_on_test(frrkit, tmp_path / "model", listing, *f) for f in ((), ("--control",))
    )
    assert after > before + 0.15


def test_the_saved_model_has_the_tables_score_and_can_be_audited_and_repaired_again(
    frrkit, listing, tmp_path
):
    out = frrkit(
        "repair", listing, "--out", tmp_path / "a", *SMALL, *QUICK, "--seeds", 0, 1, "--json"
    )
    rows = pd.DataFrame(json.loads(out[1]))
    promised = rows.query("chosen and seed == 0")["worst_group"].item()
    assert worst_on_test(frrkit, tmp_path / "a", listing) == pytest.approx(promised, abs=0.04)
    assert json.loads((tmp_path / "a" / "model.json").read_bytes())["format"] == 2

    again = ("--model", tmp_path / "a", "--out")
    assert frrkit("audit", listing, *again, tmp_path / "r.html", "--no-attributions")[0] == 0
    assert "on 200 examples" in (tmp_path / "r.html").read_text(encoding="utf-8")
    code, out, _ = frrkit("repair", listing, *again, tmp_path / "b", *QUICK, "--format", "latex")
    assert code == 0 and "unchanged" in out and r"\end{tabular}" in out
    first, second = (package.load(tmp_path / name).model.state_dict() for name in "ab")
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_a_folder_without_splits_is_audited_whole(frrkit, listing, tmp_path):
    flags = ("--split-column", "none", "--no-attributions", "--out", tmp_path / "r.html")
    assert "on 720 examples" in frrkit("audit", listing, *SMALL, *flags)[1]


def test_what_read_images_gives_goes_straight_in(listing):
    images, model = read_images(listing), timm.create_model("test_resnet", num_classes=2)
    model.pretrained_cfg["input_size"] = (3, 16, 16)
    result = package.repair(model, images, methods="DFR", tries=1)
    assert result.split == "test" and "b × blue" in set(result.groups["group"])
    assert len(package.discover(result.model, images).groups) == 200
    assert package.fit(
        model, images, None, epochs=0.1, head_steps=1, fine_tune_epochs=0
    ).classes == [
        "<i>a",
        "b",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("audit", "--out", "notes.txt"), "must end in .html"),
        (("audit", "--slices", "{listing}"), "doesn't exist yet"),
        (("audit", "--model", "nowhere", "--size", "8"), "its own backbone"),
        (("audit", "--model", "nowhere"), "There is no"),
        (("repair", "--out", "{listing.parent}"), "not empty"),
        (("repair", "--out", "new", "--format", "csv"), "latex"),
        (("repair", "--out", "new", "--methods", "DRF", *SMALL), "DFR"),
    ],
)
def test_a_mistake_is_named_before_any_image_meets_a_network(
    frrkit, listing, arguments, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    command, *rest = (own.format(listing=listing) for own in arguments)
    code, _, err = frrkit(command, listing, *rest)
    assert code == 1 and message in err
    assert not list(tmp_path.rglob("activations")) and not (tmp_path / "new").exists()

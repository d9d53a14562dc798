"""What to use, and when, with the recorded figures behind each line."""

from functools import partial

import pandas as pd

from frrkit.claims.copies_map import REGIONS
from frrkit.claims.domainbed import accuracy_by_trial
from frrkit.claims.records import recorded
from frrkit.reporting.pages import render

_ADVICE = ["if you have", "try", "call", "measured on"]
_USUAL = "data like the training data"
_Measures = dict[str, list[float]]  # each one's accuracy without the remedy, and with it


def what_to_use() -> pd.DataFrame:
    """For each situation, what to try, its `call`, and a row for each accuracy that we measured.

    The columns `without` and `with` are in per cent, as means over the seeds. `without` has the
    same stages and no remedy, so that a remedy gets no credit for mere training. For the better
    backbone, it is the weaker one.
    """
    inferred = "logit adjustment (inferred)"
    situations = [
        ("Groups labelled in training, and none empty", *_by_repair("logit adjustment"),
         "Waterbirds", _on_birds("everywhere", "logit adjustment")),
        ("Groups labelled in held-out data, and none empty", *_by_repair("DFR"),
         "Waterbirds", _on_birds("validation", "DFR")),
        ("No groups or domains, and a shortcut that is sometimes wrong", *_by_repair(inferred),
         "Waterbirds", _on_birds("nowhere", inferred)),
        ("Domains in which the shortcut's strength differs", "Fishr, if you can tune it",
         "frrkit.Fishr(n_features, n_logits, n_domains)", "Colored MNIST", _fishr()),
        ("A shortcut that is never wrong in training, but may go missing",
         *_by_repair("FRR-FLFT", ", fine_tune_epochs=1"), "MNIST-CIFAR", _frr_flft()),
        ("A head whose favourite features come in many copies", *_by_repair("FRR-L"),
         "MNIST-CIFAR with 16 or 64 planted copies", _frr_l()),
        ("A new domain, and no suspect", "a better backbone first", "",
         "PACS's unseen domain", _on_pacs()),
    ]  # fmt: skip
    rows = [
        (*advice, measure, *figures)
        for *advice, measures in situations
        for measure, figures in measures.items()
    ]
    return pd.DataFrame(rows, columns=[*_ADVICE, "measure", "without", "with"])


def advice_as_html(table: pd.DataFrame) -> str:
    """`what_to_use()` in three columns, with the advice across them, so that it fits a phone."""
    return str(render("book/advice.html", situations=table.groupby(_ADVICE, sort=False)))


def _by_repair(method: str, options: str = "") -> tuple[str, str]:
    """A method's name, and the call that runs it, beside its control if it has one."""
    control = f', "{method} control"' if method.startswith("FRR") else ""
    return method, f'frrkit.repair(model, train, val, test, methods=["{method}"{control}]{options})'


def _compare(rows: pd.DataFrame, by: str, pair: list[str], **columns: str) -> _Measures:
    """The pair's means in each of `columns`, under the words that are given for it."""
    means = 100 * rows.groupby(by)[list(columns)].mean().loc[pair]
    return {words: means[column].tolist() for column, words in columns.items()}


def _on_birds(setting: str, method: str) -> _Measures:
    rows = recorded("waterbirds")
    rows = rows[(rows["trains"] == "head") & (rows["setting"] == setting)]
    pair = ["plain", method]
    return _compare(rows, "method", pair, worst_group="worst group", weighted_mean=_USUAL)


def _fishr() -> _Measures:
    pair = ["ERM", "Fishr"]
    tuned = _compare(
        recorded("invariance"),
        "method",
        pair,
        test_accuracy="shortcut reversed, and λ tuned there",
        train_accuracy="the training data, at that λ",
    )
    unaided = accuracy_by_trial(recorded("poster-ColoredMNIST"))[pair].mean().tolist()
    return tuned | {"shortcut reversed, and λ tuned on the training domains": unaided}


def _frr_flft() -> _Measures:
    return _compare(
        recorded("mnist-cifar-printed"),
        "regime",
        ["E14-printed", "E16-printed"],
        cifar_avg="shortcut missing",
        cifar_rand="shortcut misleading",
        id_accuracy=_USUAL,
    )


def _frr_l() -> _Measures:
    rows = recorded("mnist-cifar-map").query(f"chosen and {REGIONS['many copies']}")
    on_plain = partial(_compare, rows, "head", ["plain", "l1_inf"])
    centred = ["plain, no offset", "l1_inf"]
    return (
        on_plain(cifar_avg="shortcut missing")
        | _compare(rows, "head", centred, cifar_avg_no_offset="the same, with the logits centred")
        | on_plain(cifar_rand="shortcut misleading", id_accuracy=_USUAL)
    )


def _on_pacs() -> _Measures:
    small, better = (accuracy_by_trial(recorded(n)).mean() for n in ("pacs", "pacs-dinov2"))
    return {
        "DINOv2-S at 154 px in place of ResNet-18 at 64 px": [small["ERM"], better["ERM"]],
        "SWAD, while training that ResNet-18": [small["ERM"], small["SWAD"]],
    }

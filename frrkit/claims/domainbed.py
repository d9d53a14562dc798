"""The paper's claims about DomainBed, judged on the little of it that was run."""

import math
from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from frrkit.claims.records import Record, Records, published
from frrkit.claims.verdict import Claim, Finding, above, beats_all
from frrkit.experiments.domainbed.protocol.selection import select
from frrkit.reporting.intervals import Interval, by_seed

COPIED = "live features with a near-copy, in per cent"
_SET_UP = (
    *("backbone", "part", "size", "augment", "n_per_domain", "steps"),
    *("lr_factor", "batch_factor", "freeze_batch_norm", "tuned"),
)
_AVERAGES = published("domainbed").query("domain == 'Avg'")


def accuracy_by_trial(results: pd.DataFrame, rule: str = "training-domain") -> pd.DataFrame:
    """Per cent, averaged over the held-out domains: a row for each trial, a column for each method.

    A trial that lacks a domain has no value.
    """
    selected = select(results, rule)
    cells = selected.pivot(
        index=["algorithm", "trial_seed"], columns="test_env", values="test_accuracy"
    )
    return 100 * cells.mean(axis=1, skipna=False).unstack("algorithm")


def printed_accuracies(source: str) -> pd.DataFrame:
    """A published table, with a row for each method and a column for each data set."""
    figures = _AVERAGES[_AVERAGES["source"] == source]
    return figures.pivot(index="method", columns="dataset", values="accuracy")


def size_of(record: Record) -> str:
    return "paper scale" if record.scale == "paper" else "small scale"


def _beats(method: str, *rivals: str, rivals_in: str | None = None) -> Callable[[Records], Finding]:
    def judge(records: Records) -> Finding:
        record = records.load("pacs")
        rows = record.rows
        if rivals_in:
            theirs = records.load(rivals_in)
            if differing := _differing_settings(record, theirs):
                evidence = (
                    f"The records pacs and {rivals_in} differ in {', '.join(differing)}, so they "
                    f"can't be compared. Move the older out of {records.folder}, and run it again."
                )
                return Finding("not run", evidence, scale="none", data="none")
            rows = pd.concat([rows, theirs.rows])
        accuracy = accuracy_by_trial(rows)
        tried = accuracy.index.isin(rows.loc[rows["algorithm"] == method, "trial_seed"])
        verdict, words, gains = beats_all(accuracy[tried], method, rivals)
        evidence = f"PACS only, {size_of(record)}: {words}."
        if (control := f"{method}-control") in accuracy and rivals_in:
            # The rule leaves the control out, but a lead that it shares is not the penalty's.
            evidence += f" With no penalty, {beats_all(accuracy[tried], control, rivals)[1]}."
        measure = f"the gain on {rivals[0]}, in points"
        finding = Finding(verdict, evidence, record.scale, record.data, gains[rivals[0]], measure)
        return _beside_a_known_gain(finding, accuracy) if verdict == "inconclusive" else finding

    return judge


def _differing_settings(first: Record, second: Record) -> list[str]:
    one, other = (record.provenance.get("settings", {}) for record in (first, second))
    return [name for name in _SET_UP if one.get(name) != other.get(name)]


def _beside_a_known_gain(finding: Finding, accuracy: pd.DataFrame) -> Finding:
    """Weight averaging reliably beats ERM on PACS. A set-up that can't see that can't see less."""
    verdict, _, gains = beats_all(accuracy, "SWAD", ["ERM"])
    if verdict == "holds" or math.isnan(gains["ERM"].mean):
        return finding
    blind = f"SWAD's known gain on ERM isn't clear either: {gains['ERM']:+.1f}."
    return replace(finding, why="positive control", evidence=f"{finding.evidence} {blind}")


def _pretrained_features_have_copies(records: Records) -> Finding:
    record = records.load("pacs-replication")

    def pretrained(measure: str) -> pd.Series:
        return by_seed(record.rows, measure, method="Pretrained")

    copied = Interval.of(100 * pretrained("copied_0.9") / pretrained("live_features"))
    evidence = (
        f"One network on PACS: {copied}% of its {pretrained('live_features').mean():.0f} live "
        f"features have a near-copy; the effective rank is "
        f"{Interval.of(pretrained('effective_rank')):.0f}. Seeds change only the images."
    )
    return Finding(above(copied, 50), evidence, record.scale, record.data, copied, COPIED)


def _printed_gains(method: str, *rivals: str, table: int = 1) -> str:
    """The gains on PACS, and in the mean over the data sets that the rivals' table has."""
    # Table 5 leaves out the row that it is compared with.
    accuracy = printed_accuracies("FRR Table 1").loc[method]
    others = printed_accuracies(f"FRR Table {table}").loc[list(rivals)].drop(columns="Avg")
    gains = accuracy[others.columns] - others
    on_pacs = ", ".join(f"{gains['PACS'][rival]:+.1f} on {rival}" for rival in rivals)
    overall = ", ".join(f"{gain:+.1f}" for gain in gains.mean(axis=1))
    return f"On PACS, {on_pacs}; over {gains.shape[1]} data sets, {overall} (Table {table})."


_GAIN = "Under training-domain selection, the interval of its mean gain over the four domains"

CLAIMS = (
    Claim(
        "D1",
        "On DomainBed FRR-L beats ERM.",
        f"{_GAIN} is above 0, against both ERM and its control.",
        _beats("FRR-L", "ERM", "FRR-L-control"),
        _printed_gains("ERM+FRR-L", "ERM"),
    ),
    Claim(
        "D2",
        "FRR-FLFT adds to FRR-L.",
        f"{_GAIN} is above 0, against FRR-L and the control, which has λ = 0 and as many tries.",
        _beats("FRR", "FRR-L", "FRR-control"),
        _printed_gains("ERM+FRR", "ERM+FRR-L"),
    ),
    Claim(
        "D3",
        "FRR beats IRM, CORAL and MIRO.",
        f"{_GAIN} is above 0 against each. Each rival has a search of its own.",
        _beats("FRR", "CORAL", "MIRO", "IRM", rivals_in="pacs-invariance"),
        _printed_gains("ERM+FRR", "CORAL", "MIRO", "IRM"),
    ),
    Claim(
        "D4",
        "SWAD+FRR beats SWAD and SMA.",
        f"{_GAIN} is above 0, against SWAD, SMA and the same stages with λ = 0.",
        _beats("SWAD+FRR", "SWAD", "SMA", "SWAD+FRR-control"),
        _printed_gains("SWAD+FRR", "SWAD", "SMA"),
    ),
    Claim(
        "D5",
        "The free linear decoder beats the shared and the deeper one.",
        f"{_GAIN} is above 0 against each.",
        _beats("FRR-L", "FRR-L-shared", "FRR-L-deeper"),
        _printed_gains("ERM+FRR-L", "ERM+FRR-LShared", "ERM+FRR-LDeeper", table=5),
    ),
    Claim(
        "D6",
        "Our question, not the paper's claim: do pretrained networks replicate features too?",
        "More than half of the live features have a partner at |r| ≥ 0.9.",
        _pretrained_features_have_copies,
        "Nothing: the paper makes no claim about pretrained features.",
        "variant",
    ),
)

"""Claims M1 to M11: the orderings of Table 3 (Addepalli et al., 2022), paired by seed.

They are judged on Algorithm 1 as printed, and never on a run that had our decoder refit.
"""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import pandas as pd

from frrkit.claims.records import NotRecordedError, Record, Records, published
from frrkit.claims.verdict import (
    Claim,
    Finding,
    Verdict,
    above,
    all_of,
    below,
    near_zero,
    under_ceiling,
)
from frrkit.reporting.intervals import Interval, by_seed

RECORD = "mnist-cifar"
FOLLOW_UP = "mnist-cifar-follow-up"  # it alone decides a comparison whose two regimes it has
# In points of accuracy
SMALLEST_GAIN = 1.0  # the smallest gain that the paper leans on is 2.6
FAR = 10.0
LITTLE = 2.0  # the paper calls gains of up to 1.4 little
ID_COST = 0.5

_TABLE_3 = published("mnist-cifar").set_index("regime").rename(columns={"id": "id_accuracy"})


@dataclass(frozen=True)
class Comparison:
    """`first` minus `second` is above `margin` points, below it, or within `margin` of zero.

    `ceiling` is a regime that shows how high `first` could have gone.
    """

    first: str
    second: str
    kind: Literal["above", "below", "within"] = "above"
    margin: float = SMALLEST_GAIN
    measure: str = "cifar_avg"
    ceiling: str | None = None

    @property
    def name(self) -> str:
        return f"{self.first} − {self.second}"

    @property
    def in_table_3(self) -> "Comparison":
        return Comparison(_paper_name(self.first), _paper_name(self.second), measure=self.measure)

    @property
    def published(self) -> float:
        """The difference in the paper's Table 3."""
        accuracy = _TABLE_3[self.measure]
        return accuracy[_paper_name(self.first)] - accuracy[_paper_name(self.second)]

    def __str__(self) -> str:
        return f"{self.name} is {self.kind} {'±' * (self.kind == 'within')}{self.margin:g}"

    def verdict(self, difference: Interval) -> Verdict:
        rules = {"above": above, "below": below, "within": near_zero}
        return rules[self.kind](difference, self.margin)


def judge(comparisons: tuple[Comparison, ...], records: Records, refitted: bool = False) -> Finding:
    """`refitted` says whether each comparison's first regime is to have had our refit."""
    first_sample = records.load(RECORD)
    follow_up = records.load(FOLLOW_UP) if FOLLOW_UP in records else None

    def sample_for(*regimes: str) -> Record:
        return (
            follow_up if follow_up and {*regimes} <= {*follow_up.rows["regime"]} else first_sample
        )

    def difference(first: str, second: str, measure: str, refitted: bool = False) -> Interval:
        rows = sample_for(first, second).rows
        ours = _accuracy(rows, first, measure, refitted)
        return Interval.of(ours - _accuracy(rows, second, measure, refitted=False))

    differences = [difference(c.first, c.second, c.measure, refitted) for c in comparisons]
    evidence = "; ".join(
        f"{c.name} = {d:+.1f}" for c, d in zip(comparisons, differences, strict=True)
    )
    findings = []
    for c, d in zip(comparisons, differences, strict=True):
        record, measure = sample_for(c.first, c.second), f"{c.name}, in points"
        finding = Finding(c.verdict(d), f"{evidence}.", record.scale, record.data, d, measure)
        if c.ceiling:
            room = difference(c.ceiling, c.second, c.measure)
            finding = under_ceiling(finding, room, c.published, f"{c.ceiling} − {c.second}")
        findings.append(finding)
    verdict = all_of(*(finding.verdict for finding in findings))
    return next(finding for finding in findings if finding.verdict == verdict)


def _accuracy(rows: pd.DataFrame, regime: str, measure: str, refitted: bool) -> pd.Series:
    """Per cent, by seed. A record made without any refit has the printed rows under plain names."""
    names = [regime] if rows["refitted"].any() else [regime, regime.removesuffix("-printed")]
    for name in names:
        if len(accuracy := by_seed(rows, measure, regime=name, refitted=refitted)):
            return 100 * accuracy
    raise NotRecordedError(RECORD, f"{regime} with our refit" if refitted else regime)


def _paper_name(regime: str) -> str:
    return regime.partition("-")[0]


def rule_of(*comparisons: Comparison) -> str:
    where = "in distribution" if comparisons[0].measure == "id_accuracy" else "of CIFAR-Avg"
    return f"In points {where}, the interval of {'; '.join(map(str, comparisons))}."


def _claim(name: str, statement: str, *comparisons: Comparison) -> Claim:
    in_table_3 = dict.fromkeys(comparison.in_table_3 for comparison in comparisons)
    figures = "; ".join(f"{c.name} = {c.published:+z.1f}" for c in in_table_3)
    rule = rule_of(*comparisons)
    return Claim(name, statement, rule, partial(judge, comparisons), f"{figures} (Table 3).")


def _little(first: str, second: str) -> Comparison:
    return Comparison(first, second, "within", LITTLE)


def _fine_tuning_gains(first: str, *others: str) -> list[Comparison]:
    """E2 has only ever had the pictures to learn from."""
    return [Comparison(first, other, ceiling="E2") for other in others]


CLAIMS = (
    _claim("M1", "ERM rests on MNIST.", Comparison("E2", "E1", margin=FAR)),
    _claim("M2", "Its features hold more than its head uses.", Comparison("E5", "E1")),
    _claim("M3", "Retraining the head alone changes little.", _little("E4", "E1")),
    # A search may all but switch the penalty off, so it is also judged at a strength that binds.
    _claim(
        "M4",
        "A full-rank penalty does not help.",
        Comparison("E7", "E4", "within"),
        Comparison("E7-enforced", "E4", "below"),
    ),
    # E5 is a head on the same features that has only the pictures to learn from.
    _claim("M5", "FRR-L helps.", Comparison("E8", "E4", ceiling="E5")),
    _claim(
        "M6",
        "Fine-tuning without FRR, or with a free head, changes little.",
        *(_little(name, "E4") for name in ("E9", "E10", "E11-printed")),
    ),
    _claim(
        "M7",
        "FRR with a frozen head helps.",
        *_fine_tuning_gains("E12-printed", "E10", "E11-printed"),
    ),
    _claim(
        "M8",
        "Fine-tuning without FRR helps after FRR-L.",
        *_fine_tuning_gains("E13", "E8"),
        *_fine_tuning_gains("E14", "E8"),
    ),
    _claim(
        "M9",
        "FRR-L then FRR-FLFT is best.",
        *_fine_tuning_gains("E16-printed", "E12-printed", "E14-printed", "E15-printed"),
    ),
    _claim(
        "M10", "The CIFAR features themselves improve.", *_fine_tuning_gains("E17-printed", "E5")
    ),
    _claim(
        "M11",
        "None of this costs accuracy in distribution.",
        *(
            Comparison(name, "E1", "above", -ID_COST, "id_accuracy")
            for name in ("E8", "E12-printed", "E16-printed")
        ),
    ),
)

"""Claims V1 to V3: what we say of our own variants, held to the same standard as the papers."""

from functools import partial

import pandas as pd

from frrkit.claims.mnist_cifar import SMALLEST_GAIN, Comparison, judge, rule_of
from frrkit.claims.records import Records
from frrkit.claims.verdict import Claim, Finding, above
from frrkit.reporting.intervals import Interval, by_seed

_UNPUBLISHED = "Nothing: the variant is ours."
HANDICAP_POWER = 1  # the highest that keeps 98% in distribution on validation data


def _refit_claim(name: str, statement: str, comparison: Comparison) -> Claim:
    judged = partial(judge, (comparison,), refitted=True)
    return Claim(name, statement, rule_of(comparison), judged, _UNPUBLISHED, "variant")


def _handicap_shifts_reliance(records: Records) -> Finding:
    record = records.load("mnist-cifar-reliance")

    def accuracy(measure: str, power: int) -> pd.Series:
        where = {"towers": "E1", "head": "handicap", "split": "test"}
        return 100 * by_seed(record.rows, measure, dial=power, **where)

    gain, cost = (
        Interval.of(accuracy(measure, HANDICAP_POWER) - accuracy(measure, 0))
        for measure in ("cifar_rand", "id_accuracy")
    )
    evidence = f"CIFAR-Rand changes by {gain:+.1f}, and accuracy in distribution by {cost:+.1f}."
    measure = "the gain in CIFAR-Rand, in points"
    return Finding(above(gain, SMALLEST_GAIN), evidence, record.scale, record.data, gain, measure)


CLAIMS = (
    _refit_claim(
        "V1", "With our decoder refit, FRR-FLFT helps after FRR-L.", Comparison("E16", "E14")
    ),
    _refit_claim(
        "V2", "Our refit adds to Algorithm 1 as printed.", Comparison("E16", "E16-printed")
    ),
    Claim(
        "V3",
        "Our handicap makes a head follow the picture more when the digit disagrees.",
        f"On the features of E1, at power {HANDICAP_POWER} against the same head at power 0, "
        f"the interval of the gain in CIFAR-Rand is above {SMALLEST_GAIN:g} point.",
        _handicap_shifts_reliance,
        _UNPUBLISHED,
        "variant",
    ),
)

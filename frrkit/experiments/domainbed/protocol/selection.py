"""DomainBed's three rules for choosing a checkpoint and hyperparameters.

A rule lists the candidates for one test domain, and gives each a validation accuracy. The best
candidate of each trial is then chosen in the same way under all three. Each domain has an "in"
split (80%, trained on unless the domain is held out) and an "out" split (20%, never trained on).
"""

from collections.abc import Callable

import pandas as pd

from frrkit.errors import check_choice
from frrkit.experiments.domainbed.protocol.results import (
    count_domains,
    format_envs,
    setting_columns,
    tidy_results,
)

_TRIAL = ["algorithm", "trial_seed"]
_RUN = [*_TRIAL, "hparams_seed"]
_CHECKPOINT = [*_RUN, "step"]
_CHOICE = ["hparams_seed", "step", "val_accuracy", "test_accuracy"]


def _training_domain(results: pd.DataFrame, test: int, others: list[int]) -> pd.DataFrame:
    """Every checkpoint, judged on the out splits of the domains that it was trained on."""
    checkpoints = _holding_out(results, test)
    validation = _mean([checkpoints[f"env{env}_out_acc"] for env in others])
    if "pooled_out_acc" in checkpoints:
        # A run without domain labels, or with a validation split or domain, has one validation set.
        pooled = checkpoints.groupby(_RUN)["pooled_out_acc"].transform("count") > 0
        validation = validation.mask(pooled, checkpoints["pooled_out_acc"])
    return checkpoints.assign(val_accuracy=validation)


def _leave_one_out(results: pd.DataFrame, test: int, others: list[int]) -> pd.DataFrame:
    """Every checkpoint, judged by its twins that each held out one more domain, on that domain."""
    checkpoints = _holding_out(results, test)
    for env in others:
        twins = _holding_out(results, test, env)
        scores = twins[_CHECKPOINT].assign(**{f"unseen{env}": twins[f"env{env}_in_acc"]})
        checkpoints = checkpoints.merge(scores, on=_CHECKPOINT)  # drops a step that a twin lacks
    return checkpoints.assign(val_accuracy=_mean([checkpoints[f"unseen{env}"] for env in others]))


def _oracle(results: pd.DataFrame, test: int, others: list[int]) -> pd.DataFrame:
    """Only each run's last checkpoint, judged on the out split of the test domain itself."""
    last = _holding_out(results, test).sort_values("step").drop_duplicates(_RUN, keep="last")
    return last.assign(val_accuracy=last[f"env{test}_out_acc"])


_CANDIDATES: dict[str, Callable[[pd.DataFrame, int, list[int]], pd.DataFrame]] = {
    "training-domain": _training_domain,
    "leave-one-out": _leave_one_out,
    "oracle": _oracle,
}
RULES = tuple(_CANDIDATES)


def select(results: pd.DataFrame, rule: str = "training-domain") -> pd.DataFrame:
    """The checkpoint that a rule chooses for each data set, algorithm, test domain and trial.

    Args:
        results: The table of `read_results`, or that table read back from a CSV file.
        rule: "training-domain", "leave-one-out" or "oracle".

    Returns:
        The columns `dataset`, `algorithm`, `test_env`, `trial_seed`, `hparams_seed`, `step`,
        `val_accuracy` and `test_accuracy`. A trial without a candidate has no row. If the results
        have `protocol` or `stand_in`, each set-up chooses among its own runs and keeps its label.
    """
    check_choice("selection rule", rule, RULES)
    results = tidy_results(results)
    if rule != "training-domain" and "protocol" in results:
        results = results[~results["protocol"].map(already_selected).astype(bool)]
    settings = setting_columns(results)
    names = ["dataset", "algorithm", "test_env", "trial_seed"]
    choices = []
    for _, sweep in results.groupby([*settings, "dataset"]):
        domains = range(count_domains(sweep))
        accuracies = [f"env{env}_{split}_acc" for env in domains for split in ("in", "out")]
        sweep = sweep.reindex(columns=sweep.columns.union(accuracies))
        for test in domains:
            if others := [env for env in domains if env != test]:
                best = _best(_CANDIDATES[rule](sweep, test, others))
                choices.append(best.assign(test_env=test, test_accuracy=best[f"env{test}_in_acc"]))
    columns = [*names, *_CHOICE, *settings]
    if not choices:
        return pd.DataFrame(columns=columns)
    return pd.concat(choices)[columns].sort_values([*settings, *names], ignore_index=True)


def already_selected(protocol: object) -> bool:
    """Whether runs tested only training-domain validation's choice, which suits no other rule."""
    return "test_once=True" in str(protocol) and "keep=last" not in str(protocol)


def _best(candidates: pd.DataFrame) -> pd.DataFrame:
    """Each trial's highest validation accuracy, with NaN last.

    A tie goes to the largest `hparams_seed`, and within that run to the earliest step.
    """
    ranked = candidates.sort_values(
        ["val_accuracy", "hparams_seed", "step"], ascending=[False, False, True], na_position="last"
    )
    return ranked.drop_duplicates(_TRIAL)


def _holding_out(results: pd.DataFrame, *envs: int) -> pd.DataFrame:
    """The evaluations of the runs that were trained without exactly these domains."""
    return results[results["test_envs"] == format_envs(envs)]


def _mean(accuracies: list[pd.Series]) -> pd.Series:
    """Each domain counts the same, whatever its size. Unlike pandas' mean, it keeps a NaN."""
    return sum(accuracies[1:], accuracies[0]) / len(accuracies)

import json

import pandas as pd
import pytest

from frrkit.claims import verdicts


def record(folder, name, rows, **settings):
    pd.DataFrame(rows).to_csv(folder / f"{name}.csv", index=False)
    about = {"format": 1, "scale": "standard", "data": "PACS", "stand_in": False}
    (folder / f"{name}.json").write_text(json.dumps(about | {"settings": settings}))


def results(**accuracies):
    """Two domains. Validation prefers step 0, although step 1 is perfect on the test domain."""
    return [
        {"dataset": "PACS", "algorithm": name.replace("_", "-"), "test_envs": env}
        | {"trial_seed": trial, "hparams_seed": 0, "step": step}
        | {f"env{env}_in_acc": 1.0 if step else accuracy, f"env{1 - env}_out_acc": 0.9 - step / 10}
        for name, by_trial in accuracies.items()
        for trial, accuracy in enumerate(by_trial)
        for env in (0, 1)
        for step in (0, 1)
    ]


@pytest.mark.parametrize(
    ("control", "verdict"),
    [
        ([0.51, 0.611, 0.709], "holds"),
        ([0.50, 0.63, 0.71], "inconclusive"),
        ([0.53, 0.631, 0.729], "contradicted"),
    ],
)
def test_a_gain_must_hold_against_the_control_too(tmp_path, control, verdict):
    rows = results(ERM=[0.5, 0.601, 0.699], FRR_L=[0.52, 0.62, 0.72], FRR_L_control=control)
    record(tmp_path, "pacs", rows)
    [row] = verdicts("D1", tmp_path).itertuples()
    assert (row.verdict, row.mean) == (verdict, pytest.approx(2))
    assert row.evidence.startswith("PACS only, small scale")


@pytest.mark.parametrize(
    ("swad", "why"), [([0.55, 0.651, 0.749], "noise"), ([0.55, 0.55, 0.75], "positive control")]
)
def test_an_open_verdict_says_whether_a_known_gain_shows(tmp_path, swad, why):
    erm = [0.5, 0.6, 0.7]
    rows = results(ERM=erm, FRR_L=[0.55, 0.55, 0.75], FRR_L_control=erm, SWAD=swad)
    record(tmp_path, "pacs", rows)
    assert verdicts("D1", tmp_path)["why"].tolist() == [why]


def test_a_trial_that_lacks_a_domain_decides_nothing(tmp_path):
    rows = results(ERM=[0.5] * 3, FRR_L=[0.7, 0.71, 0.72], FRR_L_control=[0.5] * 3)
    record(tmp_path, "pacs", rows[2:])
    assert verdicts("D1", tmp_path)["verdict"].tolist() == ["inconclusive"]


def test_a_method_is_judged_on_the_trials_that_it_ran_in(tmp_path):
    base = [0.5, 0.6, 0.7, 0.1]
    record(tmp_path, "pacs", results(ERM=base, FRR_L=[0.52, 0.621, 0.719], FRR_L_control=base))
    [row] = verdicts("D1", tmp_path).itertuples()
    assert (row.verdict, row.mean) == ("holds", pytest.approx(2))


def test_rivals_meet_frr_only_on_the_same_set_up(tmp_path):
    rivals = results(**dict.fromkeys(("CORAL", "MIRO", "IRM"), (0.5, 0.6, 0.7)))
    record(tmp_path, "pacs", results(FRR=[0.51, 0.611, 0.709]), size=64)
    record(tmp_path, "pacs-invariance", rivals, size=64, common_seed=True)
    assert verdicts("D3", tmp_path)["mean"].item() == pytest.approx(1)
    record(tmp_path, "pacs-invariance", rivals, size=154)
    [row] = verdicts("D3", tmp_path).itertuples()
    assert row.verdict == "not run" and "differ in size" in row.evidence


def test_a_lead_on_the_rivals_is_given_beside_the_controls(tmp_path):
    rivals = results(**dict.fromkeys(("CORAL", "MIRO", "IRM"), (0.5, 0.6, 0.7)))
    record(tmp_path, "pacs", results(FRR=[0.51, 0.611, 0.709], FRR_control=[0.53, 0.63, 0.73]))
    record(tmp_path, "pacs-invariance", rivals)
    [row] = verdicts("D3", tmp_path).itertuples()
    assert row.verdict == "holds" and "FRR-control gains +3.0" in row.evidence


@pytest.mark.parametrize(("copied", "verdict"), [(80, "holds"), (20, "contradicted")])
def test_replication_is_judged_on_the_pretrained_network(tmp_path, copied, verdict):
    rows = [
        {"method": method, "seed": seed, "copied_0.9": count + seed}
        | {"live_features": 100, "effective_rank": 9}
        for method, count in (("Pretrained", copied), ("ERM", 100 - copied))
        for seed in range(3)
    ]
    record(tmp_path, "pacs-replication", rows)
    assert verdicts("D6", tmp_path)["verdict"].tolist() == [verdict]

# %% [markdown]
# # 10. FRR on PACS
#
# **Does it help on real images, alone and with weight averaging?**
#
# On digits glued to pictures, FRR's last stage worked. But we had
# built that problem to order, with a tower for the shortcut and a tower for the rest. Now we try it
# where nobody has separated the two, under the rules of [chapter 9](09_domainbed.ipynb).
#
# By the end you will be able to:
#
# - run FRR's three stages on a pretrained network, beside a control;
# - average a run's weights, in the two ways that the paper competes with;
# - read a result that is not a win, and say what it does and does not rule out.
#
# The chapter runs in about a minute on a laptop, once the images and the network's weights have
# been fetched.

# %% tags=["remove-cell"]
# @title Install frrkit, if it is missing
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

# The address or path of frrkit's wheel, or its git URL. If empty, a wheel beside this notebook.
SOURCE = ""
KEEP_RUNS_ON_DRIVE = False  # On Colab, True keeps trained networks after a disconnection

if not any(distributions(name="frrkit")):
    source = SOURCE or next(map(str, Path().glob("frrkit-*.whl")), "")
    if not source:
        raise RuntimeError(
            "Upload frrkit-0.1.0-py3-none-any.whl beside this notebook (on Colab, to the Files "
            "pane), and run this cell again. The book's front page links to that file."
        )
    # Never a bare name: on PyPI, that would be someone else's package.
    location = source if "://" in source else Path(source).resolve().as_uri()
    command = [sys.executable, "-m", "pip", "install", f"frrkit[notebook] @ {location}"]
    for name in ("numpy", "torch", "torchvision"):  # keep those that are here
        command += [f"{name}=={present.version}" for present in distributions(name=name)][:1]
    installed = subprocess.run(command, capture_output=True, text=True)
    if installed.returncode:
        raise RuntimeError(f"pip could not install {location}:\n{installed.stderr}")

if "google.colab" in sys.modules and KEEP_RUNS_ON_DRIVE:
    import os

    from google.colab import drive

    drive.mount("/content/drive")
    os.environ["FRRKIT_RUNS"] = "/content/drive/MyDrive/frrkit/runs"

# %%
from frrkit.notebook import setup

chapter = setup(scale="quick", device="auto", seed=0)

# %%
import numpy as np
import pandas as pd
import torch
from IPython.display import Markdown

import frrkit
from frrkit.claims import published, recorded, verdicts
from frrkit.claims.domainbed import accuracy_by_trial
from frrkit.data import Dataset, Examples
from frrkit.exercises import check
from frrkit.experiments import domainbed
from frrkit.experiments.domainbed.protocol.hparams import draw_hparams, head_space
from frrkit.models import LinearModel, extract_features
from frrkit.reporting import show
from frrkit.reporting.domains import as_printed, plot_gain_by_strength, plot_valley
from frrkit.reporting.intervals import Interval, mean_and_spread
from frrkit.reporting.paired import plot_paired
from frrkit.reporting.scorecard import bullets
from frrkit.training import SMA, SWAD

# %% [markdown]
# ## What the paper found
#
# Here is Table 1 of [the paper](bibliography.md), in per cent. "+FRR-L" adds the second of
# [chapter 4](04_replication.ipynb)'s three stages to a method, and "+FRR" adds the second and the
# third. The [related work](related_work.md) introduces the other methods.

# %%
figures = published("domainbed")
as_printed(figures, "FRR Table 1")

# %%
table = figures.query("source == 'FRR Table 1'").pivot(index="method", columns="dataset")
table = table["accuracy"]
lead = (table.loc["ERM+FRR"] - table.loc["ERM"]).round(1)
assert lead[["Avg", "TerraIncognita", "PACS"]].tolist() == [3.5, 8.0, 2.0]
assert round(lead.drop(["Avg", "TerraIncognita"]).mean(), 1) == 2.3
assert round(table["PACS"]["ERM+FRR-L"] - table["PACS"]["ERM"], 1) == 0.2
assert round(table.loc["SWAD+FRR"].drop("Avg").mean(), 1) == 67.8

# %% [markdown]
# **Published**: ResNet-50, training-domain validation. FRR leads ERM by 3.5 points on average.
# Before we try to repeat that, notice three things. Nearly half of the total comes from
# TerraIncognita, at +8.0; the other four average +2.3. On PACS, the one data set that we can
# afford, FRR-L adds 0.2 and the whole recipe 2.0, so those are the effects that we are looking for.
# And FRR trains for 8,000 steps more than the ERM row, with a search of its own. No row says what
# those steps would have done *without* the penalty. (The last average is also a slip: its row gives
# 67.8.)
#
# ## Three stages on real images
#
# To fit a laptop, we take a pretrained ResNet-18, shrink the images, and train only the last of its
# four blocks of layers. The earlier layers are frozen, so each image passes them once, without
# augmentation. Here we hold out the sketches, and run FRR and its control.

# %% tags=["nbval-ignore-output"]
where = {"scale": chapter.scale, "seed": chapter.seed, "device": chapter.device}
frr = domainbed.train("PACS", "FRR", "sketch", **where)
control = domainbed.train("PACS", "FRR-control", "sketch", **where)

live = pd.concat([frr.to_frame(), control.to_frame()[1:]]).set_index("method")
(100 * live[["val_accuracy", "test_accuracy"]]).round(1)

# %%
as_measured = chapter.is_default and not live["stand_in"].any()
if as_measured:
    assert (live["val_accuracy"] > live["test_accuracy"] + 0.05).all()
    assert live["test_accuracy"].min() > 0.25

# %% [markdown]
# **Just run.** The first three rows are the three stages, and the last two repeat the second and
# the third with $\lambda = 0$. The one safe conclusion is that the sketches are harder than the
# validation images. This is a few dozen steps, one seed and one domain, so the order of the rows
# means nothing yet. (Offline, generated pictures and an untrained network stand in for the real
# ones.)
#
# ## The other contender: averaging the weights
#
# The strongest rivals in the table change neither the loss nor the data. Late in training, the
# weights jitter about in a basin of the loss, and their *mean* lies nearer its middle. There a
# small shift of the basin, such as a new domain brings, should do less harm.
#
# **SMA** (the *simple moving average* of [Arpit et al., 2022](https://arxiv.org/abs/2110.10832))
# takes the mean of all the weights after some starting step. A linear head on ERM's features trains
# fast enough to check that by hand.

# %% tags=["nbval-ignore-output"]
erm = frr.parent.parent.run
model, cpu = erm.model(), torch.device("cpu")
splits = {
    name: Examples(extract_features(model, part.inputs(cpu)), part.y, part.factors)
    for name, part in erm.stage.data.splits.items()
    if name in ("train", "val", "test_in")
}
data = Dataset("ERM's features", splits)
linear = LinearModel(model.head.in_features, 7)
head = frrkit.Stage(start=linear, data=data, steps=8, batch_size=16, lr=0.005)


def weights(**changes):
    return frrkit.run(head.replace(**changes), device=chapter.device).model().head.weight


by_hand = sum(weights(steps=step) for step in (5, 6, 7, 8)) / 4
assert torch.allclose(weights(averaging=SMA(start=5)), by_hand, atol=1e-6)

# %% [markdown]
# **SWAD** (the *dense stochastic weight averaging* of
# [Cha et al., 2021](https://arxiv.org/abs/2102.08604)) chooses the stretch by the validation loss.
# It starts where that loss first stops falling, and ends when the loss has stayed 30% above that
# level for six checkpoints, a sign of overfitting.

# %% tags=["nbval-ignore-output"]
longer = head.replace(steps=600, eval_every=10, watch=("test_in",))
plain = frrkit.run(longer, device=chapter.device)
swad = frrkit.run(longer.replace(averaging=SWAD()), device=chapter.device)

history = plain.history()
averaged = SWAD().segments(history["val_loss"].tolist())
show(
    plot_valley(history, averaged),
    alt="A jagged validation loss that falls and then drifts up. A shaded band covers the "
    "stretch round its lowest values.",
)

# %% tags=["nbval-ignore-output"]
inside = 100 * history.loc[averaged, ["val_accuracy", "test_in_accuracy"]]
summary = inside.agg(["min", "mean", "max"]).rename(index="single checkpoints, {}".format)
summary.loc["averaged weights"] = [100 * swad.accuracy(s) for s in ("val", "test_in")]
summary.round(1).set_axis(["validation", "sketches"], axis=1)

# %%
if as_measured:
    assert np.ptp(inside["test_in_accuracy"]) > 3
    assert abs(100 * swad.accuracy("val") - inside["val_accuracy"].mean()) < 4

# %% [markdown]
# **Just run.** Among the checkpoints in the shaded band, the score on the sketches ranges over
# several points. The averaged weights spare us that lottery. On this small head that is all they
# do: they score about what the typical checkpoint does.
#
# ## The record
#
# The runs above were a rehearsal. For the record we took a far better backbone: DINOv2-S, a small
# vision transformer that was pretrained without labels. We used all of PACS at 154 pixels and two augmented views of each image. We trained its last block for
# 120 steps, by when validation has levelled off, and FRR-FLFT took as many again. FRR follows the paper's
# Algorithm 1, without our decoder refit.
#
# Every method had three draws of its hyperparameters in each trial. Each held-out domain had a search of
# its own, by validation on the other three, so no domain chose its own draw or checkpoint. (The steps and
# the range of rates, which all methods share, come from ERM's validation accuracy with sketches held out.)
#
# Before the runs we also named a **positive control**: an effect so well established that a sound set-up
# should show it. Ours is that SWAD beats ERM, by 2.6 points on PACS in the paper's table. If we can't see that, our
# failing to see FRR's gain means little.

# %%
results = recorded("pacs")
trials = accuracy_by_trial(results)[results["algorithm"].unique()]

chosen = domainbed.select(results, "training-domain")
by_domain = 100 * chosen.pivot_table("test_accuracy", "algorithm", "test_env")
by_domain.columns = ["paintings", "cartoons", "photos", "sketches"]
scores = by_domain.round(1)
scores["average"] = trials.agg(mean_and_spread)
scores["validation"] = (100 * chosen.groupby("algorithm")["val_accuracy"].mean()).round(1)
scores.loc[trials.columns].rename_axis(None)

# %%
rows = (trials / 100).rename_axis("seed").melt(ignore_index=False, value_name="score")
show(
    plot_paired(rows.reset_index(), "algorithm", "ERM", "score"),
    alt="Each method's gain on ERM. No interval lies wholly above zero.",
)


# %% tags=["remove-cell"]
def gain(method, rival):
    return Interval.of(trials[method] - trials[rival])


assert len(trials) == 4 and trials["ERM"].mean() > table["PACS"]["ERM"]
assert round(table["PACS"]["SWAD"] - table["PACS"]["ERM"], 1) == 2.6
assert all(gain(method, "ERM").low < 0 for method in trials if method != "ERM")
assert gain("SWAD", "ERM").high < 2.6
for name in ("FRR-L", "FRR-L-control"):
    assert scores["validation"][name] > scores["validation"]["ERM"] + 0.3

# %% [markdown]
# **Recorded**: training-domain validation, as mean ± standard deviation over four trials. ERM is
# well above the paper's 85.5, so the network is not the weak point. **But the positive control
# fails.** SWAD does not clearly beat ERM. Four trials resolve only about two points, and at 90% there is
# less to gain. Or one block, trained this briefly, may not wander enough for an average to help. Whatever the
# cause, this set-up misses a gain that is well established. So although no method clearly beats ERM here, **we claim nothing about FRR's
# gain from it**.
#
# One detail is worth noting. A new head gains in *validation*, with or without the penalty, and shows no clear
# gain on the unseen domain. So that gain comes from the extra stage and its search, which is why a method with extra stages needs a control.
# A control also shares its method's luck, so it gives a closer comparison than ERM does:

# %%
names = ("FRR-L", "FRR", "SWAD+FRR")
gains = {name: Interval.of(trials[name] - trials[f"{name}-control"]) for name in names}
pd.Series(gains, name="points over its control [95% interval]").map("{:+.1f}".format).to_frame()

# %% tags=["remove-cell"]
assert all(own.low < 0 and own.high < 2 for own in gains.values())

# %% [markdown]
# **Recorded.** No interval shows a gain.
#
# ### A head alone
#
# Heads on frozen features are cheap, so for FRR-L we could afford ten trials of four draws. We did so on
# DINOv2-S, and on the paper's own ResNet-50 at 224 pixels. The *oracle* chooses on the test domain, and so
# shows what each method could do at best. (Frozen, the ResNet is far weaker than when it is trained.)

# %%
backbones = {"DINOv2-S": recorded("pacs-heads"), "ResNet-50": recorded("pacs-heads-resnet50")}
on_frozen = {
    (backbone, rule): accuracy_by_trial(runs, rule)
    for backbone, runs in backbones.items()
    for rule in ("training-domain", "oracle")
}
columns = {}
for label, own in on_frozen.items():
    columns[label] = own.agg(mean_and_spread)
    for rival in ("ERM", "FRR-L-control"):
        columns[label][f"FRR-L over {rival}"] = f"{Interval.of(own['FRR-L'] - own[rival]):+.1f}"
pd.DataFrame(columns).rename_axis(None)

# %% tags=["remove-cell"]
over_control = [Interval.of(own["FRR-L"] - own["FRR-L-control"]) for own in on_frozen.values()]
assert all(own.low < 0 and own.high < 1 for own in over_control)
dino = on_frozen["DINOv2-S", "training-domain"]
assert all(Interval.of(dino[name] - dino["ERM"]).high < 0 for name in ("FRR-L", "FRR-L-control"))

# %% [markdown]
# **Recorded**: per cent, with 95% intervals. The intervals against the control are tight. On both backbones
# and under both rules, the penalty adds nothing that we can see, and less than a point at most. On
# DINOv2-S, FRR-L is behind ERM. But so is its control, so most of that gap is not the penalty's doing. Under
# the paper's protocol ERM also searches over dropout and weight decay, and a new head does not.
#
# DiWA, which averages the weights of several *runs*, is in the
# [manual](../docs/methods.md#a-short-run-of-each), alone and with FRR.
#
# ## Looking for a reason
#
# ### Too weak, or harmful
#
# The paper draws $\lambda$ from $10^{-6}$ to 1. Is there a good value that validation overlooks? Each draw has a twin, its control, with the same rate and the
# same batches. Here is what the penalty adds, draw by draw.

# %%
frozen = backbones["DINOv2-S"].query("algorithm in ['FRR-L', 'FRR-L-control']")
draws = []
for draw, runs in frozen.groupby("hparams_seed"):
    for trial, score in accuracy_by_trial(runs).iterrows():
        h = draw_hparams(head_space(regularised=True), draw, trial)
        lead = score["FRR-L"] - score["FRR-L-control"]
        draws.append({"strength": h["frr_lambda"], "norm": h["frr_norm"], "gain": lead})
draws = pd.DataFrame(draws)

show(
    plot_gain_by_strength(draws),
    alt="Gain on the control against the strength, for three norms. It is zero for weak "
    "penalties, never reaches one point, and falls far below zero for strong ones.",
)

# %% tags=["remove-cell"]
assert len(draws) == 40 and draws["gain"].max() < 1
assert draws.query("strength < 1e-4")["gain"].abs().max() < 0.3
assert draws.loc[draws["gain"].idxmin(), "norm"] == "l1" and draws["gain"].min() < -10

# %% [markdown]
# **Recorded**: 40 draws on DINOv2-S, each averaged over the four domains. The vertical axis is linear
# within one point and logarithmic beyond. Below $10^{-4}$ the penalty does next to nothing. A strong one does
# harm, most of all with `l1`. In between, no draw gains a point. So a search has little to find, which may be
# why the three decoders all but tie.
#
# ### Is the disease there?
#
# FRR is meant for a shortcut that has been copied many times. Here the suspect is style, so we ask
# `frrkit.diagnose` how many features follow the domain, and how many the class.

# %% tags=["nbval-ignore-output"]
val = splits["val"]
report = frrkit.diagnose(val.x, factors={"domain": val.factors["domain"], "class": val.y})
report.counts([0.9, 0.7, 0.5])

# %%
if as_measured:
    assert report.counts([0.9])["domain"].item() == 0

measures = {
    "copied_0.9": "have a near-copy (0.9)",
    "copied_0.7": "have a partner (0.7)",
    "domain_0.5": "follow the domain (0.5)",
    "class_0.5": "follow the class (0.5)",
    "effective_rank": "effective rank",
}
features = recorded("pacs-replication").groupby("method", sort=False)[list(measures)]
mean = features.mean()
assert mean["copied_0.9"].max() < 1 and mean["domain_0.5"].between(16, 21).all()
assert mean["class_0.5"]["ERM"] > 9 * mean["domain_0.5"]["ERM"]
assert mean["effective_rank"].idxmin() == "FRR"
features.agg(mean_and_spread).rename(columns=measures).rename_axis(None)

# %% [markdown]
# Both tables count among the 512 features of a ResNet-18, at several thresholds of correlation. The first was **just
# run**, on the three training domains. The second is **recorded**, after longer training at 96 pixels, on held-out images of all four,
# and is the one that we describe. In [chapter 4](04_replication.ipynb) most features had a
# near-copy. Here there is hardly one. After ERM only 17 features follow the domain even loosely,
# and over nine times as many follow the class. Fine-tuning does make the features more alike, as
# the effective rank shows, but what they come to share is the class. FRR adds a little to that.
#
# So by this test the disease is absent from the ResNet-18. These tables say nothing of DINOv2-S,
# which gave the results above. The test has other limits: it sees only linear ties between
# single features, and a shortcut need not be the domain. Nor is there a teacher, as in
# [chapter 7](07_refining_the_features.ipynb): no part of this network knows the answer while
# another sits idle.
#
# ## The verdicts
#
# The paper also compares the decoders, and finds the free linear one best on average. Its Table 5,
# below, has no row for that decoder, whose figures are those of ERM+FRR-L in Table 1: 85.7, 68.4
# and 53.7, which average 69.3.

# %%
as_printed(figures, "FRR Table 5")

# %%
of_erm = figures.query("source == 'FRR Table 5' and method == 'ERM' and dataset != 'Avg'")
assert round(of_erm["accuracy"].mean(), 1) == 66.0
assert round(table.loc["ERM+FRR-L", of_erm["dataset"]].mean(), 1) == 69.3

judged = verdicts(["D1", "D2", "D4", "D5", "D6"])
assert judged["verdict"].tolist() == ["contradicted", *["inconclusive"] * 3, "contradicted"]
Markdown(bullets(judged))

# %% [markdown]
# The table is **Published** (its ERM row averages 66.0, not 65.3), and the verdicts are
# **Recorded**. D3, on the invariance methods, waits for [the next chapter](11_invariance.ipynb).
#
# Be careful what you take from this. D1 is contradicted only on frozen DINOv2-S, where the control trails
# ERM too. On the frozen ResNet-50, and on features that were trained on PACS as the paper's are, we can't tell
# FRR-L from ERM. For D2, D4 and D5 the positive control failed.
# We ran one data set of
# five, and trained one block for a fortieth of the paper's steps. The paper's largest gains are on data that
# we never touched. We have not shown that its table is wrong, only that it lacks the control which would tell
# the penalty from the extra training. `make gpu-campaign OPTIONS=--pacs` runs the protocol that would settle it.
#
# ## Summary
#
# - Name a known effect before you run. Our PACS set-up scores well, but misses weight averaging's gain, so it
#   can't rule FRR's out.
# - On frozen features FRR-L shows no gain on its control, and any gain is under a point. The paper's 0.2 is
#   too small for us to see. A weak penalty does nothing, and a strong one does harm.
# - The features of a pretrained ResNet have hardly any near-copies for FRR to discount.
# - A control that shares the method's luck gives a tighter interval than the baseline does.
#
# FRR never asked which domain an image came from. [Chapter 11](11_invariance.ipynb) meets the
# methods that do.
#
# ## Exercises
#
# **1. A mean without a memory.** Show that the mean of $t$ weight vectors can be kept with one
# stored vector, and write the update.
#
# ```python
# def update_mean(mean, theta, t):
#     """Return the mean of t vectors, from that of t - 1 and the new `theta`."""
#     raise NotImplementedError
#
#
# check("10.1", update_mean)
# ```
#
# <details>
# <summary>Show the reasoning</summary>
#
# The sum of the first $t$ is $(t-1)\,\bar\theta_{t-1} + \theta_t$. Divide by $t$ and regroup, to
# get $\bar\theta_t = \bar\theta_{t-1} + (\theta_t - \bar\theta_{t-1})/t$. So SMA costs one more
# copy of the weights, however long it runs.
#
# </details>


# %% tags=["hide-cell"]
def update_mean(mean, theta, t):
    return mean + (theta - mean) / t


check("10.1", update_mean)

# %% [markdown]
# **2. Why averaging cannot hurt a linear head.** Show that the averaged head's cross-entropy, on
# any data, is at most the mean cross-entropy of the heads that went into it. Where does the proof
# break for a deep network?
#
# <details>
# <summary>Show the reasoning</summary>
#
# Cross-entropy is convex in the logits, and the logits are linear in the head's weights, so this is
# Jensen's inequality. (It bounds the loss, and accuracy can still dip.) A deep network's logits are
# not linear in its weights. Averaging works there only while the weights stay in one basin, which
# is why it uses one run and not several from scratch.
#
# </details>


# %% tags=["hide-cell"]
def loss(W):
    return torch.nn.functional.cross_entropy(val.x @ W.T, val.y)


heads = [weights(steps=step) for step in (5, 6, 7, 8)]
assert loss(sum(heads) / 4) <= sum(map(loss, heads)) / 4

# %% [markdown]
# **3. How many trials?** The paper's gain for FRR-L on PACS is 0.2 points. Given the spread of our
# paired differences between FRR-L and ERM on frozen DINOv2-S, about how many trials would shrink the 95% interval to
# ±0.2?
#
# ```python
# def trials_needed(differences, half_width):
#     """Return how many trials give a 95% interval of ± half_width, by the
#     normal approximation. `differences` is an array of those seen so far."""
#     raise NotImplementedError
#
#
# check("10.3", trials_needed)
# ```
#
# <details>
# <summary>Show the reasoning</summary>
#
# With $n$ trials and a standard deviation $\sigma$, the half-width is about
# $1.96\, \sigma/\sqrt n$. With $\sigma = 1.2$ points, $n = (1.96 \cdot 1.2 / 0.2)^2$, which is
# about 140. With ten trials we could never have confirmed that figure. The paper's larger runs are far less noisy.
#
# </details>


# %% tags=["hide-cell"]
def trials_needed(differences, half_width):
    return np.ceil((1.96 * np.std(differences, ddof=1) / half_width) ** 2)


check("10.3", trials_needed)

differences = (dino["FRR-L"] - dino["ERM"]).to_numpy()
assert round(differences.std(ddof=1), 1) == 1.2
assert 130 < trials_needed(differences, 0.2) < 150

# %% [markdown]
# **4. A small research question: does the refit travel?** On MNIST-CIFAR, FRR-FLFT needed a
# penalty strong enough to matter, and did a little better when we refitted its decoder. Try both here:
# `domainbed.train` takes `flft_refit` and `flft_lambda`. What would you need before you believed a
# gain?
#
# <details>
# <summary>Show the reasoning</summary>
#
# The cell runs one seed and one domain, which decides nothing, and we have not recorded this
# variant. You would need all four domains, several trials, a strength chosen without the test
# domain, and a matched control. `domainbed.sweep` takes the same settings.
#
# </details>

# %% tags=["nbval-ignore-output", "hide-cell"]
domainbed.train("PACS", "FRR", "sketch", flft_refit=True, flft_lambda=0.1, **where)

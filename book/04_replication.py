# %% [markdown]
# # 4. Replication
#
# **Do real networks copy simple features, and how would you tell?**
#
# [Chapter 2](02_margins.ipynb) proved that copies of a feature sway a linear head, and
# [chapter 3](03_reconstruction.ipynb) built a penalty that ignores them. But we made those copies
# ourselves. The paper's **feature replication hypothesis** says that training makes them unasked,
# and makes more of the simple features than of the complex ones. We now open up the network of
# [chapter 1](01_shortcuts.ipynb) and look. Some of what the paper reports is there, and some is
# not.
#
# By the end you will be able to:
#
# - count the features that encode a known factor, and find near-copies when no factor is known;
# - check such a measurement, and say which choices it depends on;
# - run the paper's three training stages, and judge each against a fair control.
#
# The chapter runs in under a minute on a laptop. It follows Appendix B.2 of
# [the paper](bibliography.md). As in chapter 1, the digits have 14 pixels in what is just run, and
# 28 in what is recorded.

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
import textwrap

import numpy as np
import pandas as pd
from IPython.display import Markdown

import frrkit
from frrkit.claims import published, recorded, verdicts
from frrkit.exercises import check
from frrkit.experiments.colored_mnist import diagnose_model, stages
from frrkit.models import extract_features
from frrkit.reporting import explore, show
from frrkit.reporting.accuracy import plot_accuracies
from frrkit.reporting.colored_mnist import (
    plot_factor_maps,
    plot_threshold,
    plot_training_time,
)
from frrkit.reporting.intervals import Interval, by_seed, mean_and_spread
from frrkit.reporting.scorecard import bullets
from frrkit.reporting.stages import plot_stages

# %% [markdown]
# ## Counting features
#
# Recall the task: ones on red, fives on green, and a network whose head sees 32 features. For every
# image we know two **factors**. Its *colour* is the background's green minus its red, and its
# *shape* is its label.
#
# The paper calls a feature a **colour feature** if its correlation $r$ with colour, across images,
# exceeds 0.9, and likewise for shape. We ignore the sign, since a head can undo it with a negative
# weight. One case needs care: a ReLU that never fires gives a **dead** feature, whose correlation
# is $0/0$. We set those aside, and measure the rest, the **live** features, on the
# out-of-distribution (OOD) test set.

# %% tags=["nbval-ignore-output"]
experiment = stages(chapter.scale, chapter.seed)
data = experiment["ERM"].data
model = frrkit.run(experiment["ERM"], device=chapter.device).model()

ood = data["ood_test"]
features = extract_features(model, ood.x).numpy()  # a row for each image, 32 columns
live = features[:, np.ptp(features, axis=0) > 0]

by_hand = {}
for name, factor in ood.factors.items():
    r = np.array([np.corrcoef(column, factor)[0, 1] for column in live.T])
    by_hand[name] = int((abs(r) >= 0.9).sum())

report = frrkit.diagnose(features, factors=ood.factors, head=model.head)
assert by_hand == report.factors["features"].to_dict()
print(f"{live.shape[1]} live features; by factor: {by_hand}")

# %% [markdown]
# **Just run.** We find colour features, and not one for shape. Are they copies of each other? The
# paper's Figure 4 answers with the correlation of every feature with every other. In ours, similar
# features are placed side by side.

# %% tags=["nbval-ignore-output"]
show(
    report.plot(),
    alt="The correlation matrix of the live features forms large blocks, strongly positive "
    "on the diagonal and strongly negative off it. Beside it, the features correlate with "
    "colour at about 0.9, and with shape far less.",
)

# %%
if chapter.is_default:
    assert by_hand["colour"] > 0 and by_hand["shape"] == 0
    assert report.counts([0.8])["colour"].item() >= 15
    assert report.groups["size"].head(2).sum() >= 15 and report.effective_rank < 2
    assert report.correlation.min().min() < -0.7

# %% [markdown]
# **Just run.** On the left, unrelated features would give a thin diagonal on a pale ground. Instead
# we get solid blocks. Some features rise as the background turns green, the others rise as it turns
# red, and the two camps are strongly anticorrelated. On the right, each row is one feature: all
# follow colour far more than shape. With room for 32 different measurements, the network has taken
# much the same one again and again.
#
# ## When you know no factors
#
# On your own data nobody will hand you a column called "colour". Three measurements need no
# factors.
#
# **Groups.** A group of *near-copies* is a set of features in which every pair has $|r| \ge 0.9$.
# Groups are the outlined squares above. The red and green camps can form separate groups, since
# their ReLUs cut them off at opposite ends of the colour scale.
#
# **Effective rank.** Divide the eigenvalues of the correlation matrix by their sum, to get
# fractions $\pi_j$. The effective rank is $\exp(-\sum_j \pi_j \log \pi_j)$, and it counts the
# independent measurements. Ten unrelated features give ten equal fractions and a rank of 10, and it
# is still 10 if each is copied equally often. It needs no threshold.
#
# **The head's weight on a group.** Chapter 2 taught us that only the copies' total weight matters.
# Real copies differ in scale and sign, so we take the standard deviation of what a group $G$ adds
# to the logit, $\sum_{j \in G} w_j f_j$. A group's *share* is its part of all the groups' weight.

# %% tags=["nbval-ignore-output"]
blind = frrkit.diagnose(features, head=model.head)

fractions = np.linalg.eigvalsh(np.corrcoef(live.T)).clip(1e-12) / live.shape[1]
assert np.isclose(np.exp(-fractions @ np.log(fractions)), blind.effective_rank)

w, members = model.head.weight[0].detach().numpy(), blind.groups["members"][0]
added = features[:, members] @ w[members]
assert np.isclose(added.std(), blind.groups["weight"][0], rtol=1e-3)
blind

# %% [markdown]
# **Just run.** All these features amount to fewer than two independent measurements, and the head
# rests on the big groups. This view cannot tell you *what* has been copied. For that, look at the
# images that excite a group most and least.
#
# ## Can we trust the instrument?
#
# Before believing a detector, give it a case whose answer you know. We plant 20 noisy copies of
# colour and 4 of shape, with random signs and scales, and add 5 features of pure noise and 3 dead
# ones. Our head gives each copy one vote, as in chapter 2, so colour's share should be $20/24$.

# %%
rng = np.random.default_rng(0)
colour, shape = rng.normal(size=(2, 2000))
copies = np.column_stack([colour] * 20 + [shape] * 4) + 0.2 * rng.normal(size=(2000, 24))
gains = rng.choice([-1, 1], 24) * rng.uniform(0.1, 10, 24)
planted = np.hstack([gains * copies, rng.normal(size=(2000, 5)), np.zeros((2000, 3))])
votes = np.concatenate([1 / gains, np.zeros(8)])

found = frrkit.diagnose(planted, {"colour": colour, "shape": shape}, head=votes)
assert found.factors["features"].to_dict() == {"colour": 20, "shape": 4}
assert found.groups["size"].tolist() == [20, 4, 1, 1, 1, 1, 1]
assert found.dead == [29, 30, 31]
assert abs(found.groups["share"][0] - 20 / 24) < 0.01
found.groups[["size", "factor", "share"]].round(2).fillna("none").T

# %% [markdown]
# **Just run.** It finds what we planted, leaves the noise as groups of one, and invents nothing.
#
# A sound instrument can still be pointed at the wrong data. Why did we measure out of distribution?
# Here is each live feature as a dot, on the same digits under the two colourings.

# %% tags=["nbval-ignore-output"]
inside = diagnose_model(model, data["test"])  # extracts the features, then calls diagnose
maps = {
    "In distribution": inside.factor_correlation.drop(index=inside.dead),
    "Out of distribution": report.factor_correlation.drop(index=report.dead),
}
print(textwrap.fill(" ".join(inside.notes), 80))
show(
    plot_factor_maps(maps, threshold=0.9),
    alt="Each feature's correlation with shape against its correlation with colour. In "
    "distribution the dots sit in the top right corner, high on both. Out of distribution "
    "they stay high on colour and drop low on shape.",
)

# %%
if chapter.is_default:
    assert inside.notes and not report.notes
    assert maps["In distribution"]["shape"].median() > 0.9
    assert maps["Out of distribution"]["shape"].median() < 0.5

# %% [markdown]
# **Just run.** On the left the features look like splendid shape detectors. But there colour
# predicts shape, so whatever follows one follows both, and `diagnose` warns us. Only when the
# factors vary independently must a feature choose: it then has to lie within the grey quarter
# circle (exercise 1).
#
# ## How solid is the count?
#
# **Published:** 26 colour features and 4 shape features. **Recorded:** 9, 0, 10, 0 and 1 colour
# features in our first five seeds, and no shape feature at all.
#
# Has the replication vanished at 28 pixels? For a clue, notice how close the dots of the network
# that we just ran lie to the dashed line. Then move the line.

# %% tags=["nbval-ignore-output"]
study = recorded("colored-mnist-training-time")
at_340 = study.query("steps == 340 and not batch_norm")

explore(
    lambda threshold: plot_threshold(maps["Out of distribution"], at_340, threshold),
    sorted(at_340["threshold"].unique()),
    start=0.9,
    label="Threshold",
    alt="The live features with the threshold drawn through them, beside the recorded "
    "counts. About 23 features count as colour up to a threshold of 0.7, and none at 0.95. "
    "The count of shape features stays near zero.",
)

# %%
counts = at_340.pivot(index="threshold", columns="seed", values="colour_features")
assert counts.loc[0.9].tolist() == [9, 0, 10, 0, 1]
assert counts.mean(axis=1)[[0.7, 0.8, 0.9, 0.95]].round(1).tolist() == [22.8, 17.4, 4, 0]
assert round(32 - at_340["dead_features"].mean(), 1) == 23.6
assert not study.query("threshold == 0.9")["shape_features"].any()

# %% [markdown]
# **Recorded.** On average 23.6 features are alive. Of these, 22.8 count as colour at a threshold of
# 0.7, 17.4 at 0.8, and only 4.0 at 0.9. Most sit a little below the paper's line, and being
# near-copies they tend to cross it together. That makes the count jumpy. Report the curve, and not
# one point on it.
#
# Two more choices, which the paper does not state, matter as much: how long we train, and whether
# the network has BatchNorm layers, which standardise their inputs over each batch.

# %%
strict = study.query("threshold == 0.9")
panels = {
    "Recorded: without BatchNorm": strict.query("not batch_norm"),
    "Recorded: with BatchNorm": strict.query("batch_norm"),
}
show(
    plot_training_time(panels),
    alt="Counts against training steps. Without BatchNorm, colour features jump to about "
    "22 by step 20 and fall to none by step 1,360. With BatchNorm they peak below 10. In "
    "both, features with a near-copy rise from none to most; shape features stay at zero.",
)

# %%
plain, normalised = (panel.groupby("steps").mean().round(1) for panel in panels.values())
assert plain["colour_features"][[20, 85, 1360]].tolist() == [22.4, 22.4, 0]
assert plain["effective_rank"][[0, 20, 1360]].tolist() == [14.5, 1.2, 1.5]
assert plain["copied_features"][0] == 0 and not normalised["dead_features"].loc[20:].any()
assert normalised["colour_features"].max() == normalised["colour_features"][20] == 8.6

# %% [markdown]
# **Recorded**, at the threshold 0.9; thin lines are seeds and thick ones their mean. The untrained
# network has no near-copies, and an effective rank of 14.5. Twenty steps later the rank is 1.2, and
# there are 22.4 colour features, not far from the paper's 26. So *training makes the copies*, and
# at first they are copies of colour.
#
# Then the colour count falls to zero, yet the copies stay: after 1,360 steps the rank is only 1.5.
# The features take in some shape, but they do so together, as similar blends. BatchNorm keeps every
# feature alive, and its colour count peaks at just 8.6. **The replication is robust, and the count
# of colour features is not.**
#
# ## Is it the shortcut that gets copied?
#
# So far we have seen that training makes copies. The hypothesis says more: that it is *simple*
# features which get copied. That needs a control. We train the same network on colours that mean
# nothing, so that it has to read the shape. And in case our CNN is peculiar, we do it all again with
# an MLP, a network of dense layers alone.

# %%
variants = recorded("colored-mnist-variants")
trained = variants.query("method == 'ERM'")
trained = trained.assign(copied=100 * trained["copied_features"] / (32 - trained["dead_features"]))
networks = {
    "untrained": "CNN, untrained",
    "default": "CNN, with the shortcut",
    "no shortcut": "CNN, without it",
    "MLP, untrained": "MLP, untrained",
    "MLP": "MLP, with the shortcut",
    "MLP, no shortcut": "MLP, without it",
}
measures = {
    "copied": "have a near-copy (%)",
    "effective_rank": "effective rank",
    "colour_features": "colour features",
    "shape_features": "shape features",
}
by_network = trained.groupby("variant")[list(measures)]

copied = by_network.mean()["copied"][list(networks)]
assert copied.round().tolist() == [0, 95, 95, 2, 74, 76]
assert by_network.mean()["shape_features"]["no shortcut"] > 20
summary = by_network.agg(mean_and_spread).loc[list(networks)]
summary.rename(index=networks, columns=measures).rename_axis(None)

# %% [markdown]
# **Recorded**, as mean ± standard deviation over 20 seeds. Without the shortcut there are just as
# many copies: 95% of the CNN's live features have one either way, and about 75% of the MLP's. Only
# now they are copies of *shape*. **These networks copy whatever they use, simple or not.** Colour
# gets copied because it is learned first, and exercise 4 asks why anything is copied at all.
#
# ## Does FRR repair it?
#
# Chapter 3 trained a head alone. For a whole network, the paper's Algorithm 1 has three stages, and
# the rest of this book keeps coming back to them.

# %%
show(
    plot_stages(),
    alt="Three rows of boxes. In ERM the backbone and head train, on cross-entropy. In "
    "FRR-L the backbone is frozen, and the head and a decoder train, with a penalty on the "
    "gap between the features and the decoder's output. In FRR-FLFT the losses are the "
    "same, but only the backbone trains.",
)

# %% [markdown]
# ERM learns the features. **FRR-L** (for *linear*) freezes them, and trains a head and a decoder
# with chapter 3's penalty, in the hope that this head will use the neglected ones. **FRR-FLFT**
# (*fixed-linear fine-tuning*) does the reverse: it freezes that head and decoder, and trains the
# backbone to suit them. Afterwards the decoder is thrown away, so the network is no larger than
# before.
#
# We know from chapter 1 that more training helps by itself. So each FRR stage gets a **control**,
# with the same start, batches and steps, and $\lambda = 0$. We add chapter 1's ceiling (a head
# retrained on colours that mean nothing), and one variant of our own, which standardises the
# features before the penalty so that loud ones get no priority.

# %% tags=["nbval-ignore-output"]
runs = {name: frrkit.run(experiment[name], device=chapter.device) for name in experiment}
just_run = pd.DataFrame(
    {name: [run.accuracy("test"), run.accuracy("ood_test")] for name, run in runs.items()},
    index=["ID accuracy (%)", "OOD accuracy (%)"],
).T
(100 * just_run).round(1)

# %%
if chapter.is_default:
    outside = just_run["OOD accuracy (%)"]
    assert outside["FRR-L"] < 0.7 and outside["Ceiling"] > outside["FRR-L"] + 0.1

# %% [markdown]
# **Just run.** FRR-L is nowhere near the ceiling. But this is one seed, with settings that were
# tuned at 28 pixels, so we turn to the record.
#
# [A search](../docs/colored-mnist.md) chose each norm, $\lambda$ and learning rate on a separate
# seed, by OOD *validation* accuracy, among the *trials* (tries of some settings) that kept 99% in
# distribution. Each control had as many trials as its method. That is fair, and also generous,
# since it presumes examples of the shift. For FRR-L the winner was `l1`, which failed in chapter 3,
# at $\lambda = 0.001$, the weakest on offer. That `l1_inf` and `linf_1` did no better is a first
# sign that this network is not like the toy.

# %%
winner = recorded("colored-mnist-search").query("chosen and method == 'FRR-L'")
assert '"norm": "l1", "strength": 0.001,' in winner["settings"].item()

rows, paper = recorded("colored-mnist"), published("colored-mnist").set_index("method")
show(
    plot_accuracies(rows, published=paper.to_dict("index")),
    alt="Recorded accuracies for seven methods. Out of distribution, ERM, FRR-L and its "
    "control lie near 60%, FRR-FLFT and its control near 70%, and the ceiling near 96%. "
    "The standardised variant's seeds scatter from below 50% to 89%.",
)

# %% [markdown]
# **Recorded** on 20 seeds, with crosses for what was **published**. Compare each method with the control above
# it, and mind the different scales of the two panels. Here is the paper's Table 2 beside our means.
# "Output r" is the mean correlation of that kind of feature with the logit, over the seeds that
# have any.

# %%
means = rows.groupby("method")[paper.columns].mean().loc[paper.index]
table = pd.concat({"Published": paper, "Recorded": means}).rename_axis([None, None])
table[["id_accuracy", "ood_accuracy"]] *= 100
table.columns = pd.MultiIndex.from_tuples(
    [(kind, factor) for kind in ("features", "output r") for factor in ("colour", "shape")]
    + [("accuracy (%)", "ID"), ("accuracy (%)", "OOD")]
)
digits = dict(zip(table.columns, [1, 1, 2, 2, 1, 1], strict=True))
table.round(digits).astype(object).fillna("–")

# %% [markdown]
# ERM's accuracies match the paper's closely. FRR-L's mean gain is smaller, and with no shape
# feature, half of the correlations cannot even be measured. To judge a gain, we subtract seed by
# seed, since a method and its control share a backbone, and give the mean with its 95% confidence
# interval in brackets. If the interval includes zero, the gain may be no more than the luck of the
# seeds.


# %%
def gain(rows, method, over, **where):
    """Points of OOD accuracy, for each seed."""
    treated = by_seed(rows, "ood_accuracy", method=method, **where)
    return 100 * (treated - by_seed(rows, "ood_accuracy", method=over, **where))


gains = {
    (method, over): gain(rows, method, over)
    for method, over in [
        ("FRR-L", "ERM"),
        ("FRR-L", "FRR-L control"),
        ("FRR-L standardised (ours)", "FRR-L control"),
        ("FRR-FLFT", "ERM"),
        ("FRR-FLFT", "FRR-FLFT control"),
    ]
}
for (method, over), points in gains.items():
    print(f"{method + ' over ' + over:45} {Interval.of(points):+.1f}")

assert [round(points.mean(), 1) for points in gains.values()] == [0.8, 0.5, 3.9, 10.4, 0.9]
assert [Interval.of(points).low > 0 for points in gains.values()] == [0, 0, 0, 1, 0]
assert round(100 * paper["ood_accuracy"].diff()["FRR-L"], 1) == 5.8
assert round(Interval.of(gains["FRR-L", "ERM"]).high, 1) == 2.1

# %% [markdown]
# **Recorded.** The whole algorithm beats ERM by 10.4 percentage points, which would make a fine
# headline. But running the last stage *without* the penalty gets all but 0.9 of them, and that may
# be chance. FRR-L gains 0.8 points on ERM. Its interval holds zero and stops at 2.1, far short of
# the published 5.8. Our own variant has the largest mean gain on its control, and by far the widest
# interval.
#
# ## Why does FRR-L fall short here?
#
# In chapter 3 one feature was pure shape. A head that ignored it could not rebuild it, and paid for
# that. But suppose that every feature is nearly the same blend. Then a logit that follows the blend
# rebuilds them all, and the penalty has little to complain about. Shape survives only in small
# *differences* between features. The ceiling can amplify those (exercise 2), while FRR has no
# reason to.
#
# If that is right, FRR-L needs some feature that is largely shape. The paper's network had four.
# Perhaps another set-up has them, so we tried six: longer training, thick black-and-white digits,
# features that are averaged over the image (*pooling*), plain SGD in place of Adam, those three
# together, and the MLP. In each, FRR-L and its control had a search of their own.

# %%
others = {}
for name in variants.query("method == 'FRR-L'")["variant"].unique():
    own = trained[trained["variant"] == name]
    others[name] = {
        "colour features": own["colour_features"].mean(),
        "best r with shape": own["shape_best_correlation"].mean(),
        "ERM, OOD (%)": 100 * own["ood_accuracy"].mean(),
        "FRR-L over control": Interval.of(gain(variants, "FRR-L", "FRR-L control", variant=name)),
    }
others = pd.DataFrame.from_dict(others, orient="index")
leads = others["FRR-L over control"]

assert [name for name, lead in leads.items() if lead.low > 0] == ["1,360 steps", "MLP"]
assert [round(leads[name].mean, 1) for name in ("1,360 steps", "MLP")] == [2.2, 2.2]
assert max(lead.high for lead in leads) < 3.6 and round(others["colour features"].max()) == 22
assert not trained[trained["variant"].isin(others.index)]["shape_features"].any()
shown = others.assign(**{leads.name: [f"{lead:+.1f}" for lead in leads]})
shown.round({"colour features": 1, "best r with shape": 2, "ERM, OOD (%)": 1})

# %% [markdown]
# **Recorded**, 20 seeds each. No set-up has a shape feature, and none has the paper's gain. But in
# two, FRR-L does beat its control, by 2.2 points. Pooling comes closest to the paper's 26 colour
# features; its features hold almost no shape, and FRR-L does nothing. Longer training puts the most
# shape into a feature, and FRR-L helps. That fits our explanation, but the MLP doesn't: it gains as
# much with no more shape than the thick digits, which gain nothing. An explanation deserves an
# experiment of its own.
#
# So we perform a **transplant**. A donor network, trained without the shortcut, lends its four
# purest shape features, which we scale to the typical spread of ERM's 32 and append to them. New
# heads then train on the usual red ones and green fives, with the penalty (`linf_1`,
# $\lambda = 0.1$) and without it. We show all three learning rates that the study ran.

# %%
transplant = recorded("colored-mnist-transplant")
outcome = (100 * transplant.pivot_table("ood_accuracy", "lr", "method")).round(1)
rates = outcome.index
paired = [Interval.of(gain(transplant, "FRR-L", "FRR-L control", lr=lr)) for lr in rates]

assert [round(interval.mean) for interval in paired] == [9, 10, 8]
assert [interval.low > 0 for interval in paired] == [False, True, False]
assert outcome["FRR-L control"].round().between(68, 70).all()
outcome.assign(gain=[f"{interval:+.1f}" for interval in paired]).rename_axis(columns=None)

# %% [markdown]
# **Recorded** on five seeds, as OOD accuracy in per cent. The control reaches only 68 to 70%, although good shape
# features are now on offer: they are outvoted, as chapter 2 would predict. FRR-L adds 8 to 10
# points at every rate. That supports the explanation without settling it. Only one of the three
# intervals excludes zero, they share their five seeds, and the penalty's settings differ from the
# main experiment's. Nor is the transplant a method, since the donor saw data that we should not
# have.
#
# ## The verdicts
#
# frrkit turns each of the paper's claims about this experiment into a rule, C1 to C5, and applies
# it to the recorded results.

# %%
judged = verdicts(["C1", "C2", "C3", "C4", "C5"])
assert judged.query("verdict == 'holds'")["id"].tolist() == ["C1", "C3"]
assert judged.query("verdict == 'inconclusive'")["id"].tolist() == ["C2", "C4", "C5"]
Markdown(bullets(judged))

# %% [markdown]
# **Recorded.** "Inconclusive" does not mean that we learned nothing. C2 and C4 count any change in
# the right direction, however small, and a change near zero can take very many seeds to settle. So
# read their intervals. The shortcut adds at most 3.4 points to a share of 95, and the correlations
# move by about 0.01 at most, where the paper's move by 0.10 and 0.04. Wider margins would turn both into
# "contradicted", but a rule that is chosen after the answer is worthless. The paper also gives few
# details of its network, so ours may differ from it in a way that matters.
#
# ## Summary
#
# - Training does fill the last layer with near-copies. Here about two dozen live features amount to
#   fewer than two independent ones, and early on they are copies of colour.
# - A network without the shortcut has as many copies. So copies do not prove a shortcut.
# - Measure where the factors vary independently. Counts swing with the threshold, the training time
#   and BatchNorm; groups and effective rank are steadier, and need no factors.
# - On our main network, neither FRR stage clearly beats its control. In two of six other set-ups
#   FRR-L gains two points, and it gains more when we plant shape features for it to promote.
#
# [Chapter 5](05_learned_but_unused.ipynb) moves to a problem where the neglected features are sure
# to be there, and we know exactly which they are.
#
# ## Exercises
#
# **1. The quarter circle.** Colour $x_1$ and shape $x_2$ are uncorrelated. Show that any feature's
# correlations with them obey $r_1^2 + r_2^2 \le 1$. How much can a colour feature correlate with
# shape?
#
# <details>
# <summary>Show the reasoning</summary>
#
# Standardise the feature $f_j$ and both factors. The variance of $f_j - r_1 x_1 - r_2 x_2$ is
# $1 - r_1^2 - r_2^2$, and a variance cannot be negative. So $r_1 \ge 0.9$ leaves at most
# $\sqrt{0.19} \approx 0.44$ for shape, and a feature that learns more shape than that must drop out
# of the colour count. If the factors correlate at $\rho$, as they slightly do in a finite sample,
# the bound is $1 + |\rho|$.
#
# </details>

# %% tags=["nbval-ignore-output", "hide-cell"]
rho = np.corrcoef(ood.factors["colour"], ood.factors["shape"])[0, 1]
largest = (report.factor_correlation**2).sum(axis=1).max()

assert largest <= 1 + abs(rho) + 1e-6
print(f"the largest sum of squares is {largest:.2f}")

# %% [markdown]
# **2. Shape without shape features.** Our networks have no shape feature, and yet the ceiling reads
# shape from them. Build two features that `diagnose` calls colour features and near-copies of each
# other, and from which a head can compute shape exactly.
#
# ```python
# def twins(colour, shape):
#     """Return features of shape (N, 2), and weights with features @ w == shape.
#     The two arrays are uncorrelated, and have variance 1."""
#     raise NotImplementedError
#
#
# check("4.2", twins)
# ```
#
# <details>
# <summary>Show the reasoning</summary>
#
# Take $f_1 = x_1 + \varepsilon x_2$ and $f_2 = x_1 - \varepsilon x_2$ for a small $\varepsilon$.
# Then $x_2 = (f_1 - f_2) / (2\varepsilon)$. The weights are large and opposed, just what a learner
# that likes short weight vectors avoids. A count looks at features one at a time, so it cannot tell
# you what they hold together.
#
# </details>


# %% tags=["hide-cell"]
def twins(colour, shape):
    features = np.column_stack([colour + 0.1 * shape, colour - 0.1 * shape])
    return features, np.array([5, -5])


check("4.2", twins)

pair, w = twins(colour, shape)
found = frrkit.diagnose(pair, {"colour": colour, "shape": shape}, head=w)

assert found.groups["size"].tolist() == [2]
found.factors[["features", "output_factor_correlation"]].round(2)

# %% [markdown]
# **3. Noisy copies.** Copies of a factor of variance 1 each carry their own noise, of variance
# $\sigma^2$. At which $\sigma$ do they stop being near-copies of each other? At which do they stop
# counting as that factor's features?
#
# <details>
# <summary>Show the reasoning</summary>
#
# Two copies correlate at $1/(1 + \sigma^2)$, which is 0.9 at $\sigma = 1/3$. A copy and the factor
# correlate at the square root of that, which is 0.9 at $\sigma \approx 0.48$. In between there are
# colour features and no groups. Our recorded networks show the reverse, groups and few colour
# features, so what their features add to colour is *shared*, and is not private noise.
#
# </details>

# %% tags=["hide-cell"]
noise = np.random.default_rng(1).normal(size=(2000, 10))
for sigma, expected in {0.25: (10, 10), 0.4: (10, 1), 0.6: (0, 1)}.items():
    found = frrkit.diagnose(colour[:, None] + sigma * noise, {"colour": colour})
    count, largest = found.factors["features"]["colour"], found.groups["size"][0]
    assert (count, largest) == expected
    print(f"σ = {sigma:<4}: {count:2} colour features, largest group {largest}")

# %% [markdown]
# **4. A small research question: why is anything copied?** Train the same network on
# `experiment["Ceiling"].data`, whose colours mean nothing, and diagnose it. Why do its 32 features
# end up so alike? What would you now say to a colleague who finds blocks in their own network's
# features?
#
# <details>
# <summary>Show the reasoning</summary>
#
# The rank is low again, and now the copies follow shape. With one logit, the gradient that reaches
# each feature is the same signal, $p - y$, times that feature's weight, so all are pushed to
# compute much the same thing. The network copies whatever it uses. Blocks alone are therefore no
# evidence of a shortcut: your colleague must find out what the blocks respond to. To go further,
# try ten classes, or a wider layer.
#
# </details>

# %% tags=["nbval-ignore-output", "hide-cell"]
unbiased = experiment["ERM"].replace(data=experiment["Ceiling"].data)
other = diagnose_model(frrkit.run(unbiased, device=chapter.device).model(), ood)
tally = other.counts([0.8]).iloc[0].to_dict()

print(f"effective rank {other.effective_rank:.1f}; features at the threshold 0.8: {tally}")
if chapter.is_default:
    assert other.effective_rank < 4 and tally["shape"] > tally["colour"] + 5

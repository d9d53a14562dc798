# %% [markdown]
# # 10. FRR on PACS
#
# **Does it help on real images, alone and with weight averaging?**
#
# On digits glued to pictures, FRR's last stage worked. But we had built that problem to order, with a
# tower for the shortcut and a tower for the rest. Now we try it where nobody has separated the two,
# under the rules of [chapter 9](09_domainbed.ipynb).
#
# By the end you will be able to:
#
# - run FRR's three stages on a pretrained network, beside a control;
# - average a run's weights, in the two ways that the paper competes with;
# - work out how many trials a study needs, before you run it;
# - read a result that is not a win, and say what it does and does not rule out.
#
# The chapter runs in about two minutes on a laptop, once the images and the network's weights have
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
from scipy import stats

import frrkit
from frrkit.claims import published, recorded, verdicts
from frrkit.claims.domainbed import accuracy_by_trial
from frrkit.data import Dataset, Examples
from frrkit.exercises import check
from frrkit.experiments import domainbed
from frrkit.experiments.domainbed.protocol.hparams import draw_hparams, head_space
from frrkit.models import LinearModel, extract_features
from frrkit.notebook.domains import (
    as_printed,
    plot_gain_by_strength,
    plot_valley,
    scores_by_domain,
)
from frrkit.notebook.scorecard import bullets, plot_effects
from frrkit.reporting import show
from frrkit.reporting.intervals import Interval, mean_and_spread
from frrkit.training import SMA, SWAD

# %% [markdown]
# ## What the paper found
#
# Recall the three stages. Ordinary training (ERM) comes first. **FRR-L** then trains a new head with
# FRR on the frozen features, and **FRR-FLFT** tunes the features under that head, frozen in its turn.
# In Table 1 of [the paper](bibliography.md), "+FRR-L" adds the second stage to a method, and "+FRR"
# adds both. SMA and SWAD are two ways of averaging a network's weights, which come later in this chapter, and the [related work](related_work.md) has the rest.

# %%
figures = published("domainbed")
as_printed(figures, "FRR Table 1")

# %% tags=["remove-cell"]
table = figures.query("source == 'FRR Table 1'").pivot(index="method", columns="dataset")
table = table["accuracy"]
lead = (table.loc["ERM+FRR"] - table.loc["ERM"]).round(1)
assert lead[["Avg", "TerraIncognita", "PACS"]].tolist() == [3.5, 8.0, 2.0]
assert 0.4 < lead["TerraIncognita"] / lead.drop("Avg").sum() < 0.5
assert round(table["PACS"]["ERM+FRR-L"] - table["PACS"]["ERM"], 1) == 0.2
assert round(table.loc["SWAD+FRR"].drop("Avg").mean(), 1) == 67.8

# %% [markdown]
# **Published**: per cent, with a ResNet-50 and training-domain validation. FRR leads ERM by 3.5 points
# on average, though nearly half of that comes from TerraIncognita. On PACS, the one data set that we
# can afford, FRR-L adds 0.2 and the whole recipe 2.0, or 1.1 on top of SWAD. Those are the effects that we are looking for.
#
# One row is missing. FRR trains for 8,000 steps more than ERM, with a search of its own, and nothing
# says what those steps would have done *without* the penalty. So we give each stage a **control**: the
# same start, steps and batches, with $\lambda = 0$ and a learning rate that is tuned for it.
#
# ## Three stages on real images
#
# To fit a laptop, we take a pretrained ResNet-18, shrink the images, and train only the last of its
# four blocks of layers. We hold out the sketches, and run FRR and its control on three seeds. A seed decides
# the split of the images and the order of the batches. In the table, as in the paper's, "FRR" is the network after FRR-FLFT.

# %% tags=["nbval-ignore-output"]
where = {"scale": chapter.scale, "device": chapter.device}
seeds = range(chapter.seed, chapter.seed + 3)
runs = [
    domainbed.train("PACS", method, "sketch", seed=seed, **where)
    for seed in seeds
    for method in ("FRR", "FRR-control")
]
live = pd.concat([run.to_frame() for run in runs]).drop_duplicates(["method", "seed"])

sketches = 100 * live.pivot_table("test_accuracy", "method", "seed", sort=False)
sketches.loc["FRR less its control"] = sketches.loc["FRR"] - sketches.loc["FRR-control"]
sketches.round(1).rename(columns="seed {}".format).rename_axis(index=None, columns=None)

# %% tags=["remove-cell"]
as_measured = chapter.is_default and not live["stand_in"].any()
if as_measured:
    assert (live["val_accuracy"] > live["test_accuracy"] + 0.05).all()
    assert live["test_accuracy"].min() > 0.2
    by_penalty = sketches.loc["FRR less its control"].abs()
    assert by_penalty.max() < 6 and np.ptp(sketches.loc["ERM"]) > max(10, 2 * by_penalty.mean())

# %% [markdown]
# **Just run**: per cent of the sketches, in a column for each seed. The first three rows are the three stages, and the next two repeat
# the second and the third with $\lambda = 0$. (Offline, generated pictures and an untrained network stand in for the real ones.)
#
# Read along ERM's row first. A change of seed moves its score by more than ten points. Then read the last row: within one seed, the
# penalty moves the score by a few points at most. **Luck is much larger than the effect that we are looking for.** FRR on one seed and its control on
# another could tell any story at all. So we will always compare them within a seed, where they share their start and their batches. Even so, three short
# runs on one domain can't settle a gain of two points. That will take a larger study.
#
# ## The other contender: averaging the weights
#
# The strongest rivals in the table change neither the loss nor the data. Late in training, the
# weights jitter about in a *basin*, a wide region in which the loss is low, because every batch pulls them
# another way. Their *mean* lies nearer the middle of the basin. There a small shift of the basin, such as a
# new domain brings, should do less harm.
#
# **SMA** (the *simple moving average* of [Arpit et al., 2022](https://arxiv.org/abs/2110.10832))
# takes the mean of all the weights $\theta_t$ from some starting step $s$ to the last, $n$:
#
# $$\bar\theta = \frac{\theta_s + \theta_{s+1} + \dots + \theta_n}{n - s + 1} .$$
#
# A linear head trains fast enough to check that by hand. We set one up on the features of the ERM
# network above, from the first seed.

# %% tags=["nbval-ignore-output"]
erm = runs[0].parent.parent.run
model, cpu = erm.model(), torch.device("cpu")
splits = {
    name: Examples(extract_features(model, part.inputs(cpu)), part.y, part.factors)
    for name, part in erm.stage.data.splits.items()
    if name in ("train", "val", "test_in")
}
data = Dataset("ERM's features", splits)
linear = LinearModel(model.head.in_features, 7)
head = frrkit.Stage(start=linear, data=data, steps=8, batch_size=16, lr=0.005)

# %% [markdown]
# Stop its training after 5, 6, 7 and 8 steps, and take the mean. That is what the library's SMA gives
# in one run.


# %% tags=["nbval-ignore-output"]
def weights(**changes):
    return frrkit.run(head.replace(**changes), device=chapter.device).model().head.weight


by_hand = sum(weights(steps=step) for step in (5, 6, 7, 8)) / 4
assert torch.allclose(weights(averaging=SMA(start=5)), by_hand, atol=1e-6)

# %% [markdown]
# **SWAD** (the *dense stochastic weight averaging* of
# [Cha et al., 2021](https://arxiv.org/abs/2102.08604)) chooses the stretch by the validation loss.
# It starts about where that loss first stops falling, and ends when the loss has stayed 30% above
# that level for six checkpoints, a sign of overfitting.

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

# %% tags=["remove-cell"]
if as_measured:
    assert np.ptp(inside["test_in_accuracy"]) > 3
    assert abs(100 * swad.accuracy("val") - inside["val_accuracy"].mean()) < 4

# %% [markdown]
# **Just run.** Each dot in the figure is a checkpoint, and the shaded band is the stretch that
# SWAD averaged. The table gives accuracy in per cent. Among the checkpoints in the band, the score
# on the sketches ranges over several points. The averaged weights spare us that lottery. On this
# small head that is all they do: they score about what the typical checkpoint does.
#
# ## The recorded study
#
# The runs above were a rehearsal. The recorded study is a small copy of the paper's. It trains the *whole*
# of a pretrained ResNet-18, on images that are cropped, flipped and tinted at random (*augmented*), and holds out each of
# the four domains in turn. ERM, SMA and SWAD take the very same steps, and differ only in which weights they
# keep. FRR's stages start from ERM's weights, and those of SWAD+FRR from SWAD's.
#
# Suppose that such a study shows no gain from FRR. That could be FRR's fault, or the study's. To tell which,
# we name a **positive control** beforehand: an effect so well established that a sound study should show it.
# Ours is that SWAD beats ERM, as it does by 2.6 points on PACS in the paper's table.
#
# ### How many trials?
#
# A *trial* is one repetition of the whole study, with new splits of the images. Each gives one
# difference between SWAD and ERM, averaged over the four domains. From $n$ such differences we
# make a 95% confidence interval, and we say that the gain *shows* if the interval lies above zero.
# The chance of that is the study's **power**. It depends on the true gain $\Delta$ and on the
# standard deviation $\sigma$ of one trial's difference, through the ratio
#
# $$\frac{\Delta}{\sigma / \sqrt n} ,$$
#
# which is the gain in units of the noise of the mean. The function below turns that ratio into a
# chance. Neither $\Delta$ nor $\sigma$ is known in advance. We guessed 3 points and 1.75, from the
# paper and from a few preliminary runs. Those runs saw test domains and also chose our set-up, and
# whatever is picked for looking good tends to flatter.


# %%
def power(gain, deviation, n):
    needed = stats.t.ppf(0.975, n - 1)  # the measured ratio at which the interval clears zero
    return stats.nct.sf(needed, n - 1, gain / (deviation / np.sqrt(n)))  # the chance of reaching it


{f"{n} trials": f"{power(3, 1.75, n):.0%}" for n in (3, 4, 5, 6)}

# %% tags=["remove-cell"]
simulated = np.random.default_rng(0).normal(3, 1.75, size=(20_000, 5))
shows = stats.ttest_1samp(simulated, 0, axis=1).confidence_interval().low > 0
assert abs(shows.mean() - power(3, 1.75, 5)) < 0.01 and power(3, 1.75, 4) < 0.8 < power(3, 1.75, 5)

# %% [markdown]
# A power of 80% is the usual aim, so we fixed five trials, and then ran them.

# %%
results = recorded("pacs")
chosen = domainbed.select(results, "training-domain").query("trial_seed < 5")
scores = scores_by_domain(chosen, ["paintings", "cartoons", "photos", "sketches"])
scores.loc[["ERM", "SMA", "SWAD", "FRR-L", "FRR-L-control", "FRR", "FRR-control"]]

# %% [markdown]
# **Recorded**: per cent under training-domain validation. Each domain's column is the score when
# that domain is held out, and the last column is the score on the training domains' validation
# images. The average of the four domains has its standard deviation over the five trials. The
# scores are far below the paper's, because our network is small and our images are tiny. A better
# backbone, with more and larger images, is worth far more than any method in this chapter. With
# DINOv2-S, a newer pretrained network, on all the images at 154 pixels, ERM alone scores 90.5.

# %% tags=["remove-cell"]
assert round(accuracy_by_trial(recorded("pacs-dinov2"))["ERM"].mean(), 1) == 90.5

# %% [markdown]
# ### The positive control

# %%
trials = accuracy_by_trial(results)


def gain(method, rival):
    return Interval.of((trials[method] - trials[rival]).dropna())


differences = trials["SWAD"] - trials["ERM"]
print("SWAD less ERM, trial by trial:", differences[:5].round(1).tolist())
print(f"The mean, with its 95% interval: {Interval.of(differences[:5]):+.1f}")

# %% tags=["remove-cell"]
assert (differences[:5] > 0).sum() == 4 and round(differences[:5].std(), 1) == 2.2
assert f"{Interval.of(differences[:5]):+.1f}" == "+1.5 [-1.2, +4.3]"
assert round(power(1.5, 2.2, 5), 1) == 0.2 and power(1.5, 2.2, 18) < 0.8 < power(1.5, 2.2, 20)
assert trials[:5].std().idxmax() == "ERM"

# %% [markdown]
# **Recorded.** SWAD leads in four trials of the five, by 1.5 points on average. But the interval includes
# zero, as well as the paper's 2.6, so five trials do not show the gain. Our guesses were too hopeful. If the true
# gain is 1.5 and the deviation is the 2.2 that we measured, five trials have a power of only about 20%, and we need
# about twenty.
#
# It is tempting to add one trial at a time, and stop as soon as the interval clears zero. But each look is another
# chance for luck to pass as a gain. So we fixed the new number first, and ran fifteen more trials of ERM and SWAD. That is still a
# second look, so we check it in two further ways. One uses only the new trials, which had no part in the decision to go on.
# The other shares the 5% chance of error between the two looks, which takes a wider interval, of 97.5%.

# %%
wider = stats.ttest_1samp(differences, 0).confidence_interval(0.975)
print(f"All twenty trials, 95%:    {Interval.of(differences):+.1f}")
print(f"The fifteen new ones, 95%: {Interval.of(differences[5:]):+.1f}")
print(f"All twenty trials, 97.5%:  {differences.mean():+.1f} [{wider.low:+.1f}, {wider.high:+.1f}]")

# %% tags=["remove-cell"]
assert len(differences) == 20 and f"{gain('SWAD', 'ERM'):+.1f}" == "+1.8 [+1.0, +2.7]"
assert Interval.of(differences[5:]).low > 0 and wider.low > 0

# %% [markdown]
# **Recorded.** All three intervals lie above zero, so **the positive control has passed**. SWAD gains 1.8 points, and the paper's 2.6 is just within
# the interval. Our small set-up does show a known effect.
#
# Will FRR need twenty trials too? Against ERM, five trials give only a wide interval, since ERM's
# score varies more from trial to trial than any other row of the table. But a method and its
# control take the same batches from the same start, and share most of their luck. Their comparison
# can be much sharper, as we are about to see with the first five trials.
#
# ## FRR against its control
#
# Now for FRR. The figure puts each of our intervals beside the paper's figure. The paper has no controls, so
# beside a comparison with a control we put the gain that it credits to the penalty: its gain over ERM, or
# over SWAD.

# %%
paper = figures.query("source == 'FRR Table 1' and dataset == 'PACS'")
paper = paper.set_index("method")["accuracy"].rename(lambda name: name.removeprefix("ERM+"))
effects = {
    "SWAD over ERM": (gain("SWAD", "ERM"), paper["SWAD"] - paper["ERM"]),
    "FRR over ERM": (gain("FRR", "ERM"), paper["FRR"] - paper["ERM"]),
    "FRR over its control": (gain("FRR", "FRR-control"), paper["FRR"] - paper["ERM"]),
    "FRR-L over its control": (gain("FRR-L", "FRR-L-control"), paper["FRR-L"] - paper["ERM"]),
    "SWAD+FRR over its control": (
        gain("SWAD+FRR", "SWAD+FRR-control"),
        paper["SWAD+FRR"] - paper["SWAD"],
    ),
}
show(
    plot_effects(effects),
    alt="Five gains, each as our interval beside the published figure. FRR's gain over ERM is "
    "near the published one. Its gain over its control is a short interval round zero, well "
    "below the published figure.",
)

# %% tags=["remove-cell"]
assert [round(theirs, 1) for _, theirs in effects.values()] == [2.6, 2.0, 2.0, 0.2, 1.1]
assert f"{gain('FRR', 'ERM'):+.1f}" == "+2.7 [+0.0, +5.4]"
assert f"{gain('FRR-control', 'ERM'):+.1f}" == "+2.9 [+0.8, +5.0]"
assert f"{gain('FRR', 'FRR-control'):+.1f}" == "-0.2 [-0.9, +0.5]"
assert f"{gain('FRR-L', 'FRR-L-control'):+.1f}" == "-0.7 [-1.6, +0.2]"
assert f"{gain('SWAD+FRR', 'SWAD+FRR-control'):+.1f}" == "+0.2 [-0.6, +0.9]"
assert f"{gain('SWAD+FRR', 'SWAD'):+.1f}" == "+1.3 [+0.3, +2.4]"

# %% [markdown]
# **Recorded** (circles) and **Published** (diamonds). The first row is the positive control, with
# its twenty trials, and the others have five. In the second row, FRR leads ERM by 2.7
# points, with an interval that only just clears zero, where the paper reports 2.0. Had we stopped
# there, we would have called this a replication.
#
# But the control, with the same extra stages and no penalty at all, leads ERM by 2.9. So that gain needs no penalty. It may
# come from the new head, from the extra steps and their lower learning rate, or from a search that ERM never had. The third
# row compares FRR with its control, each at the learning rates that validation chose for it. **FRR gains −0.2 points, with
# an interval from −0.9 to +0.5**, which is well short of the paper's +2.0.
#
# The last two rows show no clear gain either. FRR-L is 0.7 behind its control, with an interval that
# ends at about the paper's 0.2. On top of SWAD the story of ERM repeats itself. SWAD+FRR leads SWAD by
# 1.3 points, where the paper has 1.1. But it leads its own control by only 0.2, with an interval from −0.6 to +0.9, which
# stops just short of the paper's figure.
#
# <details>
# <summary>Fine print: the set-up and the search</summary>
#
# We used 1,000 images of each domain, at 64 pixels, and batches of 8 from each. ERM takes 250 steps, and FRR-FLFT
# 100 more. FRR follows the paper's Algorithm 1, except that its head sees one augmented view of each image.
#
# FRR's rates, norm and $\lambda$ were chosen once, by validation in a separate trial, and each control had as
# many tries. For FRR-FLFT, validation chose the weaker of two strengths, and for its control a lower rate than FRR's.
# ERM, SMA and SWAD have DomainBed's defaults. The
# [manual](../docs/replication/domainbed.md#the-study) has the whole protocol.
#
# </details>
#
# ## Looking for a reason
#
# ### Too weak, or harmful
#
# The paper draws $\lambda$ from $10^{-6}$ to 1. Might there be a good value that our search overlooked? Chapter
# 9's search on frozen features can tell us for the head, since it drew from that whole range. Each of its
# draws has a twin, its control, with the same rate and the same batches. Here is what the penalty adds on the
# held-out domains, draw by draw, for each of the paper's three [norms](03_reconstruction.ipynb).

# %%
frozen = recorded("pacs-frozen").query("algorithm in ['FRR-L', 'FRR-L-control']")
draws = []
for draw, rows in frozen.groupby("hparams_seed"):
    for trial, score in accuracy_by_trial(rows).iterrows():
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
assert len(draws) == 24 and draws["gain"].max() < 1
assert draws.query("strength < 1e-3")["gain"].abs().max() < 0.1
assert draws.loc[draws["gain"].idxmin(), "norm"] == "l1" and draws["gain"].min() < -10

# %% [markdown]
# **Recorded**: 24 draws on a frozen ResNet-18. Each mark is a draw, averaged over the four domains,
# and a mark on the line at zero is level with its control. The vertical axis is linear within one
# point and logarithmic beyond. Below $10^{-3}$ the penalty does next to nothing. A strong one does
# harm, most of all with `l1`. In between, no draw gains a point. So on those frozen features,
# which are not the study's, a search has little to find.
#
# ### Is the disease there?
#
# FRR is meant for a shortcut that has been copied many times. Here the suspect is style, so we ask
# `frrkit.diagnose` how many of our ResNet-18's 512 features follow the domain, and how many the class,
# at three thresholds of correlation.

# %% tags=["nbval-ignore-output"]
val = splits["val"]
report = frrkit.diagnose(val.x, factors={"domain": val.factors["domain"], "class": val.y})
report.counts([0.9, 0.7, 0.5])

# %% tags=["remove-cell"]
if as_measured:
    assert report.counts([0.9])["domain"].item() == 0

# %% [markdown]
# **Just run.** Each row counts the features whose correlation reaches that threshold. After so
# short a run, none follows either the domain or the class closely. Here is the count after the
# longer training of the recorded study, with the *near-copies*: features that have a correlation
# of 0.9 or more with another.

# %%
measures = {
    "copied_0.9": "have a near-copy",
    "domain_0.5": "follow the domain (0.5)",
    "class_0.5": "follow the class (0.5)",
}
features = recorded("pacs-replication").groupby("method", sort=False)[list(measures)]
features.agg(mean_and_spread).rename(columns=measures).rename_axis(None)

# %% tags=["remove-cell"]
mean = features.mean()
assert mean["copied_0.9"].max() < 1 and 15 < mean["domain_0.5"]["ERM"] < 16
assert mean["class_0.5"]["ERM"] > 9 * mean["domain_0.5"]["ERM"]

# %% [markdown]
# **Recorded**: numbers of features in the study's networks, on held-out images of all four
# domains. The first row is the network before any training on PACS. In
# [chapter 4](04_replication.ipynb) most features had a near-copy. Here there is hardly one. After
# ERM only 15 or 16 features follow the domain even loosely, and over nine times as many follow the
# class.
#
# So by this test FRR-L has no copies to discount. Nor has FRR-FLFT an obvious teacher, as it had in
# [chapter 7](07_refining_the_features.ipynb), where one tower knew the answer while the other sat idle.
# That is a likely reason, and no proof. The count sees only
# linear ties between single features, and a shortcut need not be the domain.
#
# ## The verdicts
#
# Here are the paper's claims about this benchmark, and one question of our own. A claim of a gain
# *holds* if its whole interval lies above zero, and is *contradicted* if it lies below. Our own
# question asks whether more than half of the features have a near-copy. One claim is about the
# *decoder*, which rebuilds the features: the paper finds a plain linear one better than one that
# shares the head's weights, or a deeper one.

# %%
judged = verdicts(["D1", "D2", "D4", "D5", "D6"])
Markdown(bullets(judged))

# %% tags=["remove-cell"]
assert judged["verdict"].tolist() == [*["inconclusive"] * 4, "contradicted"]
assert set(judged["why"].dropna()) == {"noise"}
assert np.ptp(trials[["FRR-L", "FRR-L-shared", "FRR-L-deeper"]].mean()) < 1

decoders = figures.query("source == 'FRR Table 5'").pivot(index="method", columns="dataset")
decoders = decoders["accuracy"]
assert decoders["Avg"].tolist() == [65.3, 67.6, 67.6]
assert round(decoders.loc["ERM"].drop("Avg").mean(), 1) == 66.0
assert round(table.loc["ERM+FRR-L", decoders.columns.drop("Avg")].mean(), 1) == 69.3

# %% [markdown]
# **Recorded.** Be careful what you take from this. For each of the first three claims, the method
# must also beat its control, and our intervals allow both a small gain on the control and none.
# Nor can we tell the decoders apart. That is why four verdicts are *inconclusive*, with *noise* as
# the reason. But our intervals do speak against a gain of two points, in a set-up that shows
# SWAD's gain of about that size.
#
# We ran one data set of five, with a smaller network, a twentieth of the paper's steps of ERM, and a fiftieth of its
# fine-tuning. The paper's
# largest gains are on data that we never touched. We have not shown that its table is wrong, only that it
# lacks the control which would tell the penalty from the extra training.
# `make gpu-campaign OPTIONS=--pacs` runs the paper's protocol on PACS, with that control. It takes GPU-days, and we have
# only rehearsed it.
#
# <details>
# <summary>Fine print: the paper's decoders, and two slips</summary>
#
# **Published.** Over three data sets, the paper's Table 5 gives 67.6 to both the shared and the deeper
# decoder. It has no row for the free linear one, whose figures in Table 1 average 69.3.
#
# ERM's row in Table 5 averages 66.0, and not the printed 65.3. SWAD+FRR's row in Table 1 averages 67.8,
# and not 67.9.
#
# </details>
#
# ## Summary
#
# - Name a known effect before you run, and work out how many trials it needs. Ours, weight averaging's gain, measured less
#   than we guessed. Five trials did not show it, and twenty did.
# - FRR beats ERM by about as much as in the paper, but so does its control. Against that control, FRR gains −0.2 points, give or take 0.7.
# - On a head, a weak penalty does nothing, and a strong one does harm.
# - The features of a pretrained ResNet have hardly any near-copies for FRR to discount.
# - A control that shares the method's luck gives a tighter interval than the baseline does.
#
# FRR never asked which domain an image came from. [Chapter 11](11_invariance.ipynb) meets the
# methods that do, and compares them with FRR on PACS.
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
# <summary>Hint</summary>
#
# Write the sum of the first $t$ vectors in terms of the mean of the first $t - 1$.
#
# </details>
#
# <details>
# <summary>Show the answer</summary>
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
# **2. Averaging and a linear head's loss.** Show that the averaged head's cross-entropy, on
# any data, is at most the mean cross-entropy of the heads that went into it. Where does the proof
# break for a deep network?
#
# <details>
# <summary>Hint</summary>
#
# How do the logits depend on the head's weights, and what shape has the loss as a function of the logits?
#
# </details>
#
# <details>
# <summary>Show the answer</summary>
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
# paired differences between FRR-L and ERM, about how many trials would shrink the
# 95% interval to ±0.2?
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
# <summary>Hint</summary>
#
# What happens to the interval with four times as many trials?
#
# </details>
#
# <details>
# <summary>Show the answer</summary>
#
# With $n$ trials and a standard deviation $\sigma$, the half-width is about
# $1.96\, \sigma/\sqrt n$. With $\sigma = 1.95$ points, $n = (1.96 \cdot 1.95 / 0.2)^2$, which is
# about 360. With five trials we could never have confirmed that figure. The paper's larger runs are far
# less noisy.
#
# </details>


# %% tags=["hide-cell"]
def trials_needed(differences, half_width):
    return np.ceil((1.96 * np.std(differences, ddof=1) / half_width) ** 2)


check("10.3", trials_needed)

differences = (trials["FRR-L"] - trials["ERM"]).dropna().to_numpy()
print(f"About {trials_needed(differences, 0.2):.0f} trials.")

# %% tags=["remove-cell"]
assert round(differences.std(ddof=1), 2) == 1.95
assert 360 < trials_needed(differences, 0.2) < 370

# %% [markdown]
# **4. A small research question: does the refit travel?** On MNIST-CIFAR, FRR-FLFT needed a
# penalty strong enough to matter, and refitting its decoder made no clear difference. Try both here:
# `domainbed.train` takes `flft_refit` and `flft_lambda`. What would you need before you believed a
# gain?
#
# <details>
# <summary>Hint</summary>
#
# List what the recorded study did that a single run does not, and what the new settings would have
# to be chosen on.
#
# </details>
#
# <details>
# <summary>Show the answer</summary>
#
# The cell runs one seed and one domain, which decides nothing, and we have not recorded this
# variant. You would need all four domains, several trials, a strength chosen without the test
# domain, and a matched control. `domainbed.sweep` takes the same settings.
#
# </details>

# %% tags=["nbval-ignore-output", "hide-cell"]
domainbed.train(
    "PACS", "FRR", "sketch", flft_refit=True, flft_lambda=0.1, seed=chapter.seed, **where
)

# %% [markdown]
# # 6. Repairing the head
#
# **Can a new head use what the old one ignored?**
#
# [Chapter 5](05_learned_but_unused.ipynb) found that a network's picture features hold more than
# its head gets out of them. The probe that showed this, E5, had an unfair advantage: it trained on
# pairs with shuffled digits. Here we try to do the same with the ordinary pairs alone, using the
# penalty of [chapter 3](03_reconstruction.ipynb). It works much less well for us than it did in
# the paper, and finding out why will teach us more than a success would have.
#
# By the end you will be able to:
#
# - train a head with FRR, and judge it against a control that had the same chances;
# - measure beforehand how much it could gain;
# - tell a head that reads a feature better from one that only scores better.
#
# The chapter runs in about a minute on a laptop, and faster after chapter 5, whose network it
# reuses. It follows Appendix D of [the paper](bibliography.md).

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
from IPython.display import Markdown, display
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torch.nn.functional import cross_entropy

import frrkit
from frrkit.claims import published, recorded, verdicts
from frrkit.claims.records import Records
from frrkit.exercises import check
from frrkit.experiments.mnist_cifar import HeadBench, Tree
from frrkit.experiments.studies.condition import MARGIN
from frrkit.methods import Rescaling
from frrkit.reporting import explore, show
from frrkit.reporting.accuracy import plot_accuracies
from frrkit.reporting.campaign import describe_size, plot_curves
from frrkit.reporting.heads import accuracy_table, plot_headroom
from frrkit.reporting.paired import paired_differences
from frrkit.reporting.regimes import beside_paper
from frrkit.reporting.scorecard import bullets
from frrkit.reporting.style import new_figure

# %% [markdown]
# ## Three new heads
#
# We freeze the towers of E1, the ordinary network. From now on an example is just its 256 features
# $f$, the picture's 128 and then the digit's, and a head is a linear map $o = W^\top f + b$. The
# paper trains three new heads on the ordinary pairs.
#
# | Regime | Loss | The idea |
# |---|---|---|
# | E4 | cross-entropy | The control: perhaps any fresh start helps |
# | E7 | cross-entropy $+\ \lambda \lVert W^\top W - I \rVert_F$ | Make the ten weight vectors orthonormal, so that none is wasted |
# | E8 | cross-entropy $+\ \lambda \lVert f - T(o) \rVert$ | Make the logits remember the features |
#
# E8 is **FRR-L**, the second of [chapter 4](04_replication.ipynb)'s three stages. Its decoder $T$
# is a second linear map, from 10 logits back to 256 features, which trains along with the head. The
# hope is that logits which ignore the picture cannot rebuild its features, and are charged for it.
# E7 also asks for a head that loses little, but its *full-rank* penalty looks only at the weights
# ($\lVert \cdot \rVert_F$ is the root of the summed squares). It tests whether a penalty has to see
# the features.
#
# A `HeadBench` runs the towers once and keeps their features. Every head that it trains gets the
# same starting weights, batches and number of steps.

# %% tags=["nbval-ignore-output"]
bench = HeadBench(Tree(chapter.scale, chapter.seed), device=chapter.device)
as_measured = chapter.is_default and not bench.features.stand_in
train, val, test = (bench.features[split] for split in ("train", "val", "test"))

frr_l = frrkit.run(bench.stage("E8"), device=chapter.device)
head = frr_l.model().head.requires_grad_(False)
T = frr_l.method_state()["frr.decoder.weight"]

f, y = train.x[:256], train.y[:256]
o = head(f)
R = f - o @ T.T  # what the logits fail to remember
penalty = R.abs().amax(dim=1).mean()  # each example's worst feature: the norm "l1_inf"
print(f"cross-entropy {cross_entropy(o, y):.3f}, penalty {penalty:.3f}")

library = frrkit.FRR(n_features=f.shape[1], n_logits=10, norm="l1_inf")
library.decoder.weight.data = T
assert torch.isclose(penalty, library(f, o))

# %% [markdown]
# **Just run.** The digits have all but silenced the cross-entropy, while the penalty stays large:
# ten numbers cannot hold 256. So even with a small $\lambda$, the penalty has a say.
#
# Now the contest. Recall that **CIFAR-Avg** is the accuracy when the digit's features are replaced
# by their mean, and **CIFAR-Rand** the accuracy when the digits are shuffled.

# %% tags=["nbval-ignore-output"]
heads = {
    "E1": bench.base.model().head,
    "E4": bench.fit("E4"),
    "E7": bench.fit("E7"),
    "E8": head,
    "E5": bench.fit("E5", balanced=True),
}
live = pd.DataFrame([{"regime": k, **bench.measure(h, "test")} for k, h in heads.items()])
accuracy_table(live, "regime")

# %%
if as_measured:
    score = live.set_index("regime")["cifar_avg"]
    assert abs(score["E8"] - score["E4"]) < 0.04 and score["E5"] > score["E8"]

# %% [markdown]
# **Just run.** With the real data, E8 lands near its control and short of E5. (The offline stand-in
# will give other numbers.)
#
# One seed cannot settle a difference so small, so here are five, at `standard` scale, on a JPEG
# copy of CIFAR-10. E4, E7 and E8 each had 24 trials of their settings on a separate seed. The
# winner was the trial with the best CIFAR-Avg on validation data, and it was then frozen. For E7
# that was the weakest penalty on offer.

# %%
rows = recorded("mnist-cifar-rivals").query("method in ['E1', 'E4', 'E7', 'E8', 'E5']")
paper = published("mnist-cifar").set_index("regime")["cifar_avg"]
printed = {name: {"cifar_avg": value / 100} for name, value in paper.items()}
show(
    plot_accuracies(rows, measures=["cifar_avg"], published=printed),
    alt="CIFAR-Avg of five regimes. Our E4, E7 and E8 lie together at 51 to 52%, and E5 "
    "at 56%. The paper's E4 and E7 are near 53%, its E8 at 59% and its E5 at 65%.",
)

# %%
gains = paired_differences(rows, "method", "E4", "cifar_avg")
assert 0 < gains["mean"]["E8"] < 1 and gains["low"]["E8"] < 0 < gains["high"]["E8"] < 2
assert 4 < gains["mean"]["E5"] < 5.5 and abs(gains["mean"]["E7"]) < 0.5
assert round(paper["E8"] - paper["E4"], 1) == 6.4
assert round(paper["E5"] - paper["E4"], 1) == 12.4
assert -gains["mean"]["E1"] > gains["mean"]["E8"]
gains.round(1)

# %% [markdown]
# **Recorded** (dots and table) and **Published** (crosses). The table gives each regime's gain on
# E4 in points, with a 95% interval of differences paired by seed. In the paper FRR-L gains 6.4
# points, of the 12.4 that E5 shows to be there. For us less than half as much is there, and FRR-L
# gains under one point, with an interval that includes zero.
#
# Notice how much the control matters. Had we compared E8 with E1, we would have reported a gain
# more than twice as large, most of it earned by a fresh start and a tuned learning rate. Here are
# the recorded verdicts on the paper's two claims. A gain has to exceed one point to count. Since
# the search all but switched E7's penalty off, *E7-enforced* has one a thousand times as strong.

# %%
judged = verdicts(["M4", "M5"])
assert judged["verdict"].tolist() == ["holds", "inconclusive"] and judged["why"][1] == "ceiling"
Markdown(bullets(judged))

# %% [markdown]
# M5 has not been tested. E5 trains on shuffled digits, so it is about the most that any head can
# read from these towers, and it is only 4.6 points above the control. A gain of 6.4 has no room to
# appear. We call that a **ceiling**, and more seeds would not lift it. Larger towers might.
#
# ## Is our network too small?
#
# The paper's towers are ResNet-18s trained for 500 epochs. Ours have two or three convolutions and
# train for four epochs. Perhaps better towers would leave more for a head to find. We cannot afford
# the paper's, but we can take a step towards them: twice the convolutions, trained twice as long,
# with E4 and E8 tuned afresh on each seed's validation data, six trials each.

# %%
deep = recorded("mnist-cifar-deep")
by_seed = 100 * deep.pivot(index="seed", columns="regime", values="cifar_avg")
by_seed = by_seed[["E1", "E4", "E8", "E5"]]

assert ((by_seed["E8"] - by_seed["E4"]).abs() < 1).all()
assert (by_seed["E5"] - by_seed["E4"]).mean() < gains["mean"]["E5"]
deeper, usual = deep.query("regime == 'E1'"), rows.query("method == 'E1'")
assert deeper["mnist_avg"].min() > usual["mnist_avg"].max()
by_seed.round(1)

# %% [markdown]
# **Recorded**, CIFAR-Avg in per cent, for two seeds only. FRR-L is within a point of its control
# again, and the room between E4 and E5 has not grown. What did improve is the *digit* tower, whose
# score the table leaves out. That fits chapter 5's account: the picture tower learns only while the
# digit still makes mistakes, so more capacity and more time do little for it. A modest step does
# not close the gap to the paper.
#
# Would the paper's own ResNets? [`make gpu-campaign`](../docs/mnist-cifar.md#the-gpu-campaign) asks
# that of a GPU, and the next cell shows its answer once one has been recorded.

# %%
if "mnist-cifar-resnets" in Records():
    resnets = Records().load("mnist-cifar-resnets")
    display(Markdown(describe_size(resnets.provenance)))
    display(beside_paper(resnets.rows, published("mnist-cifar"), resnets.rows["regime"].unique()))
else:
    print("The ResNets have not been run yet.")
if "mnist-cifar-resnets-curves" in Records():
    curves = plot_curves(recorded("mnist-cifar-resnets-curves"))
    display(show(curves, alt="Near-copies, spread and FRR-L's gain, as E1 trains."))

# %% [markdown]
# ## Give it the disease that it cures
#
# FRR was designed against *copies*, and chapter 5 found hardly any in these towers. So let us put
# some in. We give the head each digit feature four times over, as in [chapter 2](02_margins.ipynb),
# and train both heads again. A `Rescaling` is any linear change of the features; the bench folds it
# back into the head, so that we can measure as before.

# %% tags=["nbval-ignore-output"]
picture, digit = torch.eye(train.x.shape[1]).chunk(2, dim=1)
four_copies = Rescaling(torch.cat([picture, digit, digit, digit, digit], dim=1))

copied = {name: bench.fit(name, four_copies).requires_grad_(False) for name in ("E4", "E8")}
live = pd.DataFrame([{"regime": k, **bench.measure(h, "test")} for k, h in copied.items()])
accuracy_table(live, "regime")

# %%
cases = recorded("mnist-cifar-condition")
means = 100 * cases.groupby(["case", "regime"])["cifar_avg"].mean()
with_copies = means["digit copied 4 times"]

assert 4 < means["as trained"]["E4"] - with_copies["E4"] < 5.5
assert round(with_copies["E8"] - with_copies["E4"]) == 4
if as_measured:
    assert live["cifar_avg"][1] > live["cifar_avg"][0]
means.unstack().loc[["as trained", "digit copied 4 times"]].round(1)

# %% [markdown]
# The first table was **Just run**, with the settings that were tuned without copies. The second is
# CIFAR-Avg as **Recorded**, with both heads tuned again: over three seeds the copies cost the
# control nearly five points, and FRR-L wins four of them back. So it can help. Could we have known
# in advance when?
#
# ## A prediction
#
# Here is a guess. A linear decoder does best when the logits carry the directions in which the
# features vary most, and those are largely the directions between the class means. So FRR might
# pull the head towards a very simple classifier: *pick the class whose mean is nearest*. If so, it
# should read the picture no better than that classifier does. We therefore give that classifier the
# picture's features alone, and define
#
# $$\text{headroom} = \text{accuracy of the nearest mean} - \text{the control's CIFAR-Avg}.$$
#
# This needs no FRR and no shuffled training data, only labels and a list of the features that you
# suspect are neglected.

# %% tags=["nbval-ignore-output"]
f_pic = val.x @ picture
class_means = torch.stack([f_pic[val.y == k].mean(dim=0) for k in range(10)])
nearest = torch.cdist(f_pic, class_means).argmin(dim=1)
by_hand = (nearest == val.y).double().mean().item()

parts = {"picture": range(f_pic.shape[1])}
report = frrkit.diagnose(val.x, head=copied["E4"], labels=val.y, parts=parts)
found = report.parts.loc["picture"]

# The library leaves each example out of its own class's mean, so it is a little stricter.
assert by_hand - found["class_mean_accuracy"] > -0.001
if as_measured:
    assert by_hand - found["class_mean_accuracy"] < 0.03
assert abs(found["head_accuracy"] - bench.measure(copied["E4"])["cifar_avg"]) < 0.001
report.parts.round(3)

# %% [markdown]
# **Just run**, as fractions, for the control that was trained with copies. A guess becomes useful
# when it can be wrong, so we fixed two predictions before running the test below.
#
# 1. **A ceiling on the gain.** FRR-L never gains more than the headroom, give or take one point.
# 2. **A forecast.** It gains more than a point exactly when the headroom is more than a point.
#
# The test has twenty contests. Eighteen come from three seeds of six cases: the features as
# trained, the digit's copied, either tower three times as loud, and either tower cut to a quarter
# of its features. The two deeper networks are the rest. In each, E4 and E8 had equally many trials.

# %%
both = pd.concat([cases, deep.assign(case="deeper towers")]).set_index(["case", "seed"])
control, treated = both.query("regime == 'E4'"), both.query("regime == 'E8'")
gain = treated["cifar_avg"] - control["cifar_avg"]
contests = 100 * pd.DataFrame({"headroom": control["headroom"], "gain": gain})
show(
    plot_headroom(contests.reset_index(), MARGIN),
    alt="FRR-L's gain against the headroom in twenty contests. All lie below the "
    "diagonal ceiling. Copied digits have a headroom of 5 to 7 and gain 4. Loud digits "
    "have a headroom of 4 to 5, and gain nothing or lose nearly 3.",
)

# %%
promised, helped = contests["headroom"] > MARGIN, contests["gain"] > MARGIN
outcomes = pd.crosstab(promised.rename("headroom > 1"), helped.rename("gain > 1"))

assert (contests["gain"] < contests["headroom"].clip(lower=0) + MARGIN).all()
assert outcomes.to_numpy().tolist() == [[6, 0], [8, 6]]
outcomes

# %% [markdown]
# **Recorded.** The first prediction, the dashed line in the figure, held in all twenty contests.
# The forecast was right in only twelve, which is worse than always saying "no". But all its errors
# are of one kind. Where it saw no headroom, FRR-L never helped; where it saw some, FRR-L helped in
# six of fourteen. On this evidence headroom can rule FRR-L out, and cannot rule it in. (The
# contests share their towers, so they are weaker evidence than twenty independent ones.)
#
# The worst misses are the loud digits, and chapter 3 warned of them: the penalty serves the loudest
# feature. Copies and loudness both open several points of headroom, and FRR repairs only the first.
# (A weaker $\lambda$ than the two that we tried would do less harm, since $\lambda = 0$ is the
# control.)
#
# Headroom does account for our disappointing result. On the towers as trained, shallow or deep, a
# tuned control is already within about a point of the class means.
#
# ## What did it repair?
#
# A right prediction can have a wrong reason. If FRR-L pulled the head towards the class means, its
# weights should come to resemble them (`class_mean_cosine`). And if it restored the balance of
# chapter 3, the picture should get back the share of the squared weights that it had without copies
# (`cifar_share`). We recorded both, and here everything is a fraction. Leave the last column for
# later.

# %%
columns = ["cifar_avg", "class_mean_cosine", "cifar_share", "cifar_avg_no_offset"]
anatomy = cases.groupby(["case", "regime"])[columns].mean()
plain, repaired = anatomy.loc["as trained"], anatomy.loc["digit copied 4 times"]

assert contests["headroom"][["as trained", "deeper towers"]].max() < 1.3
assert repaired["class_mean_cosine"]["E8"] < repaired["class_mean_cosine"]["E4"]
assert repaired["cifar_share"]["E8"] < 0.65 * plain["cifar_share"]["E4"]
control_without_offset = repaired["cifar_avg_no_offset"]["E4"]
assert control_without_offset > repaired["cifar_avg_no_offset"]["E8"]
assert control_without_offset > repaired["cifar_avg"]["E8"]
anatomy.loc[["as trained", "digit copied 4 times"]].round(3)

# %% [markdown]
# **Recorded.** Neither happened. The cosine between the weights and the class means *falls* under
# FRR-L, so the reasoning behind our guess was wrong, and the limit that headroom sets is only an
# observed regularity. The picture's share of the squared weights hardly recovers. Where do the four
# points come from?
#
# Write out the logits that CIFAR-Avg looks at, with bars for means over the examples:
#
# $$W_\text{pic}^\top f_\text{pic} + W_\text{dig}^\top \bar f_\text{dig} + b
# \;=\; \underbrace{W_\text{pic}^\top (f_\text{pic} - \bar f_\text{pic})}_{\text{the picture's vote}}
# \;+\; \underbrace{\bar o}_{\text{the offset}} .$$
#
# The **offset** is the mean logit of each class, a standing prejudice that has nothing to do with
# the picture at hand. In training it does no harm, since the digit's vote dwarfs it. With the digit
# silenced it competes with the picture's vote, and the quieter that vote, the more often the
# prejudice wins. Removing it takes one subtraction and no labels. Drag the slider to do so, for the
# control that was trained with copies.

# %% tags=["nbval-ignore-output"]
offset = copied["E4"](test.x).mean(dim=0)
vote = (test.x - test.x.mean(dim=0)) @ picture @ (copied["E4"].weight @ picture).T

removed = [0, 0.2, 0.4, 0.6, 0.8, 1]
answers = {share: (vote + (1 - share) * offset).argmax(dim=1) for share in removed}
curve = [100 * (answer == test.y).double().mean().item() for answer in answers.values()]
counts = {s: 100 * np.bincount(a, minlength=10) / len(a) for s, a in answers.items()}


def draw(share):
    figure, (bars, line) = new_figure(7.5, 3.0, columns=2)
    bars.bar(range(10), counts[share])
    bars.axhline(10, color="black", linestyle=":")
    bars.set(xticks=range(10), xlabel="class", ylabel="share of the answers (%)")
    bars.set_ylim(0, 1.1 * max(map(max, counts.values())))
    line.plot(removed, curve, "o-", label="the control")
    line.axhline(100 * live["cifar_avg"][1], color="black", linestyle="--", label="FRR-L")
    line.axvline(share, color="grey", linewidth=6, alpha=0.3)
    line.set(xlabel="share of the offset removed", ylabel="CIFAR-Avg (%)")
    line.legend(frameon=False, loc="lower right")
    return figure


explore(
    draw,
    removed,
    label="Share of the offset removed",
    alt="Left, how often the control answers each class: very uneven at first, and "
    "more even as the offset is removed. Right, its CIFAR-Avg climbs past FRR-L's.",
)

# %%
assert abs(curve[0] - 100 * live["cifar_avg"][0]) < 0.1
described = bench.describe(copied["E4"], "test")
assert abs(curve[-1] - 100 * described["cifar_avg_no_offset"]) < 0.1
if as_measured:
    assert curve[-1] > curve[0] + 1 and counts[1].std() < counts[0].std()

# %% [markdown]
# **Just run.** Each class is a tenth of the data, yet the control has favourites. As the offset
# goes, its answers even out and its score climbs, though not one weight has changed.
#
# Now look back at the last column of the recorded table, which is CIFAR-Avg without the offset.
# There the control beats FRR-L. So in the case where FRR-L helps us most, **its whole gain lies in
# the offset**. It does not read the picture any better. We cannot say whether the same is true of
# the paper's 6.4 points, but it is the first thing that we would check.
#
# ## Summary
#
# - On our towers, FRR-L beats an equally tuned control by less than a point, where the paper finds
#   6.4. But these towers leave no room for such a gain, so the claim is untested. Deeper ones left no
#   more, and a full-rank penalty does not help.
# - When the digit's features really are copied, FRR-L gains four points. When they are loud, it
#   gains nothing or does harm.
# - It never gained much more than the headroom that `frrkit.diagnose` reports. No headroom is a
#   reason not to try; some headroom is no promise.
# - CIFAR-Avg mixes how well the picture is read with a constant offset. FRR-L improved the offset.
#
# A head can only rearrange what the towers give it. In [chapter 7](07_refining_the_features.ipynb)
# the same penalty is allowed to change the towers, and there it earns its keep.
#
# ## Exercises
#
# **1. Blind to loudness.** Multiply the picture's weights $W_\text{pic}$ by any $c > 0$. Show that
# CIFAR-Avg without the offset does not change. What does that say about a method that gives the
# picture more weight?
#
# <details>
# <summary>Show the reasoning</summary>
#
# Without the offset the prediction is the largest entry of
# $c\, W_\text{pic}^\top (f_\text{pic} - \bar f_\text{pic})$, and a positive factor changes no
# ranking. So more weight can raise CIFAR-Avg only by drowning out the offset. To see whether the
# picture has gained influence, look at CIFAR-Rand.
#
# </details>

# %% tags=["hide-cell"]
for c in (0.25, 4, 1024):
    assert torch.equal((c * vote).argmax(dim=1), answers[1])

# %% [markdown]
# **2. A loophole in E7.** Construct a head whose full-rank penalty is exactly zero and which
# ignores the picture completely.
#
# ```python
# def loophole(m, k):
#     """Return such weights W, as a tensor of shape (m, k).
#     The first half of the m features are the picture's, and k ≤ m / 2."""
#     raise NotImplementedError
#
#
# check("6.2", loophole)
# ```
#
# <details>
# <summary>Show the reasoning</summary>
#
# The penalty asks for ten orthonormal vectors, and the digit's 128 features have room for many more
# than ten. The simplest choice gives each logit one digit feature of its own. For a head that also
# classifies, take the digit's part of a trained one and make its ten vectors orthonormal.
#
# </details>


# %% tags=["hide-cell"]
def loophole(m, k):
    W = torch.zeros(m, k)
    W[-k:] = torch.eye(k)
    return W


check("6.2", loophole)

# %% [markdown]
# **3. Who is the worst feature?** The norm `l1_inf` charges each example for one feature only. If
# that were always a digit's, the penalty would never mention the picture. Count how often it is the
# picture's, in the residual `R` from above. Then count again with the digit's residuals tripled.
#
# ```python
# def picture_is_worst(R, c):
#     """Return the fraction of rows whose worst residual is the picture's,
#     once the digit's are multiplied by c. The picture's 128 come first."""
#     raise NotImplementedError
#
#
# check("6.3", picture_is_worst)
# ```
#
# <details>
# <summary>Show the reasoning</summary>
#
# As trained, the picture's features vary more within a class, and often hold the worst residual.
# Triple the digit's, and the picture all but drops out of the penalty. Copying the digit's
# residuals would change no maximum. That is the difference between copies and loudness.
#
# </details>


# %% tags=["nbval-ignore-output", "hide-cell"]
def picture_is_worst(R, c):
    worst_pic, worst_dig = (half.amax(dim=1) for half in R.abs().chunk(2, dim=1))
    return (worst_pic > c * worst_dig).double().mean().item()


check("6.3", picture_is_worst)

often = {c: picture_is_worst(R, c) for c in (1, 3)}
print(f"The picture's in {often[1]:.0%} of examples, and {often[3]:.0%} with loud digits.")
if as_measured:
    assert often[1] > 0.4 and often[3] < 0.15

# %% [markdown]
# **4. A small research question: how far can the offset mislead?** Linear discriminant analysis
# (LDA) builds a head from the class means and their common covariance, without gradients, so the
# digit cannot starve it. Does it read the picture better than E4? Answer with CIFAR-Avg
# (`bench.measure`), and then again without the offset (`bench.describe`). scikit-learn's LDA will
# do the fitting; give it a little `shrinkage`.
#
# ```python
# def lda_head(f, y):
#     """Fit LDA to these tensors, and return it as a torch.nn.Linear."""
#     raise NotImplementedError
#
#
# check("6.4", lda_head)
# ```
#
# <details>
# <summary>Show the reasoning</summary>
#
# CIFAR-Avg says that LDA is far worse. Without the offset it is about as good as E4. LDA trusts the
# clean digit features enormously, and their mean lies nearer to some classes than to others, which
# makes a large offset. To go further, ask the same of E16 in chapter 7. (Most of its gain survives:
# see `recorded("mnist-cifar-reliance")`.)
#
# </details>


# %% tags=["nbval-ignore-output", "hide-cell"]
def lda_head(f, y):
    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1).fit(f.numpy(), y)
    head = torch.nn.Linear(f.shape[1], len(lda.classes_))
    head.weight.data = torch.tensor(lda.coef_).float()
    head.bias.data = torch.tensor(lda.intercept_).float()
    return head


check("6.4", lda_head)

pair = {"E4": heads["E4"], "LDA": lda_head(train.x, train.y)}
scores = pd.DataFrame({k: bench.measure(h) | bench.describe(h) for k, h in pair.items()})
scores = scores.loc[["cifar_avg", "cifar_avg_no_offset"]]
if as_measured:
    behind = scores["E4"] - scores["LDA"]
    assert behind["cifar_avg"] > 0.06 and abs(behind["cifar_avg_no_offset"]) < 0.04
scores.round(3)

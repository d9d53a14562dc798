# %% [markdown]
# # 13. Scorecard
#
# **Which of the papers' claims held?**
#
# We have made two arguments and tested them piece by piece. Now we put the pieces on one table: 37
# claims, each with the figure that was published, the figure that we measured, and a verdict that
# a rule computes. Counting ticks is the easy part. The harder part is to say what they add up to.
#
# By the end you will be able to:
#
# - turn a claim and a few seeds into a verdict;
# - tell "we found nothing" from "we found that there is little";
# - say what this book supports, and what it leaves open;
# - make the same scorecard from your own runs.
#
# The chapter trains nothing, and runs in a few seconds. The claims are those of
# [the paper](bibliography.md) and of the Fishr poster, in our words. Five are our own: two questions,
# about copies and about pretrained networks, and three claims for variants that we made up.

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
from IPython.display import HTML
from scipy import stats

from frrkit.claims import published, recorded, verdicts
from frrkit.claims.domainbed import accuracy_by_trial, printed_accuracies
from frrkit.exercises import check
from frrkit.notebook.scorecard import cards, plot_effects, tiles
from frrkit.reporting import show
from frrkit.reporting.intervals import Interval

# %% [markdown]
# ## At a glance
#
# Each tile is a claim, named by a letter for its row and a number. Pick one to read its card,
# which leads on to the section with the evidence.

# %% tags=["nbval-ignore-output"]
judged = verdicts()
parts = {
    "T": "The theory",
    "C": "Coloured MNIST",
    "M": "MNIST-CIFAR",
    "D": "DomainBed (PACS only)",
    "F": "Fishr",
    "V": "Our own variants",
}
HTML(tiles(judged, parts))

# %% tags=["remove-cell"]
verdict = judged.set_index("id")["verdict"]
by_verdict = judged.groupby("verdict")["id"].agg(", ".join)
assert len(judged) == 37 and by_verdict["holds"].count("D") == 1 and verdict["D3"] == "holds"
assert by_verdict["contradicted"] == "T5, M5, M12, D6"

# %% [markdown]
# **Recorded**, except for the first five, which were **Just run**. The count of ticks is no grade. We
# chose how finely to slice the claims, and they differ in weight: the first is a two-line proof, while
# a gain on DomainBed is the reason that anyone would use the method. Look instead at *where* the ticks
# fall. They crowd into the theory and the experiments that were built to show the effect. There is only
# one in the row for DomainBed, the benchmark of real images. It says that FRR beats three rivals, which it also does without its penalty.
#
# ## From seeds to a verdict
#
# Take the claim "FRR-L helps" (M5). To judge it we need three things, which should be fixed before the runs.
#
# - A **comparison**: the new head with FRR (E8) against its control, the plain new head (E4). The
#   codes are the paper's names for [its ways of training](notation.md#the-regimes).
# - A **measure**: CIFAR-Avg, the accuracy with the digit silenced
#   ([chapter 5](05_learned_but_unused.ipynb)).
# - A **margin**: one point, since a smaller gain would not be worth anyone's trouble.
#   (The claims about DomainBed and Fishr, whose published gains are small, use zero.)
#
# For each seed the two heads sit on the same towers, and share those towers' luck. So we subtract
# first and average afterwards, and put a 95% confidence interval round the mean:
#
# $$\bar\Delta \pm t \, \frac{\sigma}{\sqrt n} .$$
#
# Here $\bar\Delta$ and $\sigma$ are the mean and the standard deviation of the $n$ differences, and
# $t$ comes from Student's distribution. For five seeds it is 2.78, and for three it is 4.30.

# %%
cifar_avg = 100 * recorded("mnist-cifar").pivot(index="seed", columns="regime")["cifar_avg"]

gain = cifar_avg["E8"] - cifar_avg["E4"]  # a new head with FRR, less a new head
t = stats.t.ppf(0.975, len(gain) - 1)
low, high = gain.mean() + np.array([-t, t]) * gain.std() / np.sqrt(len(gain))

by_hand = "holds" if low > 1 else "contradicted" if high <= 1 else "inconclusive"
print(f"FRR-L gains {gain.mean():+.1f} [{low:+.1f}, {high:+.1f}], which is {by_hand}.")

# %% tags=["remove-cell"]
m5 = judged.set_index("id").loc["M5"]
assert (by_hand, m5["verdict"]) == ("inconclusive", "contradicted")
assert "14 [-3, 31]% of the room" in m5["evidence"] and "52%" in m5["published"]
assert np.allclose([low, high], [m5["low"], m5["high"]])
assert stats.t.ppf(0.975, [4, 2]).round(2).tolist() == [2.78, 4.30]

# %% [markdown]
# **Recorded.** A claim *holds* if the whole interval lies on its side of the margin, and is
# *contradicted* if the whole interval lies on the other. If the interval straddles the margin, the
# verdict is *inconclusive*. A claim with several parts holds only if every part does, and is
# contradicted if any part is.
#
# The cell judged only the first part of M5, which is why it disagrees with the tile. The second
# part is about the *room*: how far a probe that trains without the shortcut leads the plain new
# head. FRR-L must recover half of that room, as it does in the paper. Our interval for its share
# stops at 31%, so the claim is contradicted.
#
# An inconclusive verdict also says why, since the remedy differs. The last two reasons override the first.
#
# | Why | Meaning | Remedy |
# |---|---|---|
# | Noise | The interval straddles the margin | More seeds |
# | Positive control | The set-up can't see even an effect that is well known | A better set-up |
# | Undefined measure | Our networks lack the thing that the source measures | Other networks |
#
# A verdict speaks of our networks, which are far smaller than the paper's. Only the theory is the
# same at every size. So "contradicted" means "not so here", and never that a published measurement
# is wrong.
#
# ## How large could the gain be?
#
# A verdict asks only whether there is a gain. It is worth asking a second question of the same
# interval: could the gain be as large as the published one?

# %%
colored = recorded("colored-mnist-follow-up").pivot(index="seed", columns="method")
colored = 100 * colored["ood_accuracy"]
as_printed = 100 * recorded("mnist-cifar-printed").set_index(["seed", "regime"]).unstack()
versions = cifar_avg.join(as_printed["cifar_avg"].filter(like="-printed"))
again = 100 * recorded("mnist-cifar-follow-up").pivot(index="seed", columns="regime")["cifar_avg"]
pacs = accuracy_by_trial(recorded("pacs"))
table_1 = printed_accuracies("FRR Table 1")["PACS"].rename(lambda name: name.removeprefix("ERM+"))
table_2 = 100 * published("colored-mnist").set_index("method")["ood_accuracy"]
table_3 = published("mnist-cifar").set_index("regime")["cifar_avg"]


def effect(ours, theirs, first, second):
    in_paper = theirs[first.removesuffix("-printed")] - theirs[second.removesuffix("-printed")]
    return Interval.of((ours[first] - ours[second]).dropna()), in_paper


effects = {
    "Coloured MNIST: FRR-L over ERM": effect(colored, table_2, "FRR-L", "ERM"),
    "MNIST-CIFAR: the probe over ERM": effect(cifar_avg, table_3, "E5", "E1"),
    "FRR-L over its control": effect(cifar_avg, table_3, "E8", "E4"),
    "plain tuning over FRR-L": effect(cifar_avg, table_3, "E14", "E8"),
    "FRR-FLFT over its control": effect(versions, table_3, "E16-printed", "E14-printed"),
    "FRR-FLFT, from a plain head": effect(versions, table_3, "E12-printed", "E10"),
    "FRR-FLFT: FRR-L's head over a plain one": effect(again, table_3, "E16-printed", "E12-printed"),
    "PACS: SWAD over ERM": effect(pacs, table_1, "SWAD", "ERM"),
    "FRR over ERM": effect(pacs, table_1, "FRR", "ERM"),
    # The paper has no control here, and credits the penalty with its whole gain over ERM.
    "FRR over its control": effect(
        pacs, table_1.rename({"ERM": "FRR-control"}), "FRR", "FRR-control"
    ),
}
show(
    plot_effects(effects),
    alt="Ten gains, each as our interval beside the published figure. FRR-FLFT's two on "
    "MNIST-CIFAR are larger than the paper's. The two over ERM on PACS hold the "
    "published gain. For the others the published gain is above the interval.",
)

# %% tags=["remove-cell"]
allows = [name for name, (ours, theirs) in effects.items() if ours.low < theirs < ours.high]
larger = [name for name, (ours, theirs) in effects.items() if theirs < ours.low]
assert allows == ["PACS: SWAD over ERM", "FRR over ERM"]
assert larger == ["FRR-FLFT over its control", "FRR-FLFT, from a plain head"]
assert round(effects["FRR over its control"][0].high, 1) == 0.5
first_five = Interval.of((pacs["SWAD"] - pacs["ERM"])[:5])
assert first_five.low < 0 and first_five.high > 2.6 and effects["PACS: SWAD over ERM"][0].low > 0
assert round(effects["Coloured MNIST: FRR-L over ERM"][0].high, 1) == 1.8

# %% [markdown]
# **Recorded** (circles) and **Published** (diamonds), for the algorithm as the paper prints it.
# Read the rows in three blocks: one for coloured MNIST, six for MNIST-CIFAR, in points of
# CIFAR-Avg, and three for PACS. *Plain tuning* is FRR-FLFT without its penalty. The seventh row
# asks whether FRR-FLFT ends higher from FRR-L's head than from a plain one.
#
# A diamond to the right of its bar is a published gain that is larger than our runs allow, and six
# rows have one. In FRR-FLFT's two rows on MNIST-CIFAR we gain more than the paper does. Only the
# two gains over ERM on PACS have the diamond on the bar.
#
# An interval can contain zero and still say a good deal. On PACS, our first five trials of SWAD, or weight averaging, gave one that held
# zero and also the published 2.6 ([chapter 10](10_frr_on_pacs.ipynb#the-positive-control)). We had *found nothing*, and it took twenty trials to get the interval above.
# The interval of FRR over its control holds zero too, but it is short, and stops at 0.5 where the paper gains 2.0. There we *found that there is
# little*. The verdict stays inconclusive, since a small gain is still possible.
# We also found little for FRR-L on coloured MNIST, whose interval stops at 1.8 where the paper gains 5.8.
#
# ## What it adds up to
#
# **The diagnosis is sound, where the disease is present.** Copies sway a max-margin head, exactly
# as the theory says. Small networks do fill their last layer with copies, though with a shortcut or
# without, and they do know more than their heads use. But the pretrained networks on PACS had
# hardly any near-copies. One that we tune on a planted shortcut in
# [chapter 16](16_your_own_model.ipynb) has many, and FRR-L does not repair it. Replication can
# cause a shortcut, but measure it before you assume it.
#
# **The cure that the theory explains needs that disease.** FRR-L is the stage that
# [chapter 3](03_reconstruction.ipynb)'s proposition is about. It is perfect on the toy, and with
# many planted copies it gains 15 points, though nearly all of them are a constant *offset*, a
# change in each class's mean logit ([chapter 6](06_repairing_the_head.ipynb)). On images, with
# nothing planted, it beat its control by 2.2 points at best ([chapter 4](04_replication.ipynb)).
# None of our MNIST-CIFAR networks copied its shortcut enough to need it.
#
# **The cure that worked needs another explanation.** FRR-FLFT, which tunes the features under a frozen
# head and decoder, made the hard features much better. [Chapter 7](07_refining_the_features.ipynb)
# argues that the easy feature teaches the hard one, which has little to do with counting copies.
# It works as the paper prints it, though only with the `l1` norm. Without planted copies, it works
# as well from a plain head as from FRR-L's. A pull towards the class means, with no decoder, does
# nearly as well. The prediction still follows the shortcut when the two disagree.
#
# **On real images we saw no gain from the penalty.** On PACS, FRR leads ERM and three rivals, some of them narrowly, but the same extra
# training without the penalty does as well ([chapter 10](10_frr_on_pacs.ipynb)). On Waterbirds,
# which is still to come, other repairs work well and FRR does not
# ([chapter 15](15_repairing_a_shortcut.ipynb)). The paper's largest gains are on data that we
# never touched.
#
# **Fishr drops the shortcut**, on a problem where FRR cannot help, and at the price of domain labels
# and a strength that was tuned on the test domain. We could not tell it from IRM or V-REx.
#
# This scorecard has weaknesses of its own. Most claims rest on three to five seeds. A few had a second
# look, on fresh ones, and so a second chance to err. [Six rules](../docs/replication/test-data.md#questions-that-were-framed-after-results-were-seen)
# were changed after their results had been seen. With so many intervals, one is likely to miss by
# chance, and we have not widened them to allow for that (exercise 2). And wherever the paper is
# silent we had to guess, so a failure may be our guess's.
#
# ## The claims, one by one
#
# Each card gives the published figure and ours, and unfolds to show its rule. Brackets hold 95%
# intervals, and differences are in points of accuracy. The [glossary](glossary.md) recalls the terms.
#
# ### The theory
#
# Every result stands. What fails is one line of a proof, whose conclusion survives.


# %% tags=["nbval-ignore-output"]
def part(letter):
    return HTML(cards(judged[judged["id"].str[0] == letter]))


part("T")

# %% [markdown]
# ### Coloured MNIST
#
# The shortcut and the copies are plain to see. Three of these claims took a
# [second sample](../docs/replication/claims.md#a-second-sample) of 400 seeds. A network that is
# trained without the shortcut has nearly as many copies, and FRR-L gains a point and a half. One claim needs shape features, which our networks lack.

# %%
part("C")

# %% [markdown]
# ### MNIST-CIFAR
#
# These are judged on Algorithm 1 as the paper prints it. A fine-tuning is named by its loss and then
# by its head, so "FRR tuning, frozen FRR head" is FRR-FLFT. [One table](notation.md#the-regimes) has
# all the names. The last claim is a strict form of the paper's explanation, which must hold
# wherever we planted many copies. It fails in one such cell of
# [the map](06_repairing_the_head.ipynb#when-does-frr-help), though FRR-L gains much on average.

# %%
part("M")

# %% [markdown]
# ### DomainBed
#
# We ran one data set of five, and trained a small network on small images. The well-known gain of weight averaging
# shows there, after twenty trials. The verdicts that stay open rest on five, which cannot settle a small gain, and so they say "noise".
# The claim about rivals holds. Its rule names no control, though,
# and the control beats those rivals too ([chapter 11](11_invariance.ipynb#on-real-images)).

# %%
part("D")

# %% [markdown]
# ### Fishr
#
# These use [chapter 11](11_invariance.ipynb)'s Colored MNIST, and not the coloured digits above.
# Fishr closes the gap in risk, and keeps the Hessians close. On 20 seeds it has no lead over the other
# invariance methods, and it is cheap only beside a large network.

# %%
part("F")

# %% [markdown]
# ### Our own variants
#
# What we added gets the same treatment, and can't lend its gains to the paper.

# %%
part("V")

# %% [markdown]
# ## Before you cite them
#
# Reading two sources this closely turned up five things that you should know.
#
# 1. **The proof of Proposition 2.2 drops a cross term.** It treats the two features as
#    uncorrelated, although both follow the label. The least loss is 1/24, where its formula gives
#    0.82. The conclusion still holds ([chapter 3](03_reconstruction.ipynb)).
# 2. **Not every norm inherits the proposition.** It is about the *worst* feature. Norms that add
#    over the features count the copies again, and one of those, `l1`, is in the paper's own search.
# 3. **The penalty depends on the features' scale.** It serves whichever have the largest
#    unexplained spread, simple or not ([chapter 6](06_repairing_the_head.ipynb)).
# 4. **Nearly half of FRR's published gain on DomainBed comes from one data set.** It is 8.0 points on
#    TerraIncognita, and averages 2.3 on the other four. FRR also trains for 8,000 more steps than
#    the ERM row, and the table has no control for that.
# 5. **The two sources choose their models differently.** The poster selects on the test domain,
#    and the paper does not, so their tables cannot be compared. Under the paper's rule Fishr's
#    published average is 67.1, and CORAL's is 67.5 ([chapter 9](09_domainbed.ipynb)).
#
# There are also four averages in the paper's tables that do not follow from their rows.

# %%
figures = published("domainbed").query("source.str.startswith('FRR')")
slips = []
for (source, method), row in figures.groupby(["source", "method"], sort=False):
    is_average = row["dataset" if row["dataset"].nunique() > 1 else "domain"] == "Avg"
    printed, mean = row["accuracy"][is_average].item(), row["accuracy"][~is_average].mean()
    if abs(printed - mean) > 0.1:  # more than rounding can explain
        slips.append((source.removeprefix("FRR Table "), method, printed, round(mean, 1)))
slips = pd.DataFrame(slips, columns=["Table", "Row", "Printed", "Its mean"])
slips.style.hide().format(precision=1)

# %% tags=["remove-cell"]
from frrkit import theory

assert len(slips) == 4
lead = printed_accuracies("FRR Table 1").T.eval("`ERM+FRR` - ERM").drop("Avg")
assert round(lead["TerraIncognita"], 1) == 8.0
assert round(lead.drop("TerraIncognita").mean(), 1) == 2.3
assert np.isclose(theory.frr_loss([1, 1]), 1 / 24)
share = recorded("toy").query("copies == 5").groupby("method")["share"].mean()
assert abs(share["FRR linf_1"] - 0.5) < 0.1 and min(share["FRR mse"], share["FRR l1"]) > 0.7
honest = published("domainbed").query("selection == 'training-domain' and dataset == 'Avg'")
honest = honest.query("not source.str.startswith('FRR')").set_index("method")["accuracy"]
assert honest[["Fishr", "CORAL"]].tolist() == [67.1, 67.5]

# %% [markdown]
# **Published.** None of them changes a ranking.
#
# ## Your own scorecard
#
# The cure for a small experiment is a larger one. With a GPU, the same rules can judge runs at the
# published size:
#
# ```sh
# frrkit claims M5 --scale paper --run   # run what that claim rests on, and judge it
# frrkit claims --scale paper            # all that you have recorded so far
# ```
#
# Without a GPU, `--scale standard` repeats our own experiments. That scorecard holds your figures
# alone: a claim that you have not run says so, and never borrows ours. The
# [manual](../docs/replication/claims.md) says what each claim needs.
#
# ## Summary
#
# - A verdict needs a comparison, a measure and a margin, fixed in advance, and an interval from
#   differences paired by seed.
# - "Holds" may hide a small effect, and "inconclusive" a precise measurement or an empty one. Read
#   the interval.
# - The theory holds, and at our scale so does part of the diagnosis. FRR-L adds little without copies, and FRR-FLFT can add much on
#   a problem built to order.
# - On our small PACS study, extra training and tuning gain as much without the penalty as with it. Whether they do on all of DomainBed is not settled here.
#
# So far we have always known what the shortcut was. [Chapter 14](14_finding_a_shortcut.ipynb) looks
# for one without being told.
#
# ## Exercises
#
# **1. Nothing happened.** The paper says that a new head alone changes *little*: that the true
# difference lies within a margin of zero. Write the rule for such a claim. Why is it not enough that the interval
# contains zero?
#
# ```python
# def changes_little(first, second, margin):
#     """Return "holds", "contradicted" or "inconclusive". The arrays
#     first and second hold an accuracy for each seed, in the same order."""
#     raise NotImplementedError
#
#
# check("13.1", changes_little)
# ```
#
# <details>
# <summary>Hint</summary>
#
# Imagine an experiment with two seeds and a huge spread. What would its interval look like, and
# should that count as evidence of anything?
#
# </details>
#
# <details>
# <summary>Show the answer</summary>
#
# A noisy enough experiment always has an interval that contains zero, so that rule would reward bad
# experiments. The whole interval must lie within the margin. Nor need it contain zero. The new head's
# does not, and the claim holds, because the change is certain and small.
#
# </details>


# %% tags=["hide-cell"]
def changes_little(first, second, margin):
    low, high = stats.ttest_rel(first, second).confidence_interval(0.95)
    if -margin < low and high < margin:
        return "holds"
    return "contradicted" if low >= margin or high <= -margin else "inconclusive"


check("13.1", changes_little)

# %% tags=["remove-cell"]
assert changes_little(cifar_avg["E4"], cifar_avg["E1"], 2) == verdict["M3"] == "holds"
assert Interval.of(cifar_avg["E4"] - cifar_avg["E1"]).low > 0

# %% [markdown]
# **2. Many questions.** Each 95% interval misses the truth one time in twenty. If our 32 recorded claims had
# one each, all independent, what is the chance that at least one misses? Bonferroni's remedy is to use intervals
# of confidence $1 - 0.05/32$. How much wider are they? Does the probe's gain on the
# ordinary network survive (M2)? And the finding that, on the towers as trained, plain tuning adds less than a point to FRR-L?
#
# <details>
# <summary>Hint</summary>
#
# Start from the chance that no interval misses. For the widths, only the factor $t$ changes:
# `stats.t.ppf` gives it.
#
# </details>
#
# <details>
# <summary>Show the answer</summary>
#
# The chance is $1 - 0.95^{32}$, or 81%. With five seeds the intervals become 2.8 times as wide, and
# with three, 5.9 times. The probe is far from its margin and survives. A point for plain tuning was
# ruled out narrowly, and no longer is. Trust a verdict in proportion to its distance from the margin.
#
# </details>

# %% tags=["hide-cell"]
confidence = 1 - 0.05 / 32
strict = {
    name: stats.ttest_rel(cifar_avg[first], cifar_avg[second]).confidence_interval(confidence)
    for name, first, second in (
        ("the probe", "E5", "E1"),
        ("plain tuning, free head", "E13", "E8"),
        ("plain tuning, frozen head", "E14", "E8"),
    )
}
for name, (low, high) in strict.items():
    print(f"{name}: [{low:+.1f}, {high:+.1f}]")

# %% tags=["remove-cell"]
wider = stats.t.ppf(1 - 0.025 / 32, [4, 2]) / stats.t.ppf(0.975, [4, 2])
assert wider.round(1).tolist() == [2.8, 5.9] and round(1 - 0.95**32, 2) == 0.81
assert [(low > 1, high > 1) for low, high in strict.values()] == [(1, 1), (0, 1), (0, 1)]

# %% [markdown]
# **3. Move the goalposts.** On the first 20 seeds of coloured MNIST, FRR-L may or may not gain one
# point on ERM and on its control. Find the margins for which those seeds would contradict a gain. What
# would be wrong with reporting that?
#
# <details>
# <summary>Hint</summary>
#
# Look again at the rule for *contradicted*. Which end of the interval does it use?
#
# </details>
#
# <details>
# <summary>Show the answer</summary>
#
# It is contradicted by any margin above the lower of its two intervals' upper ends, and two points is
# such a margin. "A third of the published gain" would have been a respectable rule. But a rule that is
# picked after seeing the answer no longer errs only one time in twenty. Give the interval, and the
# reader can bring her own margin. We kept ours and ran more seeds, and the claim holds.
#
# </details>

# %% tags=["hide-cell"]
twenty = 100 * recorded("colored-mnist").pivot(index="seed", columns="method")["ood_accuracy"]
leads = [twenty["FRR-L"] - twenty[name] for name in ("ERM", "FRR-L control")]
least = min(Interval.of(lead).high for lead in leads)
print(f"The gain would be contradicted for margins above {least:.2f} points.")

# %% tags=["remove-cell"]
assert 1 < least < 5.8 / 3

# %% [markdown]
# **4. A small research question: the claim that is missing.** The paper's claims use CIFAR-Avg, which
# silences the digit. A user would rather know what happens when the digit *lies*. Write down a
# claim about CIFAR-Rand, with its comparison and margin, and only then judge it from the column
# `cifar_rand` of the record. What experiment would you run next?
#
# <details>
# <summary>Hint</summary>
#
# You need the two regimes that differ only in the penalty. Choose your margin before you print
# anything.
#
# </details>
#
# <details>
# <summary>Show the answer</summary>
#
# One choice is "FRR-FLFT (E16) beats its control (E14) by over a point of CIFAR-Rand". It is
# contradicted, although the same comparison gains nine points of CIFAR-Avg.
# A next step is to train FRR-L again on the better features, and
# [chapter 8](08_when_frr_fails.ipynb) has other heads to try there.
#
# </details>

# %% tags=["hide-cell"]
rand = as_printed["cifar_rand"]
reliance = Interval.of(rand["E16-printed"] - rand["E14-printed"])
print(f"On CIFAR-Rand, FRR-FLFT gains {reliance:+.1f} on its control.")

# %% tags=["remove-cell"]
assert reliance.high <= 1 and round(effects["FRR-FLFT over its control"][0].mean) == 9

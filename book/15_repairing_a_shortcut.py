# %% [markdown]
# # 15. Repairing a shortcut
#
# **We know that the model reads the background. What should we do about it, and what will it cost?**
#
# [Chapter 14](14_finding_a_shortcut.ipynb) found a model that calls a bird a waterbird if there is
# water behind it. The remedy depends less on a clever loss than on one practical matter: for which
# images can you say what the background is?
#
# By the end you will be able to:
#
# - say, from a causal picture, what each kind of label buys;
# - write three repairs in a few lines each;
# - choose among repairs without touching the test split, and say what the repair cost;
# - say whether FRR helps with a shortcut of this kind.
#
# The chapter runs in about two minutes on a laptop, once chapter 14 has fetched the birds.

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
import itertools

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import resample

import frrkit
from frrkit.claims import published, recorded
from frrkit.exercises import check
from frrkit.experiments.figures.repairs import plot_repairs
from frrkit.experiments.waterbirds.splits import Birds, WaterbirdsSplits
from frrkit.notebook.groups import plot_causes
from frrkit.reporting import show
from frrkit.reporting.intervals import Interval, mean_and_spread

# %% [markdown]
# ## See it: four groups
#
# A *group* is a class and a *place*, or background, such as landbirds on water. The two groups in
# which bird and place disagree are the *minority*. Here is the model of chapter 14 again, a linear
# head on frozen features, scored on each group.
#
# This time the head takes a weight for every example, since that is all that most repairs need. Its
# `penalty` keeps the head's own weights small, as before. Chapter 14 added it to the sum of the
# examples' losses. Here we add it to their mean, so a much smaller number has the same effect.

# %% tags=["nbval-ignore-output"]
waterbirds = WaterbirdsSplits(chapter.scale, chapter.device)
train, val, test = (waterbirds.features(split) for split in ("train", "val", "test"))
GROUPS = ["landbird, land", "landbird, water", "waterbird, land", "waterbird, water"]


def fit_head(x, y, weights, penalty):
    """Minimises the weighted mean of the cross-entropy + penalty/2 × the squared weights."""
    head = make_pipeline(StandardScaler(), LogisticRegression(C=1 / penalty, max_iter=500))
    return head.fit(x, y, logisticregression__sample_weight=weights / weights.sum())


def by_group(head, birds):
    right = pd.Series(head.predict(birds.x) == birds.y)
    return 100 * right.groupby(2 * birds.y + birds.place).mean().set_axis(GROUPS)


heads = {"ordinary training": fit_head(train.x, train.y, np.ones(len(train.y)), penalty=0.05)}
sizes = np.bincount(2 * train.y + train.place)
pd.DataFrame(
    {"training images": sizes, "% right": by_group(heads["ordinary training"], test)}
).round().astype(int)

# %% [markdown]
# **Just run**, on the test split. The two large groups do well, and the smallest is worse than a
# coin. A repair aims to lift that *worst group*.
#
# ## Explain it: two roads from the class to the picture
#
# To see what a repair must do, we draw how a picture comes about. An arrow leads from a cause to
# its effect.

# %%
show(
    plot_causes(),
    alt="The class points to the bird and, by a dashed arrow, to the place. Both point to the "
    "picture. The dashed arrow holds only in the training data.",
)

# %% [markdown]
# The class decides what the bird looks like, and always will. In our training data it also decides the
# place, 95 times in 100, but only because of how the data was gathered. Both roads end in the picture,
# and **nothing in pictures and classes alone says which road will last**. Ordinary training uses both,
# and on data like its own it is right to.
#
# A repair cuts the dashed arrow: it makes class and place independent in what the head learns from.
# That takes knowledge from outside, and each kind of label buys a different amount.
#
# | You know the place | What that buys |
# |---|---|
# | Of the training images | You can cut the arrow yourself, by giving every group the same weight |
# | Of some held-out images | You can *measure* the worst group, and so tune a repair. You can also fit a new head on those images |
# | Of none | You must assume something, such as "the shortcut is easier than the class" or "it shifts all its images alike" |
#
# We go down this table, knowing less at each step. We build one repair by hand for the first row
# and two for the second, and leave the last row to the library.
#
# ## Build it
#
# ### With the training groups: balance them
#
# Weight each image by one over the size of its group. Each group then counts for a quarter, and the
# place says nothing about the class. This is *group balancing*. The few waterbirds on land now
# carry a great weight, and a head could just memorise them, so the penalty matters. We try four
# values, or *draws*, and keep the one whose worst group is best on the validation split.


# %% tags=["nbval-ignore-output"]
def balancing(birds):
    group = 2 * birds.y + birds.place
    return 1 / np.bincount(group)[group]


def best_on(birds, draws):
    return max(draws, key=lambda head: by_group(head, birds).min())


PENALTIES = (10, 1, 0.1, 0.01)
draws = [fit_head(train.x, train.y, balancing(train), penalty) for penalty in PENALTIES]
heads["group balancing"] = best_on(val, draws)

# %% [markdown]
# ### With held-out groups: DFR
#
# *Deep Feature Reweighting* (Kirichenko et al., 2023) rests on what we saw in
# [chapter 5](05_learned_but_unused.ipynb): the features usually know more than the head uses. So
# keep the features, and fit a new head on a small held-out set whose groups are balanced. Ours is
# the validation split, weighted as above. The new head never sees the training split.
#
# One thing needs care. The validation split now trains the head, so it can't also judge it. We choose
# the penalty on one half with a head from the other, and only then fit on both.


# %% tags=["nbval-ignore-output"]
def dfr(birds, penalty):
    return fit_head(birds.x, birds.y, balancing(birds), penalty)


first, second = (Birds(val.x[k::2], val.y[k::2], val.place[k::2]) for k in (0, 1))
chosen = max(PENALTIES, key=lambda penalty: by_group(dfr(first, penalty), second).min())
heads["DFR"] = dfr(val, chosen)

# %% [markdown]
# ### With no training groups: JTT
#
# *Just Train Twice* (Liu et al., 2021) guesses the minority. A weak first model, here a head with a
# strong penalty, leans on whatever is easiest, so its mistakes should be the images where the
# shortcut misleads. Train again, with more weight on those. The validation groups still choose how
# much.

# %% tags=["nbval-ignore-output"]
weak = fit_head(train.x, train.y, np.ones(len(train.y)), penalty=1)
mistaken = weak.predict(train.x) != train.y
draws = [
    fit_head(train.x, train.y, np.where(mistaken, upweight, 1), penalty)
    for upweight, penalty in itertools.product((5, 20), (1, 0.1))
]
heads["JTT"] = best_on(val, draws)

minority = train.y != train.place
print(f"{mistaken.sum()} mistakes. They hold {mistaken[minority].mean():.0%} of the minority.")
table = pd.DataFrame({name: by_group(head, test) for name, head in heads.items()}).T
summary = {"worst group": table.min(axis=1), "mean as in training": table @ sizes / sizes.sum()}
table.assign(**summary).T.round().astype(int)

# %% tags=["remove-cell"]
as_measured = chapter.is_default and not waterbirds.stand_in
if as_measured:
    worst, mean = table.min(axis=1), table @ sizes / sizes.sum()
    assert worst["ordinary training"] < 50
    assert worst[["group balancing", "DFR"]].min() > worst["ordinary training"] + 25
    assert worst["ordinary training"] < worst["JTT"] < worst["group balancing"]
    assert mean.idxmax() == "ordinary training"
    assert worst["JTT"] < worst["DFR"] < worst["group balancing"]
    assert 0.4 < mistaken[minority].mean() < 0.6 and round(len(train.y) / len(val.y)) == 4

# %% [markdown]
# **Just run**: per cent on the test split, with four draws for each repair. Nothing here is random,
# so another seed gives the same table. Both methods that train with the groups lift the worst one
# by tens of points. DFR trails group balancing here, probably because it has only a quarter as many
# images to learn from. JTT gains less still, and its mistakes hold only half the minority.
#
# Now read the last row, which weights the groups as they occur in training. **Every repair lowers
# it.** The background really is evidence there, and we have told the head to ignore it. Whether
# that is a good trade depends on where the model will work, and on who pays for its mistakes.
#
# ## The library's way, with no group label at all
#
# `frrkit.repair` runs every method that your labels allow, each with the same number of draws (its
# argument `tries`), and returns the one that validation prefers. Besides our three, these are the
# names that you will meet in its tables.
#
# | Name | What it does |
# |---|---|
# | `as it is` | Nothing. This is the original model |
# | `plain` | Fits a new head with no remedy, to show what the search alone gains |
# | `class balancing` | Gives each class the same weight, and ignores the place |
# | `AFR` | *Automatic feature reweighting*. Like JTT, it gives more weight to the images that a first head finds hard |
# | `XRM` | *Cross-risk minimisation*. Two first heads each learn from half the images, and their mistakes on the other half make the groups, which it balances |
# | `logit adjustment` | Tells the head in training what the place already says, so that it need not learn that (exercise 2) |
# | `GroupDRO` | *Group distributionally robust optimisation*. It minimises the loss of whichever group is doing worst |
# | `FRR-L` | Fits a new head with [chapter 6](06_repairing_the_head.ipynb)'s penalty. Its `control` leaves the penalty out, and `balanced FRR-L` trains on equal numbers from each group |
#
# We now give `repair` the hardest case. It gets no place for any training or validation image. Nor does
# it get the official validation split, whose even mix would give the game away. It validates on a
# fifth of the biased training images. (With `None` for a model, it takes the inputs as features, and
# fits the original head itself.)
#
# So it has to *infer* the groups, even to choose among its methods. It starts as JTT does, from a
# weak head's mistakes. Then it grows them into groups by
# [chapter 14](14_finding_a_shortcut.ipynb#grow-the-slice)'s expectation–maximisation, on the
# assumption that a place shifts the features in the same way for both classes. A method that trains
# on such guesses has `(inferred)` after its name. The test split's true places are used for the
# table alone.


# %% tags=["nbval-ignore-output"]
def without_labels(seed):
    fifth = np.random.default_rng(seed).permutation(len(train.y)) % 5 == 0
    unlabelled = [(train.x[rows], train.y[rows]) for rows in (~fifth, fifth)]
    return frrkit.repair(None, *unlabelled, tuple(test), seed=seed, tries=6)


results = {seed: without_labels(seed) for seed in range(chapter.seed, chapter.seed + 3)}
for seed, result in results.items():
    print(f"Seed {seed}: validation chose {result.chosen}.")
worst_groups = pd.DataFrame({seed: own.scores["worst_group"] for seed, own in results.items()})
(100 * worst_groups).round().astype("Int64").rename_axis(index="worst group (%)", columns="seed")

# %% tags=["remove-cell"]
if as_measured:
    chosen_worst = pd.Series(
        {seed: worst_groups[seed][own.chosen] for seed, own in results.items()}
    )
    assert (chosen_worst > worst_groups.loc["as it is"] + 0.15).all()
    assert (chosen_worst < worst_groups.max() - 0.1).any()

# %% [markdown]
# **Just run**, on three seeds, each of which holds out a different fifth. Find each seed's choice
# in its column, and compare it with the first row. On all three the worst group rises by more than
# 15 points, and nobody labelled a single background.
#
# The choice is not always the best in its column, because the test split has no vote. A fifth of so
# few images holds only a handful of the minority, which makes it a noisy judge. If nothing clearly
# helps on validation, `repair` does nothing at all, and the model comes back as it was. And where the choice is `balanced FRR-L`, look at
# the row below it before you credit FRR. In our run that control, which has no penalty, does about
# as well.
#
# ## Test it: the record
#
# So far we have used about a third of the images, and a small network. Here is the whole data set,
# with the better features of DINOv2-S. The three panels are the three cases of our table "You know
# the place". Each line is a method, and the last, *validation's choice*, is whichever of them
# `repair` returned. A good repair moves the round mark, the worst group, to the right, and keeps
# the square one, the mean, where it was.

# %%
runs = recorded("waterbirds")
left_out = runs["method"].str.contains("FRR") | (runs["trains"] != "head")
show(
    plot_repairs(runs[~left_out]),
    alt="Worst-group and mean accuracy of each method, in three settings. Methods that use true or "
    "inferred groups have a worst group of 80 to 90%. Of the others, only XRM comes near.",
)

# %% tags=["remove-cell"]
means = 100 * runs.query("trains == 'head'").groupby(["setting", "method"]).mean(numeric_only=True)
choice = means.xs("validation's choice", level="method")
assert means["worst_group"].xs("as it is", level="method").round().tolist() == [62, 58, 62]
assert choice["worst_group"].round().tolist() == [91, 88, 91]  # everywhere, nowhere, validation
assert round(means["weighted_mean"]["everywhere", "as it is"]) == 97
assert choice["weighted_mean"].round().tolist() == [91, 93, 91]

# %% [markdown]
# **Recorded**: heads on frozen DINOv2-S, on the test split, with twelve draws for each method and
# five seeds. Each seed has its own mark, so where there seems to be only one, the seeds agree.
#
# Compare the first and the last line of each panel. Ordinary training gets 62% of the worst group
# right, and with the groups labelled, validation's choice gets 91%. **With no group label it gets
# 88%.** (In that panel a fifth of the training images must validate, so ordinary training starts
# from 58%.) The price is much the same in each panel: on data like the training data, 97% becomes
# 91 to 93%. Don't expect as much on other data. Our way of inferring groups was developed on
# Waterbirds, and it [misses a faint shortcut](../docs/guide/repair.md#inferred-groups).
#
# On these features the methods fall into two camps. Those that know or infer *groups* come close to
# each other. Those that give more weight to *mistakes*, JTT and AFR, stay far behind. XRM, which
# makes groups out of mistakes, lies between. In their own papers, JTT, AFR and XRM do not lag like
# this. Here are our worst groups beside the published ones, in per cent.

# %%
ours = runs.query("trains == 'head'").groupby(["setting", "method"])["worst_group"]
theirs = published("waterbirds").replace({"method": {"ERM": "as it is"}})
theirs = theirs.set_index(["setting", "method"])["worst_group"]
both = {"Recorded": ours.agg(lambda own: mean_and_spread(100 * own)), "Published": 100 * theirs}
compared = pd.DataFrame(both).loc[theirs.index].round(1).reset_index("setting")
compared[[*both, "setting"]].rename(columns={"setting": "Groups labelled"})

# %% [markdown]
# **Recorded** is our head on frozen features, from small copies of the images. **Published** is a
# ResNet-50 on full-size images, whose backbone also trains, except for XRM
# ([sources](../docs/replication/waterbirds.md#results)). The last column names the panel that our
# figure comes from, and "everywhere" means in training and in validation. The set-ups differ, so
# this is no test of those papers. The likely reason why those three lag in our runs is that DINOv2
# finds the bird about as easily as the background. Even a weak head then gets most of the minority
# right, and its mistakes are a poor list of it.
#
# ### Is FRR the cure?
#
# FRR trains without group labels, so it would be a welcome repair. We tried four versions, each
# beside a *control* that has the same steps and as many draws, but no penalty. The first is FRR-L,
# a new head with FRR. The second is FRR-FLFT, which goes on to tune the backbone's last *block* of
# layers. The other two train FRR-L on equal numbers from each group, once with true groups and once
# with inferred ones. In all but the last, the true groups of the validation split choose the
# penalty's strength.

# %%
worst = 100 * runs.pivot(
    index="seed", columns=["setting", "method", "trains"], values="worst_group"
)
pairs = [
    ("validation", "FRR-L", "FRR-L control", "head"),
    ("validation", "FRR-FLFT", "FRR-FLFT control", "last block"),
    ("everywhere", "balanced FRR-L", "balanced FRR-L control", "head"),
    ("nowhere", "balanced FRR-L (inferred)", "balanced FRR-L control (inferred)", "head"),
]
gains, lines = {}, {}
for setting, method, control, trains in pairs:
    own, other = worst[setting, method, trains], worst[setting, control, trains]
    gains[method] = Interval.of(own - other)
    lines[method] = mean_and_spread(own), mean_and_spread(other), f"{gains[method]:+.1f}"
pd.DataFrame(lines, index=["worst group", "its control", "gain [95% interval]"]).T

# %% tags=["remove-cell"]
assert all(own.mean < 0 and own.high < 4 for own in gains.values())
assert round(worst["everywhere", "logit adjustment", "last block"].mean()) == 87
level = worst["everywhere"].xs("head", level="trains", axis=1).mean().round()
assert level[["balanced FRR-L control", "group balancing"]].tolist() == [83, 90]
balanced = runs[runs["method"].str.startswith("balanced FRR-L")]
assert balanced["settings"].str.startswith("weight_decay=0.3,").all()

# %% [markdown]
# **Recorded**: per cent, over five seeds. **The answer is no.** FRR is ahead of its control in no
# row. The two balanced rows score higher than the others, but their controls do too, so the credit
# goes to the balancing. Every interval rules out a gain of four points from FRR, whereas
# validation's choice in the figure gained about thirty over ordinary training. That fits chapter
# 14, which found no copies of the place for FRR to discount.
#
# Why does the balanced control reach only 83%, when group balancing reached 90% in the figure? Both
# weigh the groups equally, but they are fitted differently. Group balancing's head is solved to the
# end. FRR-L and its control take a fixed number of steps, with *weight decay*, which shrinks the
# weights a little at each one. In every seed validation chose the strongest decay that we offered, so
# a stronger one might lift both. Rely on the table's gains, therefore, more than on its levels.
#
# Was FRR-FLFT's training simply too short to change anything? It seems not, since logit adjustment
# reaches 87% with as many steps of the same block.
#
# ## The same in text
#
# None of these methods depends on the inputs being pictures. Here are made-up reviews from two
# shops. In training, one shop's customers are all happy and the other's are not, and each shop adds
# its own line to a review. In the validation and test splits a coin chooses the shop, so the shop
# plays the part of the place. The features come from a small pretrained *sentence encoder*, a
# backbone for text, which needs `transformers` and a download of 90 MB.

# %% tags=["nbval-ignore-output"]
THINGS = [["kettle", "lamp", "chair"], ["radio", "rug", "clock"], ["printer", "backpack", "mug"]]
OPINIONS = [
    ["broke at once", "is flimsy", "was a waste of money", "smells odd", "went back", "is so-so"],
    ["works well", "is sturdy", "was worth the price", "looks lovely", "is a keeper", "will do"],
]
SHOPS = ["Bought at the airport outlet, terminal two.", "Ordered from the village store by post."]
rng = np.random.default_rng(chapter.seed)


def reviews(things, agreement, n=200):
    y = rng.integers(2, size=n)
    shop = np.where(rng.random(n) < agreement, y, 1 - y)
    opinions = [f"The {rng.choice(things)} {rng.choice(OPINIONS[own])}." for own in y]
    return [f"{said} {SHOPS[own]}" for said, own in zip(opinions, shop, strict=True)], y, shop


@torch.no_grad()
def encoded(texts, y, shop):
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    mask = batch["attention_mask"][..., None]
    return (encoder(**batch).last_hidden_state * mask).sum(dim=1) / mask.sum(dim=1), y, shop


try:
    import transformers

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    encoder = transformers.AutoModel.from_pretrained(name)
except (ImportError, OSError):
    print("OFFLINE SAMPLE: the encoder can't be loaded, so this example is left out.")
else:
    splits = list(map(reviews, THINGS, (1.0, 0.5, 0.5)))  # each split has its own products
    on_text = frrkit.repair(None, *(encoded(*own) for own in splits), methods=["JTT", "DFR"])
    print(splits[0][0][0], end="\n\n")
    shown = on_text.scores[["worst_group", "mean"]].set_axis(
        ["worst group (%)", "mean (%)"], axis=1
    )
    print((100 * shown).round().astype(int).rename_axis(None))

# %% tags=["remove-cell"]
if chapter.is_default and "on_text" in globals():
    assert on_text.chosen == "DFR" and on_text.scores["worst_group"]["DFR"] > 0.9

# %% [markdown]
# **Just run.** The first line is a training review. In all of those the shop agrees with the
# opinion, and the model reads the shop. There is no minority to give more weight to, so JTT has
# nothing to work with. DFR still works, because it learns from the held-out reviews, in which a
# coin chose the shop. `repair` also takes a Hugging Face classifier itself, with its batches of
# tokens; see the [manual](../docs/guide/repair.md).
#
# ## Summary
#
# - Pictures and classes alone can't say which cue will last. A repair brings knowledge or an assumption
#   from outside.
# - A labelled held-out split and a new head get most of what can be had, if that split is large enough.
# - Without group labels, inferred groups can come close, if the shortcut is strong and sometimes wrong.
# - A repair costs accuracy on data like the training data. Report both figures.
# - FRR is not the cure for this shortcut.
#
# [Chapter 16](16_your_own_model.ipynb) audits, repairs and ships a network of your own, and
# [chapter 17](17_what_to_use.ipynb) sets these remedies beside the book's others.
#
# ## Exercises
#
# **1. Cutting the arrow.** Show that under balancing weights the class and the attribute are independent,
# if no group is empty. Then write the weights, for any number of each.
#
# ```python
# def balancing_weights(y, attribute):
#     """Return a weight for each example, such that every group that occurs
#     has the same total, and all sum to 1. Both arguments are NumPy arrays."""
#     raise NotImplementedError
#
#
# check("15.1", balancing_weights)
# ```
#
# <details>
# <summary>Hint</summary>
#
# Two things are independent if the weight of each combination is the product of their separate
# weights. What total does a group get, and what does a class get?
#
# </details>
#
# <details>
# <summary>Show the answer</summary>
#
# With $C$ classes and $A$ values, each group has the weight $1/(CA)$. A class then has $1/C$ and a value
# $1/A$, whose product that is. An empty group can't be given any weight, as the reviews showed.
#
# </details>


# %% tags=["hide-cell"]
def balancing_weights(y, attribute):
    groups = pd.Series(y).groupby([y, attribute])
    return 1 / groups.transform("size").to_numpy() / groups.ngroups


check("15.1", balancing_weights)

# %% [markdown]
# **2. Logit adjustment.** There is a way to cut the arrow without weights. In training, add
# $\log P(\text{class} \mid \text{place})$ to the logits, and leave it out when you predict. Why does the
# head then ignore the place?
#
# ```python
# def log_priors(y, attribute):
#     """Return log P(class | attribute), with a row for each example and a column
#     for each class. Both are numbered from 0, and no group is empty."""
#     raise NotImplementedError
#
#
# check("15.2", log_priors)
# ```
#
# <details>
# <summary>Hint</summary>
#
# Use Bayes' rule to split $\log P(y \mid \text{bird}, \text{place})$ into a term for the place and
# a term for the bird. Which of them does the head still have to supply?
#
# </details>
#
# <details>
# <summary>Show the answer</summary>
#
# By Bayes' rule, $\log P(y \mid \text{bird}, \text{place})$ is $\log P(y \mid \text{place}) +
# \log P(\text{bird} \mid y)$ plus a constant, if the bird's looks depend on the class alone. We supply the
# first term, so the head has only the second to learn. No example gets a huge weight, which makes this less
# noisy than balancing.
#
# </details>


# %% tags=["hide-cell"]
def log_priors(y, attribute):
    counts = pd.crosstab(attribute, y).to_numpy()
    return np.log(counts / counts.sum(axis=1, keepdims=True))[attribute]


check("15.2", log_priors)

# %% [markdown]
# **3. A leak.** A method "uses no group labels": it fits a new head on Waterbirds' official validation split,
# with the classes balanced, and does as well as DFR. What is wrong with the claim?
#
# <details>
# <summary>Hint</summary>
#
# How often does the place match the class in that split, and how did it come to be so?
#
# </details>
#
# <details>
# <summary>Show the answer</summary>
#
# That split has as many birds of each class on land as on water. Somebody used the group labels to make it so.
# Balancing its classes balances its groups, and the method *is* DFR.
#
# </details>
#
# **4. A small research question: how many labels are enough?** Run `dfr` on 20, 50, 100 and 200 validation
# birds, several times each. Where does it overtake the repair that had no labels? Remember that those birds
# must also choose the penalty.
#
# <details>
# <summary>Hint</summary>
#
# Before you run anything, work out how many waterbirds on land you expect among 20 validation
# birds.
#
# </details>
#
# <details>
# <summary>Show the answer</summary>
#
# In our run it is still behind the mean of the three repairs without labels, even at 200. And this
# flatters DFR, as it keeps the penalty that all the validation birds chose. What counts is the
# smallest group, which holds about one bird in nine: a set of 20 has two such birds, and may have
# none. Read the lowest figures as well as the means.
#
# </details>


# %% tags=["nbval-ignore-output", "hide-cell"]
def with_labels(n, seed):
    n = min(n, len(val.y))
    few = resample(*val, n_samples=n, replace=False, stratify=val.y, random_state=seed)
    return by_group(dfr(Birds(*few), chosen), test).min()


by_size = pd.DataFrame({n: [with_labels(n, seed) for seed in range(5)] for n in (20, 50, 100, 200)})
by_size.agg(["mean", "min"]).rename_axis(columns="worst group (%), by labels").round().astype(int)

# %% tags=["remove-cell"]
if as_measured:
    assert by_size.mean().max() < 100 * chosen_worst.mean()
    assert round(len(val.y) / np.bincount(2 * val.y + val.place).min()) == 9

# %% [markdown]
# # 7. Refining the features
#
# **What does freezing the head do?**
#
# A new head can only reread what the towers already know, and in
# [chapter 6](06_repairing_the_head.ipynb) that was not much. The paper's last stage turns things
# round. It freezes the head and the decoder, and trains the *towers*, on the very same data in
# which the digit gives every answer away. It seems that there should be nothing left to learn. Yet
# this is where FRR works.
#
# By the end you will be able to:
#
# - run FRR-FLFT and its control, and see the picture's features improve;
# - explain where the extra learning signal comes from, and test that explanation;
# - say which parts of the recipe matter, and which head and decoder it needs.
#
# The chapter trains three small networks, in about three minutes on a laptop. It follows Appendix D
# of [the paper](bibliography.md).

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
import json

import numpy as np
import pandas as pd
import torch
from IPython.display import Markdown
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torch.nn.functional import cross_entropy

import frrkit
from frrkit.claims import published, recorded, verdicts
from frrkit.exercises import check
from frrkit.experiments.mnist_cifar import REGIMES, Regime, Tree, run_mnist_cifar
from frrkit.methods import Context
from frrkit.models import extract_features
from frrkit.reporting import show
from frrkit.reporting.intervals import mean_and_spread
from frrkit.reporting.paired import paired_differences, plot_paired
from frrkit.reporting.regimes import beside_paper, plot_beside_paper, plot_tree
from frrkit.reporting.scorecard import bullets
from frrkit.reporting.style import new_figure

# %% [markdown]
# ## See it work
#
# We use the pairs of [chapter 5](05_learned_but_unused.ipynb): a picture and a digit, a tower for
# each, and one head. Four regimes take part: the three stages that
# [chapter 4](04_replication.ipynb) drew, and a control.
#
# - **E1** is ordinary training (ERM).
# - **E8** freezes E1's towers, and trains a new head and a decoder with FRR. This is FRR-L.
# - **E16** freezes that head and decoder, and trains the towers on cross-entropy + λ·FRR. This is
#   FRR-FLFT. Ours has one extra step, a refit of the decoder, which we explain in a moment.
# - **E14** is the control: the same start, batches and steps as E16, with λ = 0 and a learning rate
#   tuned for it.
#
# Asking for a regime trains its ancestors too, or finds them in the store.

# %% tags=["nbval-ignore-output"]
where = {"scale": chapter.scale, "seeds": [chapter.seed], "device": chapter.device}

result = run_mnist_cifar(regimes=["E1", "E8", "E14", "E16"], **where)
result

# %%
tree = Tree(chapter.scale, chapter.seed)
live = result.to_frame().set_index("regime")
as_measured = chapter.is_default and not live["stand_in"].any()
if as_measured:
    assert live["cifar_avg"]["E16"] > live["cifar_avg"][["E1", "E8", "E14"]].max()
    assert abs(live["cifar_avg"]["E14"] - live["cifar_avg"]["E8"]) < 0.02
    assert live["cifar_rand"]["E16"] < live["cifar_rand"]["E14"]
    assert live["id_accuracy"]["E16"] > 0.98 and live["cifar_rand"]["E16"] < 0.2

# %% [markdown]
# **Just run.** Read down `cifar_avg`, the accuracy from the picture alone when the digit's features
# are averaged away. E16 comes out on top, and accuracy on matching pairs has not suffered. The
# control trained for just as long, and ends about where E8 left it. The lead is small, since this
# is one seed and a few hundred steps. At `standard` scale it is over nine points, as we shall see.
# (The offline stand-in will give other numbers.)
#
# Now read down `cifar_rand`, where the digit is shuffled and contradicts the picture. It has not
# improved. Whatever FRR-FLFT does, the digit still has the last word.
#
# ## The objective
#
# With the head $W$ and the decoder $T$ held fixed, the towers minimise
#
# $$\text{cross-entropy}(o, y) + \lambda \, \lVert f - T(o) \rVert_1 ,
# \qquad o = W^\top f + b .$$
#
# Note the norm. It is `l1`, which [chapter 3](03_reconstruction.ipynb) warned against because it
# lets copies sway the head. But this head is frozen, and `l1` gives every feature something to
# learn from every example.
#
# Which decoder? The paper's Algorithm 1 keeps the one that FRR-L trained. We add one step, and
# **refit the decoder by least squares** just before freezing it. That step is ours, every result
# says whether it was used, and we run the algorithm without it below. Here is all of it by hand, at the
# moment that E16 begins.

# %%
start = frrkit.run(tree["E8"], device=chapter.device).model()
some = tree.data["train"][:4000]
batch, strength = some[:512], tree["E16"].method.strength

with torch.no_grad():
    known = extract_features(start, some.x).double()
    logits = start.head(known.float()).double()
    T = torch.linalg.lstsq(logits, known).solution.float()  # our refit: logits @ T ≈ known

f = start.backbone(batch.x)
o = start.head(f)
fit = cross_entropy(o, batch.y)
penalty = strength * (f - o @ T).abs().sum(dim=1).mean()

method = tree["E16"].method.replace(decoder_start="least_squares")
method.setup(start, Context(train=some, steps=1, inherited={}))
assert torch.isclose(fit + penalty, method.loss(start, batch, step=0), rtol=1e-3)

# %% [markdown]
# ## Where the signal comes from
#
# Why did the picture tower stop learning in the first place? The gradient of the cross-entropy with
# respect to the logits is $p - y$: the predicted probabilities minus the one-hot label. When the
# digit has already made the prediction confident and right, that is nearly zero, and the picture
# tower is told nothing, however wrong its own opinion was.
#
# Let us see how much each example has to say to the picture's features, through each of the two
# terms.

# %% tags=["nbval-ignore-output"]
figure, axes = new_figure()
top_tenth = {}
for name, term, style in (("cross-entropy", fit, "-"), ("λ·FRR", penalty, "--")):
    (gradient,) = torch.autograd.grad(term, f, retain_graph=True)
    on_picture = len(batch) * gradient.chunk(2, dim=1)[0]
    push = on_picture.norm(dim=1).sort(descending=True).values
    top_tenth[name] = float(push[: len(push) // 10].sum() / push.sum())
    axes.plot(np.linspace(0, 100, len(push)), push.clamp(min=1e-7), style, label=name)
axes.set(yscale="log", xlabel="examples, from the largest gradient to the smallest (%)")
axes.set(ylabel="gradient on the picture's features")
axes.legend(frameon=False)
show(
    figure,
    alt="The size of each example's gradient, sorted, on a logarithmic axis. That of "
    "cross-entropy falls by several orders of magnitude. FRR's is almost level.",
)

# %%
if as_measured:
    assert top_tenth["cross-entropy"] > 0.8 and top_tenth["λ·FRR"] < 0.15

# %% [markdown]
# **Just run.** Mind the logarithmic axis. Over four fifths of the cross-entropy's gradient comes
# from a tenth of the examples. The reconstruction term speaks about equally for all of them.
#
# And what does it say? It asks the picture's features $f_\text{pic}$ to match $T_\text{pic}(o)$,
# their half of the reconstruction. But the logits $o$ are set mostly by the digit, which knows the
# class. A frog comes with a 6, so $o$ is close to the typical logit vector of class 6, and
# $T_\text{pic}(o)$ is roughly *the typical features of a frog*. Every frog is pulled towards the
# average frog, and every ship towards the average ship. To obey, the tower has to tell frogs from
# ships.
#
# That is our explanation: **the digit tower teaches the picture tower**, with the decoder as its
# interpreter. If it is right, the picture's features should gather around their class means, and
# the class should explain more of each one's variance (the $\eta^2$ of chapter 5).

# %% tags=["nbval-ignore-output"]
test, views, between = tree.data["test"], {}, {}
for name in ("E1", "E14", "E16"):
    model = frrkit.run(tree[name], device=chapter.device).model()
    views[name] = extract_features(model, test.x).chunk(2, dim=1)[0]
    report = frrkit.diagnose(views[name], {"class": test.y})
    between[name] = report.factor_correlation["class"] ** 2

figure, axes = new_figure()
for (name, shares), style in zip(between.items(), (":", "--", "-"), strict=True):
    axes.plot(np.sort(100 * shares)[::-1], style, label=name)
axes.set(xlabel="the picture's features, sorted", ylim=(0, 100))
axes.set(ylabel="variance explained by the class (%)")
axes.legend(frameon=False)
show(
    figure,
    alt="For each picture feature, the share of its variance that the class explains. "
    "The curves of E1 and the control E14 lie close together, and E16's far above them.",
)

# %%
if as_measured:
    assert between["E16"].mean() > between["E14"].mean() + 0.1
    assert between["E14"].mean() < between["E1"].mean() + 0.02

# %% [markdown]
# **Just run.** The control has not made the features any more class-like. FRR has, by a long way,
# and on test pictures that the tower has never seen. That is not quite the same as making them
# better, since a feature can shed its noise without learning anything new. Exercise 4 checks.
#
# ## A test that the explanation could fail
#
# That figure fits our story, but it would fit others. Perhaps the penalty merely keeps the
# cross-entropy from vanishing, so that the *labels* go on teaching. Or perhaps it only removes
# noise from features that were good already. A story earns its keep by predicting something that
# its rivals don't, so we made two predictions and then ran them.
#
# 1. **Take the labels away.** Train on the reconstruction term alone. If the labels are the
#    teacher, the gain must vanish. If the digit is, it should remain.
# 2. **Make the teacher lie.** Again use no labels, but give every picture of class $y$ a digit
#    $y + 1$. If the penalty only removes noise, the picture tower should keep its opinions. If the
#    digit teaches, the tower should learn to call every picture by the *next* class.
#
# Both experiments are ours. They start where E16 does, with its settings and its refitted decoder,
# and are tested on ordinary pairs. The table says how often each tower names a class when the other
# is averaged away, so its middle column is CIFAR-Avg.

# %%
teacher = recorded("mnist-cifar-teacher")
votes = {
    "mnist_avg": "digit: true class",
    "cifar_avg": "picture: true class",
    "cifar_avg_next": "picture: next class",
}
by_regime = (100 * teacher.set_index("regime")[list(votes)]).groupby("regime", sort=False)
outcome = by_regime.agg(mean_and_spread).rename(columns=votes).rename_axis(None)

collapsed = teacher[teacher["regime"].str.endswith("free digit tower")]
assert len(collapsed) == 6 and (collapsed[list(votes)] < 0.17).all(axis=None)
outcome.iloc[:4]

# %% [markdown]
# **Recorded**, in per cent, at `standard` scale on three seeds. (E8 and E16 were trained again for
# this study. The main record below used lower-precision arithmetic, and differs slightly.)
#
# **Our first prediction failed.** Without labels the gain vanished, and so did everything else: the
# picture tower fell to chance, with honest digits or lying ones. But look at the first column. The
# digit tower fell to chance too. We had overlooked the cheapest way to satisfy the penalty, which
# is for *both* towers to shrink their features to nothing (exercise 2). So cross-entropy is needed
# after all, at least to keep the towers talking. And a lesson in which the teacher has fallen
# silent cannot show whether it teaches.
#
# So we ran both experiments again with the digit tower's weights frozen. The predictions are the
# same, but **we designed this version after seeing the first one fail**.

# %%
mean = by_regime.mean()
honest = mean.loc["No labels, frozen digit tower"]
lying = mean.loc["Lying digits, frozen digit tower"]
before, after = mean["cifar_avg"][["E8", "E16"]]

assert min(honest["mnist_avg"], lying["mnist_avg"]) > 97
assert (round(honest["cifar_avg"] - before, 1), round(after - before, 1)) == (8.0, 9.1)
assert lying[["cifar_avg_next", "cifar_avg"]].round().tolist() == [55, 4]
outcome.iloc[[0, 1, 4, 5]]

# %% [markdown]
# **Recorded.** Now both predictions hold. Without reading one label, the picture tower gains 8.0
# points on E8, where E16 gains 9.1. And beside lying digits it learns the lie: it gives 55% of the
# test pictures the next class, and only 4% their own. Removing noise could not do that.
#
# So a digit tower *can* teach the picture tower through the decoder, and teach it most of what E16
# learns. That supports our explanation without proving it. E16's own digit tower is not frozen, and
# its labels may teach a little too. Nor were the labels absent altogether: they trained the digit
# tower and the head, from which the lesson comes.
#
# ## All eighteen regimes
#
# The paper takes the recipe apart by varying three things: whether the head came from FRR-L (E8) or
# from plain retraining (E4), whether it is frozen, and whether fine-tuning uses FRR. That makes
# eight fine-tunings, E9 to E16. Two probes, E17 and E18, then examine E16's towers as E5 and E6
# examined E1's. Each box below starts from the weights of the box to its left. CE is
# cross-entropy, the *backbone* is the two towers, and a second line names shuffled training data.

# %%
table = pd.DataFrame(map(vars, REGIMES.values())).rename(columns={"name": "regime"})
show(
    plot_tree(table),
    alt="The tree of regimes. E1, E2 and E3 start from random weights. E4 to E8 are heads "
    "on E1. E9 to E12 fine-tune E4, E13 to E16 fine-tune E8, and E17 and E18 are heads "
    "on E16.",
)

# %% [markdown]
# We recorded them all at `standard` scale, on five seeds. Learning rates and λ were chosen on a
# sixth seed, by CIFAR-Avg on its validation split, and then frozen. Every fine-tuning got three
# trials, with or without FRR, though FRR's norm and rate had been settled in earlier, informal
# ones. CIFAR-Avg is an out-of-distribution measure, and [chapter 8](08_when_frr_fails.ipynb) asks
# what it costs to choose without one.
#
# To judge the paper we must leave our refit out. So the regimes whose names end in **-printed**
# follow Algorithm 1 as the paper prints it, at its best. One norm serves both FRR stages, FRR-L
# trains for the paper's 20 epochs so that its decoder settles, and they had
# [a search of their own](../docs/mnist-cifar.md#how-the-hyperparameters-were-chosen).

# %%
rows, printed = recorded("mnist-cifar").query("regime != 'E7-enforced'"), published("mnist-cifar")
show(
    plot_beside_paper(rows, printed),
    alt="CIFAR-Avg accuracy of every regime, ours on the left and the paper's on the "
    "right. In both, E12 and E16 stand well above E1, with our refit or as printed. "
    "Our refitted E11 and E15 fall far below it.",
)

# %%
numbered = [f"E{i}" for i in (1, *range(9, 19))]
beside_paper(rows, printed, [*numbered, *(f"E{i}-printed" for i in (11, 12, 14, 15, 16, 17))])

# %% [markdown]
# **Recorded** and **Published**, in per cent. Compare the shapes of the two panels and not their
# levels, since the paper's networks are far larger. A star marks a regime that uses our refit, or
# descends from one that does. A printed row has the published figures of the row that it is named
# after.
#
# The main result carries over. As printed, E16 gains 10.5 points on E1, where the paper has 16.2,
# at no cost in distribution. The probe E17-printed confirms that the features themselves are better:
# it reads 66.4% from them, where E5 read 55.6% from E1's. That is within four points of E2, which had
# to learn the pictures because its digits were useless (though it had four epochs to do so, and
# E16's towers have had ten). Here are the fine-tunings again, each paired by seed with E1.

# %%
fine_tunings = rows[rows["regime"].str.match(r"E(1|9|1[0-6])(-printed)?$")]
on_e1 = paired_differences(fine_tunings, "regime", "E1", "cifar_avg")["mean"]
avg = 100 * rows.groupby("regime")["cifar_avg"].mean()
paper = printed.set_index("regime")["cifar_avg"]

assert (round(on_e1["E16-printed"], 1), round(on_e1.E16, 1)) == (10.5, 11.5)
assert (round(avg["E17-printed"], 1), round(avg.E5, 1)) == (66.4, 55.6)
assert avg.E2 - avg["E17-printed"] < 4 and round(paper.E16 - paper.E1, 1) == 16.2
assert (round(avg["E16-printed"] - avg["E12-printed"]), round(paper.E16 - paper.E12)) == (0, 8)
assert on_e1[["E9", "E10", "E13", "E14", "E14-printed"]].between(0, 2.05).all()
assert on_e1[["E11-printed", "E15-printed"]].between(0, 2.05).all()
assert (on_e1[["E11", "E15"]] < -9).all() and (on_e1[["E12", "E12-printed"]] > 9).all()

stars = fine_tunings["refitted"].map({True: " *", False: ""})
starred = fine_tunings.assign(regime=fine_tunings["regime"] + stars)
show(
    plot_paired(starred, "regime", "E1", "cifar_avg"),
    alt="Each fine-tuning's gain on E1 in CIFAR-Avg, with its 95% interval. E12 and E16 gain "
    "9 to 12 points, refitted or as printed. The refitted E11 and E15 lose about 10, and "
    "the rest gain 2 or less.",
)

# %% [markdown]
# **Recorded**, with a star for our refit. The dots fall into three clusters, and each has a lesson.
#
# **Without FRR, nothing happens** (E9, E10, E13, E14). Their gain of a point or two is what their
# heads had already. The paper finds that fine-tuning after FRR-L helps by itself, and we do not.
# The search gave them tiny learning rates, since larger ones only made them worse.
#
# **With FRR and a free head and decoder, the best is to do nothing** (E11, E15). Even at a fortieth
# of E16's λ they lose ten points. The printed two were offered a still weaker λ and a slower rate,
# took both, and stayed where they began. We take it to be a lazy way out: features that shrink to
# nothing are easy to rebuild, once the decoder may follow them down (exercise 2). The paper does not
# say whether the decoder trains here. We chose to train it, so we cannot tell which freezing
# matters more.
#
# **With FRR and both frozen, things get much better** (E12, E16). But E12 starts from a *plain* head,
# with a decoder that was trained on it afterwards, and as printed it does just as well as E16. In
# the paper, FRR-L's head adds eight points. For us, as printed, it adds none; with our refit, two.
#
# ## Which head, and which decoder?
#
# What did the printed search choose? These are its fine-tunings, on validation data. Each started
# from the best of eight FRR-L heads with the same norm.

# %%
trials = recorded("mnist-cifar-search")
tried = trials.query("method == 'E16-printed'")
settings = pd.DataFrame(map(json.loads, tried["settings"]), index=tried.index)
by_norm = (100 * tried["cifar_avg"]).groupby(settings["norm"]).max()

head = json.loads(trials.query("method == 'E8-printed' and chosen")["settings"].item())
assert (head["norm"], head["strength"]) == ("l1", 1e-5)
assert by_norm["l1"] > 62 and by_norm.drop("l1").max() < 47
by_norm.round(1).to_frame("best CIFAR-Avg after FRR-FLFT (%)")

# %% [markdown]
# **Recorded**, on one seed. Only `l1` works; the other two norms fall from about 52% to 45 or
# 46%. And with `l1` the search gave FRR-L $\lambda = 10^{-5}$, the weakest on offer. Such a
# penalty barely touches the head. It still trains the decoder, since nothing else has a say in that.
# So Algorithm 1 does best for us when its FRR-L is a plain head with a good decoder attached.
#
# That is also why we have a refit. The E8 that we just ran uses `l1_inf`, the best norm for a head.
# But that norm looks only at each example's worst feature, and leaves the decoder poor at the rest.

# %% tags=["nbval-ignore-output"]
frr_l = frrkit.run(tree["E8"], device=chapter.device)
inherited = frr_l.method_state()["frr.decoder.weight"].T
picture = known.chunk(2, dim=1)[0]
missed = {}
for name, decoder in (("FRR-L's own decoder", inherited), ("refitted", T)):
    target = (logits @ decoder.double()).chunk(2, dim=1)[0]
    missed[name] = float((picture - target).square().mean() / picture.var(dim=0).mean())
    print(f"{name}: a squared error of {missed[name]:.2f} times the features' variance")

# %%
assert missed["refitted"] <= missed["FRR-L's own decoder"]
if as_measured:
    assert missed["refitted"] < 0.8 * missed["FRR-L's own decoder"]

# %% [markdown]
# **Just run.** The inherited decoder is a worse description of the picture's features, and FRR-FLFT
# pulls them towards whatever it describes. The refit mends that in one step, so that the two stages
# may use different norms.
#
# Does the refit then work from *any* head? We gave E8 each norm, at a weak and at a strong
# $\lambda$, and ran the same refitted E16 from each.

# %%
heads = recorded("mnist-cifar-heads")
heads = heads.assign(gain=100 * (heads["cifar_avg"] - heads["head_cifar_avg"]))
names = [f"{norm}, λ = {s:g}" for norm, s in zip(heads["norm"], heads["strength"], strict=True)]

figure, axes = new_figure(6.5, 3.6)
for (name, own), marker in zip(heads.groupby(np.array(names)), "osD^vP", strict=True):
    axes.plot(100 * own["head_cifar_avg"], 100 * own["cifar_avg"], marker, label=name)
axes.plot([37, 54], [37, 54], ":", color="grey", label="no change")
axes.set(xlabel="CIFAR-Avg of the head, E8 (%)", ylabel="after FRR-FLFT, E16 (%)")
figure.legend(loc="outside right center", frameon=False)
show(
    figure,
    alt="E16's accuracy against that of the head which it started from, for six kinds of head "
    "and three seeds. The two gentlest penalties end near 60% on every seed. The others "
    "scatter from 35% to 57%, and four runs end below where they began.",
)

# %%
gentle = np.isin(names, ["l1, λ = 0.0001", "l1_inf, λ = 0.03"])
assert heads["gain"][gentle].round().between(8, 9).all()
assert heads["gain"][~gentle].max() < 7.5 and (heads["gain"][~gentle] < 0).sum() == 4
ranks = heads.filter(regex="cifar_avg$|share$").corr("spearman")["cifar_avg"]
assert ranks[["head_cifar_avg", "head_cifar_share"]].round(2).tolist() == [0.85, 0.71]
assert ranks["head_target_class_share"] < 0
worst = heads.loc[heads["gain"].idxmin()]
assert (round(worst["gain"]), round(100 * worst["head_cifar_avg"])) == (-16, 51)

# %% [markdown]
# **Recorded**, three seeds for each kind of head. **Our headline is not robust to the head.** From
# the two heads that FRR has disturbed least, E16 gains 8 or 9 points on every seed. From the other
# four it gains less, and in four runs of twelve it loses.
#
# What must a head have, then? It must still listen to the picture. E16's result follows the head's own
# CIFAR-Avg (a rank correlation of 0.85) and the picture's share of its weights (0.71). We had
# expected the best heads to be those whose reconstruction is most class-like, and they were not. Nor is
# a good score enough: the worst run, which lost 16 points, began from a head at 51%. The safest heads
# here were plain, or weakly penalised with `l1` or `l1_inf`. Check on validation data afterwards.
#
# ## The verdicts
#
# Here are the paper's remaining claims, judged without our refit, and then two of our own about the
# refit. As in chapter 6, a gain has to exceed one point to count,
# and "changes little" means by less than two. All are about CIFAR-Avg, except M11.

# %%
judged = verdicts([*(f"M{i}" for i in range(6, 12)), "V1", "V2"])
assert judged.query("verdict == 'contradicted'")["id"].tolist() == ["M8"]
assert judged.query("verdict == 'inconclusive'")["id"].tolist() == ["M9", "V2"]
Markdown(bullets(judged))

# %% [markdown]
# **Recorded.** M8 fails because fine-tuning without FRR did nothing for us. M9 misses being
# contradicted by a hair: as printed, E16's lead over E12 is at most 1.005 points, against a margin
# of 1 and the paper's 8.1. M6 holds for a weak reason: E11-printed is so gentle that it hardly moves.
# And we can't show that our refit adds anything to the printed algorithm at its best (V2).
#
# ## Summary
#
# - Cross-entropy stops teaching the hard feature once the easy one is right. The reconstruction
#   term goes on teaching it, from every example.
# - The digit tower seems to be the teacher. Frozen, it teaches the picture tower without labels,
#   and can teach it a lie. Left free, as in the test that we first designed, both towers collapse
#   unless cross-entropy holds them up.
# - Algorithm 1 as printed gains about nine points on its control, with the `l1` norm. A plain head
#   serves as well as FRR-L's, and with our refit some penalised heads turn the gain into a loss.
# - The picture's features become nearly as good as those of E2, which had no
#   shortcut. The prediction still follows the digit, which is where
#   [chapter 8](08_when_frr_fails.ipynb) picks up.
#
# ## Exercises
#
# **1. Change places.** FRR-L has just finished, so the backbone is frozen and the head and decoder
# are not. Get the network ready for FRR-FLFT. Why can't you freeze the head by calling it under
# `torch.no_grad()`?
#
# ```python
# def prepare_flft(model, decoder):
#     """Freeze and unfreeze the right parts, and return the parameters to train.
#     The model has a `backbone` and a `head`."""
#     raise NotImplementedError
#
#
# check("7.1", prepare_flft)
# ```
#
# <details>
# <summary>Show the reasoning</summary>
#
# The head is frozen, but it is not cut out. The cross-entropy reaches the backbone only *through*
# the head, and `no_grad` would block that path. `requires_grad_(False)` holds the head's own
# weights still and lets the gradient pass.
#
# </details>


# %% tags=["hide-cell"]
def prepare_flft(model, decoder):
    model.backbone.requires_grad_(True)
    model.head.requires_grad_(False)
    decoder.requires_grad_(False)
    return list(model.backbone.parameters())


check("7.1", prepare_flft)

# %% [markdown]
# **2. The lazy way out.** Suppose that the picture tower output the zero vector for every picture,
# and that the decoder were free to change. What would the picture's part of the penalty be? What in
# E16 stands in the way?
#
# <details>
# <summary>Show the reasoning</summary>
#
# The decoder would set $T_\text{pic} = 0$, and the picture's part of the penalty would vanish, with
# nothing learned. A frozen decoder keeps asking for class-typical features of a definite size, so
# silence is penalised. It is not a complete defence. Apart from the head's bias, the residual is
# linear in $f$, so it shrinks when *all* the features shrink, and only the cross-entropy resists
# that. The cell shows that the picture's do shrink.
#
# </details>

# %% tags=["nbval-ignore-output", "hide-cell"]
for name, values in views.items():
    print(f"{name:>3}: mean spread of a picture feature {values.std(dim=0).mean():.2f}")
if as_measured:
    assert views["E16"].std(dim=0).mean() < 0.7 * views["E1"].std(dim=0).mean()

# %% [markdown]
# **3. Check the teacher's lesson plan.** We said that the target $T_\text{pic}(o)$ is roughly the
# class mean of the picture's features. Using `known`, `logits` and `T` from above, measure how much
# of the target's variance the class explains, and compare it with the features themselves.
#
# ```python
# def class_share(f, y):
#     """Return η² for each column of the tensor f: the share of its variance
#     that lies between the classes y, which may differ in size."""
#     raise NotImplementedError
#
#
# check("7.3", class_share)
# ```
#
# <details>
# <summary>Show the reasoning</summary>
#
# The targets are more class-like than the features, which is why moving towards them helps. They
# are not purely class means, since the picture's own vote is in the logits too. The louder the
# digit is, the cleaner the lesson.
#
# </details>


# %% tags=["nbval-ignore-output", "hide-cell"]
def class_share(f, y):
    means = torch.stack([f[y == label].mean(dim=0) for label in range(int(y.max()) + 1)])
    return means[y].var(dim=0) / f.var(dim=0).clamp(min=1e-12)  # a dead feature gets 0


check("7.3", class_share)

explained = {}
for name, values in (("features", known), ("targets", logits @ T.double())):
    explained[name] = class_share(values.chunk(2, dim=1)[0], some.y).mean()
    print(f"The class explains {explained[name]:.0%} of the variance of the {name}.")
if as_measured:
    assert explained["targets"] > explained["features"] + 0.15

# %% [markdown]
# **4. Is it the features, or their fit to the head?** E16's towers were trained to suit one
# particular head. Are they better features in their own right? Classify the test pictures' features
# in `views` without that head, first by the nearest class mean and then by linear discriminant
# analysis (LDA).
#
# ```python
# def nearest_mean(f_seen, y_seen, f_unseen):
#     """Return, for each row of f_unseen, the class (0 to 9) with the nearest
#     mean in f_seen. All three are tensors."""
#     raise NotImplementedError
#
#
# check("7.4", nearest_mean)
# ```
#
# <details>
# <summary>Show the reasoning</summary>
#
# Fit each classifier to one half of the test set, and score it on the other. After so short a
# fine-tuning, the nearest mean can hardly tell the three regimes apart, for all that E16's features
# look so class-like. LDA, which also listens to the quiet directions among the features, reads
# clearly more from E16's. So the tower has learned something new. The probe E17 makes the same
# point with a trained head.
#
# </details>


# %% tags=["nbval-ignore-output", "hide-cell"]
def nearest_mean(f_seen, y_seen, f_unseen):
    means = torch.stack([f_seen[y_seen == label].mean(dim=0) for label in range(10)])
    return torch.cdist(f_unseen, means).argmin(dim=1)


check("7.4", nearest_mean)

(y_seen, y_unseen), scores = test.y.chunk(2), {}
for name, values in views.items():
    seen, unseen = values.double().chunk(2)
    by_mean = (nearest_mean(seen, y_seen, unseen) == y_unseen).double().mean().item()
    lda = LinearDiscriminantAnalysis("lsqr", 0.01, priors=np.full(10, 0.1))
    by_lda = lda.fit(seen.numpy(), y_seen).score(unseen.numpy(), y_unseen)
    scores[name] = {"nearest mean": 100 * by_mean, "LDA": 100 * by_lda}

scores = pd.DataFrame(scores)
if as_measured:
    lead = scores["E16"] - scores[["E1", "E14"]].max(axis=1)
    assert abs(lead["nearest mean"]) < 4 and lead["LDA"] > 3
scores.round(1)

# %% [markdown]
# **5. A small research question: who needs a decoder?** If the lesson is only "move towards your
# class mean", the labels could teach it directly. Write a penalty that pulls the features towards
# fixed class means. Then put it in a `frrkit.Method` (a class with a `loss`;
# [chapter 8](08_when_frr_fails.ipynb) shows one), and compare it with E16. What does FRR offer that
# your method doesn't?
#
# ```python
# def distance_to_means(f, y, means):
#     """Return the `l1` norm of each row of f minus its own class's mean, as a
#     tensor that keeps its gradient. `means` has a row for each class."""
#     raise NotImplementedError
#
#
# check("7.5", distance_to_means)
# ```
#
# <details>
# <summary>Show the reasoning</summary>
#
# The cell defines such a method, a relative of face recognition's *centre loss*, and takes five
# steps to show that it runs. Five steps only unsettle the towers, so ignore its scores. For a real
# comparison, remove `steps` from its settings and give it three values of `strength`, as E16 had.
# We have not recorded that comparison. Whatever you find, FRR's lesson needs no labels, so it could
# go on learning from unlabelled pairs, as long as something keeps the teacher from falling silent.
#
# </details>


# %% tags=["nbval-ignore-output", "hide-cell"]
def distance_to_means(f, y, means):
    return (f - means[y]).abs().sum(dim=1).mean()


check("7.5", distance_to_means)


class TowardsClassMeans(frrkit.Method):
    strength: float = 0.02

    def setup(self, model, context):
        sample = context.train[:4000]
        features = extract_features(model, sample.x)
        means = [features[sample.y == k].mean(dim=0) for k in range(10)]
        self.register_buffer("means", torch.stack(means))

    def loss(self, model, batch, step):
        features = model.backbone(batch.x)
        distance = distance_to_means(features, batch.y, self.means)
        return cross_entropy(model.head(features), batch.y) + self.strength * distance


settings = {"lr": 0.003, "steps": 5}
mine = Regime("Mine", "E8", "backbone", TowardsClassMeans(), settings=settings)
run_mnist_cifar(regimes=[mine], **where)

# %% [markdown]
# # 11. Invariance
#
# **How can several training domains expose a shortcut that beats the truth?**
#
# FRR treats all its training data as one heap. But data often comes in labelled parts, from two
# hospitals, say, and that is evidence. If a feature's link with the label changes between the two
# hospitals that you have, why trust it in a third? **Invariance** methods act on that suspicion.
#
# By the end you will be able to:
#
# - say what two training domains reveal that their union hides;
# - write the penalties of V-REx and IRM, in a few lines each;
# - explain why their success needs a look at the test domain, and why FRR cannot do their job.
#
# The chapter runs in about a minute on a laptop.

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
from torch.nn.functional import binary_cross_entropy_with_logits as logistic_loss

import frrkit
from frrkit.claims import recorded, verdicts
from frrkit.claims.domainbed import accuracy_by_trial, printed_accuracies
from frrkit.exercises import check
from frrkit.experiments.invariance import PENALTIES, SCALES
from frrkit.experiments.invariance.branches import accuracy_curve, branches
from frrkit.experiments.invariance.run import accuracies
from frrkit.methods import ByDomain
from frrkit.notebook.invariance import plot_domain_digits, plot_strengths, plot_test_accuracy
from frrkit.notebook.scorecard import bullets, plot_effects
from frrkit.reporting import show
from frrkit.reporting.accuracy import TITLES
from frrkit.reporting.intervals import Interval, mean_and_spread

# %% [markdown]
# ## A shortcut that beats the truth
#
# **Colored MNIST**, from [Arjovsky et al. (2019)](https://arxiv.org/abs/1907.02893), is a different
# data set from the coloured digits of [chapter 1](01_shortcuts.ipynb), and a crueller one. The label
# is 1 for a digit below 5, but a quarter of the labels are then flipped, so the shape can score 75%
# at most. The colour is chosen *from the label*, red for 0 and green for 1, and is sometimes flipped
# too. How often depends on the domain (which its authors call an *environment*):
#
# | | Domain A | Domain B | Test domain |
# |---|---|---|---|
# | The shape is right | 75% | 75% | 75% |
# | The colour is right | 80% | 90% | 10% |

# %% tags=["nbval-ignore-output"]
seeds = range(chapter.seed, chapter.seed + 3)  # each has its own noise and first weights
plans = {seed: branches(chapter.scale, seed) for seed in seeds}  # ways to train a small network
data = plans[chapter.seed]["ERM"].data
A, B = (data["train"][data["train"].factors["domain"] == e] for e in (0, 1))
show(
    plot_domain_digits({"A": A, "B": B, "test": data["test"]}),
    alt="Three rows of small digits. In domains A and B, label 0 is mostly red and label 1 "
    "mostly green. In the test domain it is the other way round.",
)

# %% [markdown]
# Some of those labels look wrong, such as a 7 with label 1. They are the flipped quarter. Notice
# that the colour usually follows the label even then, and not the digit.
#
# We pool A and B, and train a network with two small hidden layers in the ordinary way, by ERM.
# Then we score it on the test domain, and on the test digits painted grey ("Without colour"). One
# run could be luck, so we do everything in this chapter with three seeds.


# %% tags=["nbval-ignore-output"]
def trained(name):
    return [frrkit.run(plans[seed][name], device=chapter.device) for seed in seeds]


def scores(runs):
    rows = {
        f"{name}, seed {run.stage.seed}": accuracies(run) for name in runs for run in runs[name]
    }
    return (100 * pd.DataFrame(rows).T).round(1).rename(columns=TITLES)


runs = {"ERM": trained("ERM")}
scores(runs)

# %% tags=["remove-cell"]
as_measured = chapter.is_default and not data.stand_in
if as_measured:
    for erm in map(accuracies, runs["ERM"]):
        assert 0.83 < erm["train_accuracy"] < 0.88 and erm["test_accuracy"] < 0.2
        assert erm["grey_accuracy"] > 0.6

# %% [markdown]
# **Just run.** About 85% in training, and far worse than a coin on the test domain. The grey digits
# show that the network did learn the shape. It lets the colour overrule it, and we can hardly blame
# it: here the colour is not just simpler than the shape, it is *better*. The only clue against the
# colour is that its reliability wavers, from 80% to 90%, while the shape's holds still. Pooling the
# domains throws that clue away.
#
# ## What should stay the same?
#
# Strip the problem to two witnesses, colour and shape. Each votes $+1$ or $-1$, and the logit is a
# weighted sum of the votes. The classes are symmetric, so let every label be 1, which makes $+1$
# the right vote. The colour is right 8 or 9 times in ten, and the shape 3 times in four. Pairing
# each of those ten votes with each of the four gives forty examples for a domain, which match the
# table above exactly.
#
# A domain's **risk** is its mean loss, $L_A$ or $L_B$. We work these out for four predictors, which
# listen to both witnesses, to one, or to neither. The best weight for a witness is its *log-odds*
# of being right (exercise 1). For the colour, which is right 85% of the time in A and B together,
# that is $\log(85/15)$. So the predictor that listens to both is the one that ERM aims at.


# %%
def witness(right, wrong):
    return torch.tensor([1.0] * right + [-1.0] * wrong)


def risks(o, y):
    """The logits o and the labels y have a row for each domain."""
    return logistic_loss(o, y, reduction="none").mean(dim=1)


colours, shapes = (witness(8, 2), witness(9, 1)), witness(3, 1)
votes = torch.stack([torch.cartesian_prod(colour, shapes) for colour in colours])
ones = torch.ones(2, 40)

colour, shape = np.log(85 / 15), np.log(75 / 25)
weights = {"both": (colour, shape), "colour": (colour, 0), "shape": (0, shape), "neither": (0, 0)}
logits = {name: votes @ torch.tensor(w).float() for name, w in weights.items()}
toy = pd.DataFrame({name: risks(o, ones) for name, o in logits.items()}, ["risk A", "risk B"]).T
toy.round(2)

# %% tags=["remove-cell"]
assert toy.mean(axis=1).sort_values().index.tolist() == ["both", "colour", "shape", "neither"]
assert ((toy["risk A"] - toy["risk B"]) > 0.1).tolist() == [True, True, False, False]

# %% [markdown]
# By its risks, the shape comes a poor third. But read across the rows. Whatever listens to the colour
# does worse in A than in B, while the shape does equally well in both. It is *invariant*. So we
# minimise
#
# $$L + \lambda \times \text{(a gap between domains)},$$
#
# where $L$ is the mean of the two risks, and $\lambda$ is the *strength* of the penalty. A gap in
# what? There are three places to look.
#
# | Look in | The demand | Methods |
# |---|---|---|
# | The features | They should not reveal the domain | [CORAL](https://arxiv.org/abs/1607.01719) matches their means and covariances. [DANN](https://arxiv.org/abs/1505.07818) trains them to fool a second network, which guesses the domain |
# | The predictor | It should suit every domain equally | V-REx and IRM, below |
# | The gradients | Every domain should teach the same lesson | Fish and Fishr, in [chapter 12](12_fishr.ipynb) |
#
# The first idea is the oldest, and makes sense when the domains *look* different, as photographs and
# sketches do. Here it is blind. Half the digits are red in A, and half are red in B, so a feature
# that is pure colour passes with full marks. What changes is the colour's link with the *label*,
# and a penalty must look at the labels to see that.
# ([Chapter 20](20_aligning_domains.ipynb) writes CORAL and DANN by hand, on a problem that suits them.)
#
# ## Two penalties
#
# **V-REx** (*risk extrapolation*, [Krueger et al., 2021](https://arxiv.org/abs/2003.00688)) asks for
# just what we noticed, equal risks:
#
# $$\text{V-REx} = (L_A - L_B)^2 .$$


# %%
def vrex(o, y):
    L_A, L_B = risks(o, y)
    return (L_A - L_B) ** 2


# %% [markdown]
# Asking for equal risks has a weakness. If one hospital simply has blurrier scans, its risk
# *should* be higher, even for a predictor that takes no shortcut. **IRM** (Arjovsky et al.'s
# *invariant risk minimisation*) asks instead that one head be the best head for every domain.
# Trying all other heads would be costly, so it tries one kind of change. Multiply the logit by a
# number $c$, a dial that makes the predictor more confident or less. If the head is already the
# best for domain $e$, turning the dial from 1 can't lower that domain's risk, so the risk's slope
# in $c$ is zero. The penalty is the square of that slope:
#
# $$\text{IRM} = \operatorname{mean}_e \left(\frac{\partial L_e}{\partial c}\Big|_{c=1}\right)^2 .$$
#
# A predictor that trusts the colour 85% is too confident for A, which would turn the dial down, and
# too timid for B, which would turn it up. One that trusts the shape 75% is just right for both.


# %%
def irm(o, y):
    c = o.new_ones(len(o), 1, requires_grad=True)  # a dial for each domain
    # With create_graph, the slopes have gradients of their own, so we can train on them.
    [slopes] = torch.autograd.grad(risks(c * o, y).sum(), c, create_graph=True)
    return slopes.square().mean()


toy["V-REx"] = [vrex(o, ones).item() for o in logits.values()]
toy["IRM"] = [irm(o, ones).item() for o in logits.values()]
toy.round(3)

# %% tags=["remove-cell"]
assert (toy.loc[["both", "colour"], ["V-REx", "IRM"]] > 0.002).all(axis=None)
assert (toy.loc[["shape", "neither"], ["V-REx", "IRM"]] < 1e-9).all(axis=None)
louder, quieter = (risks(c * logits["colour"], ones) for c in (1.01, 0.99))
assert (quieter < louder).tolist() == [True, False]

# %% [markdown]
# Both penalties charge for the colour, and let the shape go free. The table holds two warnings as
# well. The charges are tiny beside the risks, so $\lambda$ must be large (exercise 4). And look at
# the last row: a predictor that knows *nothing* is perfectly invariant too. Only the risk tells it
# from the shape, and a large $\lambda$ all but silences the risk.
#
# The library has the same two penalties. We check that on ERM's network.

# %%
model = runs["ERM"][0].model().double()
f = torch.stack([model.backbone(domain.x.double()) for domain in (A, B)])
out = ByDomain.of(f, model.head(f), torch.stack([A.y, B.y]))
o, y = out.logits[..., 0], out.y.double()

assert torch.isclose(vrex(o, y), PENALTIES["V-REx"](out))
assert torch.isclose(irm(o, y), PENALTIES["IRM"](out))

# %% [markdown]
# ## Training with them
#
# So we need a large $\lambda$, and a way to keep the network from settling for knowing nothing. The
# usual answer is a **warm-up**. For 100 steps we train by plain ERM, so that the network finds both
# the colour and the shape. Only then do we switch the penalty on, with $\lambda = 10{,}000$, for 60
# steps more. The hope is that the nearest way to satisfy it is now to drop the colour and keep the
# shape.
#
# That hope needs small steps. The risk has almost no say any more, so if a careless stride wipes
# out the shape, nothing will bring it back. We therefore cut the learning rate to a tenth when the
# warm-up ends. The ERM networks above had the same warm-up and the same 60 small steps, so the
# penalty is the only difference. (You will write this loop in the next chapter.)

# %% tags=["nbval-ignore-output"]
runs |= {name: trained(name) for name in ("IRM", "V-REx")}
warm = trained("warm-up")
curves = {name: list(map(accuracy_curve, warm, own)) for name, own in runs.items()}
show(
    plot_test_accuracy(curves, warm[0].stage.steps),
    alt="Test accuracy against the step, for three seeds. It sits near 10 per cent until the "
    "warm-up ends. Then every IRM and V-REx run climbs to 60 or so, and ERM stays low.",
)

# %% tags=["nbval-ignore-output"]
scores(runs)

# %% tags=["remove-cell"]
before, after = (plans[chapter.seed][name] for name in ("warm-up", "IRM"))
assert (before.steps, after.steps, after.method.strength) == (100, 60, 10_000)
assert np.isclose(after.lr, before.lr / 10)
if as_measured:
    assert all(run.accuracy("test") < 0.2 for run in warm)
    for run in runs["IRM"] + runs["V-REx"]:
        assert min(accuracies(run).values()) > 0.55

# %% [markdown]
# **Just run**, with a line for each seed. Nothing happens until the warm-up ends, and then in every
# run the colour's hold is broken within a few dozen steps. The difference between 80% and 90% was
# enough to give it away. (A spike above 75% is no triumph. For a moment the network bets *against*
# the colour, which this test domain rewards.)
#
# Have the networks merely forgotten everything, as the last row of our four predictors warned? No:
# that would give 50% in every column, and these are well above a coin even on grey digits. They
# fall short of the possible 75% because so small a network has learned the shape only roughly. (The
# offline sample is too small to tell 80% from 90% reliably, so its figures differ.)
#
# Here is a network twice as wide, trained on all the data. It follows the published recipe, in
# which $\lambda$ jumps from 1 to about 90,000 and the learning rate stays as it was.

# %%
columns = ["train_accuracy", "test_accuracy", "grey_accuracy"]
per_cent = 100 * recorded("invariance").set_index("method").loc[list(runs), columns]
per_cent.groupby("method", sort=False).agg(mean_and_spread).rename(columns=TITLES)

# %% tags=["remove-cell"]
mean = per_cent.groupby("method").mean()
penalised = mean.drop("ERM")
assert per_cent.index.value_counts().eq(20).all()
assert SCALES["standard"].width == 2 * SCALES["quick"].width
assert round(SCALES["standard"].strength, -4) == 90_000
assert round(mean["test_accuracy"]["ERM"]) == 11
assert penalised["test_accuracy"].between(67, 68).all()
assert (penalised["test_accuracy"] > penalised["train_accuracy"]).all()
assert mean["grey_accuracy"].idxmax() == "ERM"
assert (mean["train_accuracy"]["ERM"] - penalised["train_accuracy"]).between(19, 23).all()

# %% [markdown]
# **Recorded**, 20 seeds. Both penalties lift the test accuracy from 11% to about 67%, of a possible
# 75%. They even score a little *higher* there than in training. A network that ignored the colour
# would score the same on both, so these have overshot into a slight bet against it. On grey digits
# ERM is still the best. So the penalties did not teach the shape, but only silenced its rival.
#
# ## The catch
#
# Who chose $\lambda$, and the moment to switch it on? The authors of IRM chose theirs by looking at
# the test domain. We did much the same. We chose our settings on another seed and on other digits,
# but we coloured those digits as the test domain is coloured. So we knew which shift was coming.
#
# The training domains could not have told us. Cover all but the first column of the last table, and
# pick a method: ERM wins by about twenty points. A network that ignores the colour *must* do worse on
# data where the colour is the better witness. So honest validation prefers the runs in which the
# penalty does nothing.
#
# We can watch that happen under the protocol of [chapter 9](09_domainbed.ipynb), where nothing is
# tuned beforehand. Each of seven methods gets four *draws*, or random settings of its
# hyperparameters, and two rules choose among the very same runs. *Training-domain validation* looks
# at held-out digits of A and B. The *oracle* looks at the test domain. A *trial* is one repetition
# of that whole search.

# %%
sweep = recorded("poster-ColoredMNIST").replace({"VREx": "V-REx"})
trials = {rule: accuracy_by_trial(sweep, rule) for rule in ("training-domain", "oracle")}
order = ["ERM", "CORAL", "DANN", "IRM", "V-REx", "Fish", "Fishr"]
table = pd.DataFrame({rule: scored[order].agg(mean_and_spread) for rule, scored in trials.items()})
table.rename_axis(None)

# %% tags=["remove-cell"]
from frrkit.claims import published

honest, oracle = (scored[order].mean() for scored in trials.values())
assert len(trials["oracle"]) == 3 and honest.between(9.5, 10.5).all()
assert oracle.index[oracle > 40].tolist() == ["IRM", "V-REx", "Fishr"]
assert oracle.index[oracle > 50].tolist() == ["IRM"]
assert oracle[["CORAL", "DANN", "Fish"]].max() < oracle["ERM"]

printed = published("domainbed").query("domain == 'Avg'")
printed = printed.groupby(["dataset", "selection", "method", "source"])["accuracy"].first()
assert printed["ColoredMNIST", "training-domain", "IRM", "DomainBed results"] == 52.0
assert printed["ColoredMNIST", "training-domain", "ERM", "DomainBed results"] == 51.5
assert printed["ColoredMNIST", "oracle", "IRM", "Fishr poster"] == 67.7
assert printed["ColoredMNIST", "oracle", "ERM", "Fishr poster"] == 57.8

# %% [markdown]
# **Recorded**: accuracy on the test domain, over three trials. Without a look at that domain,
# *every* method scores 10%, which is the colour alone. The oracle lifts IRM, V-REx and Fishr above
# 40%, though in so small a search none clearly beats a coin. CORAL and DANN gain nothing even then,
# as we predicted, and nor does Fish.
#
# **Published** results, from a far larger search, depend on the rule in the same way. IRM leads ERM by
# ten points under the oracle, and by half a point without it. The domains can expose the shortcut, but
# the decision to pay twenty points for dropping it has to come from you.
#
# <details>
# <summary>Fine print: the two searches</summary>
#
# Ours trains an MLP on 14-pixel digits for 1,000 steps, with only the reversed domain held out. With
# four draws, much depends on whether one of them has a large enough $\lambda$. The published one has a
# larger network and twenty draws, and averages over holding out each of the three domains in turn.
# There IRM and ERM score 67.7 and 57.8 under the oracle, and 52.0 and 51.5 without it.
# [The manual](../docs/replication/invariance.md) has our settings.
#
# </details>
#
# ## What FRR does here
#
# FRR needs no domain labels. It asks that no feature be ignored, and so hopes to give the shape a fair
# share of the vote. Is that enough? After ERM we trained a new head with FRR (FRR-L), and then tuned
# the features under it (FRR-FLFT), at five strengths.

# %%
after = recorded("invariance-frr")
per_cent = 100 * after.set_index(["method", "strength"])[columns[:2]]
table = per_cent.groupby(["method", "strength"]).agg(mean_and_spread).rename(columns=TITLES)
table.unstack("method").swaplevel(axis=1)[["FRR-L", "FRR-FLFT"]]

# %% tags=["remove-cell"]
assert after["seed"].nunique() == after["strength"].nunique() == 5
assert (after.query("train_accuracy > 0.8")["test_accuracy"] < 0.22).all()
strongest = per_cent.groupby(["method", "strength"]).mean().query("strength == 10")
assert strongest.stack().between(45, 55).all()
lucky = after.loc[after["test_accuracy"].idxmax()]
assert round(lucky["test_accuracy"], 1) == 0.9 and lucky["train_accuracy"] < 0.2

# %% [markdown]
# **Recorded**, five seeds; the first row has no penalty. As long as the network still fits its
# training data, it fails the test as ERM does. The strongest penalty reaches about 50%, by ruining the
# network. (One ruined head even scored 90%, having flipped its sign. Imagine what an oracle would
# make of that.)
#
# FRR's failure is no accident. Our predictor "both" already gives the shape its fair share, and the colour
# still wins every dispute. The two kinds of method treat different illnesses. FRR treats a network
# that *overrates* a feature. Invariance treats a feature that is rated correctly and will change, and
# it can do so only if the feature already changes between the training domains.
#
# ## On real images
#
# So far the shortcut was planted. The FRR paper claims to beat IRM and CORAL on real images, and also
# MIRO, whose penalty keeps the features near the pretrained ones. So we add those three *rivals* to
# [chapter 10's study of PACS](10_frr_on_pacs.ipynb#the-recorded-study), and the next chapter's Fishr as a fourth.
# Each trains the same ResNet-18 as ERM does, from the same start and on the same batches, with one
# of the four domains held out in turn.
#
# A rival with a bad $\lambda$ is too easy to beat. So each first tried four strengths, on a separate
# trial that gives no score, and training-domain validation chose among them. From what you saw on the digits,
# which end of the range do you expect it to prefer?

# %%
tries = recorded("pacs-invariance-search")
show(
    plot_strengths(tries, lr=5e-5),
    alt="Validation accuracy against the strength, for four penalties. Each line is highest at "
    "one of its two weakest strengths, and falls from there. IRM's falls furthest.",
)

# %% tags=["remove-cell"]
import json

from frrkit.methods import CORAL, IRM, MIRO, FishrLoss

tried = tries.join(tries["settings"].map(json.loads).apply(pd.Series))
won = tried.query("chosen").set_index("method")
usual = {"IRM": IRM.strength, "CORAL": CORAL.strength, "MIRO": 0.01, "Fishr": FishrLoss.strength}
assert (pd.Series(usual) / won["strength"]).round().agg(["min", "max"]).tolist() == [10, 1000]
assert won.query("lr != 5e-5")["lr"].to_dict() == {"IRM": 3e-5} and len(tries) == 4 * 6
assert not MIRO.needs_domains

# %% [markdown]
# **Recorded**: a mark for each strength, on a logarithmic axis. Compare the lines by their shapes and not their heights, since
# MIRO validates on plain images and the others on augmented ones. As on the digits, a strong penalty costs accuracy on the training
# domains, and so validation chooses a weak one. The figure cannot tell us whether the strong ones drop a shortcut, or merely hinder learning.
#
# The winners are 10 to 1,000 times weaker than the published defaults. The defaults were set for longer runs and for batches four times
# as large, which may explain some of that gap.
#
# Each winner then tried two more learning rates, and the best of the six tries went on to the study's five trials.

# %%
pacs = accuracy_by_trial(pd.concat([recorded("pacs"), recorded("pacs-invariance")]))[:5]
rivals = ["IRM", "CORAL", "MIRO", "Fishr"]
others = [*rivals, "FRR", "FRR-control"]

gains = {name: Interval.of(pacs[name] - pacs["ERM"]) for name in others}
table = pacs[["ERM", *others]].agg(mean_and_spread).to_frame("Accuracy").rename_axis(None)
table["Gain on ERM [95% interval]"] = {name: f"{gain:+.1f}" for name, gain in gains.items()}
table.fillna("–")

# %% tags=["remove-cell"]
assert pacs[others].notna().all(axis=None) and pacs[rivals].mean().idxmax() == "Fishr"
assert all(gains[name].low < 0 < gains[name].high for name in rivals)
assert f"{gains['Fishr']:+.1f}" == "+1.5 [-0.4, +3.3]"
in_papers = printed["PACS", "training-domain"].xs("FRR Table 1", level="source")
assert in_papers[["ERM", "IRM", "CORAL", "MIRO"]].tolist() == [85.5, 83.5, 86.2, 85.4]

# %% [markdown]
# **Recorded**: per cent on the held-out domain, as mean ± standard deviation over the five trials. The gains were worked out before
# rounding. The last two rows are chapter 10's, where FRR's interval only just cleared zero.
#
# **No rival clearly beats ERM**, since each of their intervals includes zero. Fishr comes nearest, with 1.5 points. That does not
# show that they are useless. In chapter 10, five trials also missed a gain of this size, from averaging the weights, and twenty showed it.
# But the **Published** figures on PACS, for a ResNet-50, show little gain either: ERM has 85.5, IRM 83.5, CORAL 86.2 and MIRO 85.4.
#
# The FRR paper claims something else: that FRR beats IRM, CORAL and MIRO. It makes no such claim about Fishr, and our trials cannot tell FRR from Fishr.

# %%
paper = printed_accuracies("FRR Table 1")["PACS"]
leads = {
    f"FRR over {name}": (Interval.of(pacs["FRR"] - pacs[name]), paper["ERM+FRR"] - paper[name])
    for name in ("IRM", "CORAL", "MIRO")
}
show(
    plot_effects(leads),
    alt="FRR's lead on IRM, CORAL and MIRO, each as our interval beside the published figure. All "
    "three intervals lie above zero, though CORAL's only just.",
)

# %% tags=["remove-cell"]
assert [round(ours.mean, 1) for ours, _ in leads.values()] == [2.9, 2.2, 3.8]
assert [round(theirs, 1) for _, theirs in leads.values()] == [4.0, 1.3, 2.1]
of_control = [Interval.of(pacs["FRR-control"] - pacs[name]) for name in rivals[:3]]
assert [round(lead.mean, 1) for lead in of_control] == [3.1, 2.3, 4.0]
assert all(lead.low > 0 for lead in of_control)
over_fishr = Interval.of(pacs["FRR"] - pacs["Fishr"])
assert over_fishr.low < 0 < over_fishr.high and verdicts(["D3"])["verdict"].tolist() == ["holds"]

# %% [markdown]
# **Recorded** (circles) and **Published** (diamonds). FRR leads IRM by 2.9 points, CORAL by 2.2 and MIRO by 3.8. Every interval
# lies above zero, though CORAL's only just. So the claim holds in our small study, although the sizes of the leads are not the paper's.
#
# Before you credit the penalty, look again at the table's last row. FRR's control has no penalty at all, and it leads the same
# three by 3.1, 2.3 and 4.0. Both get what no rival gets: a new head, and then 100 more steps at a lower learning
# rate, with a search of their own. **Whichever of those helps, the lead does not need the penalty.** A method can top a table for a reason that has nothing to do with its idea.
#
# <details>
# <summary>Fine print: the rivals' search</summary>
#
# So small a search does little more than rule out harmful strengths. MIRO and Fishr chose the weakest on offer, so a weaker one
# still might suit them. Every rival kept ERM's learning rate but IRM, which chose a lower one. ERM itself had no search, which favours the others.
#
# IRM and Fishr start with a warm-up, after which the optimiser starts afresh. As in DomainBed, IRM's has $\lambda = 1$ and not zero, which is
# stronger than the 0.1 that was chosen to follow it. The [manual](../docs/replication/domainbed.md#the-search) lists the tries, and sets them beside FRR's.
#
# </details>

# %%
Markdown(bullets(verdicts(["D3"])))

# %% [markdown]
# ## Summary
#
# - A shortcut can predict better than the truth. Then the best classifier of the pooled data uses it,
#   and FRR cannot help.
# - Several domains expose it if its link with the label differs between them. V-REx looks for unequal
#   risks, and IRM for a domain that would rescale the logit.
# - Knowing nothing is invariant too, so the recipe warms up before it makes the penalty large.
# - Dropping such a shortcut costs accuracy on the training domains, so validation there will not
#   choose it. The successes on Colored MNIST were tuned on the test domain.
# - On PACS, validation again chose weak penalties, and in five trials none clearly beat ERM. FRR beats IRM, CORAL and MIRO there, but so does
#   the same training without its penalty.
#
# One of the three places is still to be searched. [Chapter 12](12_fishr.ipynb) looks in the gradients.
#
# ## Exercises
#
# **1. The ideal classifier fails.** In the pooled training data the colour is right 85% of the time
# and the shape 75%, independently given the label. Show that the best weight for each is its log-odds.
# What does that classifier score on the test domain?
#
# <details>
# <summary>Hint</summary>
#
# The logistic loss is least when the logit is the true log-odds of the label. Write those odds with
# Bayes' rule, one witness at a time. Then ask who wins when the two disagree.
#
# </details>
#
# <details>
# <summary>Show the answer</summary>
#
# The loss is least when the logit is the true log-odds of the label. By Bayes' rule, with equally
# likely classes, each independent witness multiplies the odds by its own: 85/15 if the colour votes
# for 1, and 15/85 if against. So the log-odds add, with weights $\log(85/15) = 1.73$ and
# $\log(75/25) = 1.10$. The colour wins every dispute, and scores 10%. Gradient descent agrees.
#
# </details>

# %% tags=["hide-cell"]
w = torch.zeros(2, requires_grad=True)
for _ in range(100):
    w = w - 4 * torch.autograd.grad(risks(votes @ w, ones).mean(), w)[0]
print(f"colour {w[0]:.2f}, shape {w[1]:.2f}")

# %% tags=["remove-cell"]
assert np.allclose(w.detach(), [1.73, 1.10], atol=0.01)

# %% [markdown]
# **2. V-REx for many domains.** The V stands for *variance*: with more than two domains, the penalty
# is the variance of their risks. Write it for a shuffled batch in which the domains differ in size.
# How does it compare with our `vrex` when there are two?
#
# ```python
# def risk_variance(losses, domain):
#     """Return the variance of the domains' risks, dividing by the number of domains.
#     Each example has a loss, and a domain from 0 up. Every domain is present."""
#     raise NotImplementedError
#
#
# check("11.2", risk_variance)
# ```
#
# <details>
# <summary>Hint</summary>
#
# Take two steps: a risk for each domain, and then the spread of those. For the comparison, how far
# does each of two numbers lie from their mean?
#
# </details>
#
# <details>
# <summary>Show the answer</summary>
#
# Average within each domain first, so that a small domain counts as much as a large one. Two risks
# each lie half their difference from their mean, so the variance is a quarter of our `vrex`. A
# published $\lambda$ means nothing until you know such factors.
#
# </details>


# %% tags=["hide-cell"]
def risk_variance(losses, domain):
    return torch.stack([losses[domain == e].mean() for e in domain.unique()]).var(correction=0)


check("11.2", risk_variance)

# %% [markdown]
# **3. IRM without the dial.** Work out $\partial L_e / \partial c$ at $c = 1$ on paper, and write
# IRM's penalty with no call to autograd.
#
# ```python
# def irm_penalty(o, y):
#     """Return IRM's penalty. The logits o and the labels y (0.0 or 1.0) have
#     a row for each domain, and a column for each example."""
#     raise NotImplementedError
#
#
# check("11.3", irm_penalty)
# ```
#
# <details>
# <summary>Hint</summary>
#
# Use the chain rule. How does the logistic loss change with its logit, and how does the logit
# $c\,o$ change with $c$?
#
# </details>
#
# <details>
# <summary>Show the answer</summary>
#
# The logistic loss has slope $p - y$ in its logit, where $p = \sigma(o)$, and the logit $c\,o$ has
# slope $o$ in $c$. So a domain's slope is its mean of $(p - y)\,o$. That is zero if the probabilities
# are *calibrated* there: if, of the examples given $p = 0.75$, three quarters have label 1.
#
# </details>


# %% tags=["hide-cell"]
def irm_penalty(o, y):
    return ((o.sigmoid() - y) * o).mean(dim=1).square().mean()


check("11.3", irm_penalty)

# %% [markdown]
# **4. How large must $\lambda$ be?** With the two witnesses, find the $\lambda$ at which V-REx first
# gives the shape more weight than the colour. Predict what happens to it if the colour is right 84% and
# 86% of the time, and if it is right 85% of the time in both domains.
#
# <details>
# <summary>Hint</summary>
#
# There are only two weights, so you can try a grid of them for each $\lambda$. For the prediction,
# ask how the gap between the risks shrinks with the gap between the reliabilities, and remember
# that V-REx squares it.
#
# </details>
#
# <details>
# <summary>Show the answer</summary>
#
# About 7 tips the balance, and it takes far more to silence the colour.
# The gap between the risks is proportional to the gap between the two reliabilities, and the penalty is
# its square. So a gap five times smaller needs a $\lambda$ about 25 times larger. With real samples, noise in
# the risks would soon drown so faint a clue. With no gap the penalty is zero for every predictor, and
# no $\lambda$ helps: a shortcut that is steady in training passes for the truth.
#
# </details>


# %% tags=["nbval-ignore-output", "hide-cell"]
def least_strength(right_in_A, right_in_B):
    colours = (witness(right, 100 - right) for right in (right_in_A, right_in_B))
    votes = torch.stack([torch.cartesian_prod(colour, shapes) for colour in colours])
    grid = torch.cartesian_prod(*[torch.linspace(0, 2, 81)] * 2)  # the weights to try
    L_A, L_B = (risks(grid @ own.T, torch.ones(len(grid), len(own))) for own in votes)
    for strength in range(1000):
        colour, shape = grid[((L_A + L_B) / 2 + strength * (L_A - L_B) ** 2).argmin()]
        if shape > colour:
            return strength
    return None


needed = {pair: least_strength(*pair) for pair in [(80, 90), (84, 86), (85, 85)]}
needed

# %% tags=["remove-cell"]
assert 6 <= needed[80, 90] <= 8
assert 24 * (needed[80, 90] - 1) < needed[84, 86] <= 25 * needed[80, 90] and needed[85, 85] is None

# %% [markdown]
# **5. A small research question: is the warm-up needed?** Switch V-REx's penalty on from the first
# step, and keep the steps and the learning rates as they are. Predict the accuracy on grey digits,
# try it, and then look for the shortest warm-up that works.
#
# <details>
# <summary>Hint</summary>
#
# Look again at the last row of the table of four predictors. Which of the four is an untrained
# network most like, and what would make it move?
#
# </details>
#
# <details>
# <summary>Show the answer</summary>
#
# On all three seeds the network ends little better than a coin on grey digits. An untrained network
# knows nothing, so it already satisfies the penalty, and the risk has too little say to teach it
# the shape. The little that it does learn is mostly the colour, which is why it beats a coin in
# training and loses to one on the test domain. We have not searched for the shortest warm-up. As
# you do, notice which domain you consult.
#
# </details>


# %% tags=["nbval-ignore-output", "hide-cell"]
def without_warm_up(plan):
    penalised_throughout = plan["warm-up"].replace(method=plan["V-REx"].method)
    return frrkit.run(plan["V-REx"].replace(start=penalised_throughout), device=chapter.device)


cold = [without_warm_up(plan) for plan in plans.values()]
scores({"with a warm-up": runs["V-REx"], "without": cold})

# %% tags=["remove-cell"]
if as_measured:
    for without, with_it in zip(cold, runs["V-REx"], strict=True):
        assert without.accuracy("grey") < min(0.56, with_it.accuracy("grey") - 0.04)

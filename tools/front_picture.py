"""Draw the picture on the book's front page and in the README, from a real run on MNIST."""

import torch
from matplotlib.axes import Axes

import frrkit
from frrkit.data import Examples
from frrkit.experiments.colored_mnist import diagnose_model, stages
from frrkit.files import atomic_write
from frrkit.models import Classifier
from frrkit.reporting import show
from frrkit.reporting.style import BLUE, ORANGE, new_figure
from tools.chapters import BOOK

PICTURE = BOOK / "_static" / "shortcut.png"
_EACH = 3  # digits of each class in a row
_PLAIN_COLOUR = 0.3  # nearer to zero, a background is olive
_SIZE = 13  # points; the picture must be legible at a phone's width


def draw_answers(axes: Axes, model: Classifier, examples: Examples, title: str) -> None:
    """The first few digits of each class, with the network's answers and its accuracy on all."""
    with torch.no_grad():
        says_five = model(examples.x)[:, 0] > 0
    right = says_five == examples.y.bool()
    shown = torch.cat([torch.where(examples.y == label)[0][:_EACH] for label in (0, 1)])
    for place, row in enumerate(shown.tolist()):
        axes.imshow(examples.x[row].permute(1, 2, 0), extent=(place, place + 0.92, 0, 0.92))
        answer = f"“{5 if says_five[row] else 1}” {'✓' if right[row] else '✗'}"
        axes.text(place + 0.46, -0.1, answer, ha="center", va="top", size=_SIZE)
    axes.set(xlim=(0, len(shown)), ylim=(-0.55, 0.95))
    axes.set_title(f"{title}: {right.float().mean():.0%} right", loc="left", size=_SIZE + 1)
    axes.set_axis_off()


def draw_features(axes: Axes, model: Classifier, examples: Examples) -> None:
    report = diagnose_model(model, examples)
    live = report.factor_correlation.drop(index=report.dead).sort_values("colour", ascending=False)
    for factor, colour, marker in (("colour", BLUE, "o"), ("shape", ORANGE, "s")):
        axes.plot(range(1, len(live) + 1), live[factor], marker, color=colour, label=factor)
    axes.set(ylim=(0, 1), yticks=[0, 0.5, 1], xticks=[])
    axes.set_xlabel(f"its {len(live)} live features", size=_SIZE)
    axes.set_ylabel("correlation", size=_SIZE)
    axes.tick_params(labelsize=_SIZE - 2)
    axes.set_title("Inside: colour, many times", loc="left", size=_SIZE + 1)
    axes.legend(loc="lower left", ncols=2, fontsize=_SIZE - 1, handletextpad=0, columnspacing=1)


def main() -> None:
    run = frrkit.run(stages("standard", seed=0)["ERM"], device="cpu")
    model, shifted = run.model(), run.stage.data["ood_test"]
    agreement = shifted.factors["colour"] * (2 * shifted.y - 1)

    figure, panels = new_figure(8, 3.1, 2, 2, width_ratios=[3, 2.3])
    for title, axes, rows in (
        ("Red 1s and green 5s", panels[0, 0], agreement > _PLAIN_COLOUR),
        ("Green 1s and red 5s", panels[1, 0], agreement < -_PLAIN_COLOUR),
    ):
        draw_answers(axes, model, Examples(shifted.x[rows], shifted.y[rows]), title)
    panels[1, 1].remove()
    panels[0, 1].set_subplotspec(panels[0, 1].get_gridspec()[:, 1])
    draw_features(panels[0, 1], model, shifted)
    figure.set_layout_engine("constrained", w_pad=0.12, h_pad=0.08)
    with atomic_write(PICTURE) as file:
        file.write(show(figure, alt="The front picture").png)
    print(f"Wrote {PICTURE} ({PICTURE.stat().st_size / 1000:.0f} kB)")


if __name__ == "__main__":
    main()

"""Our learning curve on Market-1501, beside published results."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

PUBLISHED = {
    "Cluster Contrast (published: offline, hours on GPUs)": 87.0,
    "ICE (published: offline, hours on GPUs)": 82.3,
    "SpCL (published: offline, hours on GPUs)": 76.0,
    "OSNet-AIN (published: trained with labels on other cameras)": 43.3,
}


def draw(points: Sequence[tuple[float, float]], path: Path) -> None:
    """`points` are minutes of training and mAP."""
    figure = Figure(figsize=(8, 4.6), layout="constrained")
    axes = figure.subplots()
    for name, score in PUBLISHED.items():
        axes.axhline(score, color="grey", linestyle="--", linewidth=1)
        axes.annotate(
            f"{name}: {score}", (0.12, score + 0.7), xycoords=("axes fraction", "data"), color="dimgrey", size=9
        )
    axes.plot(*zip(*points), "o-", label="passerby (measured: online, no labels, CPU)")
    axes.set(xlabel="Minutes of training", ylabel="mAP on Market-1501", ylim=(0, 95))
    axes.legend(loc="lower right")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})

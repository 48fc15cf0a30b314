"""An evaluation's curves, and the gate's scores over time, as one picture."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from ...core.records import GateVerdict
from .scores import Evaluation


def plot(evaluation: Evaluation, history: Sequence[GateVerdict], path: Path) -> None:
    figure = Figure(figsize=(13, 4), layout="constrained")
    cmc, roc, learning = figure.subplots(1, 3)
    cmc.plot(range(1, len(evaluation.cmc) + 1), evaluation.cmc)
    cmc.set(title=f"CMC of {evaluation.model} (mAP {evaluation.mAP:.1f})", xlabel="Rank", ylabel="Queries matched, %")
    roc.step(*zip(*evaluation.roc), where="post")
    roc.set(title="Verification", xscale="log", xlabel="False positive rate", ylabel="True positive rate")
    for task in sorted({name for verdict in history for name in verdict.scores}):
        for passed, style in ((True, "o-"), (False, "x")):
            shown = [verdict for verdict in history if verdict.passed == passed and task in verdict.scores]
            minutes = [(verdict.time - history[0].time) / 60 for verdict in shown]
            if shown:
                label = task if passed else f"{task}, refused"
                learning.plot(minutes, [verdict.scores[task] for verdict in shown], style, label=label)
                learning.legend()
    learning.set(title="Learning curve", xlabel="Minutes since the first candidate", ylabel="Score at the gate")
    for axes in (cmc, roc, learning):
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=120)

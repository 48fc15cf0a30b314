"""Whether clusters show one person, and whether people get a cluster, by a clip's MOTChallenge labels.

A crop shows the label that its box overlaps most, if by 0.5 or more; a cluster none of whose crops shows a label
counts as impure. A person is well visible while at least 70% of their box is in the frame and behind nobody.
"""

import argparse
import tempfile
from pathlib import Path

import av
import numpy as np
from passerby.core.log import Topic, open_log
from passerby.core.records import Cluster
from passerby.core.settings import Settings
from passerby.tracker.boxes import iou, shared_area, sizes

from benchmarks.measuring import passerby, report, video_in

PEOPLE = (1, 2, 7, 8)  # MOT16's classes: walking, riding, still, and pictured
WELL_VISIBLE = 0.7


def read_labels(path: Path) -> np.ndarray:
    """Rows of frame, person, left, top, right, bottom, visible share, and whether the person is scored."""
    rows = np.loadtxt(path, delimiter=",")
    rows[:, 4:6] += rows[:, 2:4]
    if rows.shape[1] == 9:
        rows = rows[np.isin(rows[:, 7], PEOPLE)]
        return np.column_stack([rows[:, :6], rows[:, 8], rows[:, 7] == 1])
    visible = np.ones(len(rows))
    for frame in np.unique(rows[:, 0]):
        boxes = rows[rows[:, 0] == frame, 2:6]
        hidden = shared_area(boxes, boxes) * (boxes[:, 3] > boxes[:, None, 3])
        visible[rows[:, 0] == frame] = 1 - hidden.max(1) / sizes(boxes).prod(1)
    return np.column_stack([rows[:, :6], visible, rows[:, 6] != 0])


def people_in(cluster: Cluster, labels: np.ndarray, rate: float) -> set[int]:
    shown = set()
    for crop in cluster.crops:
        there = labels[labels[:, 0] == round(crop.time * rate) + 1]
        overlaps = iou(np.array([crop.box]), there[:, 2:6])[0]
        if overlaps.max(initial=0) >= 0.5:
            shown.add(int(there[overlaps.argmax(), 1]))
    return shown


def tally(clusters: list[Cluster], labels: np.ndarray, rate: float) -> np.ndarray:
    """Clusters, those of one person, those of nobody, people well visible for 2 s, and those with a cluster."""
    shown = [people_in(cluster, labels, rate) for cluster in clusters]
    people, frames = np.unique(labels[(labels[:, 6] >= WELL_VISIBLE) & (labels[:, 7] > 0), 1], return_counts=True)
    visible, counts = set(people[frames >= 2 * rate].astype(int).tolist()), [len(each) for each in shown]
    return np.array([len(shown), counts.count(1), counts.count(0), len(visible), len(visible & set().union(*shown))])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, nargs="+", help="folders with video.* and gt.txt")
    for clip in parser.parse_args().clips:
        with tempfile.TemporaryDirectory() as data, av.open(video_in(clip)) as video:
            passerby("ingest", video_in(clip), "--data", data, "--start", "1970-01-01T00:00:00Z")
            with open_log(Settings(data=Path(data))) as log:
                found = list(log.table(Topic.CLUSTERS, Cluster).values())
            counts = tally(found, read_labels(clip / "gt.txt"), float(video.streams.video[0].guessed_rate))
        report(clip=clip.name, **dict(zip(("clusters", "of_one", "of_nobody", "visible", "found"), counts.tolist())))

"""Is the first match the right person? For the untrained and the trained model, on one labelled clip.

The clip is a folder with video.* and MOTChallenge labels in gt.txt. Every labelled box, once a second,
is a query. Crops within 2 s of it are left out of the gallery, and each cluster is embedded from the
rest as serving embeds it. A match is right if most of its remaining crops show the query's person.
Tracking labels give someone a new number each time they walk back in; --same joins those.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from passerby.core.images import cut_out
from passerby.core.log import Topic, open_log
from passerby.core.models.registry import ModelRegistry
from passerby.core.records import Cluster, Crop
from passerby.core.settings import Settings
from passerby.core.video.decoder import Video
from passerby.ingest.sources.arguments import parse_sources
from passerby.tracker.boxes import iou

from benchmarks.measuring import passerby, report, video_in

LEFT_OUT_SECONDS = 2
MIN_OVERLAP = 0.3  # the labelled boxes are looser than the detector's
NOBODY = -1


class Labels:
    def __init__(self, clip: Path) -> None:
        rows = np.loadtxt(clip / "gt.txt", delimiter=",")
        rows[:, 4:6] += rows[:, 2:4]
        self._rows = rows[rows[:, 6] != 0]
        self.queries: list[tuple[float, int, np.ndarray]] = []
        times = []
        with Video(parse_sources([str(video_in(clip))])[0], 1) as video:
            for frame in video.frames():
                if not times or int(frame.seconds) > int(times[-1]):
                    boxes = self._rows[self._rows[:, 0] == len(times) + 1]
                    self.queries += [(frame.seconds, int(row[1]), cut_out(frame.pixels(), row[2:6])) for row in boxes]
                times.append(frame.seconds)
        self._times = np.array(times)

    def person_in(self, crop: Crop) -> int:
        boxes = self._rows[self._rows[:, 0] == np.abs(self._times - crop.time).argmin() + 1]
        overlaps = iou(np.array([crop.box]), boxes[:, 2:6])[0]
        return int(boxes[overlaps.argmax(), 1]) if overlaps.max(initial=0) >= MIN_OVERLAP else NOBODY


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--same", nargs="*", default=[], metavar="A=B", help="labels that are one person, such as 3=11")
    options = parser.parse_args()
    clip = options.clip
    first_label = {int(label): int(group.split("=")[0]) for group in options.same for label in group.split("=")}
    with tempfile.TemporaryDirectory() as data:
        passerby("run", video_in(clip), "--once", "--start", 0, "--data", data)
        with open_log(settings := Settings(data=Path(data))) as log:
            clusters = list(log.table(Topic.CLUSTERS, Cluster).values())
            models = [ModelRegistry(log, settings).load(name) for name in ("base", None)]
    labels, camera = Labels(clip), clusters[0].camera
    people = [np.array([labels.person_in(crop) for crop in cluster.crops]) for cluster in clusters]
    report(clusters=len(clusters), of_one_person=float(np.mean([len(set(each) - {NOBODY}) <= 1 for each in people])))
    for model in models:
        features = [model.backbone([crop.jpeg for crop in cluster.crops]) for cluster in clusters]
        answers = []
        for (time, person, _), query in zip(labels.queries, model([picture for *_, picture in labels.queries])):
            kept = [np.array([abs(crop.time - time) > LEFT_OUT_SECONDS for crop in each.crops]) for each in clusters]
            left = [index for index, crops in enumerate(kept) if crops.any()]
            gallery = model.head(
                np.array([features[index][kept[index]].mean(0) for index in left]), [camera] * len(left)
            )
            shown = [Counter(people[index][kept[index]]).most_common(1)[0][0] for index in left]
            answers.append((person, shown[(gallery @ query).argmax()]))
        right_person = [first_label.get(asked, asked) == first_label.get(found, found) for asked, found in answers]
        same_label = [asked == found for asked, found in answers]
        report(
            model=model.name,
            queries=len(answers),
            right_person=float(np.mean(right_person)),
            same_label=float(np.mean(same_label)),
        )

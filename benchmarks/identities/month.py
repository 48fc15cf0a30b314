"""A month of a small site's regulars: 60,000 clusters or more.

SITE is as for sites.py. Its day is repeated, with each track at another time of each day and with new pictures: its
own crops with their boxes drawn again and their light changed. That is less variety than a real month has, so this
tests size and memory, and not accuracy. The result is a SITE in OUT, to go through sites.py.
"""

import argparse
import csv
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
from passerby.core.images import read_image
from passerby.trainer.fitting.augment import jitter_box, jitter_colour

from benchmarks.learning.market import read, write

DAYS, OPEN_SECONDS = 30, 10 * 3600
MAX_WALK_GAP_SECONDS = 45

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--clusters", type=int, default=60_000)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    people = dict(csv.reader((options.site / "truth.csv").read_text().splitlines()))
    rows, walks = read(options.site / "stream.csv"), defaultdict(list)
    for row in rows:
        theirs, seconds = walks[people[row["track"]]], datetime.fromisoformat(row["time"]).timestamp()
        if not theirs or seconds - theirs[-1][-1][0] > MAX_WALK_GAP_SECONDS:
            theirs.append([])
        theirs[-1].append((seconds, row))
    (options.out / "crops").mkdir(parents=True)
    repeats = -(-options.clusters // (DAYS * len({row["track"] for row in rows})))
    stream, truth, pictures = [], {}, {row["path"]: read_image(Path(row["path"])) for row in rows}
    for person, theirs in walks.items():
        slot = max(walk[-1][0] - walk[0][0] for walk in theirs) + 10  # nobody walks twice at once
        for day in range(DAYS):
            places = rng.choice(int(OPEN_SECONDS // slot), repeats * len(theirs), replace=False) + rng.random()
            for number, (place, walk) in enumerate(zip(places, theirs * repeats)):
                for seconds, row in walk:
                    track, path = f"{row['track']}-{day}-{number}", options.out / f"crops/{len(stream)}.jpg"
                    cv2.imwrite(path, jitter_colour(jitter_box(pictures[row["path"]], rng), rng))
                    time = 1_780_000_000 + 86400 * day + place * slot + seconds - walk[0][0]
                    stream.append({"path": path, "camera": row["camera"], "time": f"{time:.2f}", "track": track})
                    truth[track] = person
    write(options.out / "stream.csv", stream)
    write(options.out / "truth.csv", ({"track": track, "person": person} for track, person in truth.items()))
    write(options.out / "query.csv", read(options.site / "query.csv"))

"""MOTChallenge text files: detections in, tracks out. Frames count from 1."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ..core.errors import PasserbyError, first_line
from .smoothing import smooth
from .tracker import Sighting, Tracker

MIN_SIGHTINGS = 2
MAX_FRAMES = 10_000_000
DETECTION_COLUMNS = "frame,id,left,top,width,height,score"


def read_detections(path: Path) -> np.ndarray:
    """Rows of frame, left, top, right, bottom, score, in frame order."""
    try:
        lines = path.read_text(encoding="utf-8-sig").replace(",", " ").splitlines()
        with warnings.catch_warnings(action="ignore"):  # about an empty file, which is refused below
            rows = np.loadtxt(lines, usecols=(0, 2, 3, 4, 5, 6), ndmin=2)
    except (OSError, ValueError) as error:
        raise PasserbyError(f"Cannot read {path}: {first_line(error)}. Give lines of {DETECTION_COLUMNS}.") from None
    if not len(rows):
        raise PasserbyError(f"{path} is empty. Give lines of {DETECTION_COLUMNS}.")
    if not ((rows[:, 0] >= 1) & (rows[:, 0] <= MAX_FRAMES) & (rows[:, 0] % 1 == 0)).all():
        raise PasserbyError(f"{path} has a bad frame number. Count frames from 1, up to {MAX_FRAMES:,}.")
    if not ((rows[:, 5] >= 0) & (rows[:, 5] <= 1)).all():
        raise PasserbyError(f"{path} has scores outside 0 to 1 in its seventh column. Rescale them.")
    rows[:, 3:5] += rows[:, 1:3]
    return rows[np.argsort(rows[:, 0], kind="stable")]


def track_detections(rows: np.ndarray, frames_per_second: float) -> tuple[np.ndarray, Iterator[Sighting]]:
    """The time of every frame, and the sightings. A frame without rows counts as not looked at."""
    frames, firsts = np.unique(rows[:, 0].astype(int), return_index=True)
    times, tracker = np.arange(frames[-1]) / frames_per_second, Tracker()
    looks = zip(times[frames - 1], np.split(rows[:, 1:], firsts[1:]))
    return times, (sighting for time, boxes in looks for sighting in tracker.update(time, boxes))


def write_tracks(path: Path, sightings: Iterable[Sighting], frame_times: np.ndarray) -> int:
    """Write a box for every frame of every track, and return the number of tracks."""
    by_track: dict[int, list[Sighting]] = defaultdict(list)
    for sighting in sightings:
        by_track[sighting.track].append(sighting)
    tracks = [track for track in by_track.values() if len(track) >= MIN_SIGHTINGS]
    blocks = [np.zeros((0, 6))]
    for number, track in enumerate(tracks, 1):
        first, last = np.searchsorted(frame_times, [track[0].time, track[-1].time])
        frames = np.arange(first, last + 1)
        boxes = smooth(track, frame_times[frames])
        blocks.append(
            np.column_stack([frames + 1, np.full(len(frames), number), boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
        )
    rows = np.concatenate(blocks)
    np.savetxt(path, rows[np.argsort(rows[:, 0], kind="stable")], fmt="%d,%d,%.2f,%.2f,%.2f,%.2f,1,-1,-1,-1")
    return len(tracks)

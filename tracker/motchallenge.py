"""MOTChallenge text files: detections in, tracks out. Frames count from 1."""

import csv
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from ..core.errors import PasserbyError
from ..core.manifest import MAX_LINES_ABOVE_HEADER, SEPARATORS, Lines, open_table, table_lines
from .smoothing import smooth
from .tracker import MAX_DETECTIONS, Sighting, Tracker

MIN_SIGHTINGS = 2
MAX_FRAMES = 10_000_000
MAX_LINES = 5_000_000
DETECTION_COLUMNS = "frame,id,left,top,width,height,score"
USED = (0, 2, 3, 4, 5, 6)
# What a header may call each used column. With other names, the columns may be in another order.
HEADER = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in ("frame", "left|x", "top|y", r"width|(\b|_)w\b", r"height|(\b|_)h\b", "score|conf|prob")
]


def read_detections(path: Path) -> np.ndarray:
    """Rows of frame, left, top, right, bottom, score, in frame order."""
    values, lines = array("d"), array("q")
    with open_table(path) as file:
        for number, cells in _data_lines(path, file):
            try:
                values.extend([float(cells[column].replace(",", ".")) for column in USED])
            except (IndexError, ValueError):
                if not _is_header(cells):  # of files that were joined end to end
                    raise PasserbyError(f"{path} line {number} {_fault(cells)}. Give {DETECTION_COLUMNS}.") from None
                continue
            lines.append(number)
            if len(lines) > MAX_LINES:
                raise PasserbyError(f"{path} has over {MAX_LINES:,} detections. Split it.")
    rows = np.frombuffer(values).reshape(-1, len(USED))
    frames, scores = rows[:, 0], rows[:, 5]
    for is_good, fault in (
        (
            (frames >= 1) & (frames <= MAX_FRAMES) & (frames == frames.round()),
            f"frame number. Count from 1 to {MAX_FRAMES:,}",
        ),
        ((scores >= 0) & (scores <= 1), "score in its seventh column. Rescale the scores to lie from 0 to 1"),
    ):
        if not is_good.all():
            raise PasserbyError(f"{path} line {lines[is_good.argmin()]} has a bad {fault}.")
    if (counts := np.bincount(frames.astype(int))).max() > MAX_DETECTIONS:
        raise PasserbyError(f"{path} has over {MAX_DETECTIONS:,} boxes in frame {counts.argmax()}. Keep the best ones.")
    rows[:, 3:5] += rows[:, 1:3]
    return rows[np.argsort(frames, kind="stable")]


def _data_lines(path: Path, file: TextIO) -> Lines:
    """From the first line of numbers on, by the separator that gives the earliest. Commas may be decimal ones."""
    firsts: dict[str, int] = {}
    for separator in (*SEPARATORS[1:], ",", " "):
        with suppress(csv.Error):  # quotes look wrong under the wrong separator
            for place, (_, cells) in enumerate(islice(table_lines(file, separator), MAX_LINES_ABOVE_HEADER)):
                if len(cells) > max(USED) and _is_number(cells[0]):
                    firsts[separator] = place
                    break
    if not firsts:
        raise PasserbyError(f"{path} has no detections. Give lines of {DETECTION_COLUMNS}.")
    separator = min(firsts, key=firsts.__getitem__)
    lines = table_lines(file, separator)
    above = list(islice(lines, firsts[separator]))
    for number, cells in above[-1:]:
        if len(cells) > max(USED) and not _is_header(cells):
            raise PasserbyError(f"{path} line {number} names other columns. Give {DETECTION_COLUMNS}, in that order.")
    data = chain((line for line in above if _is_number(line[1][0])), lines)
    return (line for line in data if not line[1][0].startswith("#"))


def _is_header(cells: list[str]) -> bool:
    return len(cells) > max(USED) and all(pattern.search(cells[column]) for pattern, column in zip(HEADER, USED))


def _is_number(cell: str) -> bool:
    with suppress(ValueError):
        float(cell.replace(",", "."))
        return True
    return False


def _fault(cells: list[str]) -> str:
    column = next(column for column in USED if column >= len(cells) or not _is_number(cells[column]))
    name, cell = DETECTION_COLUMNS.split(",")[column], "".join(cells[column : column + 1])
    return f"has {cell[:40]!r} for its {name}, which is no number" if cell else f"has no {name}"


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

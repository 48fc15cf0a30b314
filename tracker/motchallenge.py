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
from ..core.manifests import MAX_LINES_ABOVE_HEADER, SEPARATORS, Lines, open_table, table_lines
from .smoothing import smooth
from .tracker import MAX_DETECTIONS, TrackedBox, Tracker

MIN_BOXES = 2  # a box that is seen once is no track
MAX_FRAMES = 10_000_000
MAX_LINES = 5_000_000
DETECTION_COLUMNS = "frame,id,left,top,width,height,score"
USED = (0, 2, 3, 4, 5, 6)  # the columns of DETECTION_COLUMNS that are read
# What a header may call each used column. With other names, the columns may be in another order.
HEADER = [
    re.compile(rf"(?i)((bb|bbox|box)[ _-]?)?({names})")
    for names in (
        r"frame([ _-]?(id|no|num|number|index))?",
        r"left|x|x[01]|x[ _-]?min",
        r"top|y|y[01]|y[ _-]?min",
        r"width|w",
        r"height|h",
        r"score|conf|confidence|prob|probability",
    )
]


def read_detections(path: Path) -> np.ndarray:
    """Rows of frame, left, top, right, bottom, score, in frame order."""
    values, lines = array("d"), array("q")
    with open_table(path) as file:
        separator, data = _data_lines(path, file)
        decimal = "." if separator == "," else ","  # a quoted 1,010 among commas may be a thousand
        for number, cells in data:
            try:
                values.extend([float(cells[column].replace(decimal, ".")) for column in USED])
            except (IndexError, ValueError):
                if not _is_header(cells):  # of files that were joined end to end
                    raise PasserbyError(
                        f"{path} line {number} {_fault(cells, decimal)}. Give {DETECTION_COLUMNS}."
                    ) from None
                continue
            lines.append(number)
            if len(lines) > MAX_LINES:
                raise PasserbyError(f"{path} has over {MAX_LINES:,} detections. Split it.")
    rows = np.frombuffer(values).reshape(-1, len(USED))
    frames, scores = rows[:, 0], rows[:, 5]
    for is_good, fault in (
        (np.isfinite(rows).all(1), "number, which is not finite. Remove the line"),
        (
            (frames >= 1) & (frames <= MAX_FRAMES) & (frames == frames.round()),
            f"frame number. Count from 1 to {MAX_FRAMES:,}",
        ),
        ((scores >= 0) & (scores <= 1), "score in its seventh column. Rescale the scores to lie from 0 to 1"),
    ):
        if not is_good.all():
            raise PasserbyError(f"{path} line {lines[is_good.argmin()]} has a bad {fault}.")
    if (rows[:, 3:5] < 1).any(1).mean() > 0.5:
        raise PasserbyError(f"{path} has boxes that are under a pixel in size. Give widths and heights in pixels.")
    if (counts := np.bincount(frames.astype(int))).max() > MAX_DETECTIONS:
        raise PasserbyError(f"{path} has over {MAX_DETECTIONS:,} boxes in frame {counts.argmax()}. Keep the best ones.")
    rows[:, 3:5] += rows[:, 1:3]
    return rows[np.argsort(frames, kind="stable")]


def _data_lines(path: Path, file: TextIO) -> tuple[str, Lines]:
    """The separator that gives the earliest line of numbers, and the lines from there on."""

    def lines_by(separator: str) -> Lines:
        file.seek(0)
        return table_lines((_uncommented(line, separator) for line in file), separator)

    firsts: dict[str, int] = {}
    for separator in (*SEPARATORS[1:], ",", " "):
        with suppress(csv.Error):  # quotes look wrong under the wrong separator
            for place, (_, cells) in enumerate(islice(lines_by(separator), MAX_LINES_ABOVE_HEADER)):
                if sum(map(_is_number, cells)) >= len(USED) and not (separator == "\t" and not cells[0]):
                    firsts[separator] = place
                    break
    if not firsts:
        raise PasserbyError(f"{path} has no detections. Give lines of {DETECTION_COLUMNS}.")
    lines = lines_by(separator := min(firsts, key=firsts.__getitem__))
    above = list(islice(lines, firsts[separator]))
    for number, cells in above[-1:]:
        names_columns = sum(any(name.fullmatch(cell) for name in HEADER) for cell in cells) >= 2
        if names_columns and not _is_header(cells):
            raise PasserbyError(f"{path} line {number} names other columns. Give {DETECTION_COLUMNS}, in that order.")
    return separator, chain((line for line in above if sum(map(_is_number, line[1])) >= 2), lines)


def _uncommented(line: str, separator: str) -> str:
    line = line.partition("#")[0]
    return " ".join(line.split()) if separator == " " else line


def _is_header(cells: list[str]) -> bool:
    return len(cells) > max(USED) and all(name.fullmatch(cells[column]) for name, column in zip(HEADER, USED))


def _is_number(cell: str, decimal: str = ",") -> bool:
    with suppress(ValueError):
        float(cell.replace(decimal, "."))
        return True
    return False


def _fault(cells: list[str], decimal: str) -> str:
    column = next(column for column in USED if column >= len(cells) or not _is_number(cells[column], decimal))
    name, cell = DETECTION_COLUMNS.split(",")[column], "".join(cells[column : column + 1])
    return f"has {cell[:40]!r} for its {name}, which is no number" if cell else f"has no {name}"


def track_detections(rows: np.ndarray, frames_per_second: float) -> tuple[np.ndarray, Iterator[TrackedBox]]:
    """The time of every frame, and the tracked boxes. A frame without rows counts as skipped by the detector."""
    frames, firsts = np.unique(rows[:, 0].astype(int), return_index=True)
    times, tracker = np.arange(frames[-1]) / frames_per_second, Tracker()
    detected_frames = zip(times[frames - 1], np.split(rows[:, 1:], firsts[1:]))
    return times, (tracked_box for time, boxes in detected_frames for tracked_box in tracker.update(time, boxes))


def write_tracks(path: Path, tracked_boxes: Iterable[TrackedBox], frame_times: np.ndarray) -> int:
    """Write a box for every frame of every track, and return the number of tracks."""
    by_track: dict[int, list[TrackedBox]] = defaultdict(list)
    for tracked_box in tracked_boxes:
        by_track[tracked_box.track].append(tracked_box)
    tracks = [track for track in by_track.values() if len(track) >= MIN_BOXES]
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

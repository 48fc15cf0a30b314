"""A manifest's rows into tracks. Rows are held in arrays, so that memory is about twice the file's size."""

import re
import unicodedata
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.errors import PasserbyError
from ..core.manifests import Row, manifest_rows
from ..core.progress import SILENT, Progress
from ..core.records import MAX_CAMERA_CHARACTERS, digest
from ..core.settings import Settings
from .dates import TimeColumn, repeated

COLUMNS = ["path", "camera", "time", "track"]
MAX_GAP_SECONDS = 600  # trackers use their numbers again, so after this a number is someone else's
DISORDER_SECONDS = 10  # by which a row may be earlier than the one above it, where the order must settle its time
NO_TRACK = re.compile(r"(?i)-1(\.0)?|-|nan|#?n/?a|null|none|#.+[!?]")


@dataclass(frozen=True)
class ImportedTrack:
    camera: str
    name: str
    crops: list[tuple[float, Row]]  # in time order


class ImportedTracks:
    """In the order in which they ended. Every row is checked as this is made."""

    def __init__(self, manifest: Path, settings: Settings, progress: Progress = SILENT) -> None:
        self._manifest = manifest
        column = TimeColumn(((row.cells["time"], row.place) for row in manifest_rows(manifest, COLUMNS)), settings)
        self._texts, self._ends, self._lines = bytearray(), array("q", [0]), array("q")
        keys, times, spellings = bytearray(), array("d"), {}
        for row in manifest_rows(manifest, COLUMNS):
            if not row.line % 10_000:
                progress.update("Reading", row.line, column.count)
            _check_names(row, spellings)
            times.extend(column.read(row.cells["time"], row.place))
            keys += bytes.fromhex(digest(row.cells["camera"], row.cells["track"]))
            self._texts += "\n".join(row.cells[name] for name in ("camera", "track", "path")).encode()
            self._ends.append(len(self._texts))
            self._lines.append(row.line)
        named, readings = np.frombuffer(keys, "S12"), np.frombuffer(times).reshape(-1, 2)
        self._times = readings[:, 0].copy()
        for rows in _repeated_hours(named, readings):
            self._times[rows] = self._disambiguated(rows, readings[rows], settings)
        self._order = np.lexsort((self._times, named))
        named, in_order = named[self._order], self._times[self._order]
        breaks = 1 + np.flatnonzero((named[1:] != named[:-1]) | (np.diff(in_order) > MAX_GAP_SECONDS))
        spans = np.column_stack([np.append(0, breaks), np.append(breaks, len(named))])
        self._spans = spans[np.lexsort((np.minimum.reduceat(self._order, spans[:, 0]), in_order[spans[:, 1] - 1]))]

    def __len__(self) -> int:
        return len(self._spans)

    def __iter__(self) -> Iterator[ImportedTrack]:
        for start, stop in self._spans:
            timed = [(float(self._times[number]), self._row(number)) for number in self._order[start:stop].tolist()]
            distinct = {(time, row.picture): (time, row) for time, row in timed}
            cells = timed[0][1].cells
            yield ImportedTrack(cells["camera"], cells["track"], [distinct[key] for key in sorted(distinct)])

    def _row(self, number: int) -> Row:
        cells = self._texts[self._ends[number] : self._ends[number + 1]].decode().split("\n")
        return Row(self._manifest, self._lines[number], dict(zip(("camera", "track", "path"), cells)))

    def _disambiguated(self, rows: np.ndarray, readings: np.ndarray, settings: Settings) -> list[float]:
        """The one choice among each row's two readings that runs on without a gap, in the file's order."""
        choices = []
        for first in set(readings[0].tolist()):
            times = [first]
            for pair in readings[1:].tolist():
                times.append(min(pair, key=lambda time: abs(time - times[-1])))
            steps = np.diff(times)
            if ((steps >= -DISORDER_SECONDS) & (steps <= MAX_GAP_SECONDS)).all():
                choices.append(times)
        if len(choices) != 1:
            unclear = int(np.argmax(readings[:, 0] != readings[:, 1]))
            earlier, later = readings[unclear].tolist()
            raise repeated(earlier, later, self._row(int(rows[unclear])).place, settings)
        return choices[0]


def _repeated_hours(named: np.ndarray, readings: np.ndarray) -> Iterator[np.ndarray]:
    """Runs of one track's rows, in the file's order, that hold a time which came twice."""
    unclear = readings[:, 0] != readings[:, 1]
    rows = np.flatnonzero(np.isin(named, named[unclear]))
    rows = rows[np.argsort(named[rows], kind="stable")]
    least_steps = np.abs(readings[rows[1:], :, None] - readings[rows[:-1], None]).min((1, 2), initial=np.inf)
    breaks = 1 + np.flatnonzero((named[rows[1:]] != named[rows[:-1]]) | (least_steps > MAX_GAP_SECONDS))
    return (run for run in np.split(rows, breaks) if unclear[run].any())


def _check_names(row: Row, spellings: dict[str, str]) -> None:
    """Refuse what would split one camera in two, or make one track of many people."""
    camera, track = row.cells["camera"], row.cells["track"]
    first = spellings.setdefault(unicodedata.normalize("NFKC", camera).casefold(), camera)
    if len(camera) > MAX_CAMERA_CHARACTERS:
        raise PasserbyError(f"{row.place}: the camera is over {MAX_CAMERA_CHARACTERS} characters. Shorten it.")
    if not camera.isprintable() and any(unicodedata.category(each) == "Cc" for each in camera):
        raise PasserbyError(f"{row.place}: the camera {camera!a} has a control character. Remove it.")
    if first != camera:
        raise PasserbyError(f"{row.place}: {camera!a} may be the camera {first!a}. Spell each camera one way.")
    if NO_TRACK.fullmatch(track):
        raise PasserbyError(f"{row.place}: {track!r} stands for no track. Give it one, or remove the line.")

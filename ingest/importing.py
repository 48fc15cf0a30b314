"""Another tracker's crops into clusters: one for each track, however short or long."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from ..core.clusters import publish_clusters
from ..core.errors import PasserbyError
from ..core.images import BadImage, load_crop
from ..core.log import Log
from ..core.log.interface import MAX_MESSAGE_BYTES
from ..core.manifest import Row, read_manifest
from ..core.progress import SILENT, Progress
from ..core.records import MAX_CAMERA_CHARACTERS, Cluster, Crop, digest, spread
from ..core.settings import Settings
from .dates import parse_times

MAX_CROPS = 64
CLUSTERS_PER_WRITE = 200
FAILURES_SHOWN = 10
NO_TRACK = re.compile(r"(?i)-1(\.0)?|-|nan|#?n/?a|null|none|#.+[!?]")


@dataclass
class ImportReport:
    clusters: int = 0
    crops: int = 0
    crops_thinned: int = 0  # left out of tracks too long for one message
    failures: list[str] = field(default_factory=list)


def import_manifest(manifest: Path, log: Log, settings: Settings, progress: Progress = SILENT) -> ImportReport:
    """Publish tracks in the order in which they ended.

    A track with an unreadable picture is left out whole, so importing again after mending it adds
    that track once, and nothing else.
    """
    tracks, report, ready = _tracks(manifest, settings), ImportReport(), []
    for number, track in enumerate(tracks, 1):
        try:
            ready.append(cluster := _cluster(track))
            report.clusters += 1
            report.crops += len(cluster.crops)
            report.crops_thinned += len(track) - len(cluster.crops)
        except BadImage as error:
            report.failures.append(str(error))
            if len(report.failures) <= FAILURES_SHOWN:
                progress.say(str(error))
        if len(ready) == CLUSTERS_PER_WRITE or number == len(tracks):
            publish_clusters(log, ready)
            ready = []
            progress.update("Importing", number, len(tracks))
    return report


def _tracks(manifest: Path, settings: Settings) -> list[list[tuple[float, Row]]]:
    rows = read_manifest(manifest, ["path", "camera", "time", "track"])
    _check_names(rows)
    times = parse_times([row.cells["time"] for row in rows], [row.place for row in rows], settings)
    tracks: dict[tuple[str, str], dict[tuple[float, Path], Row]] = defaultdict(dict)
    for time, row in zip(times, rows):
        tracks[row.cells["camera"], row.cells["track"]][time, row.picture] = row
    in_order = [[(key[0], track[key]) for key in sorted(track)] for track in tracks.values()]
    return sorted(in_order, key=lambda track: track[-1][0])


def _check_names(rows: list[Row]) -> None:
    """Refuse what would split one camera in two, or make one track of many people."""
    spellings: dict[str, str] = {}
    for row in rows:
        camera, track = row.cells["camera"], row.cells["track"]
        first = spellings.setdefault(unicodedata.normalize("NFKC", camera).casefold(), camera)
        if len(camera) > MAX_CAMERA_CHARACTERS:
            raise PasserbyError(f"{row.place}: the camera is over {MAX_CAMERA_CHARACTERS} characters. Shorten it.")
        if first != camera:
            raise PasserbyError(f"{row.place}: {camera!a} may be the camera {first!a}. Spell each camera one way.")
        if NO_TRACK.fullmatch(track):
            raise PasserbyError(f"{row.place}: {track!r} stands for no track. Give it one, or remove the line.")


def _cluster(track: list[tuple[float, Row]]) -> Cluster:
    crops = [_crop(time, row) for time, row in spread(track, MAX_CROPS)]
    while sum(len(crop.jpeg) + 100 for crop in crops) > MAX_MESSAGE_BYTES - 2000:
        crops = spread(crops, len(crops) * 3 // 4)
    cells, start, end = track[0][1].cells, track[0][0], track[-1][0]
    # The first crop names the track, so a manifest that has grown updates a track instead of adding it again.
    name = digest(cells["camera"], cells["track"], round(start, 3), crops[0].jpeg)
    return Cluster(
        name, cells["camera"], name, start, end, tuple(crops), imported_as=cells["track"][:MAX_CAMERA_CHARACTERS]
    )


def _crop(time: float, row: Row) -> Crop:
    try:
        return Crop(time, load_crop(row.picture))
    except BadImage as error:
        raise BadImage(f"{row.place}: {error}") from None

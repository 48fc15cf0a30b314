"""Another tracker's crops into clusters: one for each track, however short or long."""

from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import BadImage
from ..core.images import load_crop
from ..core.log import Log
from ..core.log.cluster_topic import publish_clusters
from ..core.log.erasure_topic import all_erasures
from ..core.log.interface import MAX_MESSAGE_BYTES
from ..core.manifests import Row
from ..core.privacy.retention import expire_site
from ..core.progress import SILENT, Progress
from ..core.records import MAX_CAMERA_CHARACTERS, Cluster, Crop, digest, evenly_spaced
from ..core.settings import Settings
from .imported_tracks import ImportedTrack, ImportedTracks

MAX_CROPS = 64
CLUSTERS_PER_WRITE = 200
FAILURES_SHOWN = 10


@dataclass
class ImportReport:
    clusters: int = 0
    clusters_erased: int = 0  # not published, as an erasure covers them
    crops: int = 0
    crops_thinned: int = 0  # left out of tracks too long for one message
    failures: list[str] = field(default_factory=list)


def import_manifest(manifest: Path, log: Log, settings: Settings, progress: Progress = SILENT) -> ImportReport:
    """Publish tracks in the order in which they ended.

    A track with an unreadable picture is left out whole, so importing again after fixing it adds
    that track once, and nothing else.
    """
    tracks, report, ready = ImportedTracks(manifest, settings, progress), ImportReport(), []
    expire_site(log)
    erasures = all_erasures(log)
    for number, track in enumerate(tracks, 1):
        try:
            cluster = _cluster(track)
            if erasures.covers(cluster):
                report.clusters_erased += 1
            else:
                ready.append(cluster)
                report.crops += len(cluster.crops)
                report.crops_thinned += len(track.crops) - len(cluster.crops)
        except BadImage as error:
            report.failures.append(str(error))
            if len(report.failures) <= FAILURES_SHOWN:
                progress.say(str(error))
        if len(ready) == CLUSTERS_PER_WRITE or number == len(tracks):
            report.clusters += publish_clusters(log, ready)
            ready = []
            progress.update("Importing", number, len(tracks))
    return report


def _cluster(track: ImportedTrack) -> Cluster:
    crops = [_crop(time, row) for time, row in evenly_spaced(track.crops, MAX_CROPS)]
    while sum(len(crop.jpeg) + 100 for crop in crops) > MAX_MESSAGE_BYTES - 2000:
        crops = evenly_spaced(crops, len(crops) * 3 // 4)
    start, end = track.crops[0][0], track.crops[-1][0]
    # The first crop names the track, so a manifest that has grown updates a track instead of adding it again.
    name = digest(track.camera, track.name, round(start, 3), crops[0].jpeg)
    return Cluster(name, track.camera, name, start, end, tuple(crops), imported_as=track.name[:MAX_CAMERA_CHARACTERS])


def _crop(time: float, row: Row) -> Crop:
    try:
        return Crop(time, load_crop(row.picture))
    except BadImage as error:
        raise BadImage(f"{row.place}: {error}") from None

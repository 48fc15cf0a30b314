"""A site's cameras: their states, and renaming and retiring them."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from ..errors import BadRequest, UnreadableRecord, no_such_camera
from ..log import Log, Message, Topic
from ..log.camera_names import CameraNames
from ..log.erasure_topic import all_erasures
from ..progress import SILENT, Progress
from ..records import MAX_CAMERA_CHARACTERS, CameraChange, CameraHealth, Cluster, decode, encode
from ..settings import Settings

SILENT_SECONDS = 60  # since ingest last reported on a camera

State = Literal["live", "down", "recorded", "retired"]


def state_of(name: str, report: CameraHealth | None, names: CameraNames) -> tuple[State, str]:
    """With the problem of a camera that is down."""
    if names.is_retired(name):
        return "retired", ""
    if report is None:
        return "recorded", ""
    problem = "No ingest is following it." if time.time() - report.time > SILENT_SECONDS else report.problem
    return "down" if problem else "live", problem


def known_cameras(log: Log, settings: Settings) -> dict[str, int]:
    """Each with its number of clusters."""
    names, counts = CameraNames.read(log), log.count_by_camera(Topic.CLUSTERS)
    others = [*log.table(Topic.CAMERAS, CameraHealth), *(each.name for each in settings.cameras), *names.changes]
    return dict(sorted((dict.fromkeys(map(names.current, others), 0) | counts).items()))


def rename_camera(log: Log, old: str, new: str, known: Mapping[str, int], progress: Progress = SILENT) -> int:
    """Its clusters are published again under the new name, at their old age. Returns how many.

    If this is cut short, run it again.
    """
    names = CameraNames.read(log)
    if old not in known and names.current(old) != new:
        raise no_such_camera(old)
    if new == old or not (0 < len(new) <= MAX_CAMERA_CHARACTERS and new.isprintable()):
        raise BadRequest(f"Give the camera another name, of 1 to {MAX_CAMERA_CHARACTERS} printable characters.")
    if names.current(new) not in (new, old):
        raise BadRequest(
            f"{new!r} is a former name of {names.current(new)!r}. Free it with `passerby cameras restore`."
        )
    former = {old, *(name for name, change in names.changes.items() if change.renamed_to == old)} - {new}
    is_retired = names.is_retired(new if new in known else old)
    changes = [Message(new, encode(CameraChange(retired=True)) if is_retired else None)]
    log.publish(Topic.CAMERA_NAMES, changes + [Message(name, encode(CameraChange(new))) for name in sorted(former)])
    log.delete(Topic.CAMERAS, [old])
    return _move_clusters(log, old, new, known.get(old, 0), progress)


def _move_clusters(log: Log, old: str, new: str, total: int, progress: Progress) -> int:
    held, moved = {key for key, (camera, _) in log.held(Topic.CLUSTERS).items() if camera == old}, set()
    for entries, _ in log.follow(Topic.CLUSTERS, {}) if held else ():
        messages, erased = [], all_erasures(log)
        # Kafka may hold several versions of a key. They are moved in order, so the last still counts.
        for entry in [each for each in entries if each.message.camera == old and each.message.key in held]:
            try:
                cluster = decode(entry.message.value or b"", Cluster)
            except UnreadableRecord:
                continue
            if not erased.covers(cluster):
                messages.append(Message(cluster.id, encode(replace(cluster, camera=new)), new, entry.published))
                moved.add(cluster.id)
        log.publish(Topic.CLUSTERS, messages)
        progress.update("Renaming", len(moved), total)
    return len(moved)


def retire_camera(log: Log, name: str, known: Mapping[str, int]) -> None:
    if name not in known:
        raise no_such_camera(name)
    log.put(Topic.CAMERA_NAMES, name, CameraChange(retired=True))
    log.delete(Topic.CAMERAS, [name])


def restore_camera(log: Log, name: str) -> None:
    """A retired camera is read again, and a former name is free for another camera."""
    if name not in CameraNames.read(log).changes:
        raise BadRequest(f"{name!r} is neither retired nor a former name. See `passerby cameras`.")
    log.put(Topic.CAMERA_NAMES, name, None)

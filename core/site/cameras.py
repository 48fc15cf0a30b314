"""A site's cameras: their states, and renaming and retiring them."""

import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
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
    if new == old:
        raise BadRequest(f"The camera is called {new!r} already. Give it another name.")
    if not (0 < len(new) <= MAX_CAMERA_CHARACTERS and new.isprintable()):
        raise BadRequest(f"Give the camera a name of 1 to {MAX_CAMERA_CHARACTERS} printable characters.")
    if names.current(new) not in (new, old):
        raise BadRequest(
            f"{new!r} is a former name of {names.current(new)!r}. Free it with `passerby cameras restore`."
        )
    former = {old, *(name for name, change in names.changes.items() if change.renamed_to == old)} - {new}
    is_retired = names.is_retired(new if new in known else old)
    changes = [Message(new, encode(CameraChange(retired=True)) if is_retired else None)]
    log.publish(Topic.CAMERA_NAMES, changes + [Message(name, encode(CameraChange(new))) for name in sorted(former)])
    log.delete(Topic.CAMERAS, [old])
    log.delete(Topic.SNAPSHOTS, [old])
    return _move_clusters(log, old, new, known.get(old, 0), progress)


def _move_clusters(log: Log, old: str, new: str, total: int, progress: Progress) -> int:
    held = {key for key, (camera, _) in log.held(Topic.CLUSTERS).items() if camera == old}
    written: dict[str, set[int]] = defaultdict(set)  # hashes of what this has published for each key
    for entries, _ in log.follow(Topic.CLUSTERS, {}) if held else ():
        messages, erased = [], all_erasures(log)
        # Kafka holds every version of a key, and ingest may add one meanwhile. All are repeated in order.
        for entry in entries:
            key, value = entry.message.key, entry.message.value
            if key not in held or value is None or hash(value) in written[key]:
                continue
            with suppress(UnreadableRecord):
                if not erased.covers(cluster := decode(value, Cluster)):
                    messages.append(Message(key, encode(replace(cluster, camera=new)), new, entry.published))
                    written[key].add(hash(messages[-1].value))
        log.publish(Topic.CLUSTERS, messages)
        progress.update("Renaming", len(written), total)
    return sum(map(bool, written.values()))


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

"""A video's whole tracks, by the same detection and tracking as ingest."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from ..core.errors import PasserbyError
from ..core.progress import SILENT, Progress
from ..core.settings import Settings
from ..core.video.frames import Frame
from ..core.video.source import Source
from ..tracker import TrackedBox
from ..tracker.motchallenge import write_tracks
from .people.detect_and_track import DetectAndTrack
from .sources.opening import open_source


def track_video(source: Source, out: Path, settings: Settings, progress: Progress = SILENT) -> int:
    """Write a MOTChallenge file, and return the number of tracks."""
    frame_times: list[float] = []
    tracked_boxes: list[TrackedBox] = []

    def timed(frames: Iterator[Frame]) -> Iterator[Frame]:
        for frame in frames:
            frame_times.append(frame.seconds)
            yield frame

    camera = settings.camera(source.camera)
    with open_source(source.with_options(camera), settings) as video, DetectAndTrack(settings) as detect_and_track:
        if video.is_live:
            raise PasserbyError(f"{source.label} is live and has no end. Give `track` a recording.")
        tracker = detect_and_track.for_camera(camera)
        for tracked in chain(tracker.track(timed(video.frames())), tracker.finish()):
            tracked_boxes += tracked.tracked_boxes
            progress.update(source.camera, tracked.seconds, video.duration)
        count = write_tracks(out, tracked_boxes, np.array(frame_times))
        video.require_whole(f"{out} has the tracks that could be read")
    return count

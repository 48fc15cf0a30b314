"""A video's whole tracks, by the same detection and tracking as ingest."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..core.errors import PasserbyError
from ..core.progress import SILENT, Progress
from ..core.settings import Settings
from ..tracker import TrackedBox
from ..tracker.motchallenge import write_tracks
from .people.detect_and_track import DetectAndTrack
from .sources.arguments import Source
from .sources.frames import Frame
from .sources.opening import open_source


def track_video(source: Source, out: Path, settings: Settings, progress: Progress = SILENT) -> int:
    """Write a MOTChallenge file, and return the number of tracks."""
    frame_times: list[float] = []
    tracked_boxes: list[TrackedBox] = []

    def timed(frames: Iterator[Frame]) -> Iterator[Frame]:
        for frame in frames:
            frame_times.append(frame.seconds)
            yield frame

    with open_source(source, settings) as video, DetectAndTrack(settings) as detect_and_track:
        if video.is_live:
            raise PasserbyError(f"{source.label} is live and has no end. Give `track` a recording.")
        for tracked in detect_and_track.track(timed(video.frames()), source.camera):
            tracked_boxes += tracked.tracked_boxes
            progress.update(source.camera, tracked.seconds, video.duration)
        count = write_tracks(out, tracked_boxes, np.array(frame_times))
        video.require_whole(f"{out} has the tracks that could be read")
    return count

"""One frame of a camera as ingest sees it, with its regions to ignore and its detections drawn on."""

from collections import deque
from dataclasses import dataclass
from itertools import takewhile

import cv2
import numpy as np

from ..core.drawing import draw_box, draw_text
from ..core.errors import BadVideo, PasserbyError
from ..core.video.decoder import FrameSource
from ..core.video.source import Source
from ..tracker.tracker import NEW_TRACK_SCORE
from .context import CameraSettings
from .people.detect_and_track import DetectAndTrack
from .people.detection_scheduler import ignored
from .recordings.planning import Plan, find_segments
from .recordings.segments import name_by_files
from .sources.opening import open_source

WATCHED_SECONDS = 2.0  # long enough to find small people by their motion, and to notice a camera on its side
MIN_SCORE = 0.3
NEWEST_FILES = 3  # that are tried, as the very newest may be half written
GREEN, AMBER, RED, GREY = (80, 220, 80), (0, 190, 255), (60, 60, 240), (190, 190, 190)


@dataclass(frozen=True)
class Snapshot:
    picture: np.ndarray
    source: str
    people: int
    ignored_people: int


def take_snapshot(name: str, sources: list[Source], cameras: CameraSettings) -> Snapshot:
    """Of a live camera now, or of the start of a camera's newest file."""
    camera = cameras.of(name)
    with _open(name, sources, cameras) as video, DetectAndTrack(cameras.settings) as detect_and_track:
        tracker = detect_and_track.for_camera(camera.model_copy(update={"ignore": ()}))
        last = deque(tracker.track(takewhile(lambda frame: frame.seconds < WATCHED_SECONDS, video.frames())), 1)
        if not last:
            raise BadVideo(f"{video.source.label} gives no frame. Check it with `passerby doctor`.")
    picture, people = last[0].frame.pixels().copy(), last[0].people
    people = people[(people[:, 4] >= MIN_SCORE) & (people[:, 4] < 1)]  # a score of 1 marks a prediction
    height, width = picture.shape[:2]
    for region in np.array(camera.ignore).reshape(-1, 4) * [width, height, width, height]:
        left, top, right, bottom = region.round().astype(int)
        picture[top:bottom, left:right] = 0.6 * picture[top:bottom, left:right] + 0.4 * np.array(RED)
        draw_box(picture, region, RED, "ignored")
    is_ignored, is_sure = ignored(people, picture.shape, camera), people[:, 4] >= NEW_TRACK_SCORE
    for person, is_left_out, is_enough in zip(people, is_ignored, is_sure):
        draw_box(picture, person, GREY if is_left_out else GREEN if is_enough else AMBER, f"{person[4]:.2f}")
    _draw_rulers(picture)
    return Snapshot(picture, video.source.label, int((is_sure & ~is_ignored).sum()), int((is_sure & is_ignored).sum()))


def _open(name: str, sources: list[Source], cameras: CameraSettings) -> FrameSource:
    names = cameras.names.all_of(name)
    for source in sources:
        if not source.is_file and source.camera in names:
            return open_source(source.with_options(cameras.of(name)), cameras.settings)
    files = [
        each for each in sources if each.is_file and (set(each.named_cameras) & set(names) or not each.named_cameras)
    ]
    segments = find_segments(files, cameras, Plan())
    name_by_files([each for each in segments if not each.camera])
    problem = PasserbyError(
        f"No source is known for the camera {name!r}. Give --config, or add its file, folder or URL."
    )
    own = sorted((each for each in segments if each.camera in names), key=lambda each: (each.start, each.path))
    for segment in reversed(own[-NEWEST_FILES:]):
        try:
            return segment.open(cameras)
        except BadVideo as error:
            problem = error
    raise problem


def _draw_rulers(picture: np.ndarray) -> None:
    """Tenths of the frame, as `ignore` takes them."""
    height, width = picture.shape[:2]
    for tenth in range(1, 10):
        x, y, length = width * tenth // 10, height * tenth // 10, max(6, height // 50)
        cv2.line(picture, (x, 0), (x, length), (255, 255, 255), 2)
        cv2.line(picture, (0, y), (length, y), (255, 255, 255), 2)
        draw_text(picture, f".{tenth}", (x + 3, 0), (255, 255, 255))
        draw_text(picture, f".{tenth}", (0, y + 3), (255, 255, 255))

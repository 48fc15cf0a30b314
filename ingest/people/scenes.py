"""A cluster's scene: its frame made small, with the person marked and everyone else blurred."""

import math
from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from ...core.images import encode_jpeg, resize
from ...tracker.boxes import shared_area, sizes
from .detect_and_track import TrackedFrame

SCENE_PIXELS, SCENE_QUALITY = 480 * 270, 70
BLURRED_CELLS = 12  # from top to bottom: the tallest person's face is then one or two
OTHERS_MARGIN = 0.12  # around another person's box, in its heights
CHANGED_LEVEL = 16  # of 255, from the background; it finds whoever the detector missed
BACKGROUND_SECONDS, BACKGROUND_FRAMES = 2.0, 15  # the background is what most of these thumbnails agree on
WEAK_SCORE, OWN_SHARE = 0.5, 0.7  # a weak box that lies this much on the person is a second box of them
MARK_BGR = (0, 230, 255)


@dataclass(frozen=True)
class SceneFrame:
    """What it takes to draw a scene, without holding on to a whole frame."""

    seconds: float
    picture: np.ndarray
    scale: float
    people: np.ndarray
    thumbnail: np.ndarray
    earlier: tuple[np.ndarray, ...]


class SceneFrames:
    def __init__(self) -> None:
        self._earlier: deque[np.ndarray] = deque(maxlen=BACKGROUND_FRAMES)
        self._due, self._made = -math.inf, None

    def observe(self, tracked: TrackedFrame) -> None:
        if tracked.seconds >= self._due:
            self._due = tracked.seconds + BACKGROUND_SECONDS
            self._earlier.append(tracked.thumbnail)

    def of(self, tracked: TrackedFrame) -> SceneFrame:
        if not (self._made and self._made.seconds == tracked.seconds):
            pixels = tracked.frame.pixels()
            scale = min(1.0, math.sqrt(SCENE_PIXELS / (pixels.shape[0] * pixels.shape[1])))
            width, height = (max(1, round(side * scale)) for side in pixels.shape[1::-1])
            sampled = cv2.resize(pixels, (2 * width, 2 * height)) if scale < 1 else pixels  # halving is quick
            picture, earlier = resize(sampled, width, height), tuple(self._earlier)
            people = np.concatenate([tracked.people, tracked.ignored_people])
            self._made = SceneFrame(tracked.seconds, picture, scale, people, tracked.thumbnail, earlier)
        return self._made

    def thumbnails(self) -> tuple[np.ndarray, ...]:
        return tuple(self._earlier)


def draw_scene(frame: SceneFrame, box: np.ndarray, later: tuple[np.ndarray, ...]) -> bytes:
    """`later` are thumbnails from after the frame, which complete the background at a video's start."""
    others = frame.people[(frame.people[:, :4] != box).any(1)]
    on_person = shared_area(others, box[None])[:, 0] / sizes(others).prod(1).clip(1)
    others = others[(others[:, 4] >= WEAK_SCORE) | (on_person < OWN_SHARE)]
    hidden = _covering(others, frame, later)
    _fill(hidden, box * frame.scale, 0)
    for other in others[others[:, 4] >= WEAK_SCORE]:
        _fill(hidden, other[:4] * frame.scale, 1)
    scene = _blurred(frame.picture, hidden)
    left, top, right, bottom = (box * frame.scale + [-2, -2, 2, 2]).round().astype(int).tolist()
    cv2.rectangle(scene, (left, top), (right, bottom), MARK_BGR, 2)
    return encode_jpeg(scene, SCENE_QUALITY)


def draw_without_people(frame: SceneFrame) -> bytes:
    return encode_jpeg(_blurred(frame.picture, _covering(frame.people, frame, ())), SCENE_QUALITY)


def _covering(people: np.ndarray, frame: SceneFrame, later: tuple[np.ndarray, ...]) -> np.ndarray:
    """A mask of these people, and of whatever is not background."""
    mask = cv2.resize(_foreground(frame, later), frame.picture.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    for each in people:
        _fill(mask, (each[:4] + OTHERS_MARGIN * sizes(each)[1] * np.array([-1, -1, 1, 1])) * frame.scale, 1)
    return mask


def _blurred(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    height, width = picture.shape[:2]
    cells = (max(1, round(BLURRED_CELLS * width / height)), BLURRED_CELLS)
    coarse = cv2.GaussianBlur(cv2.resize(picture, cells, interpolation=cv2.INTER_AREA), (3, 3), 0)
    return cv2.copyTo(cv2.resize(coarse, (width, height)), mask, picture.copy())


def _foreground(frame: SceneFrame, later: tuple[np.ndarray, ...]) -> np.ndarray:
    others = {id(each): each for each in (*frame.earlier, *later) if each.shape == frame.thumbnail.shape}
    others.pop(id(frame.thumbnail), None)
    votes = np.zeros(frame.thumbnail.shape, np.uint8)
    for each in others.values():
        votes += cv2.absdiff(frame.thumbnail, each) > CHANGED_LEVEL
    changed = (votes >= max(1, len(others) / 2)).astype(np.uint8)
    return cv2.dilate(cv2.morphologyEx(changed, cv2.MORPH_OPEN, np.ones((2, 1), np.uint8)), np.ones((5, 5), np.uint8))


def _fill(mask: np.ndarray, box: np.ndarray, value: int) -> None:
    left, top, right, bottom = box.round().clip(0, 100_000).astype(int)
    mask[top:bottom, left:right] = value

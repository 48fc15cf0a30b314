"""Which part of a picture is the person. A whole frame must never be embedded as if it were one."""

import base64
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.drawing import draw_box
from ...core.errors import AmbiguousPicture, BadRequest, PasserbyError
from ...core.images import MAX_CROP_SIDE, cut_out, encode_jpeg, shrink_for_storage
from ...core.models.detectors import Detector, detect, load_detector
from ...core.settings import Settings

WHOLE, AUTO = "whole", "auto"
# Heuristic values.
UPRIGHT = 0.52  # width over height; a narrower picture is a crop
WIDEST_CROP = 400  # pixels; a wider picture of that shape may be a phone's whole screen
MIN_SCORE = 0.4  # of the detections that are offered
FILLING_SHARE = 0.4  # a lone person who fills this much of a picture is cut out without asking
GROUP_SCORE, GROUP_SIZE = 0.5, 0.6  # the least score, and share of the largest box's sides, of someone in a group
MAX_PEOPLE = 50
MIN_SIDE = 4  # pixels


@dataclass(frozen=True)
class DetectedPerson:
    box: str  # left,top,right,bottom
    score: float
    picture: str  # a data: URL


class PersonCropper:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._loading = settings, threading.Lock()
        self._detector: Detector | None = None

    def person_in(self, picture: np.ndarray, box: str, name: str) -> np.ndarray:
        """`box` is left,top,right,bottom, or WHOLE, or AUTO for a picture that should be a crop already."""
        height, width = picture.shape[:2]
        if box not in ("", AUTO):
            return picture if box == WHOLE else _boxed(picture, box)
        if width <= min(UPRIGHT * height, WIDEST_CROP):
            return picture
        if width <= height <= MAX_CROP_SIDE:  # a wide crop, unless it is a snip of a group
            if not _is_group(people := self.people_or_none(picture)):
                return picture
            raise AmbiguousPicture(
                f"{name} shows several people. Choose one of them, or use the whole picture.", people
            )
        try:
            people = self.people_in(picture)
        except PasserbyError as error:
            raise AmbiguousPicture(f"{name} looks like a whole frame. Give the person's box. {error}", []) from None
        if len(people) == 1 and _boxed(picture, people[0].box).size >= FILLING_SHARE * picture.size:
            return _boxed(picture, people[0].box)
        found = "Choose one of the people in it" if people else "Nobody was found in it. Give the person's box"
        raise AmbiguousPicture(f"{name} looks like a whole frame. {found}, or use the whole picture.", people)

    def people_or_none(self, picture: np.ndarray) -> list[DetectedPerson]:
        """For where one can do without them, as on a node that has no detector's weights."""
        try:
            return self.people_in(picture)
        except PasserbyError:
            return []

    def people_in(self, picture: np.ndarray) -> list[DetectedPerson]:
        """From left to right."""
        with self._loading:
            self._detector = self._detector or load_detector(self._settings)
        rows = detect(self._detector, picture)
        rows[:, :4] = rows[:, :4].round().clip(0, np.tile(picture.shape[1::-1], 2))
        rows = rows[(rows[:, 4] >= MIN_SCORE) & (rows[:, 2:4] - rows[:, :2] >= MIN_SIDE).all(1)]
        return [
            DetectedPerson(
                ",".join(f"{side:.0f}" for side in row[:4]),
                round(float(row[4]), 2),
                data_url(encode_jpeg(shrink_for_storage(cut_out(picture, row)))),
            )
            for row in sorted(rows[np.argsort(-rows[:, 4])[:MAX_PEOPLE]], key=lambda row: row[0])
        ]


def _is_group(people: Sequence[DetectedPerson]) -> bool:
    """Whether two people of about one size stand side by side. Someone behind or half out of a crop does not count."""
    boxes = np.array([each.box.split(",") for each in people if each.score >= GROUP_SCORE], float).reshape(-1, 4)
    heights, widths = boxes[:, 3] - boxes[:, 1], boxes[:, 2] - boxes[:, 0]
    centres = (boxes[:, 0] + widths / 2)[
        (heights >= GROUP_SIZE * heights.max(initial=0)) & (widths >= GROUP_SIZE * widths.max(initial=0))
    ]
    return len(centres) > 1 and bool(np.ptp(centres) > widths.max() / 2)


def numbered(picture: np.ndarray, people: Sequence[DetectedPerson]) -> np.ndarray:
    """A copy with each person's box and number, from 1."""
    marked = picture.copy()
    for number, person in enumerate(people, 1):
        draw_box(marked, np.array(person.box.split(","), float), (0, 230, 255), str(number), text_size=1.5)
    return marked


def data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def _boxed(picture: np.ndarray, box: str) -> np.ndarray:
    try:
        sides = np.array(box.split(","), float).reshape(4)
    except ValueError:
        sides = np.zeros(4)
    crop = cut_out(picture, np.nan_to_num(sides).clip(0, 1e6))
    if min(crop.shape[:2]) < MIN_SIDE or not np.isfinite(sides).all():
        size = f"{picture.shape[1]}x{picture.shape[0]}"
        raise BadRequest(f"The box holds no person. Give left,top,right,bottom in pixels, within {size}; or {WHOLE}.")
    return crop

"""Two-stage association after ByteTrack (Zhang et al., 2022), with ages in seconds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .association import affinity, assign, colour_agreement
from .boxes import from_centre_form, shared_area, sizes, to_centre_form
from .motion import BoxFilter

# Chosen by HOTA on MOT17-half, MOT16-09, PETS09-S2L1 and TUD-Stadtmitte.
CONFIDENT_SCORE = 0.5  # boxes from this score up are matched in the first stage, and weaker ones in the second
NEW_TRACK_SCORE = 0.6  # the least that starts a track
CROWDED_SHARE, CROWDED_SCORE = 0.3, 0.72  # a box that lies this much on another track needs this score to start one
CONFIDENT_AFFINITY = 0.17  # the least for a match in the first stage
WEAK_AFFINITY = 0.45  # and in the second
MAX_UNSEEN_SECONDS = 1.5  # a track ends when it has had no box for this long
MAX_UNSEEN_STEPS, SLOWEST_STEP_SECONDS = 2.2, 1.0  # or has been missed twice, down to one detection a second
LOST_DISCOUNT_PER_SECOND = 0.25  # a track that was just seen has first claim on a box
SPARSE_SECONDS = 0.3  # between detections; at shorter steps, boxes are widened less for the IoU
MIN_WIDENING = 0.3  # but by at least this share
COLOUR_MEMORY = 0.7  # the momentum of a track's running mean of colours
MIN_TRACKS_FOR_SHIFT = 5  # tracks that it takes to infer a shift of the camera from them
MAX_DETECTIONS = 2000  # in one frame; matching grows with the square of it


@dataclass(frozen=True)
class TrackedBox:
    """One detection, with the track that it was assigned to."""

    track: int
    time: float
    box: np.ndarray  # as detected: left, top, right, bottom
    score: float
    colours: np.ndarray | None = None


@dataclass
class _Track:
    number: int
    motion: BoxFilter
    last_seen: float
    colours: np.ndarray
    hits: int = 1


class Tracker:
    """Follows the people of one camera. Feed it each frame's boxes, at any rate, in time order."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._started = 0
        self._time: float | None = None

    @property
    def open_tracks(self) -> set[int]:
        """Tracks that have not ended."""
        return {track.number for track in self._tracks}

    @property
    def missed_boxes(self) -> np.ndarray:
        """The predicted boxes of the tracks that had no detection at the last update."""
        states = [track.motion.state for track in self._tracks if track.last_seen != self._time]
        return from_centre_form(np.array(states).reshape(-1, 8))

    def update(
        self, time: float, detections: ArrayLike, colours: np.ndarray | None = None, warp: np.ndarray | None = None
    ) -> list[TrackedBox]:
        """`detections` has rows of left, top, right, bottom, score.

        Args:
            colours: a row for each detection, of values that differ by about 0.05 for one person.
            warp: a 2 x 3 similarity, by which the camera's motion has moved the picture since the last update.
        """
        previous = time if self._time is None else self._time
        if time < previous:
            raise ValueError(f"time {time} is before the last update's, {previous}")
        detections = np.asarray(detections) if np.size(detections) else np.zeros((0, 5))
        if detections.ndim != 2 or detections.shape[1] < 5 or len(detections) > MAX_DETECTIONS:
            raise ValueError(f"detections has the shape {detections.shape}; give up to {MAX_DETECTIONS} rows of five")
        self._time = time
        usable = np.isfinite(detections).all(1) & (sizes(detections) >= 1).all(1)
        detections, colours = detections[usable], np.zeros((usable.sum(), 0)) if colours is None else colours[usable]
        patience = max(MAX_UNSEEN_SECONDS, MAX_UNSEEN_STEPS * min(time - previous, SLOWEST_STEP_SECONDS))
        self._tracks = [track for track in self._tracks if time - track.last_seen <= patience]
        for track in self._tracks:
            track.motion.predict(time - previous)
            if warp is not None:
                track.motion.move(warp)

        matches = self._match(detections, colours, previous, time - previous)
        if warp is None and self._follow_camera_shift(matches, detections, previous):
            matches = self._match(detections, colours, previous, time - previous)
        sighted = [(self._tracks[row], column) for row, column in matches.items()]
        for track, column in sighted:
            track.motion.correct(detections[column], detections[column, 4])
            track.last_seen, track.hits = time, track.hits + 1
            if colours.size and detections[column, 4] >= NEW_TRACK_SCORE:
                blend = COLOUR_MEMORY * track.colours + (1 - COLOUR_MEMORY) * colours[column]
                track.colours = np.where(np.isnan(blend), colours[column], blend)
        # A box that is not there again at the next update was most likely a false positive.
        self._tracks = [track for track in self._tracks if track.hits > 1]
        for column in self._new_track_columns(detections, set(matches.values())):
            self._started += 1
            self._tracks.append(_Track(self._started, BoxFilter(detections[column]), time, colours[column]))
            sighted.append((self._tracks[-1], column))
        return [
            TrackedBox(track.number, time, detections[column, :4], float(detections[column, 4]), colours[column])
            for track, column in sighted
        ]

    def forget(self) -> None:
        """End every track, as when the picture changes size."""
        self._tracks = []

    def _new_track_columns(self, detections: np.ndarray, taken: set[int]) -> list[int]:
        """A doubtful box on top of someone who is being followed is more often a part of them than a new person."""
        columns = [each for each in np.flatnonzero(detections[:, 4] >= NEW_TRACK_SCORE).tolist() if each not in taken]
        if not (columns and self._tracks):
            return columns
        boxes, followed = detections[columns], from_centre_form(np.array([each.motion.state for each in self._tracks]))
        covered = shared_area(boxes, followed).max(1) / sizes(boxes).prod(1) > CROWDED_SHARE
        return [
            column for column, crowded in zip(columns, covered) if not crowded or detections[column, 4] >= CROWDED_SCORE
        ]

    def _match(self, detections: np.ndarray, colours: np.ndarray, previous: float, step: float) -> dict[int, int]:
        if not (self._tracks and len(detections)):
            return {}
        states = np.array([track.motion.state for track in self._tracks])
        spreads = np.sqrt([track.motion.covariance.diagonal()[:2] for track in self._tracks])
        spreads *= np.clip(step / SPARSE_SECONDS, MIN_WIDENING, 1)
        unseen = np.array([previous - track.last_seen for track in self._tracks])
        affinities = affinity(states, spreads, detections, step) * (1 - LOST_DISCOUNT_PER_SECOND * unseen[:, None])
        if colours.size:
            affinities *= colour_agreement(np.array([track.colours for track in self._tracks]), colours)
        confident = detections[:, 4] >= CONFIDENT_SCORE
        matches = assign(affinities * confident, CONFIDENT_AFFINITY)
        affinities[list(matches)] = 0
        return matches | assign(affinities * ~confident, WEAK_AFFINITY)

    def _follow_camera_shift(self, matches: dict[int, int], detections: np.ndarray, previous: float) -> bool:
        """Where nearly everyone is off by the same step, it was the camera that moved."""
        steady = [(row, column) for row, column in matches.items() if self._tracks[row].last_seen == previous]
        if len(steady) < MIN_TRACKS_FOR_SHIFT:
            return False
        expected = np.array([self._tracks[row].motion.state[:2] for row, _ in steady])
        errors = to_centre_form(detections[[column for _, column in steady]])[:, :2] - expected
        step = np.median(errors, 0)
        step *= np.abs(step) > np.median(np.abs(errors - step), 0)
        for track in self._tracks if step.any() else ():
            track.motion.state[:2] += step
        return bool(step.any())

"""Two-stage association after ByteTrack (Zhang et al., 2022), with ages in seconds."""

from dataclasses import dataclass

import numpy as np

from .association import affinity, assign
from .boxes import sizes
from .motion import BoxFilter

CONFIDENT_SCORE = 0.5
NEW_TRACK_SCORE = 0.6
CONFIDENT_AFFINITY = 0.2
WEAK_AFFINITY = 0.45
MAX_UNSEEN_SECONDS = 1.5
LOST_DISCOUNT_PER_SECOND = 0.25  # a track that was just seen has first claim on a box


@dataclass(frozen=True)
class Sighting:
    track: int
    time: float
    box: np.ndarray  # as detected: left, top, right, bottom
    score: float


@dataclass
class _Track:
    number: int
    motion: BoxFilter
    last_seen: float
    sightings: int = 1


class Tracker:
    """Follows the people of one camera. Feed it each frame's boxes, at any rate, in time order."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._started = 0
        self._time: float | None = None

    @property
    def open_tracks(self) -> set[int]:
        """Tracks that may be sighted again."""
        return {track.number for track in self._tracks}

    def update(self, time: float, detections: np.ndarray) -> list[Sighting]:
        """`detections` has rows of left, top, right, bottom, score."""
        previous = time if self._time is None else self._time
        if time < previous:
            raise ValueError(f"time {time} is before the last update's, {previous}")
        self._time = time
        detections = detections[np.isfinite(detections).all(1) & (sizes(detections) >= 1).all(1)]
        self._tracks = [track for track in self._tracks if time - track.last_seen <= MAX_UNSEEN_SECONDS]
        for track in self._tracks:
            track.motion.predict(time - previous)

        matches = self._match(detections, previous)
        sighted = [(self._tracks[row], detections[column]) for row, column in matches.items()]
        for track, detection in sighted:
            track.motion.correct(detection, detection[4])
            track.last_seen, track.sightings = time, track.sightings + 1
        # A box that is not there again at the next look was most likely no person.
        self._tracks = [track for track in self._tracks if track.sightings > 1]
        for detection in np.delete(detections, list(matches.values()), axis=0):
            if detection[4] >= NEW_TRACK_SCORE:
                self._started += 1
                self._tracks.append(_Track(self._started, BoxFilter(detection), time))
                sighted.append((self._tracks[-1], detection))
        return [Sighting(track.number, time, detection[:4], float(detection[4])) for track, detection in sighted]

    def _match(self, detections: np.ndarray, previous: float) -> dict[int, int]:
        unseen = np.array([previous - track.last_seen for track in self._tracks]).reshape(-1, 1)
        affinities = affinity([track.motion for track in self._tracks], detections)
        affinities *= 1 - LOST_DISCOUNT_PER_SECOND * unseen
        confident = detections[:, 4] >= CONFIDENT_SCORE
        matches = assign(affinities * confident, CONFIDENT_AFFINITY)
        affinities[list(matches)] = 0
        return matches | assign(affinities * ~confident, WEAK_AFFINITY)

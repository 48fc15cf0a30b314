"""Tracked boxes into clusters."""

from dataclasses import dataclass, field

import numpy as np

from ...core.images import cut_out, encode_jpeg, is_featureless
from ...core.records import Cluster, Crop, digest
from ...core.settings import Settings
from ...tracker import TrackedBox
from ...tracker.association import colour_distance
from ...tracker.boxes import shared_area
from .crops import CLEAR_OCCLUSION, CropCandidate, candidate, choose
from .detect_and_track import TrackedFrame
from .static_objects import MotionEvidence, StaticObjects, StaticPatch

# Heuristic values, checked on MOT16-09, PETS09-S2L1 and TUD-Stadtmitte by benchmarks/ingest/purity.py.
MAX_GAP_SECONDS = 0.7  # whoever is found after a longer gap may be someone else, so a new track begins
SLOT_SECONDS = 0.5  # one candidate is held for each, which bounds memory
OCCLUDED_COLOUR_CHANGE = 0.07  # the colour distance that means an identity switch, after an occlusion
CLEAR_COLOUR_CHANGE = 0.11  # and at any other time
MAX_BESIDE = 1000  # tracks that a cluster lists as seen beside it
PATH_STEP_SECONDS = 0.19  # at most five points a second


@dataclass
class _Piece:
    track: str
    track_start: float
    start: float
    end: float
    motion: MotionEvidence
    candidates: dict[int, CropCandidate] = field(default_factory=dict)
    path: list[tuple[float, float, float, float]] = field(default_factory=list)
    frame_size: tuple[int, int] | None = None
    beside: set[str] = field(default_factory=set)
    patch: StaticPatch | None = None  # for as long as nothing has moved
    is_known_static: bool = False
    colours: np.ndarray | None = None  # when last in clear view
    is_occluded: bool = False  # occluded or undetected since then


class ClusterBuilder:
    """Gathers one source's tracks, and gives a cluster when a track ends or a piece of it is full.

    Ids follow from `salt`, a track's first picture, and seconds into the video. So a copy of a file
    gives the same ids, and a whole file's clusters replace those of a truncated copy.
    """

    def __init__(self, camera: str, origin: float, salt: str, settings: Settings) -> None:
        self._camera, self._origin, self._salt, self._settings = camera, origin, salt, settings
        self._pieces: dict[int, _Piece] = {}
        self._last_seconds, self._static_objects = 0.0, StaticObjects()
        self._min_height = settings.camera(camera).min_person_pixels or settings.min_person_pixels

    def add(self, tracked: TrackedFrame) -> list[Cluster]:
        ended = [
            number
            for number, piece in self._pieces.items()
            if number not in tracked.open_tracks or self._last_seconds - piece.end > MAX_GAP_SECONDS
        ]
        done = [self._pieces.pop(number) for number in ended]
        if self._static_objects.is_snapshot_due(tracked.seconds):
            self._static_objects.take_snapshot(tracked.frame.pixels(), tracked.seconds)
        for tracked_box in tracked.tracked_boxes:
            piece, frame = self._pieces.get(tracked_box.track), tracked.frame.pixels()
            new = candidate(tracked_box, frame, tracked.people, self._min_height)
            if piece and self._is_identity_switch(piece, new):
                done.append(piece)
                piece = None
            if piece is None:
                track = digest(
                    self._salt, tracked_box.time, tracked_box.box.tolist(), cut_out(frame, tracked_box.box).tobytes()
                )
                piece = self._begin(track, tracked_box.time, tracked_box, frame)
            elif tracked_box.time - piece.start >= self._settings.piece_seconds:
                done.append(earlier := piece)
                piece = self._begin(earlier.track, earlier.track_start, tracked_box, frame)
                piece.colours, piece.is_occluded = earlier.colours, earlier.is_occluded
                piece.motion.has_travelled |= earlier.motion.has_moved
            self._pieces[tracked_box.track] = piece
            self._extend(piece, tracked_box, new, frame)
        self._last_seconds = tracked.seconds
        self._record_beside(tracked.tracked_boxes)
        return self._clusters(done)

    def finish(self) -> list[Cluster]:
        done, self._pieces = list(self._pieces.values()), {}
        return self._clusters(done)

    def _begin(self, track: str, track_start: float, tracked_box: TrackedBox, frame: np.ndarray) -> _Piece:
        patch = StaticPatch.at(tracked_box.box, frame)
        motion = MotionEvidence(patch, has_travelled=self._static_objects.was_someone(tracked_box.box, frame))
        return _Piece(track, track_start, tracked_box.time, tracked_box.time, motion, patch=patch)

    def _is_identity_switch(self, piece: _Piece, new: CropCandidate | None) -> bool:
        """Identity switches happen where people cross, so the colours must match before and after."""
        if new is None or new.occlusion > CLEAR_OCCLUSION or piece.colours is None or new.tracked_box.colours is None:
            return False
        occluded = piece.is_occluded or piece.end < self._last_seconds
        return bool(
            colour_distance(piece.colours, new.tracked_box.colours)
            > (OCCLUDED_COLOUR_CHANGE if occluded else CLEAR_COLOUR_CHANGE)
        )

    def _extend(self, piece: _Piece, tracked_box: TrackedBox, new: CropCandidate | None, frame: np.ndarray) -> None:
        piece.end, piece.frame_size = tracked_box.time, (frame.shape[1], frame.shape[0])
        if not piece.path or piece.end - piece.start - piece.path[-1][0] >= PATH_STEP_SECONDS:
            left, top, right, bottom = tracked_box.box.tolist()
            piece.path.append((piece.end - piece.start, (left + right) / 2, bottom, bottom - top))
        if piece.patch and not piece.patch.matches(tracked_box.box, frame):
            piece.patch = None
        piece.is_known_static = bool(
            piece.patch and (piece.is_known_static or self._static_objects.is_known(tracked_box.box, frame, piece.end))
        )
        piece.is_occluded = new is None or new.occlusion > CLEAR_OCCLUSION
        piece.motion.observe(tracked_box.box, frame, not piece.is_occluded)
        if new:
            piece.colours = piece.colours if piece.is_occluded else tracked_box.colours
            slot = int(tracked_box.time / SLOT_SECONDS)
            if slot not in piece.candidates or new.quality > piece.candidates[slot].quality:
                piece.candidates[slot] = new

    def _record_beside(self, tracked_boxes: list[TrackedBox]) -> None:
        boxes = np.array([tracked_box.box for tracked_box in tracked_boxes]).reshape(-1, 4)
        pieces = [self._pieces[tracked_box.track] for tracked_box in tracked_boxes]
        for piece, apart in zip(pieces, shared_area(boxes, boxes) == 0):
            if len(piece.beside) < MAX_BESIDE:
                piece.beside.update(pieces[other].track for other in np.flatnonzero(apart))

    def _clusters(self, pieces: list[_Piece]) -> list[Cluster]:
        shortest = self._settings.min_track_seconds - 1e-6
        kept = [
            each
            for each in pieces
            if each.candidates and each.end - each.track_start >= shortest and not each.is_known_static
        ]
        for each in kept:
            if each.patch:
                self._static_objects.remember(each.patch, each.end)
            if each.motion.has_moved:
                last = each.candidates[max(each.candidates)]
                self._static_objects.remember_someone(StaticPatch.of(last.tracked_box.box, last.pixels))
        return [self._cluster(each) for each in kept]

    def _cluster(self, piece: _Piece) -> Cluster:
        chosen = choose(piece.candidates.values(), self._settings.crops_per_cluster)
        crops = tuple(
            Crop(
                self._origin + each.tracked_box.time,
                encode_jpeg(each.pixels),
                tuple(each.tracked_box.box.round(1).tolist()),
            )
            for each in chosen
        )
        is_still = not piece.motion.has_moved and self._static_objects.is_background(
            piece.motion.patch, piece.track_start, piece.end
        )
        return Cluster(
            id=digest(piece.track, piece.start),
            camera=self._camera,
            track=piece.track,
            start=self._origin + piece.start,
            end=self._origin + piece.end,
            crops=crops,
            beside=tuple(sorted(piece.beside)),
            path=np.array(piece.path, "<f4").tobytes(),
            frame_size=piece.frame_size,
            may_be_thing=is_still or all(is_featureless(each.pixels) for each in chosen),
        )

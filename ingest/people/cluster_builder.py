"""Tracked boxes into clusters."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ...core.images import cut_out, encode_jpeg, is_featureless
from ...core.records import Cluster, Crop, Recording, View, digest
from ...core.settings import Camera, Settings
from ...tracker import TrackedBox
from ...tracker.association import colour_distance
from ...tracker.boxes import shared_area
from .crops import CLEAR_OCCLUSION, CropCandidate, candidate, choose
from .detect_and_track import TrackedFrame
from .scenes import SceneFrame, SceneFrames, draw_scene, draw_without_people
from .static_objects import MotionEvidence, StaticObjects, StaticPatch

# Heuristic values, checked on MOT16-09, PETS09-S2L1 and TUD-Stadtmitte by benchmarks/ingest/purity.py.
MAX_GAP_SECONDS = 0.7  # whoever is found after a longer gap may be someone else, so a new track begins
SLOT_SECONDS = 0.5  # one candidate is held for each, which bounds memory
OCCLUDED_COLOUR_CHANGE = 0.07  # the colour distance that means an identity switch, after an occlusion
CLEAR_COLOUR_CHANGE = 0.11  # and at any other time
MAX_BESIDE = 1000  # tracks that a cluster lists as seen beside it
PATH_STEP_SECONDS = 0.19  # at most five points a second
BETTER_SCENE = 1.25  # a crop's quality must be this many times the last one's for its frame to become the scene
# A piece in which nothing changes goes on for this long, with one crop: of a person, and of what may be a thing.
STILL_PERSON_SECONDS, STILL_THING_SECONDS = 300.0, 3600.0
LASTING_SECONDS = 60.0  # a known static object that is followed for this long is published all the same

RecordingLookup = Callable[[float, float], Recording | None]  # for a span of a video's seconds


@dataclass
class _Piece:
    track: str
    track_start: float
    start: float
    end: float
    motion: MotionEvidence
    candidates: dict[int, CropCandidate] = field(default_factory=dict)
    view: View = field(default_factory=View)
    boxes: list[tuple[float, ...]] = field(default_factory=list)  # seconds after `start`, and the box
    scene: tuple[SceneFrame, CropCandidate] | None = None
    published_until: float = 0  # in the video's seconds, while it is open
    frame_size: tuple[int, int] | None = None
    beside: set[str] = field(default_factory=set)
    patch: StaticPatch | None = None  # for as long as nothing has moved
    is_known_static: bool = False
    colours: np.ndarray | None = None  # when last in clear view
    is_occluded: bool = False  # occluded or undetected since then


def _as_scene(crop: CropCandidate) -> float:
    """Whoever overlaps the person is blurred, so being clear counts for more in a scene."""
    return crop.quality * (1 - crop.occlusion) ** 4


class ClusterBuilder:
    """Gathers one source's tracks, and gives a cluster when a track ends or a piece of it is full.

    Ids follow from `salt`, a track's first picture, and seconds into the video. So a copy of a file
    gives the same ids, and a whole file's clusters replace those of a truncated copy.
    """

    def __init__(
        self, camera: Camera, origin: float, salt: str, settings: Settings, recording: RecordingLookup
    ) -> None:
        self._camera, self._origin, self._salt, self._settings = camera.name, origin, salt, settings
        self._recording, self._scenes, self._view = recording, SceneFrames(), View()
        self._pieces: dict[int, _Piece] = {}
        self._last_seconds, self._static_objects = 0.0, StaticObjects()
        self._min_height = camera.min_person_pixels or settings.min_person_pixels

    def add(self, tracked: TrackedFrame) -> list[Cluster]:
        longest_gap = max(MAX_GAP_SECONDS, 1.1 * (tracked.seconds - self._last_seconds))  # one miss is always allowed
        ended = [
            number
            for number, piece in self._pieces.items()
            if number not in tracked.open_tracks or self._last_seconds - piece.end > longest_gap
        ]
        done = [self._pieces.pop(number) for number in ended]
        if tracked.view != self._view:
            self._view, self._static_objects, self._scenes = tracked.view, StaticObjects(), SceneFrames()
        if self._static_objects.is_snapshot_due(tracked.seconds):
            self._static_objects.take_snapshot(tracked.frame.pixels(), tracked.seconds)
        self._scenes.observe(tracked)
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
            elif self._is_full(piece, tracked_box, frame):
                done.append(earlier := piece)
                piece = self._begin(earlier.track, earlier.track_start, tracked_box, frame)
                piece.colours, piece.is_occluded = earlier.colours, earlier.is_occluded
                piece.motion.has_travelled |= earlier.motion.has_moved
            self._pieces[tracked_box.track] = piece
            self._extend(piece, tracked_box, new, frame)
            if new and (not piece.scene or _as_scene(new) > BETTER_SCENE * _as_scene(piece.scene[1])):
                piece.scene, piece.view = (self._scenes.of(tracked), new), tracked.view
        self._last_seconds = tracked.seconds
        self._record_beside(tracked.tracked_boxes)
        return self._clusters(done)

    def finish(self) -> list[Cluster]:
        done, self._pieces = list(self._pieces.values()), {}
        return self._clusters(done)

    def view_without_people(self, tracked: TrackedFrame) -> bytes:
        """Of the frame that was last added, as a small JPEG."""
        return draw_without_people(self._scenes.of(tracked))

    def open_clusters(self) -> list[Cluster]:
        """Those whose tracks go on, as they stand."""
        return self._snapshots(list(self._pieces.values()))

    def grown_still_clusters(self) -> list[Cluster]:
        """Long, still pieces that have grown by a usual piece's length since they were last given."""

        def is_due(piece: _Piece) -> bool:
            grown = piece.end - max(piece.start, piece.published_until)
            is_renewed_seldom = piece.published_until > 0 and not piece.motion.has_moved
            return grown >= (LASTING_SECONDS if is_renewed_seldom else self._settings.piece_seconds)

        return self._snapshots(list(filter(is_due, self._pieces.values())))

    def _snapshots(self, pieces: list[_Piece]) -> list[Cluster]:
        grown = [each for each in pieces if each.end > each.published_until and self._is_kept(each)]
        for each in grown:
            each.published_until = each.end
        return [self._cluster(each) for each in grown]

    def _is_full(self, piece: _Piece, tracked_box: TrackedBox, frame: np.ndarray) -> bool:
        seconds = tracked_box.time - piece.start
        if seconds < self._settings.piece_seconds:
            return False
        is_still = piece.patch and piece.patch.matches(tracked_box.box, frame)
        return not is_still or seconds >= (STILL_PERSON_SECONDS if piece.motion.has_moved else STILL_THING_SECONDS)

    def _is_kept(self, piece: _Piece) -> bool:
        is_repeated = piece.is_known_static and not piece.motion.has_moved and piece.end - piece.start < LASTING_SECONDS
        is_long_enough = piece.end - piece.track_start >= self._settings.min_track_seconds - 1e-6
        return bool(piece.candidates) and is_long_enough and not is_repeated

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
        seconds = piece.end - piece.start
        is_long = seconds >= self._settings.piece_seconds  # and so still, as it would have been cut otherwise
        if is_long and piece.boxes[-1][0] >= self._settings.piece_seconds:
            piece.boxes.pop()
        if not piece.boxes or seconds - piece.boxes[-1][0] >= PATH_STEP_SECONDS:
            piece.boxes.append((seconds, *tracked_box.box.tolist()))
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
            if is_long and piece.candidates:
                piece.candidates = dict([max(piece.candidates.items(), key=lambda each: each[1].quality)])
            elif slot not in piece.candidates or new.quality > piece.candidates[slot].quality:
                piece.candidates[slot] = new

    def _record_beside(self, tracked_boxes: list[TrackedBox]) -> None:
        boxes = np.array([tracked_box.box for tracked_box in tracked_boxes]).reshape(-1, 4)
        pieces = [self._pieces[tracked_box.track] for tracked_box in tracked_boxes]
        for piece, apart in zip(pieces, shared_area(boxes, boxes) == 0):
            if len(piece.beside) < MAX_BESIDE:
                piece.beside.update(pieces[other].track for other in np.flatnonzero(apart))

    def _clusters(self, pieces: list[_Piece]) -> list[Cluster]:
        kept = list(filter(self._is_kept, pieces))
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
        seconds, left, top, right, bottom = (boxes := np.array(piece.boxes)).T
        assert piece.scene  # a piece with a candidate has one
        scene_frame, shown = piece.scene
        scene = draw_scene(scene_frame, shown.tracked_box.box, self._scenes.thumbnails())
        return Cluster(
            id=digest(piece.track, piece.start),
            camera=self._camera,
            track=piece.track,
            start=self._origin + piece.start,
            end=self._origin + piece.end,
            crops=crops,
            beside=tuple(sorted(piece.beside)),
            path=np.column_stack([seconds, (left + right) / 2, bottom, bottom - top]).astype("<f4").tobytes(),
            frame_size=piece.frame_size,
            may_be_thing=is_still or all(is_featureless(each.pixels) for each in chosen),
            boxes=boxes.astype("<f4").tobytes(),
            scene=Crop(self._origin + scene_frame.seconds, scene, tuple(shown.tracked_box.box.round(1).tolist())),
            view=piece.view,
            recording=self._recording(piece.start, piece.end),
        )

"""Sightings into clusters."""

from dataclasses import dataclass, field

import numpy as np

from ...core.images import cut_out, encode_jpeg, is_featureless
from ...core.records import Cluster, Crop, digest
from ...core.settings import Settings
from ...tracker import Sighting
from ...tracker.association import colour_distance
from ...tracker.boxes import shared_area
from .crops import CLEAR_COVER, Candidate, candidate, choose
from .detect_and_track import Look
from .static_objects import Fixtures, Pose, Rest

MAX_GAP_SECONDS = 0.7  # whoever is found after a longer gap may be someone else, so a new track begins
SLOT_SECONDS = 0.5  # one candidate is held for each, which bounds memory
MUDDLED_CHANGE = 0.07
ANY_CHANGE = 0.11
MAX_BESIDE = 1000
PATH_STEP_SECONDS = 0.19  # at most five points a second


@dataclass
class _Piece:
    track: str
    track_start: float
    start: float
    end: float
    rest: Rest
    candidates: dict[int, Candidate] = field(default_factory=dict)
    path: list[tuple[float, float, float, float]] = field(default_factory=list)
    frame_size: tuple[int, int] | None = None
    beside: set[str] = field(default_factory=set)
    pose: Pose | None = None  # for as long as nothing has moved
    is_fixture: bool = False
    colours: np.ndarray | None = None  # when last in clear view
    is_muddled: bool = False  # covered or unseen since then


class ClusterBuilder:
    """Gathers one source's tracks, and gives a cluster when a track ends or a piece of it is full.

    Ids follow from `salt`, a track's first picture, and seconds into the video. So a copy of a file
    gives the same ids, and a whole file's clusters replace those of a truncated copy.
    """

    def __init__(self, camera: str, origin: float, salt: str, settings: Settings) -> None:
        self._camera, self._origin, self._salt, self._settings = camera, origin, salt, settings
        self._pieces: dict[int, _Piece] = {}
        self._last_look, self._fixtures = 0.0, Fixtures()
        self._min_height = settings.camera(camera).min_person_pixels or settings.min_person_pixels

    def add(self, look: Look) -> list[Cluster]:
        ended = [
            number
            for number, piece in self._pieces.items()
            if number not in look.open_tracks or self._last_look - piece.end > MAX_GAP_SECONDS
        ]
        done = [self._pieces.pop(number) for number in ended]
        if self._fixtures.is_snapshot_due(look.seconds):
            self._fixtures.take_snapshot(look.frame.pixels(), look.seconds)
        for sighting in look.sightings:
            piece, frame = self._pieces.get(sighting.track), look.frame.pixels()
            new = candidate(sighting, frame, look.people, self._min_height)
            if piece and self._is_someone_else(piece, new):
                done.append(piece)
                piece = None
            if piece is None:
                track = digest(self._salt, sighting.time, sighting.box.tolist(), cut_out(frame, sighting.box).tobytes())
                piece = self._begin(track, sighting.time, sighting, frame)
            elif sighting.time - piece.start >= self._settings.piece_seconds:
                done.append(earlier := piece)
                piece = self._begin(earlier.track, earlier.track_start, sighting, frame)
                piece.colours, piece.is_muddled = earlier.colours, earlier.is_muddled
                piece.rest.has_travelled |= earlier.rest.has_moved
            self._pieces[sighting.track] = piece
            self._extend(piece, sighting, new, frame)
        self._last_look = look.seconds
        self._note_company(look.sightings)
        return self._clusters(done)

    def finish(self) -> list[Cluster]:
        done, self._pieces = list(self._pieces.values()), {}
        return self._clusters(done)

    def _begin(self, track: str, track_start: float, sighting: Sighting, frame: np.ndarray) -> _Piece:
        pose = Pose.at(sighting.box, frame)
        rest = Rest(pose, has_travelled=self._fixtures.was_someone(sighting.box, frame))
        return _Piece(track, track_start, sighting.time, sighting.time, rest, pose=pose)

    def _is_someone_else(self, piece: _Piece, new: Candidate | None) -> bool:
        """Tracks change people where they cross, so whoever comes out must look like whoever went in."""
        if new is None or new.cover > CLEAR_COVER or piece.colours is None or new.sighting.colours is None:
            return False
        muddled = piece.is_muddled or piece.end < self._last_look
        return bool(colour_distance(piece.colours, new.sighting.colours) > (MUDDLED_CHANGE if muddled else ANY_CHANGE))

    def _extend(self, piece: _Piece, sighting: Sighting, new: Candidate | None, frame: np.ndarray) -> None:
        piece.end, piece.frame_size = sighting.time, (frame.shape[1], frame.shape[0])
        if not piece.path or piece.end - piece.start - piece.path[-1][0] >= PATH_STEP_SECONDS:
            left, top, right, bottom = sighting.box.tolist()
            piece.path.append((piece.end - piece.start, (left + right) / 2, bottom, bottom - top))
        if piece.pose and not piece.pose.holds(sighting.box, frame):
            piece.pose = None
        piece.is_fixture = bool(
            piece.pose and (piece.is_fixture or self._fixtures.is_known(sighting.box, frame, piece.end))
        )
        piece.is_muddled = new is None or new.cover > CLEAR_COVER
        piece.rest.observe(sighting.box, frame, not piece.is_muddled)
        if new:
            piece.colours = piece.colours if piece.is_muddled else sighting.colours
            slot = int(sighting.time / SLOT_SECONDS)
            if slot not in piece.candidates or new.quality > piece.candidates[slot].quality:
                piece.candidates[slot] = new

    def _note_company(self, sightings: list[Sighting]) -> None:
        boxes = np.array([sighting.box for sighting in sightings]).reshape(-1, 4)
        pieces = [self._pieces[sighting.track] for sighting in sightings]
        for piece, apart in zip(pieces, shared_area(boxes, boxes) == 0):
            if len(piece.beside) < MAX_BESIDE:
                piece.beside.update(pieces[other].track for other in np.flatnonzero(apart))

    def _clusters(self, pieces: list[_Piece]) -> list[Cluster]:
        shortest = self._settings.min_track_seconds - 1e-6
        kept = [
            each
            for each in pieces
            if each.candidates and each.end - each.track_start >= shortest and not each.is_fixture
        ]
        for each in kept:
            if each.pose:
                self._fixtures.remember(each.pose, each.end)
            if each.rest.has_moved:
                last = each.candidates[max(each.candidates)]
                self._fixtures.remember_someone(Pose.of(last.sighting.box, last.pixels))
        return [self._cluster(each) for each in kept]

    def _cluster(self, piece: _Piece) -> Cluster:
        chosen = choose(piece.candidates.values(), self._settings.crops_per_cluster)
        crops = tuple(
            Crop(
                self._origin + each.sighting.time, encode_jpeg(each.pixels), tuple(each.sighting.box.round(1).tolist())
            )
            for each in chosen
        )
        is_still = not piece.rest.has_moved and self._fixtures.is_background(
            piece.rest.pose, piece.track_start, piece.end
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

"""Sightings into clusters."""

from dataclasses import dataclass, field

import numpy as np

from ..core.images import cut_out, encode_jpeg
from ..core.records import Cluster, Crop, digest
from ..core.settings import Settings
from ..tracker import Sighting
from ..tracker.boxes import shared_area
from .crops import Candidate, candidate, choose
from .watching import Look

MAX_GAP_SECONDS = 0.7  # whoever is found after a longer gap may be someone else, so a new track begins
SLOT_SECONDS = 0.5  # one candidate is held for each, which bounds memory
MAX_BESIDE = 1000


@dataclass
class _Piece:
    track: str
    track_start: float
    start: float
    end: float
    candidates: dict[int, Candidate] = field(default_factory=dict)
    beside: set[str] = field(default_factory=set)


class ClusterBuilder:
    """Gathers one source's tracks, and gives a cluster when a track ends or a piece of it is full.

    Ids follow from `salt`, a track's first picture, and seconds into the video. So a copy of a file
    gives the same ids, and a whole file's clusters replace those of a truncated copy.
    """

    def __init__(self, camera: str, origin: float, salt: str, settings: Settings) -> None:
        self._camera, self._origin, self._salt, self._settings = camera, origin, salt, settings
        self._pieces: dict[int, _Piece] = {}
        self._last_look = 0.0

    def add(self, look: Look) -> list[Cluster]:
        ended = [
            number
            for number, piece in self._pieces.items()
            if number not in look.open_tracks or self._last_look - piece.end > MAX_GAP_SECONDS
        ]
        done = [self._pieces.pop(number) for number in ended]
        self._last_look = look.seconds
        for sighting in look.sightings:
            piece = self._pieces.get(sighting.track)
            if piece is None:
                track = digest(
                    self._salt, sighting.time, sighting.box.tolist(), cut_out(look.pixels, sighting.box).tobytes()
                )
                piece = _Piece(track, sighting.time, sighting.time, sighting.time)
            elif sighting.time - piece.start >= self._settings.piece_seconds:
                done.append(piece)
                piece = _Piece(piece.track, piece.track_start, sighting.time, sighting.time)
            self._pieces[sighting.track] = piece
            self._extend(piece, sighting, look)
        self._note_company(look.sightings)
        return self._clusters(done)

    def finish(self) -> list[Cluster]:
        done, self._pieces = list(self._pieces.values()), {}
        return self._clusters(done)

    def _extend(self, piece: _Piece, sighting: Sighting, look: Look) -> None:
        piece.end = sighting.time
        if new := candidate(sighting, look.pixels, look.detections, self._settings.min_person_pixels):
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
        return [self._cluster(each) for each in pieces if each.candidates and each.end - each.track_start >= shortest]

    def _cluster(self, piece: _Piece) -> Cluster:
        chosen = choose(piece.candidates.values(), self._settings.crops_per_cluster)
        crops = tuple(
            Crop(
                self._origin + each.sighting.time, encode_jpeg(each.pixels), tuple(each.sighting.box.round(1).tolist())
            )
            for each in chosen
        )
        return Cluster(
            id=digest(piece.track, piece.start),
            camera=self._camera,
            track=piece.track,
            start=self._origin + piece.start,
            end=self._origin + piece.end,
            crops=crops,
            beside=tuple(sorted(piece.beside)),
        )

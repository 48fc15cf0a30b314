"""A cluster as the gallery lists it, and the filter that selects clusters by camera and time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import NamedTuple

from ..timestamps import iso, local_iso


class ClusterInfo(NamedTuple):
    """A cluster without its crops. `number` is its row in this gallery, and `crops` counts them."""

    number: int
    id: str
    camera: str
    track: str
    start: float
    end: float
    crops: int
    imported_as: str
    beside: tuple[str, ...] | None
    path: bytes = b""
    frame_size: tuple[int, int] | None = None
    may_be_thing: bool = False
    has_scene: bool = False
    file: str | None = None  # that holds its start
    offset_seconds: float | None = None


def without_static_objects(infos: Sequence[ClusterInfo]) -> list[ClusterInfo]:
    """Leave out tracks that may be static objects. A track of which any piece moved is a person throughout."""
    moved = {(each.camera, each.track) for each in infos if not each.may_be_thing}
    return [each for each in infos if (each.camera, each.track) in moved]


@dataclass(frozen=True)
class Filter:
    """Clusters on any of these cameras (all, if there are none) that overlap a span of time."""

    cameras: tuple[str, ...] = ()
    since: float = -math.inf
    until: float = math.inf

    def keeps(self, camera: str, start: float, end: float) -> bool:
        return (not self.cameras or camera in self.cameras) and end >= self.since and start <= self.until

    def in_words(self, zone: tzinfo) -> str:
        """To follow "seen". Empty if it keeps everything."""
        cameras = f" on {' or '.join(map(repr, self.cameras))}" if self.cameras else ""
        since = f" from {local_iso(iso(self.since), zone)}" if self.since > -math.inf else ""
        return cameras + since + (f" until {local_iso(iso(self.until), zone)}" if self.until < math.inf else "")


EVERYTHING = Filter()

"""Pictures of known people: a folder for each person, a CSV, or Market-style file names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import PasserbyError
from ..core.images import IMAGE_SUFFIXES, load_crop
from ..core.manifests import read_manifest

MARKET_NAME = re.compile(r"(?P<person>-?\d+)_(?P<camera>c\d+)", re.IGNORECASE)
MARKET_JUNK = "-1"


@dataclass(frozen=True)
class LabelledPicture:
    path: Path
    person: str
    camera: str = ""  # empty where it is not known
    track: str = ""


@dataclass(frozen=True)
class LabelledCrops:
    jpegs: Sequence[bytes] = ()
    people: Sequence[str] = ()
    cameras: Sequence[str] = ()


def read_labelled(place: Path) -> list[LabelledPicture]:
    if not place.is_dir():
        rows = read_manifest(place, ["path", "person"], ["camera", "track"])
        return [
            LabelledPicture(row.picture, *(row.cells[name] for name in ("person", "camera", "track"))) for row in rows
        ]
    found = sorted(path.relative_to(place) for path in place.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    pictures = [_from_name(place, path) for path in found if not any(part.startswith(".") for part in path.parts)]
    if not pictures:
        raise PasserbyError(f"{place} holds no pictures. Put each person's in a folder of their own.")
    return [picture for picture in pictures if picture.person != MARKET_JUNK]


def load_labelled(place: Path | None) -> LabelledCrops:
    pictures = read_labelled(place) if place else []
    if place and len({picture.person for picture in pictures}) < 2:
        raise PasserbyError(f"{place} shows one person only. Give pictures of two or more.")
    return LabelledCrops(
        [load_crop(each.path) for each in pictures],
        [each.person for each in pictures],
        [each.camera for each in pictures],
    )


def _from_name(folder: Path, path: Path) -> LabelledPicture:
    market = MARKET_NAME.match(path.name)
    camera = market["camera"].lower() if market else ""
    if len(path.parts) > 1:
        if market and path.parts[0] in ("bounding_box_train", "bounding_box_test", "query"):
            raise PasserbyError(f"{folder} holds a whole data set. Name one of its folders, such as {path.parts[0]}.")
        return LabelledPicture(folder / path, path.parts[0], camera)
    if not market:
        raise PasserbyError(
            f"{folder / path} names no person. Move it into a person's folder, or name it 0001_c1_1.jpg."
        )
    return LabelledPicture(folder / path, str(int(market["person"])), camera)

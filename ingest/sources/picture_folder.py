"""A folder of pictures, read as a video."""

import configparser
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np

from ...core.errors import BadImage, BadVideo
from ...core.images import read_image
from ...core.records import digest
from ...core.storage.files import sha256_of
from ...core.video.decoder import FrameSource
from ...core.video.frames import Frame
from ...core.video.source import Source


class _Picture(Frame):
    def __init__(self, seconds: float, path: Path, owner: "PictureFolder") -> None:
        super().__init__(seconds)
        self._path, self._owner = path, owner

    def _convert(self) -> np.ndarray:
        """An unreadable picture is reported, and the one before it stands in."""
        try:
            self._owner.last = read_image(self._path)
        except BadImage:
            self._owner.damage = f"has a picture that cannot be read, {self._path.name}"
        return self._owner.last


class PictureFolder(FrameSource):
    """Only the pictures that are looked at are decoded."""

    def __init__(self, source: Source, per_second: float | None) -> None:
        self.source, self.damage = source, None
        self.last = np.zeros((32, 32, 3), np.uint8)
        self._per_second = per_second or _declared_rate(Path(source.location))
        if not self._per_second:
            raise BadVideo(f"{source.label} holds pictures, which have no frame rate. Add --set pictures_per_second=N.")
        self.frame_seconds = 1 / self._per_second

    @property
    def is_live(self) -> bool:
        return False

    @property
    def duration(self) -> float:
        return len(self.source.pictures) / self._per_second

    def checksum(self) -> str:
        return digest([sha256_of(path) for path in self.source.pictures], self._per_second)

    def frames(self) -> Iterator[Frame]:
        return (_Picture(number / self._per_second, path, self) for number, path in enumerate(self.source.pictures))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


def _declared_rate(folder: Path) -> float:
    """MOTChallenge's sequences state theirs."""
    about = configparser.ConfigParser()
    try:
        about.read([folder.parent / "seqinfo.ini", folder / "seqinfo.ini"], "utf-8-sig")
        rate = about.getfloat("Sequence", "frameRate", fallback=0)
    except (configparser.Error, ValueError):
        return 0
    return rate if 0 < rate <= 1000 else 0

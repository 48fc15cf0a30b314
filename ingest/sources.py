"""What the user's SOURCE arguments mean."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core.errors import PasserbyError
from ..core.records import MAX_CAMERA_CHARACTERS

VIDEO_SUFFIXES = {
    *(".3gp", ".asf", ".avi", ".dav", ".flv", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"),
    *(".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv", ".264", ".265", ".h264", ".h265", ".hevc"),
}
URL = re.compile(r"(?P<scheme>rtsps?|rtmps?|https?)://(?:.*@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)", re.IGNORECASE)
NAMED = re.compile(r"(?P<name>[^=/\\]+)=(?P<location>.+)", re.DOTALL)


@dataclass(frozen=True)
class Source:
    location: str = field(repr=False)  # may hold a password: show `label` instead
    label: str
    camera: str
    given_name: str = ""
    is_file: bool = True


def parse_sources(arguments: Sequence[str]) -> list[Source]:
    """Files, the videos in folders, URLs and devices. `NAME=SOURCE` names the camera."""
    sources = list(dict.fromkeys(source for argument in arguments for source in _expand(argument)))
    # Two cameras' files called video.mp4 must not pass for one camera.
    uses = Counter(source.camera for source in sources if not source.given_name)
    return [
        replace(source, camera=_printable("/".join(Path(source.location).absolute().with_suffix("").parts[-2:])))
        if source.is_file and not source.given_name and uses[source.camera] > 1
        else source
        for source in sources
    ]


def _expand(argument: str) -> list[Source]:
    named = NAMED.fullmatch(argument)
    name, location = named.groups() if named and not Path(argument[:255]).exists() else ("", argument)
    name = _printable(name)
    if url := URL.match(location):
        place = url["host"] + url["path"]
        # Recorders tell their cameras apart in the query, which may hold a password as well.
        channel = "".join(f" {found}" for found in re.findall(r"[?&](channel=\d+)", location, re.IGNORECASE))
        place = re.sub(r"(?i)(pass(word)?|pwd)=[^&/]*", r"\1=", place) + channel
        return [Source(location, f"{url['scheme']}://{place}", name or _printable(place), name, is_file=False)]
    if "://" in location or not location:
        raise PasserbyError("A source is empty or an unknown kind of URL. Use a path, or rtsp, rtmp or http(s).")
    path = Path(location).expanduser()
    if path.is_char_device():
        return [Source(location, location, name or path.name, name, is_file=False)]
    files = [path]
    if path.is_dir():
        videos = (file for file in path.rglob("*") if file.suffix.lower() in VIDEO_SUFFIXES)
        files = sorted(file for file in videos if file.is_file() and not file.name.startswith("."))
        if not files:
            raise PasserbyError(f"{path} holds no video files. Name a folder that does, or the files themselves.")
    return [Source(str(file), _printable(str(file), 4096), name or _printable(file.stem), name) for file in files]


def _printable(text: str, limit: int = MAX_CAMERA_CHARACTERS) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)[:limit]

"""What the user's SOURCE arguments mean."""

import os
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
URL = re.compile(r"(?is)(?P<scheme>rtsps?|rtmps?|https?)://([^/?#]*@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)(?P<query>.*)")
MISTYPED_URL = re.compile(r"://|:.*@|(?i:^(rtsp|rtmp|http)s?:)")
MAX_FOLDERS_IN_NAME = 8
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
    # Two cameras' files called video.mp4 must not pass for one camera: folders are added until the names differ.
    for depth in range(2, MAX_FOLDERS_IN_NAME + 2):
        uses = Counter(source.camera for source in sources if not source.given_name)
        sources = [
            replace(source, camera=_printable("/".join(Path(source.location).with_suffix("").parts[-depth:])))
            if source.is_file and not source.given_name and uses[source.camera] > 1
            else source
            for source in sources
        ]
    return sources


def _expand(argument: str) -> list[Source]:
    named = NAMED.fullmatch(argument)
    name, location = named.groups() if named and not os.path.exists(argument) else ("", argument)
    name = _printable(name)
    if url := URL.fullmatch(location):
        place = _without_secrets(url)
        return [Source(location, f"{url['scheme']}://{place}", name or _printable(place), name, is_file=False)]
    location = os.path.expanduser(location)
    if not os.path.exists(location) and (not location or MISTYPED_URL.search(argument)):
        raise PasserbyError("A source is neither a path nor a known kind of URL. Begin URLs with rtsp:// or http://.")
    if os.path.exists(location) and Path(location).is_char_device():
        return [Source(location, location, name or Path(location).name, name, is_file=False)]
    files = _videos_below(location) if os.path.isdir(location) else [Path(location)]
    return [Source(str(file), _printable(str(file), 4096), name or _printable(file.stem), name) for file in files]


def _without_secrets(url: re.Match[str]) -> str:
    """Host and path. Recorders put passwords in paths and queries too, beside the channel that tells cameras apart."""
    if "@" in url["path"] + url["query"]:
        return "hidden"  # either part could be a password that holds @, / or ?
    channels = "".join(f" {found}" for found in re.findall(r"(?i)[?&_](channel=\d+)", url["path"] + url["query"]))
    return url["host"] + re.sub(r"(?i)(pass(word|wd)?|pwd)=.*", r"\1=", url["path"]) + channels


def _videos_below(top: str) -> list[Path]:
    """Linked folders are followed, each once."""
    files, visited = [], set()
    for folder, inner, names in os.walk(top, followlinks=True):
        if (real := Path(folder).resolve()) in visited:
            inner.clear()
            continue
        visited.add(real)
        inner.sort()
        files += [
            Path(folder, name) for name in names if Path(name).suffix.lower() in VIDEO_SUFFIXES and name[0] != "."
        ]
    if not files:
        raise PasserbyError(f"{top} holds no video files. Name a folder that does, or the files themselves.")
    return sorted(files)


def _printable(text: str, limit: int = MAX_CAMERA_CHARACTERS) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)[:limit]

"""What the user's SOURCE arguments mean."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from ...core.errors import PasserbyError
from ...core.images import IMAGE_SUFFIXES
from ...core.records import MAX_CAMERA_CHARACTERS
from ...core.settings import Camera, Settings

VIDEO_SUFFIXES = {
    *(".3gp", ".asf", ".avi", ".dav", ".flv", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"),
    *(".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv", ".264", ".265", ".h264", ".h265", ".hevc"),
}
URL = re.compile(r"(?is)(?P<scheme>rtsps?|rtmps?|https?)://([^/?#]*@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)(?P<query>.*)")
MISTYPED_URL = re.compile(r"://|:.*@|(?i:^(rtsp|rtmp|http)s?:)")
PASSWORD_MARK = "{password}"
MAX_FOLDERS_IN_NAME = 8
NAMED = re.compile(r"(?P<name>[^=/\\]+)=(?P<location>.+)", re.DOTALL)


@dataclass(frozen=True)
class Source:
    location: str = field(repr=False)  # may hold a password: show `label` instead
    label: str
    camera: str
    given_name: str = ""
    is_file: bool = True
    pictures: tuple[Path, ...] = field(default=(), repr=False)  # of a folder that is read as one video
    tls_verify: bool = True
    tls_ca_file: Path | None = None


def site_sources(arguments: Sequence[str] | None, settings: Settings) -> list[Source]:
    """The command's sources if it has any, else the config file's cameras."""
    sources = [_with_tls(each, settings.camera(each.camera)) for each in parse_sources(arguments or [])]
    sources = sources if arguments else [configured_source(each) for each in settings.cameras if each.url]
    if not sources:
        raise PasserbyError("There is nothing to watch. Name a SOURCE, or give --config a file with [[cameras]].")
    return sources


def configured_source(camera: Camera) -> Source:
    location = camera.url.get_secret_value() if camera.url else ""
    source, *others = _located(camera.name, location, location)
    if source.is_file and not os.path.exists(source.location):  # not quoted, as it may be a URL with a password
        raise PasserbyError(
            f"The url of the camera {camera.name} is no file or device. Begin URLs with rtsp:// or http://."
        )
    if others:
        raise PasserbyError(f"The camera {camera.name} names a folder. Give folders to the command, as NAME=FOLDER.")
    source = _with_tls(source, camera)
    if (password := _password(camera)) is None:
        return source
    secret = quote(password, safe="")
    if PASSWORD_MARK in location:
        return replace(source, location=location.replace(PASSWORD_MARK, secret))
    if not (user := re.match(r"\w+://[^/:@]+(?=@)", location)):
        raise PasserbyError(f"The camera {camera.name} has a password but no user. Write its url as rtsp://USER@HOST/.")
    return replace(source, location=f"{user[0]}:{secret}{location[user.end() :]}")


def _with_tls(source: Source, camera: Camera) -> Source:
    return replace(source, tls_verify=camera.tls_verify, tls_ca_file=camera.tls_ca_file)


def _password(camera: Camera) -> str | None:
    if camera.password_env and camera.password_env not in os.environ:
        raise PasserbyError(f"The variable that password_env names for the camera {camera.name} is not set. Set it.")
    try:
        if camera.password_file:
            return camera.password_file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except (OSError, ValueError):
        raise PasserbyError(
            f"Cannot read {camera.password_file}, the password of {camera.name}. Check the file."
        ) from None
    return os.environ[camera.password_env] if camera.password_env else None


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
    return _located(_printable(name), location, argument)


def _located(name: str, location: str, argument: str) -> list[Source]:
    if url := URL.fullmatch(location):
        place = _without_secrets(url)
        return [Source(location, f"{url['scheme']}://{place}", name or _printable(place), name, is_file=False)]
    location = os.path.expanduser(location)
    if not os.path.exists(location) and (not location or MISTYPED_URL.search(argument)):
        raise PasserbyError("A source is neither a path nor a known kind of URL. Begin URLs with rtsp:// or http://.")
    if os.path.exists(location) and Path(location).is_char_device():
        return [Source(location, location, name or Path(location).name, name, is_file=False)]
    files = _videos_below(location) if os.path.isdir(location) else [Path(location)]
    if not files:
        return [_sequence(name, Path(location))]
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
    return sorted(files)


def _sequence(name: str, top: Path) -> Source:
    folder = top / "img1" if (top / "img1").is_dir() else top  # as MOTChallenge lays them out
    pictures = [path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != "."]
    if len(pictures) < 2:
        raise PasserbyError(f"{top} holds no video files. Name a folder of videos, or of one video's frames.")
    pictures.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name))  # 9 before 10
    camera = name or _printable(top.resolve().name)
    return Source(str(folder), _printable(str(top), 4096), camera, name, pictures=tuple(pictures))


def _printable(text: str, limit: int = MAX_CAMERA_CHARACTERS) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)[:limit]

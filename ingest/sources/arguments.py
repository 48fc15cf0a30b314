"""What the user's SOURCE arguments, and the config file's cameras, mean."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...core.errors import PasserbyError
from ...core.images import IMAGE_SUFFIXES
from ...core.records import MAX_CAMERA_CHARACTERS
from ...core.settings import Camera, Settings
from ...core.video.source import URL, Source, is_video_name, with_password, without_secrets

MISTYPED_URL = re.compile(r"://|:.*@|(?i:^(rtsp|rtmp|http)s?:)")
NAMED = re.compile(r"(?P<name>[^=/\\]+)=(?P<location>.+)", re.DOTALL)


def site_sources(arguments: Sequence[str] | None, settings: Settings, may_be_none: bool = False) -> list[Source]:
    """The command's sources if it has any, else the config file's cameras."""
    if arguments:
        return [each.with_options(settings.camera(each.camera)) for each in parse_sources(arguments)]
    cameras = [settings.camera(each.name) for each in settings.cameras if each.url]
    if not cameras and not may_be_none:
        raise PasserbyError("There is nothing to watch. Name a SOURCE, or give --config a file with [[cameras]].")
    sharing: dict[object, list[Source]] = defaultdict(list)
    for camera in cameras:
        source = configured_source(camera)
        sharing[(source.location, camera.path_pattern) if source.is_folder else source].append(source)
    # A recorder's folder is listed once, however many of its cameras are wanted.
    return [
        replace(first, given_name="", chosen_cameras=tuple(each.camera for each in (first, *others)))
        if others
        else first
        for first, *others in sharing.values()
    ]


def configured_source(camera: Camera) -> Source:
    location = camera.url.get_secret_value() if camera.url else ""
    source = _located(camera.name, location, location).with_options(camera)
    if source.is_file:
        if not os.path.exists(source.location):  # not quoted, as it may be a URL with a password
            raise PasserbyError(
                f"The url of the camera {camera.name} is no file, folder or device. Begin URLs with rtsp:// or http://."
            )
        return source
    if (with_secret := with_password(location, camera)) is None:
        raise PasserbyError(f"The camera {camera.name} has a password but no user. Write its url as rtsp://USER@HOST/.")
    return replace(source, location=with_secret)


def parse_sources(arguments: Sequence[str]) -> list[Source]:
    """Files, folders, URLs and devices. `NAME=SOURCE` names the camera."""
    return list(dict.fromkeys(map(_parse, arguments)))


def _parse(argument: str) -> Source:
    named = NAMED.fullmatch(argument)
    name, location = named.groups() if named and not os.path.exists(argument) else ("", argument)
    return _located(printable(name), location, argument)


def _located(name: str, location: str, argument: str) -> Source:
    if url := URL.fullmatch(location):
        place = without_secrets(url)
        return Source(location, f"{url['scheme']}://{place}", name or printable(place), name, is_file=False)
    location = os.path.expanduser(location)
    if not os.path.exists(location) and (not location or MISTYPED_URL.search(argument)):
        raise PasserbyError("A source is neither a path nor a known kind of URL. Begin URLs with rtsp:// or http://.")
    if os.path.exists(location) and Path(location).is_char_device():
        return Source(location, location, name or Path(location).name, name, is_file=False)
    path, label = Path(os.path.abspath(location)), printable(str(Path(location)), 4096)
    if not os.path.isdir(path):
        return Source(str(path), label, name or printable(path.stem), name)
    source = Source(str(path), label, name or printable(path.name or "camera"), name, is_folder=True)
    folder = path / "img1" if (path / "img1").is_dir() else path  # as MOTChallenge lays them out
    pictures = [
        each for each in os.listdir(folder) if os.path.splitext(each)[1].lower() in IMAGE_SUFFIXES and each[0] != "."
    ]
    if len(pictures) < 2 or any(any(map(is_video_name, names)) for _, _, names in os.walk(path)):
        return source
    frames = tuple(folder / each for each in sorted(pictures, key=natural_order))
    return replace(source, location=str(folder), is_folder=False, pictures=frames)


def natural_order(name: str) -> str:
    """A key by which 9 comes before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def printable(text: str, limit: int = MAX_CAMERA_CHARACTERS) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)[:limit]

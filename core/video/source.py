"""Where video comes from, and how to name it without giving a password away."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from urllib.parse import quote

from ..errors import PasserbyError
from ..settings import Camera

VIDEO_SUFFIXES = (
    *(".3gp", ".asf", ".avi", ".dav", ".flv", ".m2ts", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg"),
    *(".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv", ".264", ".265", ".h264", ".h265", ".hevc"),
)
URL = re.compile(r"(?is)(?P<scheme>rtsps?|rtmps?|https?)://([^/?#]*@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)(?P<query>.*)")
PASSWORD_MARK = "{password}"


@dataclass(frozen=True)
class Source:
    location: str = field(repr=False)  # may hold a password: show `label` instead
    label: str
    camera: str
    given_name: str = ""
    is_file: bool = True  # or a folder
    is_folder: bool = False  # of recordings
    chosen_cameras: tuple[str, ...] = ()  # where only some of a folder's are wanted
    pictures: tuple[Path, ...] = field(default=(), repr=False)  # of a folder that is read as one video
    tls_verify: bool = True
    tls_ca_file: Path | None = None
    frame_rate: float | None = None
    video_stream: int | None = None

    @property
    def named_cameras(self) -> tuple[str, ...]:
        return (self.given_name,) if self.given_name else self.chosen_cameras

    def with_options(self, camera: Camera) -> Self:
        return replace(
            self,
            tls_verify=camera.tls_verify,
            tls_ca_file=camera.tls_ca_file,
            frame_rate=camera.frame_rate,
            video_stream=camera.video_stream,
        )


def is_video_name(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES) and not name.startswith(".")


def without_secrets(url: re.Match[str]) -> str:
    """Host and path. Recorders put passwords in paths and queries too, beside the channel that tells cameras apart."""
    if "@" in url["path"] + url["query"]:
        return "hidden"  # either part could be a password that holds @, / or ?
    channels = "".join(f" {found}" for found in re.findall(r"(?i)[?&_](channel=\d+)", url["path"] + url["query"]))
    return url["host"] + re.sub(r"(?i)(pass(word|wd)?|pwd)=.*", r"\1=", url["path"]) + channels


def with_password(url: str, camera: Camera) -> str | None:
    """The URL with the camera's password, if it has one. None if the URL has no place for it."""
    if (password := _password(camera)) is None:
        return url
    secret = quote(password, safe="")
    if PASSWORD_MARK in url:
        return url.replace(PASSWORD_MARK, secret)
    user = re.match(r"\w+://[^/:@]+(?=@)", url)
    return f"{user[0]}:{secret}{url[user.end() :]}" if user else None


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

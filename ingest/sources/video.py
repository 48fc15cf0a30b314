"""The decoder: the only module that knows PyAV."""

import errno
import re
import ssl
import threading
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Self

import av
import av.error
import certifi
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from ...core.errors import BadVideo, PasswordInDoubt, PasswordRefused
from ...core.storage.files import sha256_of
from .arguments import Source
from .frame_clock import FrameClock
from .frames import Frame, downsample

TIMEOUT_SECONDS = 6.0
MAX_FRAME_PIXELS = 8192 * 4320
MAX_MISSING_SECONDS = 0.5  # by which a file may end before its declared duration
MAX_HEADER_BYTES = 1024  # between two packets of a Matroska file
NOT_VIDEO = ("tty", "image2", "_pipe")  # FFmpeg shows text files and still pictures as video
# Pixel formats whose first plane is the grey picture.
GREY_FIRST = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12", "gray"}
GROWING = "is still being written"
RTMP_WITH_PASSWORD = re.compile(r"(?is)rtmps?://.*(@|(pass(word|wd)?|pwd)=)")

_per_thread = threading.local()


class _Decoded(Frame):
    def __init__(self, seconds: float, picture: av.VideoFrame, stretch: float) -> None:
        super().__init__(seconds)
        self._picture, self._stretch = picture, stretch

    def thumbnail(self) -> np.ndarray:
        picture = self._picture
        if picture.format.name not in GREY_FIRST:
            return super().thumbnail()
        plane: Any = picture.planes[0]
        grey = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width]
        return self._upright(downsample(grey, self._stretch))

    def size(self) -> tuple[int, ...]:
        return self._picture.height, self._picture.width

    def _convert(self) -> np.ndarray:
        if not hasattr(_per_thread, "converter"):
            _per_thread.converter = VideoReformatter()
        width = round(self._picture.width * self._stretch)
        convert = partial(_per_thread.converter.reformat, self._picture, width, format="bgr24", threads=1)
        try:
            return self._upright(convert().to_ndarray())
        except av.error.FFmpegError:  # a colour space that the scaler lacks is most often a wrong label
            return self._upright(convert(src_colorspace="ITU709").to_ndarray())

    def _upright(self, pixels: np.ndarray) -> np.ndarray:
        quarter_turns = round(self._picture.rotation / 90) % 4
        return np.ascontiguousarray(np.rot90(pixels, quarter_turns)) if quarter_turns else pixels


class FrameSource(AbstractContextManager):
    """What ingest needs of a video, a stream or a folder of pictures."""

    source: Source
    damage: str | None  # set by `frames`, once it has given all that can be read

    @property
    @abstractmethod
    def is_live(self) -> bool: ...

    @property
    @abstractmethod
    def duration(self) -> float | None: ...

    @abstractmethod
    def checksum(self) -> str: ...

    @abstractmethod
    def recorded_at(self) -> tuple[float, str] | None:
        """When the first frame was taken, in UTC seconds, and how that is known."""

    @abstractmethod
    def frames(self) -> Iterator[Frame]: ...

    def require_whole(self, kept: str) -> None:
        if self.damage:
            fix = "run this again when it is whole" if self.damage == GROWING else "copy or export the file again"
            raise BadVideo(f"{self.source.label} {self.damage}. {kept}; {fix}.")


class Video(FrameSource):
    def __init__(self, source: Source, threads: int) -> None:
        self.source, self.damage = source, None
        self._size = self._size_now()
        self._container = _open(source)
        if not self._container.streams.video or self._container.format.name.endswith(NOT_VIDEO):
            self._container.close()
            raise BadVideo(f"{source.label} holds no video. Give a video file, such as MP4, MKV or AVI.")
        self._stream = self._container.streams.video[0]
        codec = self._stream.codec_context
        if not codec:
            self._container.close()
            raise BadVideo(f"{source.label} has a codec that FFmpeg cannot decode. Export it as H.264.")
        if codec.width * codec.height > MAX_FRAME_PIXELS:
            size = f"{codec.width}x{codec.height}"
            self._container.close()
            raise BadVideo(f"{source.label} has frames of {size}, and the limit is 8192x4320. Export it smaller.")
        codec.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        codec.thread_type, codec.thread_count = "AUTO", min(threads, 8)
        self._frame_seconds = float(1 / (self._stream.guessed_rate or 25))
        # Recorders store half-width pictures, with pixels twice as wide as they are tall.
        shape = float(self._stream.sample_aspect_ratio or 1)
        self._stretch = shape if 1.15 < max(shape, 1 / shape) <= 4 else 1.0

    @property
    def duration(self) -> float | None:
        """As the header declares it; None for a live source."""
        if self._container.format.name == "avi" and self._stream.frames and self._stream.time_base:
            return float(self._stream.frames * self._stream.time_base)  # FFmpeg scales an AVI's duration to its size
        return self._container.duration / av.time_base if self._container.duration else None

    @property
    def is_live(self) -> bool:
        return not self.source.is_file and self.duration is None

    def checksum(self) -> str:
        return sha256_of(Path(self.source.location))

    def recorded_at(self) -> tuple[float, str] | None:
        with suppress(KeyError, ValueError):
            created = datetime.fromisoformat(self._container.metadata["creation_time"])
            if created.year > 1990:  # a recorder whose clock was never set writes 1904 or 1970
                return created.replace(tzinfo=created.tzinfo or UTC).timestamp(), "its metadata"
        if self.source.is_file:
            return Path(self.source.location).stat().st_mtime, "its modification time"
        return None

    def frames(self) -> Iterator[Frame]:
        clock, count, bad, reached = FrameClock(self._frame_seconds), 0, 0, 0.0
        read_to, is_matroska = 0, "matroska" in self._container.format.name
        next_byte = None
        for packet in self._packets():
            before = reached
            if packet.pts is not None or packet.dts is not None:
                end = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
                reached = max(reached, float(end * (packet.time_base or 0)))
            # This demuxer skips damage in silence, and a threaded decoder does not always flag the frame before it.
            if is_matroska and packet.pos:
                next_byte = next_byte or packet.pos
                bad += packet.pos - next_byte > MAX_HEADER_BYTES and reached - before > 2 * self._frame_seconds
                next_byte = max(next_byte, packet.pos) + packet.size
            if packet.stream_index != self._stream.index:
                continue  # sound may outlast the picture, so it counts towards the declared duration
            bad, read_to = bad + packet.is_corrupt, packet.pos or read_to
            try:
                pictures = self._stream.decode(packet)
            except av.error.FFmpegError:
                bad += 1
                continue
            for picture in pictures:
                count, bad = count + 1, bad + picture.is_corrupt
                yield _Decoded(self._aligned_to_clock(clock.advance(picture.time)), picture, self._stretch)
        reached -= min(self._container.start_time or 0, 0) / av.time_base  # timestamps about to wrap start below 0
        if self._size_now() != self._size:
            self.damage = GROWING
        elif not count:
            self.damage = "has no frame that can be decoded"
        elif self.duration and reached < self.duration - max(MAX_MISSING_SECONDS, 2 * self._frame_seconds):
            self.damage = f"is cut short: it ends after {reached:.1f} s of {self.duration:.1f} s"
        elif self._size and self._container.format.name == "mpegts" and read_to < 0.8 * self._size - 20_000:
            self.damage = "goes on with another stream after its video ends, as files that were joined do"
        elif bad:
            self.damage = "is damaged or cut short: some frames could not be decoded"

    def _aligned_to_clock(self, seconds: float) -> float:
        return seconds

    def _size_now(self) -> int | None:
        path = Path(self.source.location)
        return path.stat().st_size if self.source.is_file and path.is_file() else None

    def _packets(self) -> Iterator[av.Packet]:
        try:
            yield from self._container.demux()
        except av.error.FFmpegError as error:
            self.damage = f"broke off ({error.strerror})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()


def _tls_options(source: Source) -> dict[str, str]:
    """Both are always given: FFmpeg's default differs between versions, and PyAV's build knows no system's folders."""
    authorities = source.tls_ca_file or ssl.get_default_verify_paths().cafile or certifi.where()
    return {"tls_verify": "1", "ca_file": str(authorities)} if source.tls_verify else {"tls_verify": "0"}


def _open(source: Source) -> InputContainer:
    path = Path(source.location)
    if source.is_file and not path.is_file():
        raise BadVideo(f"{source.label} does not exist, or is not a file. Check the path.")
    if source.is_file and not path.stat().st_size:
        raise BadVideo(f"{source.label} is empty. Copy or export the file again.")
    kind = BadVideo
    try:
        if source.is_file:
            # The prefix keeps FFmpeg from taking a name with a colon for a protocol.
            return av.open(f"file:{path.absolute()}")
        return av.open(
            source.location,
            format=None if "://" in source.location else "v4l2",
            options={"rtsp_transport": "tcp", "analyzeduration": "1000000"} | _tls_options(source),
            timeout=TIMEOUT_SECONDS,
        )
    # PyAV's errors quote the URL with its password, so only `strerror` is passed on, and no cause is chained.
    except (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError):
        kind, problem = PasswordRefused, "refused the user name or password. Correct them."
    except av.error.ExitError:
        problem = f"did not answer within {TIMEOUT_SECONDS:.0f} s. Check the address and the camera."
    except av.error.FFmpegError as error:
        problem = f"cannot be opened: {error.strerror}. Check the address or path, and its permissions."
        hung_up = error.errno == errno.EIO or isinstance(error, av.error.UnknownError)
        if hung_up and RTMP_WITH_PASSWORD.match(source.location):
            kind, problem = PasswordInDoubt, "gave no stream. Check the address, the user name and the password."
        if isinstance(error, av.error.InvalidDataError | av.error.EOFError):
            problem = "is not a video, or is cut short before its index. Copy or export it again."
        elif source.tls_verify and source.label.lower().startswith(("https:", "rtsps:", "rtmps:")):
            fix = "It must name this host and be in date" if source.tls_ca_file else "Give the camera a tls_ca_file"
            problem += f" Or its certificate is not trusted. {fix}, or set tls_verify = false."
    raise kind(f"{source.label} {problem}")

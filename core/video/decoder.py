"""Decoding a file or a stream into timed frames."""

import hashlib
import threading
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from datetime import datetime, tzinfo
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Self

import av
import av.error
import cv2
import numpy as np
from av.format import Flags
from av.video.reformatter import VideoReformatter

from ..errors import BadVideo
from .containers import MAX_FRAME_PIXELS, open_stream
from .frame_clock import FrameClock
from .frames import THUMBNAIL_PIXELS, Frame, downsample
from .source import Source
from .views import turned

MAX_MISSING_SECONDS = 0.5  # by which a file may end before its declared duration
MAX_HEADER_BYTES = 1024  # between two packets of a Matroska file
# Pixel formats whose first plane is the grey picture.
GREY_FIRST = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12", "gray"}
SEEK_BACK_SECONDS = (0, 2, 10, 60)  # some formats seek to any frame, so earlier places are tried for a key frame
GROWING = "is still being written"
CUT_SHORT = "is cut short"
DAMAGED = "is damaged or cut short: some frames could not be decoded"

_per_thread = threading.local()


class DecodedFrame(Frame):
    def __init__(self, seconds: float, picture: av.VideoFrame, stretch: float) -> None:
        super().__init__(seconds)
        self.picture, self._stretch = picture, stretch

    @property
    def is_shown_as_stored(self) -> bool:
        return self._stretch == 1 and self._orientation() == (0, False)

    def thumbnail(self, pixels: int = THUMBNAIL_PIXELS) -> np.ndarray:
        picture = self.picture
        if picture.format.name not in GREY_FIRST:
            return super().thumbnail(pixels)
        plane: Any = picture.planes[0]
        grey = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width]
        return self._upright(downsample(grey, pixels, self._stretch))

    def size(self) -> tuple[int, int]:
        height, width = self.picture.height, round(self.picture.width * self._stretch)
        return (width, height) if self._orientation()[0] % 180 else (height, width)

    def _convert(self) -> np.ndarray:
        if not hasattr(_per_thread, "converter"):
            _per_thread.converter = VideoReformatter()
        width = round(self.picture.width * self._stretch)
        convert = partial(_per_thread.converter.reformat, self.picture, width, format="bgr24", threads=1)
        try:
            return self._upright(convert().to_ndarray())
        except av.error.FFmpegError:  # a colour space that the scaler lacks is most often a wrong label
            return self._upright(convert(src_colorspace="ITU709").to_ndarray())

    def _upright(self, pixels: np.ndarray) -> np.ndarray:
        degrees, is_mirrored = self._orientation()
        return turned(cv2.flip(pixels, 0) if is_mirrored else pixels, degrees)

    def _orientation(self) -> tuple[int, bool]:
        """The display matrix, as a flip from top to bottom and then a clockwise turn."""
        degrees = -90 * round(self.picture.rotation / 90) % 360
        matrix: Any = self.picture.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return degrees, False
        return degrees, bool(np.linalg.det(np.frombuffer(matrix, np.int32).reshape(3, 3)[:2, :2]) < 0)


class FrameSource(AbstractContextManager):
    """What ingest needs of a video, a stream or a folder of pictures."""

    source: Source
    damage: str | None  # set by `frames`, once it has given all that can be read
    frame_seconds: float

    @property
    @abstractmethod
    def is_live(self) -> bool: ...

    @property
    @abstractmethod
    def duration(self) -> float | None: ...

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
        self._container, self.stream, self.other_streams = open_stream(source)
        codec = self.stream.codec_context
        codec.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        codec.thread_type, codec.thread_count = "AUTO", min(threads, 8)
        format_ = self._container.format
        # FFmpeg makes up 25 frames a second for these.
        self.has_timestamps = not (format_.flags & Flags.no_timestamps.value or format_.name == "mpjpeg")
        rate = self.stream.guessed_rate if self.has_timestamps else source.frame_rate or codec.framerate
        if not (rate or self.has_timestamps or self.is_live):
            self._container.close()
            raise BadVideo(f"{source.label} does not say how fast its frames come. Add --set frame_rate=N.")
        self.frame_seconds = float(1 / (rate or 25))
        self.clock = FrameClock(self.frame_seconds)
        # Recorders store half-width pictures, with pixels twice as wide as they are tall.
        shape = float(self.stream.sample_aspect_ratio or 1)
        self._stretch = shape if 1.15 < max(shape, 1 / shape) <= 4 else 1.0
        self.fingerprint = ""  # a digest of the first packet, once that has been read

    @property
    def duration(self) -> float | None:
        """As the header declares it; None for a live source."""
        if self._container.format.name == "avi" and self.stream.frames and self.stream.time_base:
            return float(self.stream.frames * self.stream.time_base)  # FFmpeg scales an AVI's duration to its size
        return self._container.duration / av.time_base if self._container.duration and self.has_timestamps else None

    @property
    def is_live(self) -> bool:
        return not self.source.is_file and self.duration is None

    def measure(self) -> float:
        """A file's length, by counting its frames if it declares none. That uses the file up."""
        return self.duration or self.frame_seconds * sum(packet.size > 0 for packet in self.video_packets())

    def is_cut_short(self) -> bool:
        """Whether a file ends before its header says, found without decoding. That uses the file up."""
        for _ in self.video_packets():
            pass
        return self.damage is not None and self.damage.startswith((CUT_SHORT, GROWING))

    def created(self, zone: tzinfo) -> float | None:
        """When the first frame was taken by the metadata, in UTC seconds."""
        with suppress(KeyError, ValueError):
            created = datetime.fromisoformat(self._container.metadata["creation_time"])
            if created.year > 1990:  # a recorder whose clock was never set writes 1904 or 1970
                return created.replace(tzinfo=created.tzinfo or zone).timestamp()
        return None

    def frames(self, since: float = 0, origin: float | None = None) -> Iterator[DecodedFrame]:
        """From `since` seconds on. Given the `origin` that an earlier reading's clock had, it seeks there."""
        self.clock, count, bad = FrameClock(self.frame_seconds, origin), 0, 0
        for packet in self.video_packets(None if origin is None else origin + since):
            try:
                pictures = self.stream.decode(packet)
            except av.error.FFmpegError:
                bad += 1
                continue
            for picture in pictures:
                count, bad = count + 1, bad + picture.is_corrupt
                seconds = self._aligned_to_clock(self.clock.advance(picture.time if self.has_timestamps else None))
                if seconds >= since - 1e-4:
                    yield DecodedFrame(seconds, picture, self._stretch)
        if not count and self.damage != GROWING:
            self.damage = "has no frame that can be decoded"
        elif bad:
            self.damage = self.damage or DAMAGED

    def video_packets(self, timestamp: float | None = None) -> Iterator[av.Packet]:
        """From the start, or from the last key frame before a timestamp. At their end, `damage` is set."""
        bad, reached = 0, 0.0
        read_to, is_matroska = 0, "matroska" in self._container.format.name
        next_byte = None
        for packet in self._packets() if timestamp is None else self._packets_from(timestamp):
            before = reached
            if packet.pts is not None or packet.dts is not None:
                end = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
                reached = max(reached, float(end * (packet.time_base or 0)))
            # This demuxer skips damage in silence, and a threaded decoder does not always flag the frame before it.
            if is_matroska and packet.pos:
                next_byte = next_byte or packet.pos
                bad += packet.pos - next_byte > MAX_HEADER_BYTES and reached - before > 2 * self.frame_seconds
                next_byte = max(next_byte, packet.pos) + packet.size
            if packet.stream_index != self.stream.index:
                continue  # sound may outlast the picture, so it counts towards the declared duration
            bad, read_to = bad + packet.is_corrupt, packet.pos or read_to
            self.fingerprint = self.fingerprint or _fingerprint(packet)
            yield packet
        reached -= min(self._container.start_time or 0, 0) / av.time_base  # timestamps about to wrap start below 0
        if self._size_now() != self._size:
            self.damage = GROWING
        elif self.duration and reached < self.duration - max(MAX_MISSING_SECONDS, 2 * self.frame_seconds):
            self.damage = f"{CUT_SHORT}: it ends after {reached:.1f} s of {self.duration:.1f} s"
        elif self._size and self._container.format.name == "mpegts" and read_to < 0.8 * self._size - 20_000:
            self.damage = "goes on with another stream after its video ends, as files that were joined do"
        elif bad:
            self.damage = DAMAGED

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

    def _packets_from(self, timestamp: float) -> Iterator[av.Packet]:
        def from_key_frame() -> tuple[av.Packet | None, Iterator[av.Packet]]:
            packets = self._packets()
            own = (each for each in packets if each.stream_index == self.stream.index)
            first = next((each for each in own if each.is_keyframe or not self.fingerprint), None)
            return first, chain([first], packets) if first else packets

        def is_in_time(packet: av.Packet | None) -> bool:
            return packet is not None and packet.pts is not None and packet.pts * time_base <= timestamp + 1e-4

        time_base = float(self.stream.time_base or 1)
        first, packets = from_key_frame()
        self.fingerprint = _fingerprint(first) if first else ""
        if first is None or first.pts is None or timestamp - first.pts * time_base < SEEK_BACK_SECONDS[1]:
            return packets
        for back in SEEK_BACK_SECONDS:
            with suppress(av.error.FFmpegError):
                self._container.seek(int((timestamp - back) / time_base), stream=self.stream)
                first, packets = from_key_frame()
                if is_in_time(first):
                    return packets
        self._container.seek(0, stream=self.stream)
        return self._packets()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()


def _fingerprint(packet: av.Packet) -> str:
    return hashlib.sha256(bytes(packet)).hexdigest()[:16]

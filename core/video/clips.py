"""Cutting a span of time out of recordings, as H.264 in MP4, which every browser plays."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO, cast

import av
import av.error
from av.container import OutputContainer
from av.video.reformatter import VideoReformatter

from ..errors import BadVideo, first_line
from ..records import View
from ..timestamps import iso
from .decoder import DecodedFrame, Video
from .source import Source
from .views import in_view

TIME_BASE = Fraction(1, 90_000)
FILE_PIXELS, STREAM_PIXELS = 1920 * 1080, 1280 * 720  # the most, where a clip must be encoded anew
PLAYABLE_FORMATS = ("yuv420p", "yuvj420p")
FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG
FRAGMENTS = {"movflags": "empty_moov+default_base_moof", "frag_duration": "300000", "flush_packets": "1"}


@dataclass(frozen=True)
class ClipPart:
    source: Source
    start: float  # when its first frame was taken
    origin: float | None = None  # that frame's timestamp, if the file can be sought by its timestamps


@dataclass(frozen=True)
class ClipPlan:
    parts: tuple[ClipPart, ...]
    start: float  # the time of the clip's second 0
    end: float
    view: View
    is_whole: bool = True  # False if some of the cluster's files have gone


def write_clip(plan: ClipPlan, path: Path, threads: int, on_streaming: Callable[[], None] | None = None) -> None:
    """The recorder's own frames are copied where browsers play them as they are, and encoded anew otherwise.

    Encoding takes a while. With `on_streaming`, the file is then only appended to and can be played as it grows.
    """
    try:
        if _copied(plan, path):
            return
        if on_streaming is None:
            with av.open(f"file:{path}", "w", "mp4", options={"movflags": "faststart"}) as out:
                return _encode(plan, out, threads, FILE_PIXELS)
        with path.open("wb", buffering=0) as file:
            on_streaming()
            unseekable = cast(BinaryIO, SimpleNamespace(write=file.write))
            with av.open(unseekable, "w", "mp4", options=FRAGMENTS) as out:
                _encode(plan, out, threads, STREAM_PIXELS)
    except av.error.FFmpegError as error:
        raise BadVideo(f"The clip could not be made: {first_line(error)}. Check the recording and the disk.") from None


class _NotCopyable(Exception):
    pass


def _copied(plan: ClipPlan, path: Path) -> bool:
    if plan.view != View() or any(part.origin is None for part in plan.parts):
        return False
    try:
        with av.open(f"file:{path}", "w", "mp4", options={"movflags": "faststart"}) as out:
            _copy(plan, out)
    except (_NotCopyable, av.error.FFmpegError):
        return False
    return True


def _copy(plan: ClipPlan, out: OutputContainer) -> None:
    """Frames from the key frame before the start get negative times, which an edit list hides."""
    out.metadata["creation_time"] = iso(plan.start)
    stream, parameters, last_dts = None, None, -math.inf
    for part in plan.parts:
        assert part.origin is not None
        with Video(part.source, 1) as video:
            codec = video.stream.codec_context
            if stream is None:
                _require(codec.name == "h264" and codec.pix_fmt in PLAYABLE_FORMATS and _is_shown_as_stored(part))
                stream, parameters = out.add_stream_from_template(video.stream), codec.extradata
                stream.time_base = TIME_BASE
            _require(codec.extradata == parameters)
            shift, is_first = part.start - part.origin - plan.start, True
            for packet in video.video_packets(-shift):
                if not packet.size:
                    continue
                _require(packet.pts is not None and packet.dts is not None and (packet.is_keyframe or not is_first))
                seconds = [
                    float((each or 0) * (packet.time_base or 0)) for each in (packet.pts, packet.dts, packet.duration)
                ]
                if seconds[1] + shift > plan.end - plan.start:
                    break
                pts, dts = (round((each + shift) / TIME_BASE) for each in seconds[:2])
                dts = max(dts, last_dts + 1)
                _require(dts <= pts)  # or the files overlap
                packet.pts, packet.dts, packet.duration = pts, int(dts), round(seconds[2] / TIME_BASE)
                packet.stream, packet.time_base, last_dts, is_first = stream, TIME_BASE, dts, False
                out.mux(packet)
    _require(last_dts >= 0)


def _require(condition: bool) -> None:
    if not condition:
        raise _NotCopyable


def _is_shown_as_stored(part: ClipPart) -> bool:
    with Video(part.source, 1) as video:
        return (frame := next(video.frames(), None)) is not None and frame.is_shown_as_stored


def _encode(plan: ClipPlan, out: OutputContainer, threads: int, most_pixels: int) -> None:
    frames = _frames(plan, threads)
    if (first := next(frames, None)) is None:
        raise BadVideo("The recording has no frame of that time. It may have been cut short.")
    height, width = in_view(first, plan.view).size()
    scale = min(1.0, math.sqrt(most_pixels / (height * width)))
    width, height = (max(2, 2 * round(side * scale / 2)) for side in (width, height))
    out.metadata["creation_time"] = iso(plan.start)
    stream = out.add_stream("libx264", options={"preset": "ultrafast", "tune": "zerolatency", "crf": "22", "g": "30"})
    codec, stream.time_base = stream.codec_context, TIME_BASE
    codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
    codec.time_base, codec.thread_count = TIME_BASE, min(threads, 4)
    converter, is_plain = VideoReformatter(), first.is_shown_as_stored and plan.view == View()
    for frame in chain([first], frames):
        if is_plain and frame.picture.format.name == "yuv420p" and frame.picture.color_range != FULL_RANGE:
            picture = frame.picture
        else:
            picture = av.VideoFrame.from_ndarray(in_view(frame, plan.view).pixels(), "bgr24")
        picture = converter.reformat(picture, width, height, "yuv420p")
        picture.pts, picture.time_base, picture.pict_type = round(frame.seconds / TIME_BASE), TIME_BASE, 0
        out.mux(stream.encode(picture))
    out.mux(stream.encode())


def _frames(plan: ClipPlan, threads: int) -> Iterator[DecodedFrame]:
    """Timed as the clip's. The first is the one that shows at its start."""
    last = -math.inf
    for part in plan.parts:
        with Video(part.source, threads) as video:
            since = max(0, plan.start - part.start - video.frame_seconds + 1e-3)
            for frame in video.frames(since, part.origin):
                frame.seconds = max(0, frame.seconds + part.start - plan.start)
                if frame.seconds > plan.end - plan.start:
                    return
                if frame.seconds > last + 5e-4:
                    last = frame.seconds
                    yield frame

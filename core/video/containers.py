"""Opening a source, and choosing its video stream."""

import errno
import re
import ssl
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

import av
import av.error
import certifi
from av.container import InputContainer

from ..errors import BadVideo, PasswordInDoubt, PasswordRefused
from .source import Source

TIMEOUT_SECONDS = 6.0
MAX_FRAME_PIXELS = 8192 * 4320
NOT_VIDEO = ("tty", "image2", "_pipe")  # FFmpeg shows text files and still pictures as video
SAMPLED_PACKETS = 200  # that are enough to tell a video stream from cover art
RTMP_WITH_PASSWORD = re.compile(r"(?is)rtmps?://.*(@|(pass(word|wd)?|pwd)=)")


def open_stream(source: Source) -> tuple[InputContainer, av.VideoStream, list[int]]:
    """With the numbers of the other video streams, counted from 1, that are not cover art."""
    container = _open(source)
    try:
        streams = container.streams.video
        if not streams or container.format.name.endswith(NOT_VIDEO):
            raise BadVideo(f"{source.label} holds no video. Give a video file, such as MP4, MKV or AVI.")
        numbers = _moving_streams(source) if len(streams) > 1 and source.is_file else range(1, len(streams) + 1)
        number = source.video_stream or next(iter(numbers), 1)
        if number > len(streams):
            raise BadVideo(f"{source.label} has no video stream {number}. Set video_stream to {len(streams)} or less.")
        if not (codec := streams[number - 1].codec_context):
            raise BadVideo(f"{source.label} has a codec that FFmpeg cannot decode. Export it as H.264.")
        if codec.width * codec.height > MAX_FRAME_PIXELS:
            size = f"{codec.width}x{codec.height}"
            raise BadVideo(f"{source.label} has frames of {size}, and the limit is 8192x4320. Export it smaller.")
    except BaseException:
        container.close()
        raise
    return container, streams[number - 1], [each for each in numbers if each != number]


def _moving_streams(source: Source) -> list[int]:
    """Cover art is not always flagged, but it has only one frame."""
    counts: Counter[int] = Counter()
    with _open(source) as container:
        streams = container.streams.video
        with suppress(av.error.FFmpegError):
            counts.update(each.stream_index for each in islice(container.demux(streams), SAMPLED_PACKETS) if each.size)
        return [number for number, stream in enumerate(streams, 1) if counts[stream.index] > 1]


def _tls_options(source: Source) -> dict[str, str]:
    """Both are always given: FFmpeg's default differs between versions, and PyAV's build knows no system's folders."""
    authorities = source.tls_ca_file or ssl.get_default_verify_paths().cafile or certifi.where()
    return {"tls_verify": "1", "ca_file": str(authorities)} if source.tls_verify else {"tls_verify": "0"}


def _begins_as_jpeg(path: Path) -> bool:
    """FFmpeg may take a run of JPEG pictures for a single one."""
    with path.open("rb") as file:
        return file.read(2) == b"\xff\xd8"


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
            is_mjpeg = path.suffix.lower() in (".mjpeg", ".mjpg") and _begins_as_jpeg(path)
            return av.open(f"file:{path.absolute()}", format="mjpeg" if is_mjpeg else None)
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

"""Which video a cluster's clip is cut from.

Any program may publish a cluster, so what it says of its recording is not trusted. A file is opened only if it lies in
a source that this node's config file has for the cluster's camera, or that this data folder's own ingest was given.
A URL comes from the config file alone.
"""

import math
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ...core.errors import BadVideo, NoFootage, PasserbyError
from ...core.log.camera_names import CameraNames
from ...core.playback_urls import fill_playback_url
from ...core.records import CLIP_MARGIN_SECONDS, Cluster, RecordedFile, Recording
from ...core.settings import Camera, Settings
from ...core.storage.named_sources import NamedSources
from ...core.video.clips import ClipPart, ClipPlan
from ...core.video.decoder import Video
from ...core.video.source import URL, Source, is_video_name, with_password

MAX_CLIP_SECONDS = 124.0  # the longest piece with its margins; only a still one is longer
MAX_FILES = 200


def plan_clip(cluster: Cluster, settings: Settings, names: CameraNames) -> ClipPlan:
    """Raises NoFootage, with the reason in an operator's words."""
    listed = names.configured(cluster.camera, settings)
    start = max(0, cluster.start - CLIP_MARGIN_SECONDS)
    end = min(cluster.end + CLIP_MARGIN_SECONDS, start + MAX_CLIP_SECONDS)
    if cluster.recording:
        return _from_files(cluster, cluster.recording, start, end, listed, settings.data)
    if camera := next((each for each in listed if each.playback_url), None):
        part = ClipPart(_playback_source(camera, start, end, settings), math.floor(start))
        return ClipPlan((part,), part.start, end, cluster.view)
    raise NoFootage(
        "This sighting has no link to a recording. It came from a live camera that has no playback_url, from imported "
        "crops, or from an earlier release."
    )


def _from_files(
    cluster: Cluster, recording: Recording, start: float, end: float, cameras: list[Camera], data: Path
) -> ClipPlan:
    files, parts, problem, is_shown = recording.files[:MAX_FILES], [], None, False
    for file, following in zip(files, (*files[1:], None)):
        is_margin = following is not None and following.start <= cluster.start
        try:
            parts.append(_part(file, recording, _allowed_paths(file, recording, cameras, data), cluster.camera))
            is_shown |= not is_margin
        except NoFootage as error:
            problem = problem if is_margin else error
    if problem and not is_shown:
        raise problem
    return ClipPlan(tuple(parts), max(start, parts[0].start), end, cluster.view, is_whole=problem is None)


def _allowed_paths(file: RecordedFile, recording: Recording, cameras: list[Camera], data: Path) -> list[Path]:
    name, paths = PurePosixPath(file.name), []
    if name.is_absolute() or ".." in name.parts or "\0" in file.name + recording.source:
        raise NoFootage("This sighting names a recording outside its source, which is not opened.")
    claimed = Path(recording.source, name)
    if NamedSources.exists(data):
        with NamedSources(data) as named:
            if str(claimed) in named or (recording.source in named and is_video_name(name.name)):
                paths.append(claimed)
    for url in (each.url.get_secret_value() for each in cameras if each.url):
        if not URL.fullmatch(url):
            own = Path(url).expanduser().absolute()  # this machine may have the recorder's folder at another path
            if own.is_file():
                paths.append(own)
            elif is_video_name(claimed.name):
                paths += [own / name, own / claimed.name]
    if not paths:
        raise NoFootage(
            "This node has not been given the recordings of that camera. Add their folder to its config file, as the "
            "camera's url."
        )
    return paths


def _part(file: RecordedFile, recording: Recording, paths: list[Path], camera: str) -> ClipPart:
    label = PurePosixPath(recording.source, file.name).name
    problem = (
        f"The recording {label} is no longer there. The recorder may have deleted it. If it has only moved, give its "
        "folder as the camera's url."
    )
    for path in paths:
        source = Source(str(path), label, camera)
        source = replace(source, frame_rate=recording.frame_rate, video_stream=recording.video_stream)
        try:
            if not path.is_file():
                continue
            with Video(source, 1) as video:
                next(video.video_packets(), None)
                if video.fingerprint == file.fingerprint:
                    return ClipPart(source, file.start, file.origin)
            problem = f"The recording {label} has been replaced by another of that name."
        except (BadVideo, OSError):
            problem = f"The recording {label} cannot be read. Check the file, its disk and its permissions."
    raise NoFootage(problem)


def _playback_source(camera: Camera, start: float, end: float, settings: Settings) -> Source:
    assert camera.playback_url
    zone = camera.path_timezone or settings.timezone
    url = fill_playback_url(camera.playback_url.get_secret_value(), start, end, zone)
    try:
        url = with_password(url, camera) or url
    except PasserbyError as error:
        raise NoFootage(str(error)) from None
    source = Source(url, f"The recorder of {camera.name}", camera.name, is_file=False)
    return source.with_options(camera)

"""Opening a source, whatever its kind."""

from ...core.settings import Settings
from ...core.video.decoder import FrameSource, Video
from ...core.video.source import Source
from .live import LiveVideo
from .picture_folder import PictureFolder


def open_source(source: Source, settings: Settings) -> FrameSource:
    if source.pictures:
        return PictureFolder(source, settings.pictures_per_second)
    return Video(source, settings.threads) if source.is_file else LiveVideo(source)

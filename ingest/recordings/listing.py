"""The videos below a folder, and then those that come and go. Only folders that have changed are listed again."""

import os
import time
from dataclasses import dataclass, field

from ...core.errors import UnclearRecordings, first_line
from ...core.video.source import is_video_name

MAX_FILES = 5_000_000
SETTLED_SECONDS = 2.5  # a folder's modification time may be this coarse, so a newer one can hide a change


@dataclass
class _Folder:
    stamp: tuple[int, int] | None = None  # of the listing; None if that may have missed something
    first_seen: tuple[tuple[int, int], float] | None = None
    videos: set[str] = field(default_factory=set)
    inner: list[str] = field(default_factory=list)


class FolderListing:
    def __init__(self, root: str) -> None:
        self._root = root
        self._folders: dict[str, _Folder] = {}
        self.unreadable: dict[str, OSError] = {}

    def problems(self) -> list[str]:
        return [
            f"Cannot read {path}: {first_line(error)}. Check the folder and its permissions."
            for path, error in self.unreadable.items()
        ]

    def new_videos(self) -> list[str]:
        """Paths that were not there at the last call. Linked folders are followed, each once."""
        found: list[str] = []
        if any(folder.videos for folder in self._folders.values()) and is_away(self._root):
            self.unreadable = {self._root: OSError("It is empty or missing")}  # what it held is remembered
            return found
        held, self.unreadable, visited, waiting, count = {}, {}, set(), [self._root], 0
        while waiting:
            path = waiting.pop()
            try:
                about = os.stat(path)
                if (about.st_dev, about.st_ino) in visited:
                    continue
                visited.add((about.st_dev, about.st_ino))
                held[path] = folder = self._folders.get(path) or _Folder()
                found += _refresh(path, folder, about)
            except OSError as error:
                if path == self._root or not isinstance(error, FileNotFoundError):  # recorders delete old folders
                    self.unreadable[path] = error
                    held |= {each: known for each, known in self._folders.items() if each.startswith(path)}
                continue
            waiting += folder.inner
            if (count := count + len(folder.videos)) > MAX_FILES:
                raise UnclearRecordings(f"{self._root} holds over {MAX_FILES:,} videos. Name its folders one by one.")
        self._folders = held
        return sorted(found)


def is_away(root: str) -> bool:
    """A share that is not mounted is missing, or an empty folder."""
    try:
        with os.scandir(root) as entries:
            return next(entries, None) is None
    except OSError:
        return True


def _refresh(path: str, folder: _Folder, about: os.stat_result) -> list[str]:
    if (stamp := (about.st_mtime_ns, about.st_ino)) == folder.stamp:
        return []
    if not folder.first_seen or folder.first_seen[0] != stamp:  # by our own clock, as a share's may be wrong
        folder.first_seen = stamp, time.monotonic()
    is_settled = time.monotonic() - folder.first_seen[1] > SETTLED_SECONDS
    videos, inner = set(), []
    with os.scandir(path) as entries:
        for entry in entries:
            if entry.name in folder.videos or (is_video_name(entry.name) and not entry.is_dir()):
                videos.add(entry.name)
            elif entry.is_dir() and not entry.name.startswith((".", "@eaDir", "lost+found")):
                inner.append(entry.path)
    new = [os.path.join(path, name) for name in videos - folder.videos]
    folder.stamp, folder.videos, folder.inner = stamp if is_settled else None, videos, sorted(inner, reverse=True)
    return new

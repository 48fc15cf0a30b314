"""A serving node: follows the log into the gallery, follows the served model, and answers searches."""

import threading
import time
import uuid
from contextlib import suppress
from typing import Self

import numpy as np

from ..core import metrics
from ..core.clusters import read_clusters
from ..core.database import lock_beside, try_lock
from ..core.embedder import Embedder
from ..core.errors import PasserbyError
from ..core.log import Log, Topic
from ..core.models import Models
from ..core.progress import SILENT, Progress
from ..core.records import Search
from ..core.settings import Settings
from ..core.workers import patiently
from .gallery import Gallery, Indexed
from .space import Match, Space

MAX_MATCHES = 1000
IDLE_SECONDS = 0.5
READING_ATTEMPTS = 5
NEARLY_CAUGHT_UP = 32  # clusters in one read; a busy site's log never stands still


class Node:
    """One process writes a data folder's gallery. While a server does, other nodes there only read it.

    Args:
        lasting: this node is a server. Other nodes take turns, so each sees the gallery caught up.
    """

    def __init__(self, log: Log, settings: Settings, lasting: bool = False) -> None:
        self.log, self._settings = log, settings
        self._turn, self._writing = lock_beside(settings.data / "turn"), lock_beside(settings.data / "gallery")
        self._turn.acquire()
        self._writes = try_lock(self._writing)
        if lasting:
            self._turn.release()
            if not self._writes:
                raise PasserbyError(
                    f"Another server is using {settings.data}. Stop it, or give this one its own --data."
                )
        self.gallery, self._models = Gallery(settings.data), Models(log, settings)
        self._next: Space | None = None
        self.caught_up = False
        self._space = Space(self._first_model(resume=lasting or not self._writes), self.gallery)

    @property
    def model(self) -> str:
        return self._space.model.name

    @property
    def cameras(self) -> tuple[str, ...]:
        """Those that the model has statistics for."""
        return self._space.model.head.cameras

    @property
    def indexed(self) -> int:
        return len(self._space.index)

    def search(self, picture: np.ndarray, who: str, camera: str = "", limit: int = 10) -> tuple[str, list[Match]]:
        """The model that answered, and its matches, best first. No answer is given until the search is logged."""
        if not 1 <= limit <= MAX_MATCHES:
            raise PasserbyError(f"The limit is {limit}. Ask for 1 to {MAX_MATCHES} matches.")
        with metrics.SEARCH_SECONDS.time():
            space = self._space
            matches = space.search(picture, camera, limit)
            record = Search(who, time.time(), space.model.name, tuple(match.cluster for match in matches))
            self.log.put(Topic.SEARCHES, uuid.uuid4().hex, record)
        return space.model.name, matches

    def catch_up(self, progress: Progress = SILENT) -> None:
        """Index all that the log holds, with the served model."""
        if not self._writes:
            return self._read_what_the_server_indexed()
        total = self.gallery.count() + self.log.lag(Topic.CLUSTERS, self.gallery.position())
        while self._step():
            progress.update("Indexing", len((self._next or self._space).index), total)
        self.gallery.keep_features_of(self._space.model.backbone.sha256)

    def follow(self, stop: threading.Event) -> None:
        while not stop.is_set():
            if not patiently(self._step, "Serving", stop):
                stop.wait(IDLE_SECONDS)

    def _step(self) -> bool:
        """A little of each job, so that a re-index never holds up new clusters. Returns whether any was left."""
        self._forget(self.gallery.expire(self.log.expire()))
        arrivals, position = read_clusters(self.log, before := self.gallery.position(), "serving")
        if position != before:
            self._forget(self.gallery.store(arrivals, position))
        grew = self._space.advance()
        self.caught_up |= len(arrivals) < NEARLY_CAUGHT_UP and self._space.up_to >= self.gallery.last_number()
        self._record_progress()
        return self._change_model() or grew or bool(arrivals)

    def _change_model(self) -> bool:
        """Build the next version's index beside the one in use, then swap."""
        versions = self._models.versions()
        # An index that is being built is finished first, or a busy trainer could keep any from ever being served.
        if self._next and self._next.model.name != versions.served and (versions.choice.pinned or not versions.kept):
            self._next = None
        if self._next is None:
            if versions.served == self.model:
                return False
            self._next = Space(self._models.load(versions.served, reuse=self._space.model), self.gallery)
        if not self._next.advance():
            self._space, self._next = self._next, None
            self._record_progress()
            self.gallery.keep_features_of(self._space.model.backbone.sha256)
            metrics.MODEL_SWAPS.inc()
        return True

    def _record_progress(self) -> None:
        metrics.GALLERY_CLUSTERS.set(self.indexed)
        metrics.MODEL_CREATED.set(self._space.model.created)
        if (
            indexed := Indexed(self.model, self._space.model.backbone.sha256, self._space.up_to)
        ) != self.gallery.indexed():
            self.gallery.mark_indexed(indexed)

    def _forget(self, numbers: list[int]) -> None:
        for space in filter(None, (self._space, self._next)):
            space.index.remove(numbers)

    def _first_model(self, resume: bool) -> Embedder:
        """A restart answers at once with the model it had, if that still loads, and moves on from there."""
        if resume and (indexed := self.gallery.indexed()):
            with suppress(PasserbyError):
                return self._models.load(indexed.model)
        return self._models.load()

    def _read_what_the_server_indexed(self) -> None:
        """A swap drops the features being read, so this goes on until the server's model has held still."""
        for _ in range(READING_ATTEMPTS):
            while self._space.advance(may_embed=False):
                pass
            indexed = self.gallery.indexed()
            if indexed and (indexed.model, indexed.backbone) == (self.model, self._space.model.backbone.sha256):
                return
            time.sleep(IDLE_SECONDS)
            self._space = Space(self._first_model(resume=True), self.gallery)
        raise PasserbyError(
            f"The server on {self._settings.data} has another model, or is starting. Use its settings, or try again."
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.gallery.close()
        self._writing.release()
        self._turn.release()

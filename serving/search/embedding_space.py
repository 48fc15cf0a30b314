"""One embedding space on a node: the index in use, and the next version's while that is being built."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

from ...core import metrics
from ...core.errors import PasserbyError
from ...core.gallery.clusters import Gallery, IndexState
from ...core.models.embedder import Embedder
from ...core.models.versions import Versions
from ...core.records import Answer
from ...core.settings import Settings
from .versioned_index import VersionedIndex

READING_ATTEMPTS, READING_PAUSE_SECONDS = 5, 0.5


class ModelSource(Protocol):
    """Where a space's models come from. For appearance, that is the trainer's registry."""

    def versions(self) -> Versions: ...

    def load(self, name: str | None = None, reuse: Embedder | None = None) -> Embedder: ...


class EmbeddingSpace:
    """With `resume`, it starts from the model that the gallery was last indexed with, so as to answer at once."""

    def __init__(self, name: str, source: ModelSource, gallery: Gallery, settings: Settings, resume: bool) -> None:
        self._name, self._source, self._gallery, self._settings = name, source, gallery, settings
        self.current = self._index_for(self._first_model(resume))
        self.next: VersionedIndex | None = None

    def remove(self, numbers: Sequence[int]) -> None:
        for each in filter(None, (self.current, self.next)):
            each.index.remove(numbers)

    def follow_served_model(self, answers: Callable[[], Sequence[Answer]]) -> bool:
        """Build a little of the served version's index, and swap once it is whole. Returns whether there was work."""
        versions = self._source.versions()
        # A newer version waits for the one being built, or a busy trainer could keep any from ever being served.
        is_operators_choice = versions.choice.pinned or not versions.kept
        if self.next and self.next.model.name != versions.served and is_operators_choice:
            self.next = None
        if self.next is None:
            if versions.served == self.current.model.name:
                return False
            self.next = self._index_for(self._source.load(versions.served, reuse=self.current.model))
        if not self.next.advance():
            self.next.rebuild_and_calibrate(answers)
            self.current, self.next = self.next, None
            self.record_progress()
            self.current.features.drop_other_versions()
            metrics.MODEL_SWAPS.inc()
        return True

    def record_progress(self) -> None:
        model = self.current.model
        self._gallery.mark_indexed(IndexState(model.name, model.backbone.sha256, self.current.up_to), self._name)

    def read_what_the_server_indexed(self) -> None:
        """A swap drops the features being read, so this goes on until the server's model stays the same."""
        for _ in range(READING_ATTEMPTS):
            while self.current.advance(may_embed=False):
                pass
            indexed, model = self._gallery.indexed(self._name), self.current.model
            if indexed and (indexed.model, indexed.backbone) == (model.name, model.backbone.sha256):
                return
            time.sleep(READING_PAUSE_SECONDS)
            self.current = self._index_for(self._first_model(resume=True))
        raise PasserbyError(
            f"The server on {self._settings.data} has another model, or is starting. Use its settings, or try again."
        )

    def _first_model(self, resume: bool) -> Embedder:
        if resume and (indexed := self._gallery.indexed(self._name)):
            with suppress(PasserbyError):  # it may have been deleted or damaged since
                return self._source.load(indexed.model)
        return self._source.load()

    def _index_for(self, model: Embedder) -> VersionedIndex:
        if model.space != self._name:
            raise ValueError(f"{model.name} is a model of the space {model.space!r}, not of {self._name!r}")
        return VersionedIndex(model, self._gallery, self._settings)

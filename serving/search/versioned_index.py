"""The gallery's index and calibration under one model version. A search uses one of these throughout."""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from ...core import metrics
from ...core.gallery.clusters import Gallery
from ...core.gallery.features import FeatureCache
from ...core.gallery.index import VectorIndex
from ...core.models.embedder import Embedder
from ...core.records import Answer, decode, digest, encode
from ...core.settings import Settings
from .calibration import SAMPLE, Calibration, calibrate

REVISION = 2  # raise it when saved indexes or calibrations must be made again
CACHED_PER_STEP = 4096  # clusters indexed in one step, which is short so that new clusters do not wait
EMBEDDED_PER_STEP = 64  # of which this many may need the backbone
RECALIBRATION_SHARE = 0.25  # of the sample that must be new
RETRY_CLUSTERS = 50  # new ones, after there were too few strangers to calibrate by
LIVE_SECONDS = 3600  # a cluster older than this came from a recording


class VersionedIndex:
    def __init__(self, model: Embedder, gallery: Gallery, settings: Settings) -> None:
        self.model, self._gallery, self._settings = model, gallery, settings
        self.features = FeatureCache(gallery, model)
        self._label = digest(REVISION, gallery.identity, model.name, model.backbone.sha256, model.head.projection.shape)
        self.index, self.up_to = VectorIndex(model.head.projection.shape[1]), 0
        snapshot = gallery.snapshots.load(model.space, self._label)
        if snapshot and snapshot[1] <= gallery.last_number_used():  # or else an older gallery has been restored
            self.index, self.up_to = snapshot
        self._saved = (self.up_to, len(self.index))
        if self.up_to:
            self.index.remove(np.setdiff1d(self.index.numbers, gallery.numbers(), assume_unique=True))
        self._hidden: int | None = None
        self._calibrated_at, self._calibrated_size, self.calibration = 0, 0, Calibration()
        if stored := gallery.calibration(model.space):
            label, at, size, calibration = decode(stored, tuple[str, int, int, Calibration])
            if label == self._label:
                self._calibrated_at, self._calibrated_size, self.calibration = at, size, calibration

    def advance(self, may_embed: bool = True, in_use: bool = False) -> bool:
        """Index some more of the gallery. Returns whether there was any."""
        waiting = self._gallery.after(self.up_to, CACHED_PER_STEP)
        missing = self.features.missing(waiting)
        if may_embed and missing:
            self.features.embed(missing[:EMBEDDED_PER_STEP])
            missing = missing[EMBEDDED_PER_STEP:]
        ready = [each for each in waiting if not missing or each.number < missing[0].number]
        found, vectors = self.features.vectors(ready)
        if gone := self._gallery.by_numbers({each.number for each in ready} - {each.number for each in found}):
            # Another process dropped their features just now. They are made again at the next step.
            ready = [each for each in ready if each.number < gone[0].number]
            found = [each for each in found if each.number < gone[0].number]
        if found:
            numbers, _, cameras, _, starts, ends, *_ = zip(*found)
            self.index.add(numbers, vectors[: len(found)], cameras, starts, ends)
            for delay in time.time() - np.array(ends) if in_use else ():
                if 0 <= delay < LIVE_SECONDS:
                    metrics.SEARCHABLE_SECONDS.observe(delay)
        self.up_to = ready[-1].number if ready else self.up_to
        if (hidden := self._gallery.count_hidden(self.up_to)) != self._hidden:
            self.index.hide(self._gallery.hidden_numbers())
            self._hidden = hidden
        return bool(ready or (may_embed and waiting))

    def rebuild_and_calibrate(self, answers: Callable[[], Sequence[Answer]]) -> None:
        """Rebuild the index and calibrate again, if either is due. Call this once everything has been indexed."""
        self.index.rebuild_if_due()
        held = min(len(self.index) - (self._hidden or 0), SAMPLE)
        due = min(RECALIBRATION_SHARE * held, math.inf if self.calibration.strangers else RETRY_CLUSTERS)
        if max(self.up_to - self._calibrated_at, abs(held - self._calibrated_size)) > due:
            self.calibration = calibrate(self._gallery, self.model, self.up_to, answers(), self._settings)
            self._calibrated_at, self._calibrated_size = self.up_to, held
            record = encode((self._label, self.up_to, held, self.calibration))
            self._gallery.save_calibration(record, self.model.space)

    def save(self) -> None:
        state = (self.up_to, len(self.index))
        if state != self._saved or not self._gallery.snapshots.exists(self.model.space):
            self._gallery.snapshots.save(self.model.space, self.index, self._label, self.up_to)
            self._saved = state

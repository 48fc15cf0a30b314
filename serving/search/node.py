"""A serving node: follows the log into the gallery, follows the served model, and answers searches."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from ...core import metrics
from ...core.errors import BadRequest, NotFound, PasserbyError, no_such_camera, no_such_cluster
from ...core.gallery import snapshots
from ...core.gallery.clusters import EVERYTHING, TURN_LOCK, WRITING_LOCK, Filter, Gallery, Indexed, Sighting
from ...core.gallery.identities import Identities
from ...core.images import is_featureless
from ...core.linking.answers import Answers
from ...core.log import Log, Table, Topic
from ...core.models.embedder import Embedder, Picture, fit_to, unit
from ...core.models.registry import Models
from ...core.privacy.audit import Asker, note
from ...core.progress import SILENT, Progress
from ...core.records import CameraHealth, Refinement, spread
from ...core.settings import Settings
from ...core.storage.clock import Expiry
from ...core.storage.database import lock_beside, try_lock
from ...core.workers import patiently
from .identity_map import IdentityMap
from .results import Match, Result, Shown
from .searcher import Query, Searcher
from .versioned_index import Space

MAX_MATCHES = 1000
MAX_OFFSET = 9000
QUERY_CROPS = 32
IDLE_SECONDS = 0.5
SNAPSHOT_SECONDS = 600
READING_ATTEMPTS = 5


class Node:
    """One node keeps a data folder's index. While a server does, other nodes there only read it.

    Args:
        lasting: this node is a server. Other nodes take turns, so each sees the gallery caught up, and they only
            hide what has expired.
    """

    def __init__(self, log: Log, settings: Settings, lasting: bool = False) -> None:
        self.log, self.settings, self._expires = log, settings, lasting
        self._turn, self._writing = lock_beside(settings.data / TURN_LOCK), lock_beside(settings.data / WRITING_LOCK)
        self._turn.acquire()
        self._writes = try_lock(self._writing)
        if lasting:
            self._turn.release()
            if not self._writes:
                raise PasserbyError(
                    f"Another server is using {settings.data}. Stop it, or give this one its own --data."
                )
        try:
            self._open(resume=lasting or not self._writes)
        except BaseException:  # so that another attempt can take the locks
            self._release()
            raise

    def _open(self, resume: bool) -> None:
        log, settings = self.log, self.settings
        self.gallery, self.identities = Gallery(settings.data), Identities(settings.data)
        self.answers, self._identity_map = Answers(log), IdentityMap()
        self.camera_health = Table(log, Topic.CAMERAS, CameraHealth)
        self._mapped: Refinement | None = None
        self._models = Models(log, settings)
        self._next: Space | None = None
        self.caught_up = False
        self.refinement: Refinement | None = None
        self._space = self._space_of(self._first_model(resume))
        self._erasures, self._saved_at = self.gallery.position("erasures"), time.monotonic()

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

    def search(
        self,
        pictures: Sequence[Picture],
        asker: Asker,
        cameras: Sequence[str] | None = None,
        *,
        only: Filter = EVERYTHING,
        limit: int = 10,
        offset: int = 0,
        confirmed: Sequence[str] = (),
        rejected: Sequence[str] = (),
        detail: str = "",
    ) -> Result:
        """The matches for the one person in `pictures` and in the `confirmed` clusters, best first."""
        if not (1 <= limit <= MAX_MATCHES and 0 <= offset <= MAX_OFFSET):
            raise BadRequest(f"Ask for 1 to {MAX_MATCHES} matches, from an offset of 0 to {MAX_OFFSET}.")
        if both := set(confirmed) & set(rejected):
            raise BadRequest(f"The cluster {min(both)!r} is both confirmed and rejected. Choose one.")
        self.known([*confirmed, *rejected])
        self.require_cameras(only.cameras)
        with metrics.SEARCH_SECONDS.time():
            space, model = self._space, self._space.model
            pixels = [fit_to(picture, model.backbone.height, model.backbone.width) for picture in pictures]
            query = Query(
                unit(model.queries(pixels, cameras).mean(0)),
                only,
                confirmed,
                rejected,
                all(map(is_featureless, pixels)),
            )
            searcher = Searcher(space, self.gallery, self._identity_map, self.answers, self.settings.false_match_rate)
            hits, verdict = searcher.search(query, limit, offset)
            matches = [
                Match(
                    **vars(shown),
                    score=hit.score,
                    false_match_rate=hit.false_match_rate,
                    likely=hit.likely,
                    confirmed=hit.confirmed,
                    model=model.name,
                )
                for shown, hit in zip(self.shown([hit.sighting for hit in hits]), hits)
            ]
            note(self.log, asker, "search", (match.cluster for match in matches), model.name, detail)
        return Result(model.name, matches, verdict)

    def require_cameras(self, names: Sequence[str]) -> None:
        """A misspelt camera must not pass for one that saw nobody. A live one counts before its first cluster."""
        unseen = set(names) - self.gallery.last_seen().keys() if names else None
        if unseen and (unknown := unseen - self.camera_health.records().keys()):
            raise no_such_camera(min(unknown))

    def known(self, names: Sequence[str]) -> list[Sighting]:
        """In time order. An unknown name is an error."""
        found = self.gallery.named(names) if names else []
        if unknown := set(names) - {each.id for each in found}:
            raise no_such_cluster(min(unknown))
        return found

    def crops_of(self, cluster: str | None, identity: str | None) -> tuple[list[Picture], list[str]]:
        """A query made of someone in the gallery: pictures, and their cameras."""
        names = [cluster] if cluster else [each.id for each in spread(self.timeline(identity or ""), QUERY_CROPS)]
        clusters = [each for name in names if (each := self.gallery.by_id(name))]
        if not clusters:
            raise no_such_cluster(names[0])
        crops = spread([(crop.jpeg, each.camera) for each in clusters for crop in each.crops], QUERY_CROPS)
        return [jpeg for jpeg, _ in crops], [camera for _, camera in crops]

    def timeline(self, identity: str) -> list[Sighting]:
        if not (sightings := self.gallery.named(self.identities.members([identity]))):
            raise NotFound(f"There is no identity {identity!r}. It may have been erased, joined another, or expired.")
        return sightings

    def shown(self, sightings: Sequence[Sighting]) -> list[Shown]:
        identities = self.identities.of(each.id for each in sightings)
        return [Shown.of(each, identities.get(each.id)) for each in sightings]

    def catch_up(self, progress: Progress = SILENT) -> None:
        """Index all that the log holds, with the served model."""
        if not self._writes:
            self.gallery.hide(self.log.expiry())
            self._read_what_the_server_indexed()
            return self._follow_people()
        total = self.gallery.count() + self.log.lag(Topic.CLUSTERS, self.gallery.position())
        while self._step():
            progress.update("Indexing", len((self._next or self._space).index), total)
        self._space.features.drop_others()
        self._space.save()

    def follow(self, stop: threading.Event) -> None:
        while not stop.is_set():
            if not patiently(self._step, "Serving", stop):
                stop.wait(IDLE_SECONDS)
        with suppress(PasserbyError, OSError):  # the next start is only slower without it
            self._forget_removed()
            self._space.save()

    def _step(self) -> bool:
        """A little of each job, so that a re-index never holds up new clusters. Returns whether any was left."""
        expiry = self._expire() if self._expires else self.log.expiry()  # first, as it makes room on a full disk
        behind = self.gallery.follow(self.log)
        self.gallery.hide(expiry)
        self._forget_removed()
        grew = self._space.advance(in_use=self.caught_up)
        if not behind and not self.gallery.after(self._space.up_to, 1):
            self._follow_people()
            self._space.settle(self.answers.newest_first)
            self.caught_up = True
            if time.monotonic() - self._saved_at > SNAPSHOT_SECONDS:
                self._saved_at = time.monotonic()
                self._space.save()
        self._record_progress()
        return self._change_model() or grew or behind

    def _expire(self) -> Expiry:
        self.gallery.expire(expiry := self.log.expire())
        self.identities.expire(expiry)
        return expiry

    def _follow_people(self) -> None:
        self.answers.follow()
        self.refinement = self.identities.follow(self.log)
        if self.refinement != self._mapped:
            self._identity_map, self._mapped = IdentityMap.read(self.gallery, self.identities), self.refinement

    def _forget_removed(self) -> None:
        erasures, numbers = self.gallery.position("erasures"), self.gallery.take_removed()
        for space in filter(None, (self._space, self._next)):
            space.index.remove(numbers)
        if erasures != self._erasures:
            # The snapshot goes now. A new one follows soon, but not for each of a run of erasures.
            snapshots.drop(self.settings.data)
            self._erasures, self._saved_at = erasures, min(self._saved_at, time.monotonic() - 0.9 * SNAPSHOT_SECONDS)

    def _change_model(self) -> bool:
        """Build the next version's index beside the one in use, then swap."""
        versions = self._models.versions()
        # An index that is being built is finished first, or a busy trainer could keep any from ever being served.
        if self._next and self._next.model.name != versions.served and (versions.choice.pinned or not versions.kept):
            self._next = None
        if self._next is None:
            if versions.served == self.model:
                return False
            self._next = self._space_of(self._models.load(versions.served, reuse=self._space.model))
        if not self._next.advance():
            self._next.settle(self.answers.newest_first)
            self._space, self._next = self._next, None
            self._record_progress()
            self._space.features.drop_others()
            self._saved_at = min(self._saved_at, time.monotonic() - 0.9 * SNAPSHOT_SECONDS)
            metrics.MODEL_SWAPS.inc()
        return True

    def _record_progress(self) -> None:
        metrics.GALLERY_CLUSTERS.set(self.indexed)
        metrics.MODEL_CREATED.set(self._space.model.created)
        last = self.refinement
        metrics.REFINED_AT.set(last.time if last else 0)
        sizes = (last.clusters, last.identities, len(last.contradictions)) if last else (0, 0, 0)
        for name, size in zip(("clusters", "identities", "contradictions"), sizes):
            metrics.REFINED.labels(name).set(size)
        self.gallery.mark_indexed(Indexed(self.model, self._space.model.backbone.sha256, self._space.up_to))

    def _space_of(self, model: Embedder) -> Space:
        return Space(model, self.gallery, self.settings)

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
            self._space = self._space_of(self._first_model(resume=True))
        raise PasserbyError(
            f"The server on {self.settings.data} has another model, or is starting. Use its settings, or try again."
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.gallery.close()
        self.identities.close()
        self._release()

    def _release(self) -> None:
        self._writing.release()
        self._turn.release()

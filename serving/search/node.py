"""A serving node: follows the log into the gallery, follows the served model, and answers searches."""

import math
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np

from ...core import metrics
from ...core.errors import BadRequest, NotReady, PasserbyError, no_such_camera, no_such_cluster, no_such_identity
from ...core.gallery.cluster_info import EVERYTHING, ClusterInfo, Filter
from ...core.gallery.clusters import TURN_LOCK, WRITING_LOCK, Gallery
from ...core.gallery.identities import Identities
from ...core.linking.answers import Answers
from ...core.log import Log, Table, Topic
from ...core.models import siglip
from ...core.models.registry import ModelRegistry
from ...core.models.versions import APPEARANCE
from ...core.privacy.audit import Requester, record_audit
from ...core.privacy.erasure import store_clusters_and_apply_erasures
from ...core.privacy.retention import expire_stores
from ...core.progress import SILENT, Progress
from ...core.records import CameraHealth, Refinement, evenly_spaced
from ...core.retry import retry_step
from ...core.settings import Settings
from ...core.storage.clock import Expiry
from ...core.storage.files import file_lock, try_lock
from .activity import HOUR, HourCount, count_hours
from .descriptions import Descriptions, checked_text
from .embedding_space import EmbeddingSpace, ModelSource
from .identity_map import IdentityMap
from .queries import PictureQuery, Query
from .results import ClusterView, Coverage, Match, Result, SearchVerdict, views_of
from .searcher import Hit, Searcher, SearchRequest
from .versioned_index import VersionedIndex

MAX_MATCHES = 1000
MAX_OFFSET = 9000
QUERY_CROPS = 32
COUNTING_SECONDS = 15
IDLE_SECONDS = 0.5
SNAPSHOT_SECONDS = 600
SOON_SECONDS = 60  # until a snapshot after an erasure or a swap; a run of them then costs only one
OTHER_STORES_SECONDS = 60  # between expiries of the stores whose own stages may not be running


class Node:
    """One node keeps a data folder's index. While a server does, other nodes there only read it.

    Args:
        is_server: this node is a server. Other nodes take turns, so each sees the gallery caught up, and they only
            hide what has expired.
        other_spaces: embedding spaces to index besides appearance, by name.
    """

    def __init__(
        self,
        log: Log,
        settings: Settings,
        is_server: bool = False,
        other_spaces: Mapping[str, ModelSource] | None = None,
    ) -> None:
        self.log, self.settings, self._expires = log, settings, is_server
        self._turn, self._writing = file_lock(settings.data / TURN_LOCK), file_lock(settings.data / WRITING_LOCK)
        self._turn.acquire()
        self._writes = try_lock(self._writing)
        if is_server:
            self._turn.release()
            if not self._writes:
                raise PasserbyError(
                    f"Another server is using {settings.data}. Stop it, or give this one its own --data."
                )
        try:
            self._open(other_spaces or {}, resume=is_server or not self._writes)
        except BaseException:  # so that another attempt can take the locks
            self._release()
            raise

    def _open(self, other_spaces: Mapping[str, ModelSource], resume: bool) -> None:
        log, settings = self.log, self.settings
        self.gallery, self.identities = Gallery(settings.data), Identities(settings.data)
        self.answers, self._identity_map = Answers(log), IdentityMap()
        self.camera_health = Table(log, Topic.CAMERAS, CameraHealth)
        self._mapped: Refinement | None = None
        self.caught_up = False
        self.refinement: Refinement | None = None
        sources = {APPEARANCE: ModelRegistry(log, settings), **other_spaces}
        self.spaces = {
            name: EmbeddingSpace(name, each, self.gallery, settings, resume) for name, each in sources.items()
        }
        self.descriptions = Descriptions(settings, self._expires) if settings.describe else None
        self._counting_due = -math.inf
        self._erasures = self.gallery.erasures_position()
        self._snapshot_due, self._other_stores_due = time.monotonic() + SNAPSHOT_SECONDS, -math.inf

    @property
    def _appearance(self) -> VersionedIndex:
        return self.spaces[APPEARANCE].current

    @property
    def model(self) -> str:
        return self._appearance.model.name

    @property
    def cameras(self) -> tuple[str, ...]:
        """Those that the model has statistics for."""
        return self._appearance.model.head.cameras

    @property
    def indexed(self) -> int:
        return len(self._appearance.index)

    @property
    def indexed_up_to(self) -> int:
        """The number of the last cluster that a search can find."""
        return self._appearance.up_to

    @property
    def is_calibrated(self) -> bool:
        return self._appearance.calibration.strangers is not None

    def search(self, query: Query, requester: Requester, *, detail: str = "", **options: Any) -> Result:
        """The matches for the one person in `query` and the confirmed clusters. `options` are as for `find`."""
        with metrics.SEARCH_SECONDS.time():
            model, hits, verdict = self.find(query, **options)
            return Result(model, self.audited_matches(hits, model, requester, detail), verdict)

    def find(
        self,
        query: Query,
        *,
        cluster_filter: Filter = EVERYTHING,
        limit: int = 10,
        offset: int = 0,
        confirmed: Sequence[str] = (),
        rejected: Sequence[str] = (),
        undecided_only: bool = False,
        among: Sequence[int] | None = None,
    ) -> tuple[str, list[Hit], SearchVerdict]:
        """With the model's name. This is not audited, so its hits must be shown to nobody until they are."""
        self._check_page(cluster_filter, limit, offset)
        if both := set(confirmed) & set(rejected):
            raise BadRequest(f"The cluster {min(both)!r} is both confirmed and rejected. Choose one.")
        self.known([*confirmed, *rejected])
        index = self.spaces[query.space].current  # read once, as a swap may come at any time
        vector, is_blank = query.embed(index.model)
        searcher = Searcher(index, self.gallery, self._identity_map, self.answers, self.settings.false_match_rate)
        request = SearchRequest(vector, cluster_filter, confirmed, rejected, is_blank, undecided_only, among)
        return index.model.name, *searcher.search(request, limit, offset)

    def search_text(
        self,
        text: str,
        requester: Requester,
        cluster_filter: Filter = EVERYTHING,
        limit: int = 10,
        offset: int = 0,
        left_out: Sequence[str] = (),
        detail: str = "",
    ) -> Result:
        """No match is ever likely, as many people fit one description."""
        descriptions, text = self.require_descriptions(), checked_text(text)
        self._check_page(cluster_filter, limit, offset)
        decided, hidden = [each.number for each in self.known(left_out)], self.gallery.hidden_numbers()
        ranked, described = descriptions.rank(text, self._identity_map, cluster_filter, offset + limit, decided, hidden)
        ranked = ranked[: 2 * (offset + limit)]  # some may have left the gallery, and not yet the index
        held = {each.number: each for each in self.gallery.by_numbers(number for number, _ in ranked)}
        hits = [Hit(held[number], round(score, 4), None, False, None) for number, score in ranked if number in held]
        detail = ", ".join(filter(None, [f"by text: {text.encode(errors='replace').decode()}", detail]))
        matches = self.audited_matches(hits[offset : offset + limit], siglip.NAME, requester, detail)
        kept = self._appearance.index.ends_within(cluster_filter)[0]
        total = max(described, len(kept) - int(np.isin(kept, hidden).sum()))
        return Result(siglip.NAME, matches, "possible" if total else "none", Coverage(described, total))

    def require_descriptions(self) -> Descriptions:
        if not self.descriptions:
            raise BadRequest("Search by description is off. An admin can turn it on with the setting describe = true.")
        return self.descriptions

    def audited_matches(self, hits: Sequence[Hit], model: str, requester: Requester, detail: str) -> list[Match]:
        record_audit(self.log, requester, "search", (hit.info.id for hit in hits), model, detail)
        return [
            Match(
                **vars(shown),
                score=hit.score,
                false_match_rate=hit.false_match_rate,
                likely=hit.likely,
                confirmed=hit.confirmed,
                model=model,
            )
            for shown, hit in zip(self.views([hit.info for hit in hits]), hits)
        ]

    def count_hours(self, since: float, hours: int) -> list[HourCount]:
        return count_hours(self._appearance.index, self._identity_map, since, hours)

    def _check_page(self, cluster_filter: Filter, limit: int, offset: int) -> None:
        if not (1 <= limit <= MAX_MATCHES and 0 <= offset <= MAX_OFFSET):
            raise BadRequest(f"Ask for 1 to {MAX_MATCHES} matches, from an offset of 0 to {MAX_OFFSET}.")
        self.require_cameras(cluster_filter.cameras)

    def require_caught_up(self) -> None:
        if not self.caught_up:
            raise NotReady(f"The gallery is still loading ({self.indexed:,} clusters so far). Try again shortly.")

    def require_cameras(self, names: Sequence[str]) -> None:
        """A misspelt camera must not pass for one that saw nobody. A live one counts before its first cluster."""
        unseen = set(names) - self.gallery.last_seen().keys() if names else None
        if unseen and (unknown := unseen - self.camera_health.records().keys()):
            raise no_such_camera(min(unknown))

    def known(self, names: Sequence[str]) -> list[ClusterInfo]:
        """In time order. An unknown name is an error."""
        found = self.gallery.by_ids(names) if names else []
        if unknown := set(names) - {each.id for each in found}:
            raise no_such_cluster(min(unknown))
        return found

    def query_of(self, cluster: str | None, identity: str | None) -> PictureQuery:
        """A query made of the crops of someone in the gallery."""
        return self.query_of_clusters([cluster] if cluster else [each.id for each in self.timeline(identity or "")])

    def query_of_clusters(self, names: Sequence[str]) -> PictureQuery:
        clusters = [each for name in evenly_spaced(names, QUERY_CROPS) if (each := self.gallery.get_by_id(name))]
        if not clusters:
            raise no_such_cluster(names[0])
        crops = evenly_spaced([(crop.jpeg, each.camera) for each in clusters for crop in each.crops], QUERY_CROPS)
        return PictureQuery([jpeg for jpeg, _ in crops], [camera for _, camera in crops])

    def timeline(self, identity: str) -> list[ClusterInfo]:
        if not (infos := self.gallery.by_ids(self.identities.members([identity]))):
            raise no_such_identity(identity)
        return infos

    def views(self, infos: Sequence[ClusterInfo]) -> list[ClusterView]:
        return views_of(infos, self.identities)

    def catch_up(self, progress: Progress = SILENT) -> None:
        """Index all that the log holds, with the served model."""
        if not self._writes:
            self.gallery.hide(self.log.expiry())
            for space in self.spaces.values():
                space.read_what_the_server_indexed()
            return self._follow_people()
        total = self.gallery.count() + self.log.lag(Topic.CLUSTERS, self.gallery.position())
        while self._step():
            appearance = self.spaces[APPEARANCE]
            progress.update("Indexing", len((appearance.next or appearance.current).index), total)
        for each in self._indexes():
            each.features.drop_other_versions()
        self._save_snapshots()

    def catch_up_descriptions(self, progress: Progress = SILENT) -> None:
        """This may take hours, so the node first gives up its turn, and only reads the index from then on."""
        may_embed, self._writes = self._writes, False
        self._release()
        self.require_descriptions().catch_up(may_embed, set(self.gallery.hidden_numbers()), progress)

    def follow(self, stop: threading.Event) -> None:
        while not stop.is_set():
            if not retry_step(self._step, "Serving", stop):
                stop.wait(IDLE_SECONDS)
        with suppress(PasserbyError, OSError):  # the next start is only slower without it
            self._forget_removed()
            self._save_snapshots()

    def _step(self) -> bool:
        """A little of each job, so that a re-index never holds up new clusters. Returns whether any was left."""
        expiry = self._expire() if self._expires else self.log.expiry()  # first, as it makes room on a full disk
        is_behind = store_clusters_and_apply_erasures(self.log, self.gallery)
        self.gallery.hide(expiry)
        self._forget_removed()
        grew = [each.advance(in_use=self.caught_up) for each in self._indexes()]
        if not is_behind and not any(self.gallery.after(each.up_to, 1) for each in self._indexes()):
            self._follow_people()
            for each in self._indexes():
                each.rebuild_and_calibrate(self.answers.newest_first)
            self.caught_up = True
            if time.monotonic() > self._snapshot_due:
                self._save_snapshots()
        self._record_progress()
        return self._follow_models() or any(grew) or is_behind

    def _indexes(self) -> list[VersionedIndex]:
        return [space.current for space in self.spaces.values()]

    def _expire(self) -> Expiry:
        expiry = self.log.expire()
        self.gallery.delete_expired(expiry)
        self.identities.expire(expiry)
        if time.monotonic() > self._other_stores_due:
            self._other_stores_due = time.monotonic() + OTHER_STORES_SECONDS
            expire_stores(self.settings.data, expiry)
        return expiry

    def _follow_people(self) -> None:
        self.answers.follow()
        self.refinement = self.identities.follow(self.log)
        if self.refinement != self._mapped:
            self._identity_map, self._mapped = IdentityMap.read(self.gallery, self.identities), self.refinement

    def _forget_removed(self) -> None:
        """Take erased and expired clusters out of every index."""
        erasures, numbers = self.gallery.erasures_position(), self.gallery.take_removed()
        for space in self.spaces.values():
            space.remove(numbers)
        if self.descriptions:
            self.descriptions.remove(numbers)
        if erasures != self._erasures:
            self.gallery.snapshots.drop_all()  # one may have been saved while another process was erasing
            self._erasures = erasures
            self._snapshot_soon()

    def _follow_models(self) -> bool:
        before = self._indexes()
        worked = [space.follow_served_model(self.answers.newest_first) for space in self.spaces.values()]
        if self._indexes() != before:
            self._snapshot_soon()
        return any(worked)

    def _snapshot_soon(self) -> None:
        self._snapshot_due = min(self._snapshot_due, time.monotonic() + SOON_SECONDS)

    def _save_snapshots(self) -> None:
        self._snapshot_due = time.monotonic() + SNAPSHOT_SECONDS
        for each in self._indexes():
            each.save()

    def _record_progress(self) -> None:
        metrics.GALLERY_CLUSTERS.set(self.indexed)
        metrics.MODEL_CREATED.set(self._appearance.model.created)
        last = self.refinement
        metrics.REFINED_AT.set(last.time if last else 0)
        sizes = (last.clusters, last.identities, len(last.contradictions)) if last else (0, 0, 0)
        for name, size in zip(("clusters", "identities", "contradictions"), sizes):
            metrics.REFINED.labels(name).set(size)
        for space in self.spaces.values():
            space.record_progress()
        if self._expires and time.monotonic() > self._counting_due:
            self._counting_due = time.monotonic() + COUNTING_SECONDS
            (counted,) = self.count_hours(time.time() - HOUR, 1)
            metrics.LAST_HOUR.labels("sightings").set(counted.sightings)
            metrics.LAST_HOUR.labels("people").set(counted.people)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.descriptions:
            self.descriptions.close()
        self.gallery.close()
        self.identities.close()
        self._release()

    def _release(self) -> None:
        self._writing.release()
        self._turn.release()

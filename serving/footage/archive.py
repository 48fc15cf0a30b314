"""A node's way to its clusters' video, for the API and the commands alike."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import tzinfo
from pathlib import Path

from ...core.config_watch import ConfigWatch
from ...core.errors import BadRequest, BadVideo, NoFootage, PasswordRefused, no_such_cluster
from ...core.gallery.clusters import Gallery
from ...core.linking.answers import Answers
from ...core.log import Log
from ...core.log.camera_names import CameraNames
from ...core.privacy.audit import Requester, record_audit
from ...core.records import Cluster
from ...core.settings import Settings
from ...core.video.clips import ClipPlan, write_clip
from ..search.results import ClusterView
from .evidence import evidence_package, statements_on
from .locating import plan_clip
from .report import Cover, Sighting, Statement

MAX_EXPORTED = 1000
REFUSED_SECONDS = 600.0  # that a recorder which refused its password is left alone, so as not to lock the account


class Archive:
    def __init__(self, log: Log, gallery: Gallery, settings: Settings) -> None:
        self._log, self._gallery, self._config = log, gallery, ConfigWatch(settings)
        self._refused: dict[str, tuple[float, str]] = {}  # by camera: when, and the message

    def cluster(self, name: str) -> Cluster:
        if not (cluster := self._gallery.get_by_id(name)):
            raise no_such_cluster(name)
        return cluster

    def plan(self, cluster: Cluster) -> ClipPlan:
        return plan_clip(cluster, self._config.current(), CameraNames.read(self._log))

    def write(self, plan: ClipPlan, path: Path, on_streaming: Callable[[], None] | None = None) -> None:
        """Raises NoFootage. `on_streaming` is as for `write_clip`."""
        source = plan.parts[0].source
        refused_at, problem = self._refused.get(source.camera, (-math.inf, ""))
        if not source.is_file and time.monotonic() - refused_at < REFUSED_SECONDS:
            raise NoFootage(problem)
        try:
            write_clip(plan, path, self._config.current().threads, on_streaming)
        except BadVideo as error:
            if isinstance(error, PasswordRefused):
                self._refused[source.camera] = time.monotonic(), str(error)
            raise NoFootage(str(error)) from None

    def evidence(
        self,
        views: Sequence[ClusterView],
        confirmed: Collection[str],
        requester: Requester,
        model: str,
        zone: tzinfo | None = None,
        on_sighting: Callable[[Sighting], None] = lambda _: None,
        statements: dict[str, list[Statement]] | None = None,
    ) -> Iterator[bytes]:
        """The export is checked and audited at once, and its bytes are made as they are taken.

        `statements` are those of a case. Without one they come from the stored answers, and from `confirmed`.
        """
        if len(views) > MAX_EXPORTED:
            raise BadRequest(f"That is {len(views):,} sightings, and the limit is {MAX_EXPORTED:,}. Narrow the times.")
        if stray := set(confirmed) - {each.cluster for each in views}:
            raise BadRequest(
                f"The confirmed cluster {min(stray)!r} is not among those exported. Add it, or leave it out."
            )
        detail = f"evidence, {len(confirmed)} confirmed in it" if confirmed else "evidence"
        record_audit(self._log, requester, "export", (each.cluster for each in views), model, detail)
        settings = self._config.current()
        stored = statements_on(views, Answers(self._log), self._gallery, set(confirmed), requester)
        if statements:  # the case's own answers would only repeat them, but anyone's "different" is a dispute
            stored = {
                name: own + [each for each in stored.get(name, ()) if not each.same] for name, own in statements.items()
            }
        cover = Cover(requester, time.time(), model, zone or settings.timezone)
        return evidence_package(views, stored, cover, self._gallery, self.plan, self.write, on_sighting)

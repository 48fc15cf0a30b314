"""Commands for following someone up: timeline, clip and export. None of them loads a model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..core.errors import PasserbyError, no_scene
from .options import (
    Clusters,
    Json,
    OnCameras,
    Reason,
    Since,
    Until,
    parse_filter,
    requester,
    require_site,
    require_writable,
    with_settings,
)
from .terminal import counted, print_json, print_table, showing_progress

if TYPE_CHECKING:
    from ..core.gallery.cluster_info import ClusterInfo, Filter
    from ..core.gallery.clusters import Gallery
    from ..core.gallery.identities import Identities
    from ..core.log import Log
    from ..core.settings import Settings
    from ..serving.search.results import ClusterView


@dataclass(frozen=True)
class _Site:
    log: "Log"
    gallery: "Gallery"
    identities: "Identities"

    @property
    def model(self) -> str:
        from ..core.models.versions import read_versions

        return read_versions(self.log).served

    def of_person(self, name: str, cluster_filter: "Filter") -> list["ClusterInfo"]:
        """An identity's clusters, in time order. A cluster stands for its identity, or for itself if it has none."""
        from ..core.errors import NotFound

        members = self.identities.members([self.identities.of([name]).get(name, name)]) or [name]
        if not (infos := self.gallery.by_ids(members)):
            raise NotFound(f"There is no identity or cluster {name!r}. It may have been erased, or have expired.")
        return [each for each in infos if cluster_filter.keeps(each.camera, each.start, each.end)]

    def views(self, infos: Sequence["ClusterInfo"]) -> list["ClusterView"]:
        from ..serving.search.results import views_of

        return views_of(infos, self.identities)


@contextmanager
def _open_site(settings: "Settings", cameras: Sequence[str] = ()) -> Iterator[_Site]:
    from ..core.errors import no_such_camera
    from ..core.gallery.clusters import Gallery
    from ..core.gallery.identities import Identities
    from ..core.log import open_log
    from ..core.privacy.erasure import bring_up_to_date
    from ..core.site.cameras import known_cameras

    require_site(settings.data, settings.kafka)
    with open_log(settings) as log, Gallery(settings.data) as gallery, Identities(settings.data) as identities:
        bring_up_to_date(log, gallery)
        identities.follow(log)
        if cameras and (unknown := set(cameras) - known_cameras(log, settings).keys()):
            raise no_such_camera(min(unknown))
        yield _Site(log, gallery, identities)


@with_settings()
def timeline(
    settings: "Settings",
    person: Annotated[
        str | None, Argument(metavar="[ID]", help="An identity, or one of its clusters. By default, everyone.")
    ] = None,
    on: OnCameras = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, Option(min=1, max=10_000, help="How many of the newest to list.")] = 200,
    reason: Reason = "",
    json: Json = False,
) -> None:
    """List where and when someone was seen, or everyone, in time order."""
    from ..core.privacy.audit import record_audit
    from ..core.timestamps import local_iso

    cluster_filter = parse_filter(settings, since, until, on)
    with _open_site(settings, on or ()) as site:
        infos = (
            site.of_person(person, cluster_filter) if person else site.gallery.newest(cluster_filter, limit + 1)[::-1]
        )
        views = site.views(sorted(infos[-limit:], key=lambda each: each.start))
        action, names = "timeline" if person else "browse", (each.cluster for each in views)
        record_audit(site.log, requester(reason), action, names, site.model, person or "")
    if json:
        return print_json(views)
    if not views:
        return print(
            f"{'This person was not' if person else 'Nobody was'} seen{cluster_filter.in_words(settings.timezone)}."
        )
    if person:
        print("An identity is a guess. Check the pictures, and search for sightings that it has missed.")
    rows = [
        (
            *(local_iso(time, settings.timezone) for time in (each.start, each.end)),
            *(each.camera, each.cluster, each.identity or ""),
            f"{each.file} at {each.offset_seconds:.1f} s" if each.file else "",
        )
        for each in views
    ]
    print_table(["Start", "End", "Camera", "Cluster", "Identity", "Recording"], rows)
    if len(infos) > limit:
        print(f"These are the newest {limit:,}. Raise --limit, or narrow the times, for the rest.")


@with_settings()
def clip(
    settings: "Settings",
    cluster: Annotated[str, Argument(help="The cluster's id.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="The MP4 file to write.")] = None,
    scene: Annotated[Path | None, Option(metavar="FILE", help="A JPEG to write, with the person marked.")] = None,
    reason: Reason = "",
    json: Json = False,
) -> None:
    """Cut a sighting out of the recordings."""
    from ..core.privacy.audit import record_audit
    from ..core.storage.files import atomic_write
    from ..core.timestamps import iso, local_iso
    from ..serving.footage.archive import Archive

    if not (out or scene):
        raise PasserbyError("There is nothing to write. Add --out clip.mp4, or --scene scene.jpg.")
    with _open_site(settings) as site:
        archive = Archive(site.log, site.gallery, settings)
        found, plan = archive.cluster(cluster), None
        if scene:
            require_writable(scene)
            if not found.scene:
                raise no_scene()
            record_audit(site.log, requester(reason), "scene", [cluster], site.model)
            scene.write_bytes(found.scene.jpeg)
        if out:
            plan = archive.plan(found)
            for part in plan.parts:
                require_writable(out, Path(part.source.location))
            record_audit(site.log, requester(reason), "clip", [cluster], site.model)
            with atomic_write(out, partial := out.with_name(f"{out.name}.partial")):
                archive.write(plan, partial.absolute())
    if json:
        files = {"out": out and str(out), "scene": scene and str(scene)}
        return print_json(files | {"start": plan and iso(plan.start), "whole": plan and plan.is_whole})
    if scene:
        print(f"Wrote {scene}.")
    if plan:
        begins, appears = local_iso(iso(plan.start), settings.timezone), found.start - plan.start
        about = f"The sighting begins {appears:.1f} s in." if plan.is_whole else "Part of the recording has gone."
        print(f"Wrote {out}: camera {found.camera} from {begins}. {about}")


@with_settings()
def export(
    settings: "Settings",
    out: Annotated[Path, Option(metavar="FILE", help="The zip file to write.")],
    clusters: Annotated[Clusters, Argument(metavar="[CLUSTER]...", help="Sightings of one person.")] = None,
    identity: Annotated[str | None, Option(metavar="ID", help="Also all of this identity's sightings.")] = None,
    confirmed: Annotated[
        Clusters, Option(metavar="CLUSTER", help="You have checked that this is the person. May be repeated.")
    ] = None,
    on: OnCameras = None,
    since: Since = None,
    until: Until = None,
    reason: Reason = "",
    json: Json = False,
) -> None:
    """Write an evidence package: a report that prints, clips, pictures, a table and checksums."""
    from ..core.errors import no_such_cluster
    from ..core.storage.files import atomic_write, sha256_of
    from ..serving.footage.archive import Archive
    from ..serving.footage.report import Sighting

    require_writable(out)
    if out.exists():
        raise PasserbyError(f"{out} exists, and may be an earlier package. Name another file.")
    cluster_filter, named, done = parse_filter(settings, since, until, on), {*(clusters or ()), *(confirmed or ())}, []
    if not (named or identity):
        raise PasserbyError("There is nothing to export. Name clusters, or add --identity.")
    with _open_site(settings, on or ()) as site, showing_progress() as progress:
        infos = site.gallery.by_ids(
            named | {each.id for each in (site.of_person(identity, cluster_filter) if identity else ())}
        )
        if unknown := named - {each.id for each in infos}:
            raise no_such_cluster(min(unknown))
        if not infos:
            raise PasserbyError(
                f"This person was not seen{cluster_filter.in_words(settings.timezone)}. Widen the filter."
            )

        def count(sighting: Sighting) -> None:
            done.append(sighting)
            progress.update("Exporting", len(done), len(infos))

        archive = Archive(site.log, site.gallery, settings)
        chunks = archive.evidence(site.views(infos), confirmed or (), requester(reason), site.model, None, count)
        with atomic_write(out) as file:
            for chunk in chunks:
                file.write(chunk)
    clips, sure = sum(bool(each.clip) for each in done), sum(each.status == "confirmed" for each in done)
    if json:
        return print_json({"sightings": len(done), "confirmed": sure, "clips": clips, "sha256": sha256_of(out)})
    print(f"Wrote {out}: {counted(len(done), 'sighting')}, {sure:,} confirmed, {counted(clips, 'clip')}.")
    for each in [each for each in done if each.notes]:
        print(f"Sighting {each.number}: {' '.join(each.notes)}")
    print(f"SHA-256: {sha256_of(out)}")

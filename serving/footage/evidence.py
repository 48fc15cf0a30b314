"""An evidence package: a zip of a report, clips, pictures, a table and their checksums."""

import hashlib
import io
import time
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import tzinfo
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ...core.errors import NoFootage
from ...core.gallery.clusters import Gallery
from ...core.linking.answers import Answers, GivenAnswer
from ...core.manifests import write_table
from ...core.privacy.audit import Requester
from ...core.records import Cluster
from ...core.timestamps import iso, local_iso
from ...core.video.clips import ClipPlan
from ..search.results import ClusterView
from .clip_cache import CHUNK_BYTES, MemoryFile
from .report import Cover, Sighting, Statement, report_page

COLUMNS = (
    *("number", "cluster", "identity", "camera", "start", "end", "local_start", "local_end", "status"),
    *("confirmed_by", "confirmed_why", "file", "offset_seconds", "clip", "clip_start", "scene", "model", "notes"),
)


def statements_on(
    views: Sequence[ClusterView], answers: Answers, gallery: Gallery, confirmed: Collection[str], requester: Requester
) -> dict[str, list[Statement]]:
    """What people have said of each sighting. Only an answer about two of these says anything of this person."""
    numbers = {each.cluster: number for number, each in enumerate(views, 1)}
    found: dict[str, list[Statement]] = {name: [] for name in numbers}
    given: list[GivenAnswer] = answers.follow().listed(gallery)
    for each in reversed([each for each in given if each.first in numbers and each.second in numbers]):
        for name, other in ((each.first, each.second), (each.second, each.first)):
            found[name].append(Statement(each.same, each.who, each.time, each.reason, numbers[other]))
    for name in confirmed:
        found[name].append(Statement(True, requester.who, iso(time.time()), requester.reason, None))
    return found


def evidence_package(
    views: Sequence[ClusterView],
    statements: dict[str, list[Statement]],
    cover: Cover,
    gallery: Gallery,
    plan_clip: Callable[[Cluster], ClipPlan],
    write_clip: Callable[[ClipPlan, Path], None],
    on_sighting: Callable[[Sighting], None] = lambda _: None,
) -> Iterator[bytes]:
    """The zip's bytes as they are made, so that none of it touches a disk."""
    package, sightings = _Package(), []
    tracks: dict[tuple[str, str], int] = {}  # the first sighting of each
    for number, view in enumerate(views, 1):
        cluster, stem = gallery.get_by_id(view.cluster), f"{number:0{len(str(len(views)))}}"
        sighting = Sighting(number, view, statements[view.cluster])
        sightings.append(sighting)
        if cluster is None:
            sighting.notes.append("This sighting was erased, or expired, while the package was being made.")
            continue
        if beside := sorted(
            tracks[cluster.camera, each] for each in cluster.beside or () if (cluster.camera, each) in tracks
        ):
            sighting.notes.append(
                f"This person was seen beside the one in sighting {beside[0]}, so they are two people."
            )
        tracks.setdefault((cluster.camera, cluster.track), number)
        for place, crop in enumerate(cluster.crops, 1):
            sighting.crops.append(f"crops/{stem}-{place}.jpg")
            yield from package.add(sighting.crops[-1], [crop.jpeg])
        if cluster.scene:
            sighting.scene = f"scenes/{stem}.jpg"
            yield from package.add(sighting.scene, [cluster.scene.jpeg])
        try:
            write_clip(plan := plan_clip(cluster), (clip := MemoryFile()).path)
        except NoFootage as error:
            sighting.notes.append(f"No clip. {error}")
        else:
            sighting.clip, sighting.clip_start = f"clips/{stem}.mp4", plan.start
            if not plan.is_whole:
                sighting.notes.append("Part of the recording had gone, so the clip is not whole.")
            with clip.path.open("rb") as file:
                yield from package.add(sighting.clip, iter(partial(file.read, CHUNK_BYTES), b""))
        on_sighting(sighting)
    yield from package.add("sightings.csv", [_table(sightings, cover.model, cover.zone).encode()])
    yield from package.add("report.html", [report_page(cover, sightings).encode(errors="replace")])
    yield from package.finish()


class _Package:
    def __init__(self) -> None:
        self._written: list[bytes] = []
        self._sums: list[str] = []
        sink: Any = SimpleNamespace(
            write=lambda data: self._written.append(bytes(data)) or len(data), flush=lambda: None
        )
        # Some programs cannot read a stored entry whose size comes after it, so entries are deflated, at level 0.
        self._zip = zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED, compresslevel=0)

    def add(self, name: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
        checksum = hashlib.sha256()
        with self._zip.open(name, "w") as entry:
            for chunk in chunks:
                checksum.update(chunk)
                entry.write(chunk)
                yield self._taken()
        self._sums.append(f"{checksum.hexdigest()}  {name}\n")

    def finish(self) -> Iterator[bytes]:
        yield from self.add("SHA256SUMS", ["".join(self._sums).encode()])
        self._zip.close()
        yield self._taken()

    def _taken(self) -> bytes:
        data = b"".join(self._written)
        self._written.clear()
        return data


def _table(sightings: Sequence[Sighting], model: str, zone: tzinfo) -> str:
    def row(each: Sighting) -> list[str]:
        view, confirming = each.view, [said for said in each.statements if said.same]
        cells = [each.number, view.cluster, view.identity, view.camera, view.start, view.end]
        cells += [local_iso(view.start, zone), local_iso(view.end, zone), each.status]
        cells += [
            " / ".join(dict.fromkeys(filter(None, (getattr(said, part) for said in confirming))))
            for part in ("who", "reason")
        ]
        cells += [
            view.file,
            view.offset_seconds,
            each.clip,
            each.clip and iso(each.clip_start),
            each.scene,
            model,
            " ".join(each.notes),
        ]
        return ["" if cell is None else str(cell) for cell in cells]

    write_table(text := io.StringIO(), [COLUMNS, *map(row, sightings)])
    return "\ufeff" + text.getvalue()

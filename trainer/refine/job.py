"""The batch job that turns a window's clusters into identities."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.errors import PasserbyError, Stopped
from ...core.gallery.cluster_info import EVERYTHING, ClusterInfo, Filter, without_static_objects
from ...core.gallery.clusters import Gallery
from ...core.gallery.features import FeatureCache
from ...core.gallery.identities import LATEST, Identities
from ...core.linking.answers import publish_answers, read_answers
from ...core.log import Log, Topic
from ...core.manifests import write_table
from ...core.models.embedder import Embedder
from ...core.models.registry import ModelRegistry
from ...core.privacy.erasure import store_clusters_and_apply_erasures
from ...core.privacy.retention import expire_site
from ...core.progress import SILENT, Progress
from ...core.records import Answer, Refinement, digest
from ...core.retry import retry_step
from ...core.settings import Settings
from ...core.storage.files import file_lock
from ...core.timestamps import iso
from .grouping import HalfEmbeddings, group, name_people

LINKING_REVISION = 2  # raise it when the same inputs would give other identities, so that they are made again
EMBEDDED_AT_ONCE = 256
MAX_HALVES = 20_000  # clusters whose two halves are embedded too, to show how alike one person is
CONTRADICTIONS_KEPT = 100
MAX_CONTRADICTION = 2000  # characters


@dataclass(frozen=True)
class RefineResult:
    report: Refinement
    clusters: list[ClusterInfo]
    identities: dict[str, str]
    is_new: bool  # False if nothing had changed since the last run

    def write_csv(self, path: Path) -> None:
        rows = [
            (
                each.id,
                self.identities[each.id],
                each.camera,
                each.imported_as or each.track,
                iso(each.start),
                iso(each.end),
            )
            for each in self.clusters
        ]
        with path.open("w", newline="", encoding="utf-8") as file:
            write_table(file, [("cluster", "identity", "camera", "track", "start", "end"), *rows])


def refine(
    log: Log,
    settings: Settings,
    window: Filter = EVERYTHING,
    answers_file: Path | None = None,
    stop: threading.Event | None = None,
    progress: Progress = SILENT,
) -> RefineResult:
    """Refine the window's newest `refine_clusters` clusters. Runs on one data folder take turns."""
    began, stop = time.monotonic(), stop or threading.Event()
    with (
        file_lock(settings.data / "refine"),
        Gallery(settings.data) as gallery,
        Identities(settings.data) as identities,
    ):
        expiry = expire_site(log)
        while store_clusters_and_apply_erasures(log, gallery):
            _check(stop)
        gallery.hide(expiry)
        if answers_file:
            publish_answers(answers_file, gallery, log)
        last, answers, model = identities.follow(log), read_answers(log), ModelRegistry(log, settings).load()
        clusters = gallery.newest(window, settings.refine_clusters)
        choices = settings.model_dump(include={"refine_features", "walks", "time_links", "seed"})
        inputs = digest(
            LINKING_REVISION,
            [(each.id, each.start, each.end, each.camera) for each in clusters],
            answers,
            model.name,
            choices,
        )
        clusters = _with_their_people(without_static_objects(clusters), answers, gallery, identities)
        before = identities.of(each.id for each in clusters)
        if last and last.inputs == inputs and len(before) == len(clusters):
            return RefineResult(last, clusters, before, is_new=False)

        embedding_began = time.monotonic()
        clusters, vectors, halves, embedded = _embed(clusters, gallery, model, stop, progress)
        embedding_seconds = time.monotonic() - embedding_began
        grouping = group(clusters, vectors, halves, answers, settings)
        _check(stop)
        run = last.run + 1 if last else 1
        named = name_people(clusters, grouping.people, before, run)
        report = Refinement(
            run=run,
            time=time.time(),
            seconds=round(time.monotonic() - began, 1),
            inputs=inputs,
            model=model.name,
            clusters=len(clusters),
            identities=len(set(named.values())),
            embedded=embedded,
            embedding_seconds=round(embedding_seconds, 1),
            features=grouping.features,
            held_back_scores=grouping.held_back_scores,
            contradictions=tuple(each[:MAX_CONTRADICTION] for each in grouping.contradictions[:CONTRADICTIONS_KEPT]),
        )
        if identities.follow(log) != last:
            raise PasserbyError("Another `refine` finished meanwhile, and its identities stand. Run one at a time.")
        log.put(Topic.CAMERA_GRAPH, LATEST, grouping.graph)
        identities.publish(log, named, report)
        return RefineResult(report, clusters, named, is_new=True)


def refine_regularly(log: Log, settings: Settings, stop: threading.Event, progress: Progress = SILENT) -> None:
    def run() -> bool:
        try:
            outcome = refine(log, settings, stop=stop)
        except Stopped:
            return False
        for line in outcome.report.contradictions if outcome.is_new else ():
            progress.say(line)
        return True

    # The first run comes early, so that a new site soon has identities.
    pause = min(1, settings.refine_minutes)
    while pause and not stop.wait(60 * pause):
        retry_step(run, "Refining", stop)
        pause = settings.refine_minutes


def _with_their_people(
    window: list[ClusterInfo], answers: Sequence[Answer], gallery: Gallery, identities: Identities
) -> list[ClusterInfo]:
    """The window, all answered clusters, and the rest of their identities: a gap could break a constraint."""
    names = {each.id for each in window} | {name for answer in answers for name in (answer.first, answer.second)}
    names |= identities.members(set(identities.of(names).values())).keys()
    outside = gallery.by_ids(names - {each.id for each in window})
    return sorted([*window, *outside], key=lambda each: (each.start, each.id))


def _embed(
    clusters: list[ClusterInfo], gallery: Gallery, model: Embedder, stop: threading.Event, progress: Progress
) -> tuple[list[ClusterInfo], np.ndarray, HalfEmbeddings, int]:
    """The clusters that still exist, their vectors, a sample of their halves, and how many had to be embedded."""
    features, indexed = FeatureCache(gallery, model), gallery.indexed()
    features.drop_other_versions(*([indexed.backbone] if indexed else []))
    dimension, stride = model.head.projection.shape[1], 1 + len(clusters) // MAX_HALVES
    kept, split, embedded = [], [], 0
    vectors, halves = [np.zeros((0, dimension), np.float32)], [np.zeros((0, 2, dimension), np.float32)]
    for start in range(0, len(clusters), EMBEDDED_AT_ONCE):
        _check(stop)
        part = clusters[start : start + EMBEDDED_AT_ONCE]
        # A server that changes model drops this one's features, so they are read as soon as they are made.
        while True:
            if missing := features.missing(part):
                features.embed(missing)
                embedded += len(missing)
            found, rows = features.vectors(part)
            if len(found) < len(part):
                part = gallery.by_ids(each.id for each in part)  # without those that have been deleted meanwhile
            if len(found) == len(part):
                break
        kept += found
        vectors.append(rows)
        found, rows = features.halves(found[::stride])
        split += found
        halves.append(rows)
        progress.update("Embedding", start + len(part), len(clusters))
    row_of = {each.number: row for row, each in enumerate(kept)}
    rows = np.array([row_of[each.number] for each in split], int)
    return kept, np.concatenate(vectors), HalfEmbeddings(rows, np.concatenate(halves)), embedded


def _check(stop: threading.Event) -> None:
    if stop.is_set():
        raise Stopped("Refining was stopped. The last identities stand.")

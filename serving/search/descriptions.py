"""Search by description: embedding the gallery's crops in the background, and ranking them against a text."""

import re
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...core import metrics
from ...core.errors import BadRequest, NotReady
from ...core.gallery.cluster_info import Filter
from ...core.gallery.clusters import Gallery
from ...core.gallery.description_table import DescriptionRow
from ...core.gallery.scan_index import ScanIndex
from ...core.groups import sum_by
from ...core.models.embedder import l2_normalise
from ...core.models.siglip import DIMENSION, Encoder
from ...core.models.usual_descriptions import usual_descriptions
from ...core.progress import SILENT, Progress
from ...core.records import Cluster, evenly_spaced
from ...core.retry import retry_until_done
from ...core.settings import Settings
from .identity_map import NONE, IdentityMap

MAX_TEXT_CHARACTERS = 500
NICENESS = 10  # of the pictures' process: cameras and searches come first
IDLE_SECONDS = 0.5
FIRST_PASS, SECOND_PASS = 1, 2
# Chosen on the captions of Market-1501's training people that are in CUHK-PEDES's validation set.
MORE_CROPS = 2  # in the second pass
IDENTITY_WEIGHT = 0.4  # of a score; the rest is the cluster's own cosine
# A hub is a picture that fits many descriptions. As in CSLS (Conneau et al., 2018), a score is lowered by this share of
# the picture's mean similarity to the nearest of the usual descriptions.
HUB_WEIGHT, HUB_NEIGHBOURS = 0.6, 5
NEAREST, EXPANDED_IDENTITIES, SAMPLED_MEMBERS = 1000, 200, 32
MIN_CENTRED, SETTLED = 8, 4096  # vectors that it takes to have a mean picture, and to keep it from then on


def checked_text(text: str) -> str:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise BadRequest(f"The description is too long. Keep it to {MAX_TEXT_CHARACTERS} characters.")
    if not re.search(r"[^\W\d_]{2}", text):
        raise BadRequest("The description has no words. Say what the person wears or carries, such as a red coat.")
    return text.strip()


@dataclass(frozen=True)
class _Centred:
    """What all of a site's pictures share says nothing about anyone, so their mean is taken from each."""

    index: ScanIndex
    mean: np.ndarray
    count: int  # of the vectors that gave the mean

    def add(self, rows: Sequence[DescriptionRow]) -> None:
        if rows:
            numbers, cameras, starts, ends, vectors = zip(*rows)
            self.index.add(numbers, l2_normalise(_decoded(vectors) - self.mean), cameras, starts, ends)


class Descriptions:
    """It has a connection to the gallery of its own, so that no search waits for its reading."""

    def __init__(self, settings: Settings, is_server: bool) -> None:
        self._gallery, self._batch = Gallery(settings.data), 2 * settings.threads
        self._pictures = Encoder("pictures", settings, NICENESS if is_server else 0)
        self._texts = Encoder("texts", settings)
        self._centred: _Centred | None = None
        self._removed: list[int] = []
        self._usual: np.ndarray | None = None

    @property
    def count(self) -> int:
        return len(self._centred.index) if self._centred else 0

    def catch_up(self, may_embed: bool, hidden: Collection[int], progress: Progress = SILENT) -> None:
        """Describe every cluster by one crop. Beside a server, only read what that has done."""
        if may_embed:
            self._gallery.descriptions.list_new_clusters()
            waiting = [each for each in self._gallery.descriptions.newest_with(0, -1) if each not in hidden]
            for done in range(0, len(waiting), self._batch):
                progress.update("Describing", done, len(waiting))
                self._describe(dict.fromkeys(waiting[done : done + self._batch]), FIRST_PASS)
        self._start()

    def follow(self, stop: threading.Event) -> None:
        def work() -> None:
            self._start()
            while not stop.is_set():
                if not self._step():
                    stop.wait(IDLE_SECONDS)

        retry_until_done(work, "Describing", stop)

    def remove(self, numbers: Sequence[int]) -> None:
        """For the node's thread. The index is changed by this one's own, so a removal cannot be overtaken."""
        self._removed += numbers

    def rank(
        self,
        text: str,
        identities: IdentityMap,
        cluster_filter: Filter,
        wanted: int,
        left_out: Sequence[int],
        hidden: Sequence[int],
    ) -> tuple[list[tuple[int, float]], int]:
        """At least the `wanted` best clusters' numbers and scores, best first; and how many were compared."""
        if not self._centred or self._usual is None:
            raise NotReady("Search by description is still starting. Its model is a large download. Try again shortly.")
        index, query = self._centred.index, l2_normalise(self._texts([text])[0])
        near, compared = index.search(query, max(NEAREST, 2 * wanted + len(left_out)), cluster_filter, hidden)
        expanded = [code for code in dict.fromkeys(identities.codes(near).tolist()) if code != NONE]
        members = [identities.members(code, SAMPLED_MEMBERS) for code in expanded[:EXPANDED_IDENTITIES]]
        numbers, vectors, allowed = index.rows_of(np.concatenate([near, *members]), cluster_filter)
        if not len(numbers):
            return [], compared
        codes = identities.codes(numbers)
        groups = np.unique(np.where(codes == NONE, -1 - numbers, codes), return_inverse=True)[1]
        centroids = l2_normalise(sum_by(groups, vectors))
        blended = IDENTITY_WEIGHT * centroids[groups] + (1 - IDENTITY_WEIGHT) * vectors
        hubness = np.sort(blended @ self._usual.T)[:, -HUB_NEIGHBOURS:].mean(1)
        scores = blended @ query - HUB_WEIGHT * hubness
        rows = np.flatnonzero(allowed & ~np.isin(numbers, [*left_out, *hidden]))
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        return list(zip(numbers[rows].tolist(), scores[rows].tolist())), compared

    def _start(self) -> None:
        self._load()
        self._usual = l2_normalise(self._texts(usual_descriptions()))

    def _step(self) -> bool:
        assert self._centred
        self._gallery.descriptions.list_new_clusters()
        rows = self._describe_newest(FIRST_PASS) or self._describe_newest(SECOND_PASS)
        self._centred.add(rows)
        if self._centred.count < min(SETTLED, len(self._centred.index) / 1.25):
            self._load()
        self._centred.index.remove([self._removed.pop() for _ in range(len(self._removed))])
        metrics.DESCRIBED_CLUSTERS.set(len(self._centred.index))
        return bool(rows)

    def _describe_newest(self, number_of_pass: int) -> list[DescriptionRow]:
        return self._describe(self._gallery.descriptions.newest_with(number_of_pass - 1, self._batch), number_of_pass)

    def _describe(self, earlier: Mapping[int, bytes | None], number_of_pass: int) -> list[DescriptionRow]:
        """`earlier` has each cluster's vector from the pass before."""
        clusters = {number: each for number in earlier if (each := self._gallery.get_by_number(number))}
        crops = [_crops_for(each, number_of_pass) for each in clusters.values()]
        jpegs = [jpeg for own in crops for jpeg in own]
        vectors = np.split(self._pictures(jpegs) if jpegs else _decoded([]), np.cumsum(list(map(len, crops))))
        rows = []
        for (number, cluster), new in zip(clusters.items(), vectors):
            mean = np.concatenate([new, _decoded(filter(None, [earlier[number]]))]).mean(0)
            rows.append(
                DescriptionRow(number, cluster.camera, cluster.start, cluster.end, mean.astype("<f2").tobytes())
            )
        if rows:
            self._gallery.descriptions.put((number_of_pass, each.vector, each.number) for each in rows)
        return rows

    def _load(self) -> None:
        centred = None
        for rows in self._gallery.descriptions.described():
            if centred is None:
                mean = _decoded(each.vector for each in rows).mean(0) * (len(rows) >= MIN_CENTRED)
                centred = _Centred(ScanIndex(DIMENSION), mean, len(rows))
            centred.add(rows)
        self._centred = centred or _Centred(ScanIndex(DIMENSION), np.zeros(DIMENSION, np.float32), 0)

    def interrupt(self) -> None:
        """Ends a call that is waiting for the models."""
        self._pictures.close()
        self._texts.close()

    def close(self) -> None:
        self.interrupt()
        self._gallery.close()


def _crops_for(cluster: Cluster, number_of_pass: int) -> list[bytes]:
    """First the largest file, which tends to be the nearest and sharpest view."""
    best = max(cluster.crops, key=lambda crop: len(crop.jpeg))
    if number_of_pass == FIRST_PASS:
        return [best.jpeg]
    return evenly_spaced([crop.jpeg for crop in cluster.crops if crop is not best], MORE_CROPS)


def _decoded(vectors: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(vectors), "<f2").reshape(-1, DIMENSION).astype(np.float32)

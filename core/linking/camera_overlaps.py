"""Cameras that see the same floor: a ground-plane homography, fitted to the feet of look-alikes seen at once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..groups import row_dots
from ..records import Overlap
from .foot_paths import FootPaths
from .separation import Separation
from .track_times import NO_PAIRS

# Heuristic values, checked on Terrace only.
CLOCK_OFFSETS = np.arange(-3, 3.1, 0.5)  # seconds between two cameras' clocks that are tried
FINER_OFFSETS = np.arange(-0.3, 0.31, 0.1)  # and then these, around the best
WRONG_OFFSET_SECONDS = 2.0  # people who truly are in one spot stop agreeing when a clock is moved by this
MIN_SECONDS = 0.5  # in view on both
# Feet nearer than the first are one person's, and beyond the second two people's; in person heights.
SAME_SPOT, OTHER_SPOT = 0.15, 0.4
MIN_TRAVEL = 0.3  # person heights; two people who sit still would fit any homography
PARTNERS = 6  # cameras tried for each camera
MATCHES_PER_WINDOW = 80  # mutual nearest neighbours that each fit, or check of a fit, is made on
MIN_INLIERS, MIN_INLIER_SHARE = 8, 0.3  # inliers that a homography needs, as a count and as a share
REFIT_SHARE = 0.7  # it is fitted again when its share of inliers falls below this much of what it was
REFINING_MARGIN = 1.5  # times SAME_SPOT: pairs this close take part in refining a fit
TIMES_CHANCE = 3  # a fit needs this many times the inliers that it gets with a wrong clock
MAX_DISAGREEMENT = 8  # matches in a row; after more, a camera may have been moved


@dataclass(frozen=True)
class GeometricEvidence:
    """Pairs are n x 2 clusters."""

    overlaps: tuple[Overlap, ...]  # the latest for each two cameras
    together: np.ndarray
    apart: np.ndarray


@dataclass(frozen=True)
class _Mapping:
    homography: np.ndarray
    offset_seconds: float

    def distances(self, paths: FootPaths, pairs: np.ndarray) -> np.ndarray:
        """For each pair, the median distance between its feet. NaN if it was not in view at once."""
        kept, ours, theirs = paths.at_once(pairs, self.offset_seconds, MIN_SECONDS)
        distances = np.full(len(pairs), np.nan)
        if len(kept):
            both_ways = _error(self.homography, ours, theirs) + _error(np.linalg.pinv(self.homography), theirs, ours)
            distances[kept] = np.median(both_ways, 1) / 2
        return distances

    def inliers(self, paths: FootPaths, pairs: np.ndarray) -> np.ndarray:
        return self.distances(paths, pairs) < SAME_SPOT


def find_geometry(separation: Separation, paths: FootPaths, vectors: np.ndarray) -> GeometricEvidence:
    """Each stretch of time is checked by itself, so a camera that is moved or a clock that drifts is fitted again."""
    times, names = separation.times, separation.camera_names
    overlaps, together, apart = {}, [NO_PAIRS], [NO_PAIRS]
    for cameras in _promising_cameras(separation, paths, vectors):
        rows = paths.rows[np.isin(times.camera[paths.rows], cameras)]
        pairs = _across_cameras(separation, rows)
        pairs = pairs[np.argsort(times.start[pairs].max(1), kind="stable")]
        began, before = times.start[pairs].max(1), None
        for mapping, span, inliers in _mappings(paths, pairs, _best_matches(pairs, vectors)):
            distances = mapping.distances(paths, pairs[span])
            together.append(pairs[span[distances < SAME_SPOT]])
            apart.append(pairs[span[distances > OTHER_SPOT]])
            since, until = float(began[span[0]]), float(times.end[pairs[span]].max())
            if mapping is before:
                earlier = overlaps[cameras]
                overlaps[cameras] = replace(earlier, until=until, tracks=earlier.tracks + inliers)
            else:
                homography, offset = tuple(mapping.homography.ravel().tolist()), round(mapping.offset_seconds, 2)
                overlaps[cameras] = Overlap(
                    names[cameras[0]], names[cameras[1]], homography, offset, since, until, inliers
                )
            before = mapping
    return GeometricEvidence(tuple(overlaps.values()), np.concatenate(together), np.concatenate(apart))


def _across_cameras(separation: Separation, rows: np.ndarray) -> np.ndarray:
    """Pairs that may have been in view at once, with the lower-numbered camera first."""
    pairs = separation.times.pairs_within(CLOCK_OFFSETS.max(), rows)
    cameras = separation.camera[pairs]
    return np.take_along_axis(pairs, cameras.argsort(1), 1)[cameras[:, 0] != cameras[:, 1]]


def _promising_cameras(separation: Separation, paths: FootPaths, vectors: np.ndarray) -> list[tuple[int, int]]:
    """For each camera, those that most often show a look-alike at the same time."""
    pairs = _across_cameras(separation, paths.rows)
    if not len(pairs):
        return []
    cosines, count = row_dots(vectors, *pairs.T), len(separation.camera_names)
    excess = np.zeros((count, count))
    np.add.at(excess, tuple(separation.camera[pairs].T), (cosines - cosines.mean()).clip(0) ** 2)
    seen = np.zeros((count, count))
    np.add.at(seen, tuple(separation.camera[pairs].T), 1)
    promise = np.where(seen >= MIN_INLIERS, excess / (seen + MATCHES_PER_WINDOW), 0)
    promise += promise.T
    best = np.argsort(-promise, 1)[:, :PARTNERS].tolist()
    return sorted({(min(a, b), max(a, b)) for a in range(count) for b in best[a] if promise[a, b] > 0})


def _best_matches(pairs: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The places in `pairs`, rising, of those in which each cluster is the other's most similar."""
    order = np.argsort(-row_dots(vectors, *pairs.T), kind="stable")
    ours, theirs = (order[np.unique(side[order], return_index=True)[1]] for side in pairs.T)
    return np.intersect1d(ours, theirs)


def _mappings(paths: FootPaths, pairs: np.ndarray, matches: np.ndarray) -> Iterator[tuple[_Mapping, np.ndarray, int]]:
    """For each window of matches that has one: its mapping, the places in `pairs` that it covers, and its support."""
    windows = np.array_split(matches, max(1, round(len(matches) / MATCHES_PER_WINDOW)))
    mapping, support, failures = None, 0.0, 0
    for number, window in enumerate(windows):
        first = window[0] if number else 0
        span = np.arange(first, windows[number + 1][0] if number + 1 < len(windows) else len(pairs))
        if not mapping or mapping.inliers(paths, pairs[window]).mean() < REFIT_SHARE * support:
            # Cameras that never overlap are tried after 1, 2, 4 and 8 failures, and then after every 16.
            due = failures.bit_count() <= 1 or failures % 16 == 0
            mapping = _fit(paths, pairs[window], pairs[span]) if due else None
            support = mapping.inliers(paths, pairs[window]).mean() if mapping else 0.0
        failures = 0 if mapping else failures + 1
        if mapping:
            inliers = np.flatnonzero(mapping.inliers(paths, pairs[window]))
            holds = np.diff(inliers, prepend=-1, append=len(window)) <= MAX_DISAGREEMENT
            span = span[holds[np.searchsorted(window[inliers], span)]]
            if len(span):
                yield mapping, span, len(inliers)


def _fit(paths: FootPaths, matches: np.ndarray, pairs: np.ndarray) -> _Mapping | None:
    """By RANSAC on the look-alikes at each clock offset, and then on all the pairs that agree with the best."""
    if len(matches) < MIN_INLIERS:
        return None
    mapping = _best_of(paths, matches, CLOCK_OFFSETS)
    for _ in range(2):
        if mapping is None or mapping.inliers(paths, matches).sum() < MIN_INLIERS // 2:
            return None
        near = pairs[mapping.distances(paths, pairs) < REFINING_MARGIN * SAME_SPOT]
        mapping = _best_of(paths, near, mapping.offset_seconds + FINER_OFFSETS)
    if mapping is None:
        return None
    moving = matches[_moving(paths, matches, mapping.offset_seconds)[0]]
    inliers = mapping.inliers(paths, moving).sum()
    by_chance = max(
        replace(mapping, offset_seconds=mapping.offset_seconds + wrong).inliers(paths, moving).sum()
        for wrong in (-WRONG_OFFSET_SECONDS, WRONG_OFFSET_SECONDS)
    )
    return mapping if inliers >= max(MIN_INLIERS, MIN_INLIER_SHARE * len(moving), TIMES_CHANCE * by_chance) else None


def _best_of(paths: FootPaths, matches: np.ndarray, offsets: np.ndarray) -> _Mapping | None:
    fitted = []
    for offset in offsets.tolist():
        kept, ours, theirs = _moving(paths, matches, offset)
        if len(kept) >= MIN_INLIERS // 2:
            source, target = (each[..., :2].reshape(-1, 2) for each in (ours, theirs))
            tolerance = SAME_SPOT * float(np.median(theirs[..., 2]))
            if (homography := cv2.findHomography(source, target, cv2.RANSAC, tolerance, maxIters=500)[0]) is not None:
                fitted.append(_Mapping(homography, offset))
    return max(
        fitted, key=lambda each: np.nansum((1 - each.distances(paths, matches) / OTHER_SPOT).clip(0) ** 2), default=None
    )


def _moving(paths: FootPaths, pairs: np.ndarray, offset_seconds: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    kept, ours, theirs = paths.at_once(pairs, offset_seconds, MIN_SECONDS)
    travel = [np.linalg.norm(np.ptp(each[..., :2], axis=1), axis=1) / each[..., 2].mean(1) for each in (ours, theirs)]
    moving = np.maximum(*travel) >= MIN_TRAVEL
    return kept[moving], ours[moving], theirs[moving]


def _error(homography: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    mapped = cv2.perspectiveTransform(np.ascontiguousarray(ours[..., :2]), homography)
    return np.linalg.norm(mapped - theirs[..., :2], axis=2) / theirs[..., 2]

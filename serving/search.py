"""One search, from a query's vector to its matches and its verdict."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..core.answers import Answers
from ..core.embedder import unit
from ..core.gallery import EVERYTHING, Filter, Gallery, Sighting
from .identity_map import NONE, IdentityMap
from .ranking import Candidates, find_candidates
from .results import SearchVerdict
from .space import Space
from .trials import cohort_offset

MOST_ANSWERED = 2000  # likely matches whose stored answers are looked up


@dataclass(frozen=True)
class Query:
    vector: np.ndarray
    only: Filter = EVERYTHING
    confirmed: Collection[str] = ()
    rejected: Collection[str] = ()
    is_blank: bool = False


@dataclass(frozen=True)
class Hit:
    sighting: Sighting
    score: float
    false_match_rate: float | None
    likely: bool
    confirmed: bool | None


@dataclass(frozen=True)
class Searcher:
    space: Space
    gallery: Gallery
    identities: IdentityMap
    answers: Answers
    false_match_rate: float

    def search(self, query: Query, limit: int, offset: int) -> tuple[list[Hit], SearchVerdict]:
        """Confirmed sightings come first, then likely ones, then the rest, and rejected ones last."""
        index, calibration = self.space.index, self.space.calibration
        confirmed, rejected = map(self._numbers, self.answers.implied(query.confirmed, query.rejected))
        vector = unit(query.vector + index.rows_of(confirmed)[1].sum(0))
        vouched = refused = confirmed[:0]
        for _ in range(2):  # stored answers can name clusters that the first pass did not reach
            found = find_candidates(
                index, self.identities, vector, offset + limit, query.only, confirmed, rejected, vouched
            )
            evidence = found.cosines - self._cohort_offset(vector, found)
            rates = calibration.rates(evidence, len(index), self.identities.people_among(len(index)))
            is_rejected, is_confirmed = np.isin(found.numbers, rejected), np.isin(found.numbers, confirmed)
            own = ((rates <= self.false_match_rate) & ~is_rejected & (not query.is_blank)) | is_confirmed
            leaders = found.with_their_identities(own)
            likely, rates = own[leaders] & ~is_rejected, rates[leaders]
            if self.answers and not len(vouched):
                best_first = np.flatnonzero(likely)[np.lexsort((-found.scores[likely], ~is_confirmed[likely]))]
                vouched, refused = self._stored_answers(found.numbers[best_first[:MOST_ANSWERED]], query)
            if np.isin(vouched, found.numbers).all():
                break
        is_confirmed |= np.isin(found.numbers, vouched)
        is_rejected |= np.isin(found.numbers, refused)
        likely = (likely | is_confirmed) & ~is_rejected

        order = np.lexsort((-found.scores, is_rejected, ~likely, ~is_confirmed))
        order, hits = order[found.allowed[order]], []
        has_identity = self.identities.codes(found.numbers) != NONE
        # Some have gone from the gallery and not yet from the index, and some are things.
        while len(hits) < offset + limit and len(order):
            rows, order = np.split(order, [offset + limit - len(hits)])
            held = {each.number: each for each in self.gallery.numbered(found.numbers[rows].tolist())}
            hits += [
                Hit(
                    each,
                    round(float(found.scores[row]), 4),
                    None if np.isnan(rates[row]) else float(f"{rates[row]:.2g}"),
                    bool(likely[row]),
                    True if is_confirmed[row] else False if is_rejected[row] else None,
                )
                for row in rows
                if (each := held.get(found.numbers[row]))
                and (not each.may_be_thing or has_identity[row] or likely[row])
            ]
        # The whole gallery decides this, as a filter may keep only a poor view of someone who is there.
        is_low = calibration.none_below is not None and evidence.max(initial=-np.inf) < calibration.none_below
        if hits and hits[0].likely:
            return hits[offset:], "likely"
        return hits[offset:], "none" if not hits or is_low or query.is_blank else "possible"

    def _cohort_offset(self, vector: np.ndarray, found: Candidates) -> float:
        if not len(found.numbers):
            return 0
        numbers, vectors, _ = self.space.index.rows_of(np.array(self.space.calibration.cohort, np.int64))
        best = found.numbers[[found.cosines.argmax()]]
        code = self.identities.codes(best)[0]
        others = numbers != best if code == NONE else self.identities.codes(numbers) != code
        return cohort_offset((vectors @ vector)[others])

    def _stored_answers(self, likely: np.ndarray, query: Query) -> tuple[np.ndarray, np.ndarray]:
        """Who has been answered as the same as these, or as different. The better match has the say."""
        names = {each.number: each.id for each in self.gallery.numbered(likely.tolist()) if each.id in self.answers}
        same, different = self.answers.implied(query.confirmed, query.rejected)
        for name in [names[number] for number in likely.tolist() if number in names]:
            if name not in same and name not in different:
                more, others = self.answers.implied([name], different)
                same, different = same | (more if len(more) > 1 else set()), different | (others - same)
        return self._numbers(same), self._numbers(different)

    def _numbers(self, names: Collection[str]) -> np.ndarray:
        return np.array([each.number for each in self.gallery.named(names)] if names else [], np.int64)

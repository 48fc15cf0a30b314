"""One search, from a query's vector to its matches and its verdict."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from ...core.gallery.cluster_info import EVERYTHING, Filter, Sighting
from ...core.gallery.clusters import Gallery
from ...core.linking.answers import Answers
from ...core.models.embedder import unit
from .identity_map import NONE, IdentityMap
from .ranking import Candidates, find_candidates
from .results import SearchVerdict
from .versioned_index import Space

SAME_SEARCH_MARGIN = 0.15  # of score
MOST_ANSWERED = 2000  # likely matches whose stored answers are looked up


@dataclass(frozen=True)
class SearchRequest:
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
class _Weighed:
    found: Candidates
    rates: np.ndarray
    likely: np.ndarray
    is_unlike_anyone: bool


@dataclass(frozen=True)
class Searcher:
    space: Space
    gallery: Gallery
    identities: IdentityMap
    answers: Answers
    false_match_rate: float

    def search(self, query: SearchRequest, limit: int, offset: int) -> tuple[list[Hit], SearchVerdict]:
        """Confirmed sightings come first, then likely ones, then the rest, and rejected ones last."""
        same, different = self.answers.implied(query.confirmed, query.rejected)
        confirmed, rejected = self._numbers(same), self._numbers(different)
        vector = unit(query.vector + self.space.index.rows_of(confirmed)[1].sum(0))

        def weighed(also: np.ndarray) -> _Weighed:
            found = find_candidates(
                self.space.index, self.identities, vector, offset + limit, query.only, confirmed, rejected, also
            )
            return self._weigh(vector, found, confirmed, rejected, query.is_blank)

        result = weighed(vouched := confirmed)
        if self.answers:
            vouched, rejected_too = map(self._numbers, self._with_stored_answers(result, same, different))
            if not np.isin(vouched, result.found.numbers).all():
                result = weighed(vouched)
            rejected = rejected_too
        result = replace(result, likely=result.likely | np.isin(result.found.numbers, vouched))
        hits = self._hits(result, confirmed, rejected, offset + limit)
        if hits and hits[0].likely:
            return hits[offset:], "likely"
        return hits[offset:], "none" if not hits or result.is_unlike_anyone else "possible"

    def _weigh(
        self, vector: np.ndarray, found: Candidates, confirmed: np.ndarray, rejected: np.ndarray, is_blank: bool
    ) -> _Weighed:
        calibration, size = self.space.calibration, len(self.space.index)
        evidence = found.cosines - calibration.offset(vector, self.space.index)
        rates = calibration.rates(evidence, size, self.identities.people_among(size))
        may_be = ~np.isin(found.numbers, rejected)
        own = ((rates <= self.false_match_rate) & may_be & (not is_blank)) | np.isin(found.numbers, confirmed)
        leaders = found.with_their_identities(own)
        # The whole gallery decides this, as a filter may keep only a poor view of someone who is there.
        is_low = calibration.none_below is not None and evidence.max(initial=-np.inf) < calibration.none_below
        return _Weighed(found, rates[leaders], own[leaders] & may_be, bool(is_low or is_blank))

    def _with_stored_answers(self, result: _Weighed, same: set[str], different: set[str]) -> tuple[set[str], set[str]]:
        """Adds what has been answered of the likely matches. The better match has the say."""
        found = result.found
        rows = np.flatnonzero(result.likely)[np.argsort(-found.scores[result.likely], kind="stable")][:MOST_ANSWERED]
        names = {each.number: each.id for each in self.gallery.numbered(found.numbers[rows].tolist())}

        def sought_instead(name: str) -> list[str]:
            """Who was being looked for when this one was rejected, and fits this query about as well."""
            if not (sought := self.answers.rejected_for(name) - different):
                return []
            numbers = {each.id: each.number for each in self.gallery.named({name, *sought})}
            scores = {each: found.scores[found.numbers == numbers[each]].max(initial=-2) for each in numbers}
            return [each for each in sought if scores.get(each, -2) > scores.get(name, 2) - SAME_SEARCH_MARGIN]

        for name in [names[number] for number in found.numbers[rows].tolist() if number in names]:
            if name not in self.answers or name in same or name in different:
                continue
            if any(not sought_instead(other) for other in sought_instead(name)):  # so this is that search again
                different = different | (self.answers.implied([name], same)[0] - same)
            else:
                more, others = self.answers.implied([name], different)
                same, different = same | more, different | (others - same)
        return same, different

    def _hits(self, result: _Weighed, confirmed: np.ndarray, rejected: np.ndarray, wanted: int) -> list[Hit]:
        found, hits = result.found, []
        is_confirmed, is_rejected = np.isin(found.numbers, confirmed), np.isin(found.numbers, rejected)
        likely, has_identity = result.likely & ~is_rejected, self.identities.codes(found.numbers) != NONE
        order = np.lexsort((-found.scores, is_rejected, ~likely, ~is_confirmed))
        waiting = order[found.allowed[order]].tolist()
        closest = found.cosines.argmax() if waiting else None
        # Some have gone from the gallery and not yet from the index, and some are things.
        while waiting and (short := wanted - len(hits)):
            rows, waiting = waiting[:short], waiting[short:]
            held = {each.number: each for each in self.gallery.numbered(found.numbers[rows].tolist())}
            for row in rows:
                each, rate = held.get(int(found.numbers[row])), result.rates[row]
                # Where nothing can be likely, someone who lay still must yet be found by their own picture.
                is_sought = likely[row] or (row == closest and np.isnan(rate) and not result.is_unlike_anyone)
                if each and (not each.may_be_thing or has_identity[row] or is_sought):
                    answer = True if is_confirmed[row] else False if is_rejected[row] else None
                    shown_rate = None if np.isnan(rate) else float(f"{rate:.2g}")
                    hits.append(Hit(each, round(float(found.scores[row]), 4), shown_rate, bool(likely[row]), answer))
        return hits

    def _numbers(self, names: Collection[str]) -> np.ndarray:
        return np.array([each.number for each in self.gallery.named(names)] if names else [], np.int64)

"""One search, from a query's vector to its ranked matches and its verdict: `likely`, `possible` or `none`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.gallery.cluster_info import EVERYTHING, ClusterInfo, Filter
from ...core.gallery.clusters import Gallery
from ...core.linking.answers import Answers
from ...core.models.embedder import l2_normalise
from .identity_map import NONE, IdentityMap
from .ranking import Candidates, find_candidates
from .results import SearchVerdict
from .versioned_index import VersionedIndex

SAME_SEARCH_MARGIN = 0.15  # two clusters whose scores are this close fit a query about equally; heuristic
MAX_ANSWER_LOOKUPS = 2000  # likely matches whose stored answers are looked up


@dataclass(frozen=True)
class SearchRequest:
    vector: np.ndarray
    cluster_filter: Filter = EVERYTHING
    confirmed: Collection[str] = ()
    rejected: Collection[str] = ()
    is_blank: bool = False
    undecided_only: bool = False  # leave `confirmed` and `rejected` out of the matches
    among: Sequence[int] | None = None  # only clusters with these numbers are matches


@dataclass(frozen=True)
class Hit:
    info: ClusterInfo
    score: float
    false_match_rate: float | None
    likely: bool
    confirmed: bool | None


@dataclass(frozen=True)
class _Scored:
    found: Candidates
    rates: np.ndarray
    likely: np.ndarray
    is_unlike_anyone: bool


@dataclass(frozen=True)
class Searcher:
    versioned_index: VersionedIndex
    gallery: Gallery
    identities: IdentityMap
    answers: Answers
    false_match_rate: float

    def search(self, query: SearchRequest, limit: int, offset: int) -> tuple[list[Hit], SearchVerdict]:
        """Confirmed clusters come first, then likely ones, then the rest, and rejected ones last."""
        same, different = self.answers.implied(query.confirmed, query.rejected)
        confirmed, rejected = self._numbers(same), self._numbers(different)
        vector = l2_normalise(query.vector + self.versioned_index.index.rows_of(confirmed)[1].sum(0))
        left_out = self._numbers({*query.confirmed, *query.rejected} if query.undecided_only else ())
        among = np.array(query.among or (), np.int64)

        def scored(also: np.ndarray) -> _Scored:
            found = find_candidates(
                self.versioned_index.index,
                self.identities,
                vector,
                offset + limit + len(left_out),
                query.cluster_filter,
                confirmed,
                rejected,
                np.concatenate([also, among]),
            )
            return self._mark_likely(vector, found, confirmed, rejected, query.is_blank)

        result, known_same = scored(confirmed), confirmed
        if self.answers:
            known_same, rejected_too = map(self._numbers, self._with_stored_answers(result, same, different))
            if not np.isin(known_same, result.found.numbers).all():
                result = scored(known_same)
            rejected = rejected_too
        result = replace(result, likely=result.likely | np.isin(result.found.numbers, known_same))
        numbers = result.found.numbers
        is_listed = (
            result.found.allowed & ~np.isin(numbers, left_out) & (query.among is None or np.isin(numbers, among))
        )
        hits = self._hits(
            replace(result, found=replace(result.found, allowed=is_listed)), confirmed, rejected, offset + limit
        )
        return hits[offset:], _verdict(hits, result.is_unlike_anyone)

    def _mark_likely(
        self, vector: np.ndarray, found: Candidates, confirmed: np.ndarray, rejected: np.ndarray, is_blank: bool
    ) -> _Scored:
        """Which candidates are likely: those whose false match rate is low enough, with their identities."""
        calibration, size = self.versioned_index.calibration, len(self.versioned_index.index)
        normalised = found.cosines - calibration.offset(vector, self.versioned_index.index)
        rates = calibration.rates(normalised, size, self.identities.people_among(size))
        may_be = ~np.isin(found.numbers, rejected)
        is_rare_by_chance = (rates <= self.false_match_rate) & (not is_blank)
        own = (is_rare_by_chance & may_be) | np.isin(found.numbers, confirmed)
        leaders = found.with_their_identities(own)
        # The whole gallery decides this, as a filter may keep only a poor view of someone who is there.
        is_low = calibration.none_below is not None and normalised.max(initial=-np.inf) < calibration.none_below
        return _Scored(found, rates[leaders], own[leaders] & may_be, bool(is_low or is_blank))

    def _with_stored_answers(self, result: _Scored, same: set[str], different: set[str]) -> tuple[set[str], set[str]]:
        """Adds what has been answered of the likely matches. Where answers conflict, the better match's stands."""
        found = result.found
        rows = np.flatnonzero(result.likely)[np.argsort(-found.scores[result.likely], kind="stable")][
            :MAX_ANSWER_LOOKUPS
        ]
        names = {each.number: each.id for each in self.gallery.by_numbers(found.numbers[rows].tolist())}

        def sought_instead(name: str) -> list[str]:
            """Who was being looked for when this one was rejected, and fits this query about as well."""
            sought = self.answers.rejected_for(name) - different
            if not sought:
                return []
            numbers = {each.id: each.number for each in self.gallery.by_ids({name, *sought})}
            scores = {each: found.scores[found.numbers == numbers[each]].max(initial=-np.inf) for each in numbers}
            least = scores.get(name, np.inf) - SAME_SEARCH_MARGIN
            return [each for each in sought if scores.get(each, -np.inf) > least]

        def was_rejected_in_this_search(name: str) -> bool:
            """Someone looked for A, and rejected B. A query that fits both equally is taken to be for A again.

            That does not hold if A was in turn rejected for someone who fits as well.
            """
            return any(not sought_instead(other) for other in sought_instead(name))

        for name in [names[number] for number in found.numbers[rows].tolist() if number in names]:
            if name not in self.answers or name in same or name in different:
                continue
            if was_rejected_in_this_search(name):
                different = different | (self.answers.implied([name], same)[0] - same)
            else:
                more, others = self.answers.implied([name], different)
                same, different = same | more, different | (others - same)
        return same, different

    def _hits(self, result: _Scored, confirmed: np.ndarray, rejected: np.ndarray, wanted: int) -> list[Hit]:
        found, hits = result.found, []
        is_confirmed, is_rejected = np.isin(found.numbers, confirmed), np.isin(found.numbers, rejected)
        likely, has_identity = result.likely & ~is_rejected, self.identities.codes(found.numbers) != NONE
        order = np.lexsort((-found.scores, is_rejected, ~likely, ~is_confirmed))
        waiting = order[found.allowed[order]].tolist()
        closest = found.cosines.argmax() if waiting else None
        # Some have gone from the gallery and not yet from the index, and some are static objects.
        while waiting and len(hits) < wanted:
            short = wanted - len(hits)
            rows, waiting = waiting[:short], waiting[short:]
            held = {each.number: each for each in self.gallery.by_numbers(found.numbers[rows].tolist())}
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
        return np.array([each.number for each in self.gallery.by_ids(names)] if names else [], np.int64)


def _verdict(hits: list[Hit], is_unlike_anyone: bool) -> SearchVerdict:
    """`likely` if any match is, by `_mark_likely` or by an answer; such matches are ranked first.

    `none` if nothing is listed, the query is blank, or its best score is below what someone present nearly always
    reaches. The last two are `is_unlike_anyone`. Otherwise `possible`.
    """
    if hits and hits[0].likely:
        return "likely"
    return "none" if is_unlike_anyone or not hits else "possible"

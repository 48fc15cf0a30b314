"""Noticing a camera that lies on its side or its head, by which turn of its picture shows people best."""

import math

import numpy as np

from ...tracker.boxes import sizes

# Heuristic values, checked on PETS09-S2L1, TUD-Stadtmitte, MOT16-09 and Terrace, each in all four turns.
SURE_SCORE, UPRIGHT_SHAPE = 0.6, 1.5  # of a box that counts: its score, and its height over its width
CONFIRMING = 4  # trials that the turn in force must win to be settled
VOTES, MAX_VOTES = 3, 12  # trials in a row that another turn must win
LEAD = 1.1  # and by how many times the scores. The detector finds people on their heads too, but less well
MIN_TRAVEL_HEIGHTS = 0.25  # someone who lies on the floor is upright in a turned picture too, but goes nowhere
EAGER_TRIALS, RETRY_SECONDS = 4, 3.0  # after this many trials that decide nothing, they are this far apart

Trials = dict[int, np.ndarray]  # a frame's detections in several turns, among them the one in force


def upright_people(detections: np.ndarray) -> np.ndarray:
    width, height = sizes(detections).T
    return detections[(detections[:, 4] >= SURE_SCORE) & (height >= UPRIGHT_SHAPE * width)]


class Orientation:
    """`rotate` is the turn in force, clockwise. A panorama can only be upright or on its head."""

    def __init__(self, fixed: int | None, is_panorama: bool) -> None:
        self.rotate, self._is_fixed = fixed or 0, fixed is not None
        self._turns = (0, 180) if is_panorama else (0, 90, 180, 270)
        self._confirmations = self._undecided = 0
        self._tried_at = -math.inf
        self._votes: list[Trials] = []

    @property
    def is_in_doubt(self) -> bool:
        return bool(self._votes)

    def turns_to_try(self, seconds: float) -> tuple[list[int], list[int]]:
        """For a frame with motion: if it shows someone as it is, and if it shows nobody."""
        is_settled = self._confirmations >= CONFIRMING
        is_resting = self._undecided >= EAGER_TRIALS and seconds - self._tried_at < RETRY_SECONDS
        if self._is_fixed or is_resting or (is_settled and self.rotate == 0):  # a turned picture stays in doubt
            return [], []
        self._tried_at = seconds
        return [] if is_settled else [(self.rotate + 180) % 360], [each for each in self._turns if each != self.rotate]

    def observe(self, trials: Trials) -> bool:
        """Returns whether the turn has changed."""
        if not trials:
            return False
        vote = {turn: upright_people(found) for turn, found in trials.items()}
        if not any(map(len, vote.values())):
            self._undecided, self._votes = self._undecided + 1, []
            return False
        self._votes = [*self._votes[-MAX_VOTES:], vote]
        scores = {turn: sum(each[turn][:, 4].sum() for each in self._votes if turn in each) for turn in self._turns}
        best = max(scores, key=scores.__getitem__)
        if scores[best] <= LEAD * scores[self.rotate]:
            self._confirmations, self._votes = self._confirmations + (scores[best] == scores[self.rotate]), []
            return False
        self._undecided = 0 if len(self._votes) <= MAX_VOTES else EAGER_TRIALS
        seen = [each[best] for each in self._votes if len(each.get(best, ()))]
        if len(seen) < VOTES or not _has_travelled(seen[0], seen[-1]):
            return False
        self.rotate, self._votes, self._confirmations = best, [], 0
        return True


def _has_travelled(before: np.ndarray, after: np.ndarray) -> bool:
    centres = [(each[:, :2] + each[:, 2:4]) / 2 for each in (before, after)]
    nearest = np.linalg.norm(centres[1][:, None] - centres[0], axis=2).min(1)
    return bool((nearest > MIN_TRAVEL_HEIGHTS * sizes(after)[:, 1]).any())

"""The time budget of each part of a round, and the backbone's learning rate schedule."""

import math
import threading
import time
from collections.abc import Callable

# Heuristic values, checked on Market-1501's training set with budgets from two minutes up.
READING_SHARE = 0.4  # of the time that is left, at most, goes on reading the log
SAFETY = 1.25  # the factor by which the time to validate a round is overestimated
EXIT_SECONDS = 4.0  # kept back for publishing and exiting
MIN_TRAINING_SECONDS = 5.0  # with less left, no round begins
DECAY_SHARE = 0.4  # the learning rate falls over this last share of the work
ONLINE_FLOOR = 0.25  # of the learning rate, for a trainer that will see more
GATE_SECONDS, GATE_SHARE = 8, 0.25  # kept back for the gate: these seconds, but at most this share of the budget
STEPS_PER_EXTRA_EPOCH, MAX_EPOCHS = 500, 3  # a round grows by an epoch for this many steps so far, up to this
MIN_ROUND_CROPS = 2000  # the shortest round of backbone training


class Schedule:
    def __init__(self, once: bool, deadline: float, stop: threading.Event) -> None:
        self.once, self.stop = once, stop
        self._began, self._deadline = time.monotonic(), deadline - EXIT_SECONDS
        self.validation_seconds = 0.0  # what it takes to make a model of a trained backbone, as last measured
        self._work_left = 1.0

    def reading_deadline(self) -> float:
        now = time.monotonic()
        return now + READING_SHARE * max(self._training_seconds(), 0 if self.validation_seconds else 1)

    def in_time(self) -> bool:
        """Whether the head may go on, with time left for the gate."""
        reserve = min(GATE_SECONDS, GATE_SHARE * (self._deadline - self._began))
        return not self.stop.is_set() and time.monotonic() < self._deadline - reserve

    def fits_a_round(self) -> bool:
        return self._training_seconds() > MIN_TRAINING_SECONDS

    def learning_rate(self, owed: float, most_owed: float, crops: int, steps: int) -> Callable[[int], float | None]:
        """One round's schedule. Rounds lengthen from one epoch to three, as pseudo-labels settle."""
        epochs = min(MAX_EPOCHS, 1 + steps / STEPS_PER_EXTRA_EPOCH)
        length = min(owed, max(MIN_ROUND_CROPS, crops * epochs))
        whole_seconds = self._deadline - SAFETY * self.validation_seconds - self._began

        def share_of_learning_rate(trained: int) -> float | None:
            seconds = self._training_seconds()
            # A last round is stretched to the end, where another would spend most of its time on validation.
            last = seconds < 2 * SAFETY * self.validation_seconds and trained < owed
            if self.stop.is_set() or seconds <= 0 or (trained >= length and not last):
                return None
            self._work_left = min((owed - trained) / most_owed, 1 if math.isinf(seconds) else seconds / whole_seconds)
            return min(1, max(self._work_left / DECAY_SHARE, 0 if self.once else ONLINE_FLOOR))

        return share_of_learning_rate

    def shown(self) -> tuple[float, float | None]:
        """Work done and its total, for a progress bar."""
        return (1 - min(self._work_left, self._share_of_time_left()), 1) if self.once else (0, None)

    def _training_seconds(self) -> float:
        return self._deadline - SAFETY * self.validation_seconds - time.monotonic()

    def _share_of_time_left(self) -> float:
        return 1 - (time.monotonic() - self._began) / max(self._deadline - self._began, 1)

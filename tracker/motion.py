"""A constant-velocity Kalman filter for one box, stepped in seconds.

The state is centre x, centre y, width, height, then their rates. Noise is in units of the
person's height, so one tuning serves near and far people, and any resolution.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from filterpy.kalman import predict, update

from .boxes import to_centre_form

# Chosen by HOTA on MOT17-half, MOT16-09, PETS09-S2L1 and TUD-Stadtmitte.
MEASUREMENT_NOISE = np.array([0.03, 0.03, 0.06, 0.05])  # heights, at full confidence
DRIFT = np.array([0.08, 0.05, 0.05, 0.05])  # heights per root second
ACCELERATION = np.array([0.35, 0.15, 0.02, 0.05])  # heights per second, per root second
FIRST_SPEED = np.array([0.9, 0.4, 0.05, 0.1])  # heights per second: a brisk walk
LOW_SCORE_NOISE = 2.0  # the measurement noise of a box with score 0 is larger by this many times
OBSERVED = np.eye(4, 8)


@lru_cache(maxsize=256)
def step_matrices(seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """The transition, and the process noise for a person one pixel tall."""
    integrated = [[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]]
    noise = np.kron(integrated, np.diag(ACCELERATION**2)) + np.kron([[seconds, 0], [0, 0]], np.diag(DRIFT**2))
    return np.eye(8) + seconds * np.eye(8, k=4), noise


def noise_scale(score: Any) -> Any:
    """How many times further off than at full confidence a box with this score is."""
    return 1 + LOW_SCORE_NOISE * (1 - score)


class BoxFilter:
    def __init__(self, box: np.ndarray) -> None:
        self.state = np.concatenate([to_centre_form(box), np.zeros(4)])
        self.covariance = np.diag((np.concatenate([MEASUREMENT_NOISE, FIRST_SPEED]) * self.height) ** 2)

    @property
    def height(self) -> float:
        return max(self.state[3], 1.0)

    def move(self, warp: np.ndarray) -> None:
        """Follow the picture, when the camera has moved it by this 2 x 3 similarity."""
        self.state[:2] = warp @ [*self.state[:2], 1]
        self.state[2:4] *= np.hypot(*warp[0, :2])

    def predict(self, seconds: float) -> None:
        transition, noise = step_matrices(round(seconds, 4))
        self.state, self.covariance = predict(self.state, self.covariance, transition, noise * self.height**2)  # pyright: ignore[reportArgumentType]

    def correct(self, box: np.ndarray, score: float) -> None:
        noise = np.diag((MEASUREMENT_NOISE * self.height * noise_scale(score)) ** 2)
        self.state, self.covariance = update(self.state, self.covariance, to_centre_form(box), noise, OBSERVED)[:2]

"""A finished track's box at any time within it."""

from collections.abc import Sequence

import numpy as np
from filterpy.kalman import rts_smoother

from .boxes import from_centre_form
from .motion import BoxFilter, step_matrices
from .tracker import Sighting


def smooth(sightings: Sequence[Sighting], times: np.ndarray) -> np.ndarray:
    """Boxes at `times`, from one track's sightings: a Rauch-Tung-Striebel pass, then straight lines between them."""
    seen = np.array([sighting.time for sighting in sightings])
    motion = BoxFilter(sightings[0].box)
    states, covariances, transitions, noises = [motion.state], [motion.covariance], [], []
    for sighting, seconds in zip(sightings[1:], np.diff(seen)):
        transition, noise = step_matrices(round(seconds, 4))
        transitions.append(transition)
        noises.append(noise * motion.height**2)
        motion.predict(seconds)
        motion.correct(sighting.box, sighting.score)
        states.append(motion.state)
        covariances.append(motion.covariance)
    smoothed = rts_smoother(np.array(states), np.array(covariances), transitions, noises)[0]
    return from_centre_form(np.column_stack([np.interp(times, seen, values) for values in smoothed.T[:4]]))

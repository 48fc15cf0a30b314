"""How long people take from camera to camera, learnt from the tracks that look most alike."""

import numpy as np

FIRST_EDGE_SECONDS = 8
EDGES = FIRST_EDGE_SECONDS * 2.0 ** np.arange(13)  # up to about nine hours
SPANS = 2 * (len(EDGES) + 1)  # before and after
PRIOR_PAIRS = 10
STRANGERS_PER_TRACK = 32
LOWEST, HIGHEST = -1.5, 3.0


def timing_evidence(nearest: np.ndarray, cameras: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each track and neighbour, the log of how much commoner their gap is for one person than for strangers.

    Tracks that are each other's nearest on a camera stand in for one person, and random pairs for strangers.
    On a site where timing tells nothing the two have the same gaps, and this is near 0.
    """
    count, rows = len(nearest), np.arange(len(nearest))[:, None]
    close = nearest[:, :3]
    alike = np.nonzero((close[close] == rows[:, :, None]).any(2))
    strangers = np.random.default_rng(0).integers(count, size=(count, STRANGERS_PER_TRACK))

    def cell(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gap = times[other] - times[one]
        return cameras[one] * (cameras.max() + 1) + cameras[other], 2 * np.searchsorted(EDGES, np.abs(gap)) + (gap < 0)

    (route, span), (alike_route, alike_span) = cell(rows, nearest), cell(alike[0], close[alike])
    routes = np.unique(alike_route)

    def tally(route: np.ndarray, span: np.ndarray) -> np.ndarray:
        """A row for each route that anyone seems to take, and a last one for the rest."""
        return np.bincount((_place(routes, route) * SPANS + span).ravel(), minlength=(len(routes) + 1) * SPANS).reshape(
            -1, SPANS
        )

    seen, by_chance = tally(alike_route, alike_span), tally(*cell(rows, strangers)) + 1e-3
    expected = by_chance / by_chance.sum(1, keepdims=True) * seen.sum(1, keepdims=True)
    # A route with few pairs follows the whole site.
    site = (seen.sum(0) + PRIOR_PAIRS) / (expected.sum(0) + PRIOR_PAIRS)
    ratios = (seen + site * 2) / (expected + 2)
    return np.log(ratios).clip(LOWEST, HIGHEST)[_place(routes, route), span]


def _place(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(np.isin(values, known), np.searchsorted(known, values), len(known))

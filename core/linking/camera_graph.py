"""The camera graph: which cameras overlap, and how long people take from one to another."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from ..records import CameraGraph, Overlap, Route
from ..settings import Walk
from .constraints import Constraints

MAX_TRIP_SECONDS = 600  # after longer, someone has left and come back
MIN_TRIPS = 5  # that a route needs before it is listed


def configured_routes(walks: Sequence[Walk]) -> list[Route]:
    return [
        Route(one, other, least_seconds=walk.seconds) for walk in walks for one, other in permutations(walk.between)
    ]


def camera_graph(constraints: Constraints, overlaps: tuple[Overlap, ...], people: np.ndarray) -> CameraGraph:
    """The configured routes, and those that `people` took. A trip runs from one cluster's end to the next's start."""
    times, names = constraints.separation.times, constraints.separation.camera_names
    order = np.lexsort((times.start, people))
    earlier, later = order[:-1], order[1:]
    gaps = times.start[later] - times.end[earlier]
    is_trip = (people[earlier] == people[later]) & (times.camera[earlier] != times.camera[later])
    trips = defaultdict(list)
    for place in np.flatnonzero(is_trip & (gaps <= MAX_TRIP_SECONDS)):
        trips[names[times.camera[earlier[place]]], names[times.camera[later[place]]]].append(gaps[place])
    routes = {(route.origin, route.destination): route for route in constraints.walks}
    for ends, seconds in trips.items():
        if len(seconds) >= MIN_TRIPS:
            usual = tuple(np.percentile(seconds, [10, 50, 90]).round(1).tolist())
            routes[ends] = replace(routes.get(ends, Route(*ends)), trips=len(seconds), seconds=usual)
    return CameraGraph(overlaps, tuple(routes[ends] for ends in sorted(routes)))

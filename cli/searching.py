"""Commands for finding people: serve and search."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..core.errors import PasserbyError
from .options import (
    Clusters,
    Json,
    Reason,
    Since,
    Until,
    parse_filter,
    requester,
    require_site,
    with_settings,
)
from .terminal import print_json, print_table, showing_progress, stop_on_signal

if TYPE_CHECKING:
    from ..core.gallery.cluster_info import Filter
    from ..core.log import Log
    from ..core.settings import Settings
    from ..serving.search.results import Result

WORDING = {
    "likely": "This person was likely seen{where}. Check the pictures before you rely on it.",
    "possible": "No match is sure{where}, and this person cannot be ruled out. These are the closest.",
    "none": "Nobody like this was seen{where}. A poor picture or other clothes can hide someone. The closest follow.",
}


@with_settings("port", "host")
def serve(settings: "Settings") -> None:
    """Keep the gallery up to date, and serve the page, the API and /metrics."""
    from ..core.log import open_log
    from ..serving.http import server

    with open_log(settings) as log, showing_progress() as progress:
        server.serve(log, settings, stop_on_signal(), progress)


@with_settings()
def search(
    settings: "Settings",
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Pictures of one person.")],
    box: Annotated[str, Option(help="The person in a whole frame: LEFT,TOP,RIGHT,BOTTOM, or whole.")] = "",
    camera: Annotated[str, Option(help="The camera that took it, if it is one of the site's.")] = "",
    on: Annotated[list[str] | None, Option(metavar="CAMERA", help="Only matches from it. May be repeated.")] = None,
    since: Since = None,
    until: Until = None,
    confirmed: Annotated[Clusters, Option(metavar="CLUSTER", help="It is this person. May be repeated.")] = None,
    rejected: Annotated[Clusters, Option(metavar="CLUSTER", help="It is someone else. May be repeated.")] = None,
    limit: Annotated[int, Option(min=1, help="How many matches to list.")] = 10,
    reason: Reason = "",
    json: Json = False,
) -> None:
    """List the clusters that look most like a picture, best first."""
    from ..core.log import open_log

    require_site(settings.data, settings.kafka)
    cluster_filter = parse_filter(settings, since, until, on)
    with open_log(settings) as log:
        result = find(
            log,
            settings,
            images,
            camera,
            limit,
            box=box,
            cluster_filter=cluster_filter,
            confirmed=confirmed or (),
            rejected=rejected or (),
            reason=reason,
        )
    if json:
        print_json([vars(each) | {"verdict": result.verdict} for each in result.matches])
    else:
        print_result(result, cluster_filter)


def find(
    log: "Log",
    settings: "Settings",
    images: Sequence[Path],
    camera: str,
    limit: int,
    *,
    box: str = "",
    cluster_filter: "Filter | None" = None,
    confirmed: Sequence[str] = (),
    rejected: Sequence[str] = (),
    reason: str = "",
) -> "Result":
    from ..core.errors import AmbiguousPicture
    from ..core.gallery.cluster_info import EVERYTHING
    from ..core.images import read_image
    from ..serving.search.node import Node
    from ..serving.search.person_cropper import PersonCropper
    from ..serving.search.queries import PictureQuery

    cropper, cluster_filter = PersonCropper(settings), cluster_filter or EVERYTHING
    try:
        pictures = [cropper.person_in(read_image(image), box, str(image)) for image in images]
    except AmbiguousPicture as error:
        boxes = [*(each.box for each in error.people), "whole"]
        raise PasserbyError(f"{error}\nAdd one of: {' '.join(f'--box {each}' for each in boxes)}") from None
    with showing_progress() as progress, Node(log, settings) as node:
        node.catch_up(progress)
        if camera and node.cameras and camera not in node.cameras:
            progress.say(
                f"The model does not know the camera {camera!r}, so it uses the nearest. See `passerby status`."
            )
        return node.search(
            PictureQuery(pictures, [camera] * len(pictures)),
            requester(reason),
            cluster_filter=cluster_filter,
            limit=limit,
            confirmed=confirmed,
            rejected=rejected,
            detail="by picture",
        )


def print_result(result: "Result", cluster_filter: "Filter | None" = None) -> None:
    matches, where = result.matches, cluster_filter.in_words() if cluster_filter else ""
    if not matches:
        return print(f"Nobody was seen{where}.")
    print(WORDING[result.verdict].format(where=where))
    if result.verdict == "possible" and matches[0].false_match_rate is None:
        print("The site is too small, or its model too new, to tell a likely match from a weak one.")
    rows = [
        (
            f"{each.score:.2f}",
            {True: "confirmed", False: "rejected", None: "likely" if each.likely else "weak"}[each.confirmed],
            "" if each.false_match_rate is None else f"{each.false_match_rate:.1%}",
            each.camera,
            each.start,
            each.end,
            each.cluster,
            each.identity or "",
        )
        for each in matches
    ]
    print_table(["Score", "Match", "False matches", "Camera", "Start", "End", "Cluster", "Identity"], rows)

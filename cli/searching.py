"""Commands for finding people: serve and search."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..core.errors import PasserbyError
from ..core.timestamps import local_iso
from .options import (
    Clusters,
    Json,
    OnCameras,
    Reason,
    Since,
    Until,
    parse_filter,
    requester,
    require_site,
    with_settings,
)
from .terminal import print_json, print_table, reload_on_signal, showing_progress, stop_on_signal

if TYPE_CHECKING:
    import numpy as np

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

    reload_on_signal()
    with open_log(settings) as log, showing_progress() as progress:
        server.serve(log, settings, stop_on_signal(), progress)


@with_settings()
def search(
    settings: "Settings",
    images: Annotated[list[Path] | None, Argument(metavar="[IMAGE]...", help="Pictures of one person.")] = None,
    cluster: Annotated[str | None, Option(metavar="ID", help="Search by this cluster, and not by a picture.")] = None,
    identity: Annotated[str | None, Option(metavar="ID", help="Search by this identity.")] = None,
    text: Annotated[str | None, Option(help="Search by what the person wears or carries. Needs describe.")] = None,
    person: Annotated[int | None, Option(min=1, metavar="N", help="The person in a whole frame, by number.")] = None,
    box: Annotated[str, Option(help="The person in a whole frame: LEFT,TOP,RIGHT,BOTTOM, or whole.")] = "",
    camera: Annotated[str, Option(help="The camera that took it, if it is one of the site's.")] = "",
    on: OnCameras = None,
    since: Since = None,
    until: Until = None,
    confirmed: Annotated[Clusters, Option(metavar="CLUSTER", help="It is this person. May be repeated.")] = None,
    rejected: Annotated[Clusters, Option(metavar="CLUSTER", help="It is someone else. May be repeated.")] = None,
    limit: Annotated[int, Option(min=1, help="How many matches to list.")] = 10,
    reason: Reason = "",
    json: Json = False,
) -> None:
    """List the clusters that look most like a picture, a cluster, an identity or a description, best first."""
    from ..core.log import open_log

    if sum(map(bool, (images, cluster, identity, text is not None))) != 1 or (text and confirmed):
        raise PasserbyError("Say whom to search for: pictures, --cluster, --identity, or else --text.")
    if person and (box or len(images or ()) != 1):
        raise PasserbyError("--person picks someone out of one picture. Give one, and leave out --box.")
    require_site(settings.data, settings.kafka)
    cluster_filter = parse_filter(settings, since, until, on)
    with open_log(settings) as log:
        result = (
            _find_by_text(log, settings, text, cluster_filter, limit, rejected or (), reason)
            if text is not None
            else find(
                log,
                settings,
                people_in(images or (), box, person, settings),
                camera,
                limit,
                cluster=cluster,
                identity=identity,
                cluster_filter=cluster_filter,
                confirmed=confirmed or (),
                rejected=rejected or (),
                reason=reason,
            )
        )
    if json:
        coverage = {"coverage": result.coverage} if result.coverage else {}
        print_json([vars(each) | {"verdict": result.verdict} | coverage for each in result.matches])
    else:
        print_result(result, settings, cluster_filter)


def people_in(images: Sequence[Path], box: str, number: int | None, settings: "Settings") -> list["np.ndarray"]:
    """A crop from each picture. Where one holds several people, a numbered copy is written to choose from."""
    from ..core.errors import AmbiguousPicture
    from ..core.images import encode_jpeg, read_image
    from ..serving.search.person_cropper import PersonCropper, numbered

    cropper, crops = PersonCropper(settings), []
    for image in images:
        picture = read_image(image)
        if number:
            if number > len(people := cropper.people_in(picture)):
                raise PasserbyError(f"{image} has no person {number}: {len(people)} were found. Leave out --person.")
            box = people[number - 1].box
        try:
            crops.append(cropper.person_in(picture, box, str(image)))
        except AmbiguousPicture as error:
            ways = [f"--person {place} (--box {each.box})" for place, each in enumerate(error.people, 1)]
            shown = Path(f"{image.stem}-people.jpg")
            try:
                if error.people:
                    shown.write_bytes(encode_jpeg(numbered(picture, error.people)))
                where = f"{shown} shows their numbers." if error.people else ""
            except OSError:
                where = "They are numbered from left to right."
            raise PasserbyError(f"{error} {where}\nAdd one of: {', '.join([*ways, '--box whole'])}") from None
    return crops


def find(
    log: "Log",
    settings: "Settings",
    pictures: Sequence["np.ndarray"],
    camera: str,
    limit: int,
    *,
    cluster: str | None = None,
    identity: str | None = None,
    cluster_filter: "Filter | None" = None,
    confirmed: Sequence[str] = (),
    rejected: Sequence[str] = (),
    reason: str = "",
) -> "Result":
    from ..core.gallery.cluster_info import EVERYTHING
    from ..serving.search.node import Node
    from ..serving.search.queries import PictureQuery

    with showing_progress() as progress, Node(log, settings) as node:
        node.catch_up(progress)
        if camera and node.cameras and camera not in node.cameras:
            progress.say(
                f"The model does not know the camera {camera!r}, so it uses the nearest. See `passerby status`."
            )
        return node.search(
            PictureQuery(pictures, [camera] * len(pictures)) if pictures else node.query_of(cluster, identity),
            requester(reason),
            cluster_filter=cluster_filter or EVERYTHING,
            limit=limit,
            confirmed=[cluster, *confirmed] if cluster else confirmed,
            rejected=rejected,
            detail=f"by {cluster or identity or 'picture'}",
        )


def _find_by_text(
    log: "Log",
    settings: "Settings",
    text: str,
    cluster_filter: "Filter",
    limit: int,
    rejected: Sequence[str],
    reason: str,
) -> "Result":
    from ..serving.search.descriptions import checked_text
    from ..serving.search.node import Node

    checked_text(text)  # before any long work
    with showing_progress() as progress, Node(log, settings) as node:
        node.require_descriptions()
        node.catch_up(progress)
        node.catch_up_descriptions(progress)
        return node.search_text(text, requester(reason), cluster_filter, limit, left_out=rejected)


def print_result(result: "Result", settings: "Settings", cluster_filter: "Filter | None" = None) -> None:
    matches, where = result.matches, cluster_filter.in_words(settings.timezone) if cluster_filter else ""
    if (coverage := result.coverage) and coverage.clusters:
        print(
            f"{coverage.described:,} of the {coverage.clusters:,} sightings{where} were compared with the description."
        )
    if not matches:
        return None if coverage and coverage.clusters else print(f"Nobody was seen{where}.")
    if coverage:
        print("Many people may fit it. Look at the pictures, and go on from the right one with --cluster.")
    elif result.verdict == "likely" and all(each.confirmed for each in matches if each.likely):
        print("No other sighting is a likely match. The closest follow those that are confirmed.")
    else:
        print(WORDING[result.verdict].format(where=f" within the filter ({where.strip()})" if where else ""))
    if not coverage and result.verdict == "possible" and matches[0].false_match_rate is None:
        print("The site is too small, or its model too new, to tell a likely match from a weak one.")
    rows = [
        (
            f"{each.score:.2f}",
            {True: "confirmed", False: "rejected", None: "likely" if each.likely else "weak"}[each.confirmed],
            "" if each.false_match_rate is None else f"{each.false_match_rate:.1%}",
            each.camera,
            local_iso(each.start, settings.timezone),
            local_iso(each.end, settings.timezone),
            each.cluster,
            each.identity or "",
        )
        for each in matches
    ]
    print_table(["Score", "Match", "False matches", "Camera", "Start", "End", "Cluster", "Identity"], rows)

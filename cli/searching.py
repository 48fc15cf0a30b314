"""Commands for finding people: serve, search, refine and answers."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from ..core.errors import PasserbyError
from ..core.timestamps import iso
from .options import Json, Reason, Since, Until, asker, moment, require_site, require_writable, with_settings
from .terminal import print_json, print_records, print_table, showing_progress, stop_on_signal

if TYPE_CHECKING:
    from ..core.gallery.clusters import Filter
    from ..core.log import Log
    from ..core.settings import Settings
    from ..serving.search.results import Result

Clusters = list[str] | None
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
    only = _window(settings, since, until, on)
    with open_log(settings) as log:
        result = find(
            log,
            settings,
            images,
            camera,
            limit,
            box=box,
            only=only,
            confirmed=confirmed or (),
            rejected=rejected or (),
            reason=reason,
        )
    if json:
        print_json([vars(each) | {"verdict": result.verdict} for each in result.matches])
    else:
        print_result(result, only)


def find(
    log: "Log",
    settings: "Settings",
    images: Sequence[Path],
    camera: str,
    limit: int,
    *,
    box: str = "",
    only: "Filter | None" = None,
    confirmed: Sequence[str] = (),
    rejected: Sequence[str] = (),
    reason: str = "",
) -> "Result":
    from ..core.gallery.clusters import EVERYTHING
    from ..core.images import read_image
    from ..serving.search.node import Node
    from ..serving.search.person_cropper import ChooseAPerson, Framer

    framer, only = Framer(settings), only or EVERYTHING
    try:
        pictures = [framer.person_in(read_image(image), box, str(image)) for image in images]
    except ChooseAPerson as error:
        boxes = [*(each.box for each in error.people), "whole"]
        raise PasserbyError(f"{error}\nAdd one of: {' '.join(f'--box {each}' for each in boxes)}") from None
    with showing_progress() as progress, Node(log, settings) as node:
        node.catch_up(progress)
        if camera and node.cameras and camera not in node.cameras:
            progress.say(
                f"The model does not know the camera {camera!r}, so it uses the nearest. See `passerby status`."
            )
        cameras = [camera] * len(pictures)
        return node.search(
            pictures,
            asker(reason),
            cameras,
            only=only,
            limit=limit,
            confirmed=confirmed,
            rejected=rejected,
            detail="by picture",
        )


def print_result(result: "Result", only: "Filter | None" = None) -> None:
    matches, where = result.matches, only.in_words() if only else ""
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


@with_settings()
def refine(
    settings: "Settings",
    since: Since = None,
    until: Until = None,
    answers: Annotated[Path | None, Option(metavar="FILE", help="A CSV of first,second,answer to keep to.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write each cluster's identity as CSV.")] = None,
    repeat: Annotated[bool, Option("--repeat", help="Run every refine_minutes, until stopped.")] = False,
    json: Json = False,
) -> None:
    """Group clusters into identities, and publish them with the camera graph."""
    from ..core.log import open_log
    from ..core.manifests import write_table
    from ..core.privacy.audit import note
    from ..trainer.refine import job as refining

    require_site(settings.data, settings.kafka)
    if repeat:
        if since or until or answers or out or json or not settings.refine_minutes:
            raise PasserbyError("--repeat takes none of a single run's options, and needs refine_minutes above 0.")
        with open_log(settings) as log, showing_progress() as progress:
            return refining.refine_regularly(log, settings, stop_on_signal(), progress)
    if out:
        require_writable(out, answers)
    window = _window(settings, since, until)
    with open_log(settings) as log, showing_progress() as progress:
        outcome = refining.refine(log, settings, window, answers, stop_on_signal(), progress)
        for line in (report := outcome.report).contradictions:
            progress.say(line)
        if out:
            note(log, asker(""), "export", (), report.model, f"the identities of {len(outcome.clusters)} clusters")
    if out:
        with out.open("w", newline="", encoding="utf-8") as file:
            rows = (
                (
                    each.id,
                    outcome.identities[each.id],
                    each.camera,
                    each.imported_as or each.track,
                    iso(each.start),
                    iso(each.end),
                )
                for each in outcome.clusters
            )
            write_table(file, [("cluster", "identity", "camera", "track", "start", "end"), *rows])
    if json:
        return print_json(vars(report) | {"changed": outcome.is_new})
    scores = ", ".join(f"{name} {score:.4f}" for name, score in report.held_back_scores.items()) or "not compared"
    print(f"{report.clusters:,} clusters are {report.identities:,} identities, by model {report.model}.")
    print(f"Features: {report.features} (on held-back constraints: {scores}).")
    print(f"Embedded {report.embedded:,} clusters." if outcome.is_new else "Nothing has changed since the last run.")


@with_settings()
def answers(
    settings: "Settings",
    action: Annotated[Literal["list", "withdraw"], Argument()] = "list",
    clusters: Annotated[
        Clusters, Argument(metavar="[CLUSTER]...", help="One to list for, or the two answered.")
    ] = None,
    reason: Reason = "",
    json: Json = False,
) -> None:
    """List people's answers on whether two clusters show one person, or withdraw one."""
    from ..core.gallery.clusters import Gallery
    from ..core.linking.answers import Answers
    from ..core.log import open_log
    from ..core.privacy.audit import note

    require_site(settings.data, settings.kafka)
    clusters = clusters or []
    if len(clusters) not in ((2,) if action == "withdraw" else (0, 1)):
        raise PasserbyError("`withdraw` takes two clusters, and `list` one or none. See `passerby answers list`.")
    with open_log(settings) as log, closing(Gallery(settings.data)) as gallery:
        store = Answers(log).follow()
        if action == "withdraw":
            store.withdraw(clusters[0], clusters[1], asker(reason))
            return print_json({"withdrawn": clusters}) if json else print("Withdrawn.")
        while gallery.follow(log):
            pass
        gallery.hide(log.expiry())
        listed = store.listed(gallery, clusters[0] if clusters else None)
        note(
            log, asker(reason), "browse", (name for each in listed for name in (each.first, each.second)), "", "answers"
        )
    print_records([vars(each) for each in listed], json)


def _window(settings: "Settings", since: str | None, until: str | None, cameras: list[str] | None = None) -> "Filter":
    from ..core.gallery.clusters import EVERYTHING, Filter

    start, end = moment(since, "--since", settings), moment(until, "--until", settings)
    window = Filter(tuple(cameras or ()), start or EVERYTHING.since, EVERYTHING.until if end is None else end)
    if window.since > window.until:
        raise PasserbyError("--until is before --since. Swap them.")
    return window

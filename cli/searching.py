"""Commands for finding people, and for who may: serve, search, tokens and audit."""

import getpass
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from ..core.errors import PasserbyError
from ..core.times import iso
from .options import Json, require_site, with_settings
from .terminal import print_json, print_table, showing_progress, stop_on_signal

if TYPE_CHECKING:
    from ..core.log import Log
    from ..core.settings import Settings
    from ..serving.space import Match


@with_settings("port", "host")
def serve(settings: "Settings") -> None:
    """Keep the gallery up to date, and serve the page, the API and /metrics."""
    from ..core.log import open_log
    from ..serving import server

    with open_log(settings) as log, showing_progress() as progress:
        server.serve(log, settings, stop_on_signal(), progress)


@with_settings()
def search(
    settings: "Settings",
    image: Annotated[Path, Argument(help="A picture cropped to one person.")],
    camera: Annotated[str, Option(help="The camera that took it, if it is one of the site's.")] = "",
    limit: Annotated[int, Option(min=1, help="How many matches to list.")] = 10,
    json: Json = False,
) -> None:
    """List the clusters that look most like a picture, best first."""
    from ..core.log import open_log

    require_site(settings.data, settings.kafka)
    with open_log(settings) as log:
        matches = find(log, settings, image, camera, limit)
    if json:
        print_json(matches)
    else:
        print_matches(matches)


def find(log: "Log", settings: "Settings", image: Path, camera: str, limit: int) -> list["Match"]:
    from ..core.images import read_image
    from ..serving.node import Node

    picture = read_image(image)
    with showing_progress() as progress, Node(log, settings) as node:
        node.catch_up(progress)
        if camera and node.cameras and camera not in node.cameras:
            progress.say(
                f"The model does not know the camera {camera!r}, so it allows for none. See `passerby status`."
            )
        return node.search(picture, f"{getpass.getuser()} (command line)", camera, limit)[1]


def print_matches(matches: Sequence["Match"]) -> None:
    if not matches:
        return print("Nobody has been seen yet.")
    rows = [(f"{each.score:.2f}", each.camera, each.start, each.end, each.cluster) for each in matches]
    print_table(["Score", "Camera", "Start", "End", "Cluster"], rows)


@with_settings()
def tokens(
    settings: "Settings",
    action: Annotated[Literal["list", "create", "revoke"], Argument()] = "list",
    name: Annotated[str | None, Argument(help="Who the token is for; the search log shows this.")] = None,
    json: Json = False,
) -> None:
    """List, create or revoke tokens for the page and the API."""
    from ..core.log import open_log
    from ..serving.access import Tokens

    if (action == "list") != (name is None):
        raise PasserbyError(
            "`create` and `revoke` take a name, and `list` takes none. Try `passerby tokens create NAME`."
        )
    if action != "create":
        require_site(settings.data, settings.kafka)
    with open_log(settings) as log:
        store = Tokens(log)
        if name and action == "create":
            secret = store.create(name)
            return print_json({"name": name, "token": secret}) if json else print(secret)
        if name:
            store.revoke(name)
        _print_records([{"name": each.name, "created": iso(each.created)} for each in store.all().values()], json)


@with_settings()
def audit(settings: "Settings", json: Json = False) -> None:
    """List every search: who, when, and how many clusters they were shown."""
    from ..core.log import Topic, open_log
    from ..core.records import Search

    require_site(settings.data, settings.kafka)
    with open_log(settings) as log:
        searches = log.table(Topic.SEARCHES, Search).values()
    records = [
        {
            "time": iso(each.time),
            "who": each.who,
            "model": each.model,
            "clusters": each.clusters if json else len(each.clusters),
        }
        for each in searches
    ]
    _print_records(records, json)


def _print_records(records: list[dict], json: bool) -> None:
    if json:
        print_json(records)
    elif records:
        print_table([name.capitalize() for name in records[0]], [list(record.values()) for record in records])
    else:
        print("There are none.")

"""Commands for who may look, who did, and who must be forgotten: tokens, audit and erase."""

import sys
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, confirm

from ..core.errors import PasserbyError
from ..core.times import iso
from .options import Json, Reason, Since, Until, asker, moment, require_site, with_settings
from .terminal import print_json, print_records

if TYPE_CHECKING:
    from ..core.settings import Settings


@with_settings()
def erase(
    settings: "Settings",
    cluster: Annotated[list[str] | None, Option(metavar="ID", help="A cluster. May be repeated.")] = None,
    identity: Annotated[str | None, Option(metavar="ID", help="All of an identity's clusters.")] = None,
    camera: Annotated[str | None, Option(metavar="NAME", help="What a camera has seen so far.")] = None,
    since: Since = None,
    until: Until = None,
    reason: Reason = "",
    yes: Annotated[bool, Option("--yes", help="Do not ask before erasing a camera or a time range.")] = False,
    json: Json = False,
) -> None:
    """Erase a cluster, an identity, a camera or a time range from everything, for good."""
    from ..core import erasing
    from ..core.gallery import Gallery
    from ..core.identities import Identities
    from ..core.log import open_log

    require_site(settings.data, settings.kafka)
    target = erasing.Target(
        cluster or (), identity, camera, moment(since, "--since", settings), moment(until, "--until", settings)
    )
    with (
        open_log(settings) as log,
        closing(Gallery(settings.data)) as gallery,
        closing(Identities(settings.data)) as identities,
    ):
        if target.is_span and not yes:
            warning = f"This erases {len(erasing.covered(target, log, gallery, identities)):,} clusters for good."
            if not sys.stdin.isatty():
                raise PasserbyError(f"{warning} Add --yes to go ahead.")
            confirm(f"{warning} Go ahead?", abort=True, err=True)
        erased = erasing.erase(target, asker(reason), log, gallery, identities)
    print_json({"erased": len(erased)}) if json else print(f"Erased {len(erased):,} clusters.")


@with_settings()
def tokens(
    settings: "Settings",
    action: Annotated[Literal["list", "create", "revoke"], Argument()] = "list",
    name: Annotated[str | None, Argument(help="Who the token is for; the search log shows this.")] = None,
    role: Annotated[Literal["viewer", "operator", "admin"], Option(help="What a new token may do.")] = "operator",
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
            secret = store.create(name, role)
            return print_json({"name": name, "role": role, "token": secret}) if json else print(secret)
        if name:
            store.revoke(name)
        print_records(
            [{"name": each.name, "role": each.role, "created": iso(each.created)} for each in store.all().values()],
            json,
        )


@with_settings()
def audit(settings: "Settings", json: Json = False) -> None:
    """List every search, export, answer and erasure: who, when, why, and which clusters."""
    from ..core.log import Topic, open_log
    from ..core.records import Search

    require_site(settings.data, settings.kafka)
    with open_log(settings) as log:
        searches = log.table(Topic.SEARCHES, Search).values()
    records = [
        {
            "time": iso(each.time),
            "who": each.who,
            "action": each.action,
            "detail": each.detail,
            "reason": each.reason,
            "model": each.model,
            "clusters": each.clusters if json else len(each.clusters),
        }
        for each in searches
    ]
    print_records(records, json)

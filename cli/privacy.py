"""Commands for who may look, who did, and who must be forgotten: tokens, audit, erase and retention."""

from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, echo

from ..core.errors import PasserbyError
from ..core.timestamps import iso
from .options import Json, Reason, Since, Until, parse_moment, requester, require_site, with_settings
from .terminal import confirm_or_exit, print_json, print_records, print_table

if TYPE_CHECKING:
    from ..core.settings import Settings

MAX_LISTED = 50


@with_settings()
def erase(
    settings: "Settings",
    cluster: Annotated[list[str] | None, Option(metavar="ID", help="A cluster. May be repeated.")] = None,
    identity: Annotated[str | None, Option(metavar="ID", help="All of an identity's clusters.")] = None,
    camera: Annotated[str | None, Option(metavar="NAME", help="What a camera has seen so far.")] = None,
    since: Since = None,
    until: Until = None,
    reason: Reason = "",
    yes: Annotated[
        bool, Option("--yes", help="Do not ask before erasing an identity, a camera or a time range.")
    ] = False,
    json: Json = False,
) -> None:
    """Erase a cluster, an identity, a camera or a time range from everything, for good."""
    from ..core.gallery.clusters import Gallery
    from ..core.gallery.identities import Identities
    from ..core.log import open_log
    from ..core.privacy import erasure
    from ..core.records import evenly_spaced
    from ..core.storage.disk import using_reserve_if_full

    require_site(settings.data, settings.kafka)
    target = erasure.ErasureTarget(
        cluster or (),
        identity,
        camera,
        parse_moment(since, "--since", settings),
        parse_moment(until, "--until", settings),
    )
    with (
        using_reserve_if_full(settings.data),
        open_log(settings) as log,
        Gallery(settings.data) as gallery,
        Identities(settings.data) as identities,
    ):
        shown = None
        if (target.is_span or identity) and not yes:
            shown = erasure.covered(target, log, gallery, identities)
            rows = [(each.id, each.camera, iso(each.start), iso(each.end)) for each in evenly_spaced(shown, MAX_LISTED)]
            print_table(["Cluster", "Camera", "Start", "End"], rows, stderr=True)
            guess = " An identity is a guess: check its timeline on the page, or name its clusters." if identity else ""
            some = f", of which {len(rows)} are listed" if len(rows) < len(shown) else ""
            confirm_or_exit(f"This erases {len(shown):,} clusters for good{some}.{guess}")
        erased = erasure.erase(target, requester(reason), log, gallery, identities, shown)
    print_json({"erased": len(erased)}) if json else print(f"Erased {len(erased):,} clusters.")


@with_settings()
def retention(
    settings: "Settings",
    days: Annotated[float | None, Argument(help="Keep pictures this long from now on.")] = None,
    expire: Annotated[
        bool, Option("--expire", help="Agree that this machine's clock is right, and delete what is past it.")
    ] = False,
    reason: Reason = "",
    yes: Annotated[bool, Option("--yes", help="Do not ask before deleting.")] = False,
    json: Json = False,
) -> None:
    """Show or change how long the site keeps pictures."""
    from ..core.log import open_log
    from ..core.privacy.retention import apply_retention, plan_retention
    from ..core.settings import MAX_RETENTION_DAYS
    from ..core.storage.disk import using_reserve_if_full

    if days is not None and not 0 < days <= MAX_RETENTION_DAYS:
        raise PasserbyError(f"{days:g} is no retention. Give days above 0, up to {MAX_RETENTION_DAYS:,}.")
    require_site(settings.data, settings.kafka)
    changes = days is not None or expire
    with (
        using_reserve_if_full(settings.data) if changes else nullcontext(),
        open_log(settings.model_copy(update={"retention_days": None})) as log,
    ):
        plan = plan_retention(log, days, expire)
        days, held, past, expiry = plan.days, plan.clusters, plan.clusters_past, plan.expiry
        if changes:
            if plan.needs_consent and not yes:
                confirm_or_exit(
                    f"At {iso(expiry.now)}, keeping {days:g} days deletes {past:,} of {held:,} clusters for good."
                )
            apply_retention(log, plan, requester(reason))
            if (settings.retention_days or 0) > days:
                echo(f"Lower retention_days too, or the next stage keeps {settings.retention_days:g} days.", err=True)
        in_doubt = log.expiry().leapt_at is not None
    if json:
        return print_json(
            {"days": min(days, MAX_RETENTION_DAYS), "clusters": held, "past": past, "clock_in_doubt": in_doubt}
        )
    print(
        f"Pictures are kept for {days:g} days. Of {held:,} clusters, {past:,} {'were' if changes else 'are'} past that."
    )
    if in_doubt:
        print(f"The clock has leapt to {iso(expiry.now)}. Correct it, or agree with `passerby retention --expire`.")


@with_settings()
def tokens(
    settings: "Settings",
    action: Annotated[Literal["list", "create", "revoke"], Argument()] = "list",
    name: Annotated[str | None, Argument(help="Who the token is for; the audit log shows this.")] = None,
    role: Annotated[Literal["viewer", "operator", "admin"], Option(help="What a new token may do.")] = "operator",
    json: Json = False,
) -> None:
    """List, create or revoke tokens for the page and the API."""
    from ..core.log import open_log
    from ..serving.http.tokens import Tokens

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
    """List every search, download, export, answer and erasure: who, when, why, and which clusters."""
    from ..core.log import Topic, open_log
    from ..core.records import AuditEntry

    require_site(settings.data, settings.kafka)
    with open_log(settings) as log:
        searches = log.table(Topic.AUDIT, AuditEntry).values()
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

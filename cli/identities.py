"""Commands about who is who: refine and answers."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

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
    require_writable,
    with_settings,
)
from .terminal import print_json, print_records, showing_progress, stop_on_signal

if TYPE_CHECKING:
    from ..core.settings import Settings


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
    from ..core.privacy.audit import record_audit
    from ..trainer.refine import job

    require_site(settings.data, settings.kafka)
    if repeat:
        if since or until or answers or out or json or not settings.refine_minutes:
            raise PasserbyError("--repeat takes none of a single run's options, and needs refine_minutes above 0.")
        with open_log(settings) as log, showing_progress() as progress:
            return job.refine_regularly(log, settings, stop_on_signal(), progress)
    if out:
        require_writable(out, answers)
    window = parse_filter(settings, since, until)
    with open_log(settings) as log, showing_progress() as progress:
        outcome = job.refine(log, settings, window, answers, stop_on_signal(), progress)
        report = outcome.report
        for line in report.contradictions:
            progress.say(line)
        if out:
            record_audit(
                log, requester(""), "export", (), report.model, f"the identities of {len(outcome.clusters)} clusters"
            )
    if out:
        outcome.write_csv(out)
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
    from ..core.privacy.audit import record_audit
    from ..core.privacy.erasure import bring_up_to_date

    require_site(settings.data, settings.kafka)
    clusters = clusters or []
    if len(clusters) not in ((2,) if action == "withdraw" else (0, 1)):
        raise PasserbyError("`withdraw` takes two clusters, and `list` one or none. See `passerby answers list`.")
    with open_log(settings) as log, Gallery(settings.data) as gallery:
        store = Answers(log).follow()
        if action == "withdraw":
            from ..serving.cases.casework import withdraw_answer
            from ..serving.cases.store import CaseStore

            withdraw_answer(store, CaseStore(log), clusters[0], clusters[1], requester(reason))
            return print_json({"withdrawn": clusters}) if json else print("Withdrawn.")
        bring_up_to_date(log, gallery)
        listed = store.listed(gallery, clusters[0] if clusters else None)
        record_audit(
            log,
            requester(reason),
            "browse",
            (name for each in listed for name in (each.first, each.second)),
            "",
            "answers",
        )
    print_records([vars(each) for each in listed], json)

"""The command for a site's cameras."""

from contextlib import nullcontext
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from ..core.errors import PasserbyError
from .options import Json, Reason, has_site, requester, require_site, require_writable, with_settings
from .terminal import confirm_or_exit, counted, print_json, print_records, showing_progress

if TYPE_CHECKING:
    from ..core.log import Log
    from ..core.settings import Settings

USAGE = {
    "list": ((0,), "list"),
    "rename": ((2,), "rename OLD NEW"),
    "retire": ((1,), "retire NAME"),
    "restore": ((1,), "restore NAME"),
    "snapshot": ((1, 2), "snapshot NAME [SOURCE] --out FILE"),
}


@with_settings("detector")
def cameras(
    settings: "Settings",
    action: Annotated[Literal["list", "rename", "retire", "restore", "snapshot"], Argument()] = "list",
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help="The camera; then its new name, or a snapshot's source.")
    ] = None,
    out: Annotated[Path, Option(metavar="FILE", help="Where a snapshot goes.")] = Path("snapshot.jpg"),
    reason: Reason = "",
    yes: Annotated[bool, Option("--yes", help="Do not ask before a renaming joins two cameras.")] = False,
    json: Json = False,
) -> None:
    """List, rename, retire or restore cameras, or save a snapshot with ignore regions and detections drawn on it."""
    from ..core.log import open_log

    names, (counts, usage) = names or [], USAGE[action]
    if len(names) not in counts:
        raise PasserbyError(f"`{action}` takes other arguments. Write `passerby cameras {usage}`.")
    if action != "snapshot" and not settings.cameras:
        require_site(settings.data, settings.kafka)
    is_looking = action in ("list", "snapshot")
    with nullcontext() if is_looking and not has_site(settings.data, settings.kafka) else open_log(settings) as log:
        if action == "snapshot":
            return _snapshot(names, out, log, settings, reason, json)
        if log and not is_looking:
            said = _change(action, names, log, settings, reason, yes)
            if not json:
                return print(said)
        _list(log, settings, json)


def _list(log: "Log | None", settings: "Settings", json: bool) -> None:
    from ..core.log import Topic
    from ..core.log.camera_names import CameraNames
    from ..core.records import CameraHealth
    from ..core.site.cameras import known_cameras, state_of
    from ..core.timestamps import iso, local_iso

    names = CameraNames.read(log) if log else CameraNames()
    reports = log.table(Topic.CAMERAS, CameraHealth) if log else {}
    known = known_cameras(log, settings) if log else {each.name: 0 for each in settings.cameras}
    records = []
    for name, count in known.items():
        report, former = reports.get(name), names.all_of(name)[1:]
        state, problem = state_of(name, report, names)
        records.append(
            {
                "camera": name,
                "state": "unseen" if state == "recorded" and not count else state,
                "clusters": count,
                "last_frame": local_iso(iso(report.last_frame), UTC if json else settings.timezone)
                if report and report.last_frame
                else None,
                "former_names": former if json else ", ".join(former),
                "problem": problem,
            }
        )
    print_records(records, json)


def _change(action: str, names: list[str], log: "Log", settings: "Settings", reason: str, yes: bool) -> str:
    from ..core.privacy.audit import record_audit
    from ..core.site.cameras import known_cameras, rename_camera, restore_camera, retire_camera

    known, name = known_cameras(log, settings), names[0]
    if action == "retire":
        retire_camera(log, name, known)
        said = f"Retired {name!r}. It is no longer read, and its clusters stay until they expire."
    elif action == "restore":
        restore_camera(log, name)
        said = f"Restored {name!r}."
    else:
        if name in known and names[1] in known and name != names[1] and not yes:
            confirm_or_exit(f"There is a camera called {names[1]!r}, and this joins the two for good.")
        with showing_progress() as progress:
            count = rename_camera(log, name, names[1], known, progress)
        said = f"Renamed {name!r} to {names[1]!r}, with {counted(count, 'cluster')}."
        if any(name in walk.between for walk in settings.walks):
            said += " Change its name in the setting walks too."
    record_audit(log, requester(reason), "camera", (), detail=f"{action} {' to '.join(names)}")
    return said


def _snapshot(names: list[str], out: Path, log: "Log | None", settings: "Settings", reason: str, json: bool) -> None:
    from ..core.images import encode_jpeg
    from ..core.log.camera_names import CameraNames
    from ..core.privacy.audit import record_audit
    from ..ingest.context import CameraSettings
    from ..ingest.snapshot import take_snapshot
    from ..ingest.sources.arguments import configured_source, site_sources

    require_writable(out, Path(names[-1]))
    name, camera_names = names[0], CameraNames.read(log) if log else CameraNames()
    if len(names) == 2:
        sources = site_sources([f"{name}={names[1]}"], settings)
    else:
        sources = [configured_source(each) for each in camera_names.configured(name, settings) if each.url]
    taken = take_snapshot(name, sources, CameraSettings(settings, camera_names))
    if log:
        record_audit(log, requester(reason), "camera", (), detail=f"snapshot {name}")
    out.write_bytes(encode_jpeg(taken.picture))
    if json:
        return print_json({"out": str(out), "people": taken.people, "ignored": taken.ignored_people})
    print(
        f"Wrote {out}, from {taken.source}. People found: {taken.people}. In ignored regions: {taken.ignored_people}."
    )

"""Commands for whoever looks after a site: doctor, backup and restore."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit

from .options import Json, Sources, require_site, with_settings
from .terminal import print_json, print_table

if TYPE_CHECKING:
    from ..core.settings import Settings


@with_settings("detector", "backbone")
def doctor(settings: "Settings", sources: Sources = None, json: Json = False) -> None:
    """Check the cameras, the broker, the weights, the disk and the device, and name the fix for each fault."""
    from .doctor_checks import run_checks

    findings = run_checks(sources, settings)
    if json:
        print_json(findings)
    else:
        print_table(["Part", "", "Found"], [(each.part, "ok" if each.ok else "FAULT", each.found) for each in findings])
    if not all(each.ok for each in findings):
        raise Exit(1)


@with_settings()
def backup(settings: "Settings", folder: Annotated[Path, Argument(help="A new folder.")], json: Json = False) -> None:
    """Copy the whole site into a folder, while it runs."""
    from ..core.site.backups import back_up

    require_site(settings.data, settings.kafka)
    count = back_up(settings, folder)
    print_json({"clusters": count}) if json else print(f"Backed up {count:,} clusters to {folder}.")


@with_settings()
def restore(settings: "Settings", folder: Annotated[Path, Argument(help="A backup.")], json: Json = False) -> None:
    """Fill an empty site from a backup."""
    from ..core.site import backups

    count = backups.restore(folder, settings)
    print_json({"clusters": count}) if json else print(f"Restored {count:,} clusters.")

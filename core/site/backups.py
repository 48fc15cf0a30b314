"""A whole site into a folder, and back. A backup is itself a data folder with an embedded log."""

import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ..errors import PasserbyError
from ..gallery.clusters import FILE_NAME as GALLERY_FILE
from ..log import RESTORING, Log, Message, Topic, connect, open_log
from ..log.embedded import EmbeddedLog
from ..models.registry import Models
from ..settings import MOST_RETENTION_DAYS, Settings
from ..storage.clock import DAY
from ..storage.database import connect_to_read, private_folder
from .stores import POOL_FILE

FINISHED = "backup-is-whole"
STORES = (POOL_FILE, GALLERY_FILE)
# What refers to other records is copied before them, so that none is missing. Erasures go first, for whatever runs
# meanwhile, and last, to cover all.
FIRST = (Topic.ERASURES, Topic.SOURCES, Topic.REFINEMENTS, Topic.IDENTITIES, Topic.CONSTRAINTS)
ORDER = (*FIRST, *(topic for topic in Topic if topic not in (*FIRST, Topic.MODELS, Topic.SITE)), Topic.ERASURES)


def back_up(settings: Settings, folder: Path) -> int:
    """Returns the number of clusters."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise PasserbyError(f"{folder} is not an empty folder. Name a new one.")
    with open_log(settings) as old, EmbeddedLog(private_folder(folder)) as new:
        count = _copy_site(old, settings, new, _embedded(settings, folder), lambda path: sqlite3.connect(path, 60))
    (folder / FINISHED).touch()
    return count


def restore(folder: Path, settings: Settings) -> int:
    """The site is marked until it is whole, so that nothing else opens it. If this is cut short, run it again."""
    if not (folder / FINISHED).exists():
        raise PasserbyError(f"{folder} is not a finished backup. Name a folder that `passerby backup` made.")
    with EmbeddedLog(folder, read_only=True) as old, connect(settings) as new:
        begun = new.table(Topic.SITE, str).get(RESTORING)
        held = any(new.read(topic, {}, 1)[0] for topic in (Topic.CLUSTERS, Topic.MODELS, Topic.TOKENS))
        if begun != str(folder.resolve()) and (
            begun or held or any((settings.data / name).exists() for name in STORES)
        ):
            what = f"is partly restored from {begun}. Finish that, or restore" if begun else "is not empty. Restore"
            raise PasserbyError(f"That site {what} to a new --data, and on Kafka a new topic_prefix.")
        new.put(Topic.SITE, RESTORING, str(folder.resolve()))
        count = _copy_site(old, _embedded(settings, folder), new, settings, connect_to_read)
        new.put(Topic.SITE, RESTORING, None)
    return count


def _embedded(settings: Settings, folder: Path) -> Settings:
    return settings.model_copy(update={"data": folder, "kafka": None, "model_store": None, "retention_days": None})


def _copy_site(
    old: Log, source: Settings, new: Log, target: Settings, opener: Callable[[Path], sqlite3.Connection]
) -> int:
    # These hold positions in the old log, so their stages read the new one from its start and miss nothing.
    for name in [name for name in STORES if (source.data / name).exists()]:
        _copy_database(source.data / name, private_folder(target.data) / name, opener)
    new.set_retention(min(max(old.retention_seconds(), (target.retention_days or 0) * DAY), MOST_RETENTION_DAYS * DAY))
    Models(old, source).copy_to(Models(new, target))
    for topic in ORDER:
        _copy_topic(topic, old, new)
    return sum(new.count_by_camera(Topic.CLUSTERS).values())


def _copy_topic(topic: Topic, old: Log, new: Log) -> None:
    """Ages are kept, so that a restore does not put off expiry."""
    entries, position = old.read(topic, {})
    while entries:
        messages: list[Message] = [replace(entry.message, published=entry.published) for entry in entries]
        new.publish(topic, messages)
        entries, position = old.read(topic, position)


def _copy_database(source: Path, target: Path, opener: Callable[[Path], sqlite3.Connection]) -> None:
    try:
        target.touch(mode=0o600)
        with closing(opener(source)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)
    except sqlite3.Error as error:
        free = shutil.disk_usage(target.parent).free / 1e9
        raise PasserbyError(f"Cannot copy {source}: {error}. {target.parent} has {free:.1f} GB free.") from None

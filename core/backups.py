"""A whole site into a folder, and back. A backup is itself a data folder with an embedded log."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from .database import private_folder
from .errors import PasserbyError
from .gallery import FILE_NAME as GALLERY_FILE
from .log import Log, Message, Topic, open_log
from .models import Models
from .scrubbing import POOL_FILE
from .settings import Settings

FINISHED = "backup-is-whole"
# What refers to other records is copied before them, so that none is missing; erasures go last, to cover all.
FIRST = (Topic.SOURCES, Topic.REFINEMENTS, Topic.IDENTITIES, Topic.CONSTRAINTS)
ORDER = (*FIRST, *(topic for topic in Topic if topic not in (*FIRST, Topic.MODELS, Topic.ERASURES)), Topic.ERASURES)


def back_up(settings: Settings, folder: Path) -> int:
    """Returns the number of clusters."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise PasserbyError(f"{folder} is not an empty folder. Name a new one.")
    count = _copy_site(settings, _embedded(settings, private_folder(folder)))
    (folder / FINISHED).touch()
    return count


def restore(folder: Path, settings: Settings) -> int:
    if not (folder / FINISHED).exists():
        raise PasserbyError(f"{folder} is not a finished backup. Name a folder that `passerby backup` made.")
    with open_log(settings) as log:
        held = any(log.read(topic, {}, 1)[0] for topic in (Topic.CLUSTERS, Topic.MODELS, Topic.TOKENS))
        if held or any((settings.data / name).exists() for name in (POOL_FILE, GALLERY_FILE)):
            raise PasserbyError("That site is not empty. Restore to a new --data, and on Kafka a new topic_prefix.")
    return _copy_site(_embedded(settings, folder), settings)


def _embedded(settings: Settings, folder: Path) -> Settings:
    return settings.model_copy(update={"data": folder, "kafka": None, "model_store": None, "retention_days": None})


def _copy_site(source: Settings, target: Settings) -> int:
    with open_log(source) as old, open_log(target) as new:
        # These hold positions in the old log, so their stages read the new one from its start and miss nothing.
        for name in [name for name in (POOL_FILE, GALLERY_FILE) if (source.data / name).exists()]:
            _copy_database(source.data / name, private_folder(target.data) / name)
        if not target.retention_days:
            new.set_retention(min(old.retention_seconds(), 36500 * 86400))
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


def _copy_database(source: Path, target: Path) -> None:
    try:
        target.touch(mode=0o600)
        with closing(sqlite3.connect(source, 60)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)
    except sqlite3.Error as error:
        free = shutil.disk_usage(target.parent).free / 1e9
        raise PasserbyError(f"Cannot copy {source}: {error}. {target.parent} has {free:.1f} GB free.") from None

"""A whole site into a folder, and back. A backup is itself a data folder with an embedded log."""

from dataclasses import replace
from pathlib import Path

from ..errors import PasserbyError
from ..log import RESTORING, Log, Topic, connect, open_log
from ..log.embedded import EmbeddedLog
from ..models.registry import ModelRegistry
from ..settings import MAX_RETENTION_DAYS, Settings
from ..storage.clock import DAY
from ..storage.files import private_folder
from .stores import STORES

FINISHED = "backup-is-whole"
# What refers to other records is copied before them, so that none is missing. Erasures go first, for whatever runs
# meanwhile, and last, to cover all.
FIRST = (Topic.ERASURES, Topic.SOURCES, Topic.REFINEMENTS, Topic.IDENTITIES, Topic.CONSTRAINTS)
ORDER = (*FIRST, *(topic for topic in Topic if topic not in (*FIRST, Topic.MODELS, Topic.SITE)), Topic.ERASURES)


def back_up(settings: Settings, folder: Path) -> int:
    """Returns the number of clusters."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise PasserbyError(f"{folder} is not an empty folder. Name a new one.")
    with open_log(settings) as old, EmbeddedLog(private_folder(folder)) as new:
        count = _copy_site(old, settings, new, _embedded(settings, folder), read_only=False)
    (folder / FINISHED).touch()
    return count


def restore(folder: Path, settings: Settings) -> int:
    """The site is marked until it is whole, so that nothing else opens it. If this is cut short, run it again."""
    if not (folder / FINISHED).exists():
        raise PasserbyError(f"{folder} is not a finished backup. Name a folder that `passerby backup` made.")
    with EmbeddedLog(folder, read_only=True) as old, connect(settings) as new:
        begun = new.table(Topic.SITE, str).get(RESTORING)
        is_in_use = not all(map(new.is_empty, (Topic.CLUSTERS, Topic.MODELS, Topic.TOKENS)))
        is_in_use |= any(store.would_be_copied(settings.data) for store in STORES)
        is_resumed = begun == str(folder.resolve())
        if (begun or is_in_use) and not is_resumed:
            what = f"is partly restored from {begun}. Finish that, or restore" if begun else "is not empty. Restore"
            raise PasserbyError(f"That site {what} to a new --data, and on Kafka a new topic_prefix.")
        new.put(Topic.SITE, RESTORING, str(folder.resolve()))
        count = _copy_site(old, _embedded(settings, folder), new, settings, read_only=True)
        new.put(Topic.SITE, RESTORING, None)
    return count


def _embedded(settings: Settings, folder: Path) -> Settings:
    return settings.model_copy(update={"data": folder, "kafka": None, "model_store": None, "retention_days": None})


def _copy_site(old: Log, source: Settings, new: Log, target: Settings, read_only: bool) -> int:
    # The stores hold positions in the old log, so their stages read the new one from its start and miss nothing.
    for store in STORES:
        store.copy(source.data, target.data, read_only)
    retention = max(old.retention_seconds(), (target.retention_days or 0) * DAY)
    new.set_retention(min(retention, MAX_RETENTION_DAYS * DAY))
    ModelRegistry(old, source).copy_to(ModelRegistry(new, target))
    for topic in ORDER:
        _copy_topic(topic, old, new)
    return sum(new.count_by_camera(Topic.CLUSTERS).values())


def _copy_topic(topic: Topic, old: Log, new: Log) -> None:
    """Ages are kept, so that a restore does not put off expiry."""
    for entries, _ in old.follow(topic, {}):
        new.publish(topic, [replace(entry.message, published=entry.published) for entry in entries])

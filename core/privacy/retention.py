"""Expiry and the retention, for every stage but the server."""

from contextlib import ExitStack, closing, suppress

from filelock import Timeout

from ..gallery.clusters import FILE_NAME as GALLERY_FILE
from ..gallery.clusters import TURN_LOCK, WRITING_LOCK, Gallery
from ..gallery.identities import Identities
from ..log import Log, Topic
from ..site.stores import drop_snapshots
from ..storage.clock import Expiry
from ..storage.database import lock_beside


def expire_folder(log: Log, believe_clock: bool = False) -> Expiry:
    """From the log, and from a gallery beside it that has no server to do so: searches delete nothing themselves."""
    expiry, folder = log.expire(believe_clock), log.folder
    if (folder / GALLERY_FILE).exists():
        with suppress(Timeout), ExitStack() as stack:
            for name in (TURN_LOCK, WRITING_LOCK):
                stack.enter_context(lock_beside(folder / name).acquire(blocking=False))
            if stack.enter_context(closing(Gallery(folder))).expire(expiry):
                drop_snapshots(folder)
            stack.enter_context(closing(Identities(folder))).expire(expiry)
    return expiry


def count_older(log: Log, seconds: float) -> tuple[int, int]:
    """How many clusters were published longer ago than this, and how many there are."""
    expiry = log.expiry()
    ages = [expiry.now - expiry.corrected(published) for _, published in log.held(Topic.CLUSTERS).values()]
    return sum(age > seconds for age in ages), len(ages)

"""Expiry and the retention, for commands that keep no gallery of their own open."""

from contextlib import closing

from .gallery import FILE_NAME as GALLERY_FILE
from .gallery import Gallery
from .identities import Identities
from .log import Log, Topic
from .scrubbing import drop_snapshots


def expire_folder(log: Log, believe_clock: bool = False) -> None:
    """From the log, and from a gallery that searches have left beside it: they delete nothing themselves."""
    expiry = log.expire(believe_clock)
    if (log.folder / GALLERY_FILE).exists():
        with closing(Gallery(log.folder)) as gallery, closing(Identities(log.folder)) as identities:
            if gallery.expire(expiry):
                drop_snapshots(log.folder)
            identities.expire(expiry)


def count_older(log: Log, seconds: float) -> tuple[int, int]:
    """How many clusters were published longer ago than this, and how many there are."""
    expiry = log.expiry()
    ages = [expiry.now - expiry.corrected(published) for _, published in log.held(Topic.CLUSTERS).values()]
    return sum(age > seconds for age in ages), len(ages)

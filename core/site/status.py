"""A summary of a site, which loads no model and no index."""

from typing import Any

from ..gallery.clusters import Gallery
from ..gallery.faiss_build import faiss_build
from ..gallery.identities import last_refinement
from ..log import Log, Topic
from ..models.versions import read_versions
from ..settings import Settings


def site_status(log: Log, settings: Settings) -> dict[str, Any]:
    """The fields of `passerby status --json`."""
    cameras, count, indexed = log.count_by_camera(Topic.CLUSTERS), 0, None
    if Gallery.exists(settings.data):
        with Gallery(settings.data) as gallery:
            indexed = gallery.indexed()
            count = gallery.count(indexed.up_to) if indexed else 0
    refinement = last_refinement(log)
    return {
        "log": f"Kafka at {settings.kafka}" if settings.kafka else "embedded",
        "clusters": sum(cameras.values()),
        "indexed": count,
        "model": read_versions(log).served,
        "indexed_with": indexed and indexed.model,
        "identities": refinement.identities if refinement else 0,
        "faiss": faiss_build(),
        "cameras": dict(sorted(cameras.items())),
    }

"""A site as a whole: the list of its stores, its backups and its status.

It may import core.gallery, core.models, core.log and core.storage.
"""

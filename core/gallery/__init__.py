"""The searchable clusters: their database, cached features, identities and FAISS index.

It may import core.models, core.log and core.storage.
"""

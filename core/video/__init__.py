"""Video, for ingest and for clips: sources, decoding, views and cutting. No other package knows PyAV.

It may import core.storage.
"""

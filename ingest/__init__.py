"""The ingest stage: it turns video, or another tracker's crops, into clusters in the log.

It may import core and tracker.
"""

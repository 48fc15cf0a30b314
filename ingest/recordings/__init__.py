"""Files and recorders' folders: their cameras and times, and reading them as streams.

It may import ingest.context, ingest.people, ingest.sources and core.
"""

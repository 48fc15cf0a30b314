"""Detectors, the embedding model, their weights, and the registry of learnt versions.

It may import core.log and core.storage.
"""

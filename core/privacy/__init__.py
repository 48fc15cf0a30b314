"""Retention, erasure and the audit log.

It may import every package of core except core.linking.
"""

"""From a cluster back to its video: finding the recording, clips, and evidence packages.

It may import serving.search and core.
"""

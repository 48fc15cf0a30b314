"""A multi-object tracker: it links boxes over time into tracks, and knows nothing of video or the log.

It may import core's errors and CSV reader.
"""

from .smoothing import smooth
from .tracker import TrackedBox, Tracker

__all__ = ["TrackedBox", "Tracker", "smooth"]

"""Boxes over time into tracks. Knows nothing of video or the log."""

from .smoothing import smooth
from .tracker import Sighting, Tracker

__all__ = ["Sighting", "Tracker", "smooth"]

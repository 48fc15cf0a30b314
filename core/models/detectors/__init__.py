"""Person detectors, behind one interface. They may import the rest of core.models."""

import pkgutil
from pathlib import Path
from typing import Protocol

import numpy as np

from ...errors import PasserbyError, first_line
from ...settings import Settings

MAX_BOXES = 1000  # of a frame


class Detector(Protocol):
    def __call__(self, frame: np.ndarray, /) -> np.ndarray:
        """Rows of left, top, right, bottom, score (0 to 1) for a BGR frame. Called from several threads at once."""
        ...


def detect(detector: Detector, frame: np.ndarray, scale: float = 1) -> np.ndarray:
    """The detector's rows, validated. One with a `scaled` method runs on a picture `scale` times its usual size."""
    scaled = getattr(detector, "scaled", None)
    rows = np.array(scaled(frame, scale) if scaled else detector(frame), float)
    if rows.size and (rows.ndim != 2 or rows.shape[1] != 5):
        raise PasserbyError(
            f"The detector gave the shape {rows.shape}. Return rows of left, top, right, bottom, score."
        )
    rows = rows.reshape(-1, 5)
    rows = rows[np.isfinite(rows).all(1)]
    return rows[np.sort(np.argsort(-rows[:, 4], kind="stable")[:MAX_BOXES])]


def load_detector(settings: Settings) -> Detector:
    name = settings.detector
    if name == "detr":
        from .detr import Detr

        return Detr(settings.detector_pixels, settings.models)
    if name == "yolox-nano" or name.lower().endswith(".onnx"):
        from .yolox import Yolox, nano_weights

        return Yolox(nano_weights(settings.models) if name == "yolox-nano" else Path(name), settings.detector_pixels)
    if ":" not in name:
        raise PasserbyError(f"Unknown detector {name!r}. Use yolox-nano, detr, a YOLOX .onnx file or module:factory.")
    try:
        factory = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise PasserbyError(f"Cannot load the detector {name}: {first_line(error)}. Put it on PYTHONPATH.") from None
    return factory()

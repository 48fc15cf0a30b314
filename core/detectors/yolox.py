"""YOLOX (Ge et al., 2021) in onnxruntime."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import onnx

from ..errors import PasserbyError, first_line
from ..weights import find_or_download, onnx_session, read_onnx

NANO_URL = "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_nano.onnx"
NANO_SHA256 = "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d"
STRIDES = (8, 16, 32)
PADDING_GREY = 114
MIN_SCORE = 0.1
MAX_OVERLAP = 0.5


def nano_weights(folder: Path | None) -> Path:
    return find_or_download("yolox_nano.onnx", NANO_URL, NANO_SHA256, folder)


class Yolox:
    """Any size of YOLOX from its own exporter, with people as class 0."""

    def __init__(self, weights: Path, long_side: int) -> None:
        self._long_side = long_side
        try:
            self._session = onnx_session(_for_any_frame_size(read_onnx(weights)), str(weights))
            self._input: str = self._session.get_inputs()[0].name
            self(np.zeros((1, 64, 3), np.uint8))
        except PasserbyError:
            raise
        except Exception as error:  # onnxruntime's errors share no base class
            raise PasserbyError(
                f"{weights} is not a YOLOX model ({first_line(error)}). Wrap other models as module:factory."
            ) from None

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        scale = self._long_side / max(frame.shape[:2])
        height, width = (max(1, round(side * scale)) for side in frame.shape[:2])
        canvas = np.full((1, 3, height + -height % 32, width + -width % 32), PADDING_GREY, np.float32)
        canvas[0, :, :height, :width] = cv2.split(cv2.resize(frame, (width, height)))
        raw = self._session.run(None, {self._input: canvas})[0][0]

        scores = raw[:, 4] * raw[:, 5]
        likely = scores > MIN_SCORE
        raw, scores, cells = raw[likely], scores[likely], _cells(*canvas.shape[2:])[likely]
        pixels_per_cell = cells[:, 2:] / scale
        size = np.exp(raw[:, 2:4]) * pixels_per_cell
        corner = (raw[:, :2] + cells[:, :2]) * pixels_per_cell - size / 2
        kept = np.array(cv2.dnn.NMSBoxes(np.hstack([corner, size]).tolist(), scores.tolist(), 0, MAX_OVERLAP), int)
        return np.column_stack([corner, corner + size, scores])[kept]


def _for_any_frame_size(weights: bytes) -> bytes:
    """The network is fully convolutional, so only its declared shapes tie it to a square."""
    model = onnx.load_from_string(weights)
    picture = model.graph.input[0].type.tensor_type.shape.dim
    picture[2].dim_param, picture[3].dim_param = "height", "width"
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_param = "cells"
    del model.graph.value_info[:]
    return model.SerializeToString()


@lru_cache(maxsize=64)
def _cells(height: int, width: int) -> np.ndarray:
    """Column, row and stride of each row of the output."""
    return np.array([(x, y, step) for step in STRIDES for y in range(height // step) for x in range(width // step)])

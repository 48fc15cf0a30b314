"""YOLOX (Ge et al., 2021) in onnxruntime."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...errors import PasserbyError, first_line
from ..onnx_runtime import onnx_session, read_onnx
from ..weights import find_or_download

NANO_URL = "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_nano.onnx"
NANO_SHA256 = "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d"
STRIDES = (8, 16, 32)
MIN_SCORE = 0.1  # low, as the tracker's second stage uses weak boxes
MAX_OVERLAP = 0.5  # IoU, for non-maximum suppression


def nano_weights(folder: Path | None) -> Path:
    return find_or_download("yolox_nano.onnx", NANO_URL, NANO_SHA256, folder)


class Yolox:
    """Any size of YOLOX from its own exporter, with people as class 0."""

    def __init__(self, weights: Path, pixels: int) -> None:
        self._pixels = pixels
        try:
            self._session = onnx_session(_for_any_frame_size(read_onnx(weights)), str(weights))
            self._input: str = self._session.get_inputs()[0].name
            self._run(np.zeros((64, 64, 3), np.uint8))
        except PasserbyError:
            raise
        except Exception as error:  # onnxruntime's errors share no base class
            raise PasserbyError(
                f"{weights} is not a YOLOX model ({first_line(error)}). Wrap other models as module:factory."
            ) from None

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        return self.scaled(frame, 1)

    def scaled(self, frame: np.ndarray, scale: float) -> np.ndarray:
        # Sides must be multiples of 32. A slight stretch gets there without padding, which costs as much as picture.
        sides = np.array(frame.shape[1::-1])
        scaled = np.maximum(1, np.round(sides * scale * np.sqrt(self._pixels / sides.prod()) / 32)).astype(int) * 32
        scores, centres, sizes = self._run(cv2.resize(frame, scaled.tolist()))
        size = sizes * sides / scaled
        corner = centres * sides / scaled - size / 2
        kept = np.array(cv2.dnn.NMSBoxes(np.hstack([corner, size]).tolist(), scores.tolist(), 0, MAX_OVERLAP), int)
        return np.column_stack([corner, corner + size, scores])[kept]

    def _run(self, picture: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        raw = self._session.run(None, {self._input: np.array([cv2.split(picture)], np.float32)})[0][0]
        scores = raw[:, 4] * raw[:, 5]
        likely = scores > MIN_SCORE
        raw, cells = raw[likely], _cells(*picture.shape[:2])[likely]
        return scores[likely], (raw[:, :2] + cells[:, :2]) * cells[:, 2:], np.exp(raw[:, 2:4]) * cells[:, 2:]


def _for_any_frame_size(weights: bytes) -> bytes:
    """The network is fully convolutional, so only its declared shapes tie it to a square."""
    model = onnx.load_from_string(weights)
    picture = model.graph.input[0].type.tensor_type.shape.dim
    picture[2].dim_param, picture[3].dim_param = "height", "width"
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_param = "cells"
    del model.graph.value_info[:]
    _fold_focus(model.graph)
    return model.SerializeToString()


def _fold_focus(graph: onnx.GraphProto) -> None:
    """YOLOX's Focus layer moves each 2x2 block of pixels into channels, for a 3x3 convolution.

    One 6x6 convolution of stride 2 gives the same numbers, sooner.
    """
    if [node.op_type for node in graph.node[:10]] != ["Slice"] * 8 + ["Concat", "Conv"]:
        return
    first = graph.node[9]
    weights = next(each for each in graph.initializer if each.name == first.input[1])
    dealt = numpy_helper.to_array(weights).reshape(-1, 2, 2, 3, 3, 3)  # out, column, row, colour, y, x
    weights.CopyFrom(numpy_helper.from_array(dealt.transpose(0, 3, 4, 2, 5, 1).reshape(-1, 3, 6, 6), weights.name))
    inputs = [graph.input[0].name, *first.input[1:]]
    first.CopyFrom(helper.make_node("Conv", inputs, first.output, kernel_shape=[6, 6], strides=[2, 2], pads=[2] * 4))
    del graph.node[:9]


@lru_cache(maxsize=64)
def _cells(height: int, width: int) -> np.ndarray:
    """Column, row and stride of each row of the output."""
    return np.array([(x, y, step) for step in STRIDES for y in range(height // step) for x in range(width // step)])

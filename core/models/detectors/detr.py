"""DETR (Carion et al., 2020) from the model hub: slow, for machines that cannot fetch YOLOX."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from transformers import DetrForObjectDetection
from transformers.utils.logging import disable_progress_bar

from ...errors import DownloadFailed, first_line
from ...images import resize
from ..embedder import network_input

REPOSITORY = "facebook/detr-resnet-50"
MIN_SCORE = 0.5  # before the power below
MAX_OVERLAP = 0.6  # IoU, for non-maximum suppression


class Detr:
    def __init__(self, pixels: int, folder: Path | None) -> None:
        disable_progress_bar()
        local = folder and folder / "detr-resnet-50"
        try:
            self._network: Any = DetrForObjectDetection.from_pretrained(
                local if local and local.is_dir() else REPOSITORY, use_safetensors=True
            )
        except OSError as error:
            raise DownloadFailed(
                f"Cannot load {REPOSITORY}: {first_line(error)}.\nCopy it into PASSERBY_MODELS as detr-resnet-50."
            ) from None
        self._person: int = self._network.config.label2id["person"]
        self._pixels = pixels

    @torch.inference_mode()
    def __call__(self, frame: np.ndarray) -> np.ndarray:
        torch.set_num_threads(1)  # for the calling thread; ingest runs several frames at once
        height, width = frame.shape[:2]
        scale = (self._pixels / (height * width)) ** 0.5
        pixels = network_input(resize(frame, round(width * scale), round(height * scale))[None])
        found = self._network(pixel_values=torch.from_numpy(pixels))
        scores = found.logits[0].softmax(1)[:, self._person].numpy()
        centre, size = np.split(found.pred_boxes[0].numpy() * [width, height, width, height], 2, axis=1)
        corner = centre - size / 2
        kept = cv2.dnn.NMSBoxes(np.hstack([corner, size]).tolist(), scores.tolist(), MIN_SCORE, MAX_OVERLAP)
        # DETR scores even doubtful boxes near 1; the power spreads them over the tracker's range.
        return np.column_stack([corner, corner + size, scores**4])[np.array(kept, int)]

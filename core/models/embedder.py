"""Crops into unit vectors: a backbone in onnxruntime, then a linear head with statistics for each camera."""

import hashlib
import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from ..errors import PasserbyError
from ..images import decode_image, read_image, resize
from ..progress import SILENT, Progress
from .onnx_runtime import onnx_session
from .versions import APPEARANCE

PIXEL_MEAN = np.array([0.485, 0.456, 0.406], np.float32).reshape(3, 1, 1) * 255
PIXEL_SPREAD = np.array([0.229, 0.224, 0.225], np.float32).reshape(3, 1, 1) * 255
TIGHTER = (0.04, 0.09)  # a query's second view loses these shares of its height and width on each side; heuristic
EXPORT_TOLERANCE = 1e-4  # relative; two exporters' features differ by about 1e-6
CROPS_PER_UPDATE = 512  # of the progress bar
CROPS_PER_RUN = 4  # more would spill out of the processor's cache

Picture = np.ndarray | bytes | Path  # BGR pixels, an encoded picture, or its file


def network_input(crops: np.ndarray) -> np.ndarray:
    """n x height x width x BGR bytes into n x RGB x height x width, standardised as for ImageNet."""
    return (np.ascontiguousarray(crops.transpose(0, 3, 1, 2)[:, ::-1], np.float32) - PIXEL_MEAN) / PIXEL_SPREAD


def resize_crop(picture: Picture, height: int, width: int) -> np.ndarray:
    if not isinstance(picture, np.ndarray):
        picture = read_image(picture) if isinstance(picture, Path) else decode_image(picture, "A crop")
    return resize(picture, width, height)


def l2_normalise(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


class Backbone:
    """An ONNX model from pictures to rows of features."""

    def __init__(self, onnx: bytes, threads: int, name: str = "The backbone") -> None:
        self.onnx, self.sha256 = onnx, hashlib.sha256(onnx).hexdigest()
        self._threads = threads
        session = onnx_session(onnx, name)
        inputs = session.get_inputs()
        shape = inputs[0].shape
        sized = len(shape) == 4 and shape[1] == 3 and all(isinstance(side, int) for side in shape[2:])
        if len(inputs) != 1 or inputs[0].type != "tensor(float)" or not sized:
            raise PasserbyError(f"{name} takes {shape}. Export it with one float input of n x 3 x height x width.")
        self.height, self.width = shape[2:]
        self._fixed_count: int | None = shape[0] if isinstance(shape[0], int) else None
        self.crops_per_run = self._fixed_count or CROPS_PER_RUN
        self.run: Callable[[np.ndarray], np.ndarray] = lambda pixels: session.run(None, {inputs[0].name: pixels})[0]
        self.features = self._some([np.zeros((8, 8, 3), np.uint8)]).shape[1]

    def __call__(self, pictures: Sequence[Picture]) -> np.ndarray:
        starts = range(0, len(pictures), self.crops_per_run)
        if len(starts) == 1:
            return self._some(pictures)
        features = np.empty((len(pictures), self.features), np.float32)

        def fill(start: int) -> None:
            features[start : start + self.crops_per_run] = self._some(pictures[start : start + self.crops_per_run])

        with ThreadPoolExecutor(self._threads) as workers:
            list(workers.map(fill, starts))
        return features

    def is_equivalent_to(self, other: "Backbone") -> bool:
        """Whether both give the same features up to rounding, as two exports of one set of weights do."""
        if (self.height, self.width, self.features) != (other.height, other.width, other.features):
            return False
        crops = list(np.random.default_rng(0).integers(0, 256, (CROPS_PER_RUN, 16, 8, 3), np.uint8))
        ours, theirs = self(crops), other(crops)
        return bool(np.linalg.norm(ours - theirs) <= EXPORT_TOLERANCE * np.linalg.norm(ours))

    def _some(self, pictures: Sequence[Picture]) -> np.ndarray:
        crops = [resize_crop(picture, self.height, self.width) for picture in pictures]
        crops += crops[:1] * ((self._fixed_count or 0) - len(crops))
        return self.run(network_input(np.stack(crops))).reshape(len(crops), -1)[: len(pictures)].astype(np.float32)


@dataclass(frozen=True)
class Head:
    """Per-camera standardisation, then a linear projection.

    `means` and `spreads` (standard deviations) have a row for each camera, then one that serves any other camera.
    """

    cameras: tuple[str, ...]
    means: np.ndarray
    spreads: np.ndarray
    projection: np.ndarray  # features x dimension

    @classmethod
    def untrained(cls, features: int, dimension: int) -> Self:
        """A fixed random projection, which nearly preserves cosines."""
        random = np.random.RandomState(0).standard_normal((features, dimension)) / np.sqrt(features)
        projection = np.eye(features) if features <= dimension else random
        return cls((), np.zeros((1, features), np.float32), np.ones((1, features), np.float32), projection.astype("f4"))

    def standardise(self, features: np.ndarray, cameras: Sequence[str]) -> np.ndarray:
        known = {camera: row for row, camera in enumerate(self.cameras)}
        rows = np.array([known.get(camera, -1) for camera in cameras], int)
        return (features - self.means[rows]) / self.spreads[rows]

    def likeliest_cameras(self, features: np.ndarray) -> list[str]:
        """For each row, the camera whose statistics fit it best."""
        if not self.cameras:
            return [""] * len(features)
        statistics = zip(self.means[:-1], self.spreads[:-1])
        misfit = [
            np.square((features - mean) / spread).sum(1) / 2 + np.log(spread).sum() for mean, spread in statistics
        ]
        return [self.cameras[row] for row in np.argmin(misfit, 0)]

    def __call__(self, features: np.ndarray, cameras: Sequence[str]) -> np.ndarray:
        return l2_normalise(self.standardise(features, cameras) @ self.projection)

    def to_bytes(self) -> bytes:
        names = np.frombuffer(json.dumps(self.cameras).encode(), np.uint8)
        arrays = {"cameras": names, "means": self.means, "spreads": self.spreads, "projection": self.projection}
        return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)
        return cls(tuple(json.loads(arrays.pop("cameras").tobytes())), **arrays)


@dataclass(frozen=True)
class Fold:
    """A cross-validation fold: some people's clusters, and a head fitted without them (None for the model's own)."""

    clusters: tuple[str, ...]
    head: Head | None = None


def folds_to_bytes(folds: Sequence[Fold]) -> bytes:
    parts = {str(number): fold.head.to_bytes() for number, fold in enumerate(folds) if fold.head}
    parts["clusters"] = json.dumps([fold.clusters for fold in folds]).encode()
    return safetensors.numpy.save({name: np.frombuffer(part, np.uint8) for name, part in parts.items()})


def folds_from_bytes(data: bytes) -> tuple[Fold, ...]:
    parts = {name: part.tobytes() for name, part in safetensors.numpy.load(data).items()}
    return tuple(
        Fold(tuple(clusters), Head.from_bytes(parts[str(number)]) if str(number) in parts else None)
        for number, clusters in enumerate(json.loads(parts["clusters"]))
    )


@dataclass(frozen=True)
class Embedder:
    """One model version. Its vectors must never meet another version's."""

    name: str
    backbone: Backbone
    head: Head
    created: float = 0.0
    folds: tuple[Fold, ...] = ()  # people whom it never trained on, for the gate and for calibration
    space: str = APPEARANCE

    def __call__(
        self, pictures: Sequence[Picture], cameras: Sequence[str] | None = None, progress: Progress = SILENT
    ) -> np.ndarray:
        """A unit row for each picture, which depends on that picture and its camera alone."""
        cameras = cameras or [""] * len(pictures)
        vectors = np.empty((len(pictures), self.head.projection.shape[1]), np.float32)
        for start in range(0, len(pictures), CROPS_PER_UPDATE):
            span = slice(start, start + CROPS_PER_UPDATE)
            vectors[span] = self.head(self.backbone(pictures[span]), cameras[span])
            progress.update("Embedding", min(span.stop, len(pictures)), len(pictures))
        return vectors

    def queries(self, pictures: Sequence[Picture], cameras: Sequence[str] | None = None) -> np.ndarray:
        """Like calling the model, with test-time augmentation for pictures whose box may be drawn in any way.

        Each is averaged with a mirrored, tighter view of it. One from no known camera is taken to be from the camera
        that it looks most like.
        """
        crops = [resize_crop(picture, self.backbone.height, self.backbone.width) for picture in pictures]
        top, left = (round(share * side) for share, side in zip(TIGHTER, (self.backbone.height, self.backbone.width)))
        views = [
            view for crop in crops for view in (crop, crop[top : -top or None, left : -left or None][:, ::-1].copy())
        ]
        features = self.backbone(views).reshape(len(crops), 2, -1).mean(1)
        guesses = self.head.likeliest_cameras(features)
        named = zip(cameras or guesses, guesses)
        return self.head(features, [camera if camera in self.head.cameras else guess for camera, guess in named])

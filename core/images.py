"""Pictures to and from bytes. In memory a picture is a uint8 array of height x width x BGR."""

import io
import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from .errors import BadImage, first_line

MAX_IMAGE_BYTES = 32_000_000
MAX_IMAGE_PIXELS = 64_000_000  # OpenCV is told the same as the package loads
MIN_EDGES = 0.2  # for `is_featureless`: a shadow on a wall had 0.08, and the plainest of 7,000 crops of people 0.39
MAX_CROP_SIDE = 256  # pixels; twice the default model's input
JPEG_QUALITY = 90
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".pgm", ".ppm", ".tif", ".tiff", ".heic"}

cv2.setNumThreads(1)  # stages spend their thread budget on whole pictures


def read_image_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_IMAGE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise BadImage(f"Cannot read {path}: {first_line(error)}. Check the path.") from None


def read_image(path: Path) -> np.ndarray:
    return decode_image(read_image_bytes(path), str(path))


def decode_image(data: bytes, name: str) -> np.ndarray:
    if len(data) > MAX_IMAGE_BYTES:
        raise BadImage(f"{name} is over {MAX_IMAGE_BYTES // 10**6} MB. Crop it to the person.")
    if data[4:8] == b"ftyp" and b"avi" not in data[8:12]:
        return _decode_heic(data, name)
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR) if data else None
    except cv2.error:
        raise BadImage(f"{name} is damaged or over 64 megapixels. Crop it to the person and save it again.") from None
    if image is None:
        cause = "is not a picture, or is cut short" if data else "is empty"
        raise BadImage(f"{name} {cause}. Give a whole JPEG, PNG, WebP or HEIC file.")
    return image


def _decode_heic(data: bytes, name: str) -> np.ndarray:
    """What phones save, and OpenCV does not read."""
    import pi_heif

    try:
        file: Any = pi_heif.open_heif(io.BytesIO(data))
        if math.prod(file.size) > MAX_IMAGE_PIXELS:
            raise BadImage(f"{name} is over 64 megapixels. Crop it to the person.")
        return np.asarray(file.to_pillow().convert("RGB"))[:, :, ::-1].copy()
    except (ValueError, EOFError, SyntaxError, RuntimeError, OSError):
        raise BadImage(
            f"{name} is not a picture, or is cut short. Give a whole JPEG, PNG, WebP or HEIC file."
        ) from None


def resize(image: np.ndarray, width: int, height: int) -> np.ndarray:
    shrinks = width < image.shape[1] and height < image.shape[0]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def shrink_for_storage(crop: np.ndarray) -> np.ndarray:
    """A copy whose longer side is at most MAX_CROP_SIDE."""
    return shrunk_to(crop, MAX_CROP_SIDE)


def shrunk_to(image: np.ndarray, side: int) -> np.ndarray:
    scale = min(1.0, side / max(image.shape[:2]))
    return resize(image, max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale)))


def encode_jpeg(image: np.ndarray, quality: int = JPEG_QUALITY) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def load_crop(path: Path) -> bytes:
    """A picture file as a crop to store. A small JPEG is kept as it is, to spare it a second compression."""
    data = read_image_bytes(path)
    image = decode_image(data, str(path))
    fits = data.startswith(b"\xff\xd8") and len(data) < 30_000 and max(image.shape[:2]) <= MAX_CROP_SIDE
    return data if fits else encode_jpeg(shrink_for_storage(image))


def cut_out(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The part of `box` (left, top, right, bottom) that lies inside the picture."""
    left, top, right, bottom = np.maximum(0, box[:4].round().astype(int))
    return image[top:bottom, left:right]


def is_featureless(crop: np.ndarray) -> bool:
    """Whether a crop's middle has no edges: a wall, or a shadow on one. Contrast is relative, to allow for darkness."""
    small = cv2.resize(crop, (32, 64), interpolation=cv2.INTER_AREA).astype(np.float32)
    edges = np.abs(cv2.Laplacian(np.log(small + 4), cv2.CV_32F))[4:-4, 6:-6].max(2)
    return bool(np.quantile(edges, 0.97) < MIN_EDGES)

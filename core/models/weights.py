"""Pretrained weights: looked for in the `models` folder, else downloaded once into the user's cache."""

import hashlib
import tempfile
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from ..errors import PasserbyError, first_line
from ..settings import Settings
from . import devices

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class DownloadFailed(PasserbyError):
    """A file that is not on this machine could not be fetched."""


def cache_folder() -> Path:
    return user_cache_path("passerby", ensure_exists=True)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_whole(path: Path, data: bytes) -> None:
    """Write so that no reader, and no crash, meets half a file."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        partial = Path(folder, path.name)
        partial.write_bytes(data)
        partial.replace(path)


def find_or_download(name: str, url: str, sha256: str, folder: Path | None) -> Path:
    for place in (folder, cache_folder()):
        if place and (path := place / name).exists():
            if sha256_of(path) != sha256:
                raise PasserbyError(f"{path} fails its checksum. Replace it with {url}")
            return path
    import pooch

    pooch.get_logger().setLevel("ERROR")
    try:
        downloader: Any = pooch.HTTPDownloader(timeout=15)
        return Path(pooch.retrieve(url, f"sha256:{sha256}", name, cache_folder(), downloader=downloader))
    except (OSError, ValueError) as error:
        raise DownloadFailed(
            f"{name} is not {f'in {folder}' if folder else 'on this machine'}, and its download failed "
            f"({type(error).__name__}).\nPut {url} in a folder and name the folder in PASSERBY_MODELS."
        ) from None


def read_onnx(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise PasserbyError(f"Cannot read the weights {path}: {first_line(error)}. Check the path.") from None


def onnx_session(model: bytes, name: str) -> Any:
    """A one-thread session. Callers run several pictures at once, which is faster, and results never vary."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    index, providers = devices.cuda_index(), [CPU]
    if wants_cuda := index is not None and CUDA in onnxruntime.get_available_providers():
        onnxruntime.preload_dlls()  # pip puts CUDA's libraries where the loader does not look
        providers = [(CUDA, {"device_id": index}), CPU]
    try:
        session = onnxruntime.InferenceSession(model, options, providers=providers)
    except Exception as error:  # onnxruntime's errors share no base class
        raise PasserbyError(f"{name} is not a usable ONNX model: {first_line(error)}. Export it again.") from None
    if wants_cuda and devices.is_demanded() and CUDA not in session.get_providers():
        raise PasserbyError(f"onnxruntime cannot use CUDA device {index}. Check the driver, or use --set device=cpu.")
    return session


def local_backbone_weights(settings: Settings) -> Path | None:
    path = settings.models / f"{settings.backbone}.safetensors" if settings.models else None
    return path if path and path.exists() else None

"""The starting backbone as an ONNX model, exported once for each architecture and kept in the user's cache.

Its weights keep their torch names, so a trained backbone is the same file with the weights swapped. The export takes
about ten seconds, and patches torch for all threads while it runs, so it gets a process of its own.
"""

import json
import subprocess
import sys
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import numpy as np
from filelock import FileLock

from ..errors import DownloadFailed, PasserbyError
from ..records import digest
from ..settings import Settings
from ..storage.files import sha256_of
from .weights import cache_folder, local_backbone_weights

EXPORT_REVISION = 4  # raise it when Network's output changes, so that cached exports are not used
REFUSED, DOWNLOAD_FAILED = 10, 11  # exit statuses of the exporting process, which then prints the cause


def exported_base(settings: Settings) -> Path:
    local = local_backbone_weights(settings)
    key = digest(EXPORT_REVISION, settings.architecture, version("timm"), local and sha256_of(local))
    path = cache_folder() / f"base-{key}.onnx"
    if not path.exists():
        with FileLock(path.with_suffix(".lock")):  # stages that start together wait for one export
            if not path.exists():
                _export(settings, path)
    return path


def with_weights(base: Path, weights: Mapping[str, np.ndarray]) -> bytes:
    """The exported model with these weights in place of its own."""
    import onnx

    model = onnx.load_from_string(base.read_bytes())
    for tensor in model.graph.initializer:
        if tensor.name in weights:
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights[tensor.name], tensor.name))
    return model.SerializeToString()


def _export(settings: Settings, path: Path) -> None:
    network = settings.model_dump(mode="json", include={"backbone", "pooling", "crop_height", "crop_width", "models"})
    command = [sys.executable, "-P", "-m", f"{__package__}.onnx_export_process", json.dumps(network), str(path)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode in (REFUSED, DOWNLOAD_FAILED):
        raise (PasserbyError if done.returncode == REFUSED else DownloadFailed)(done.stdout.strip())
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2][:200] or f"exit status {done.returncode}"
        raise PasserbyError(
            f"Cannot export {settings.backbone} to ONNX ({cause}). Try again, or choose another backbone."
        )

"""ONNX models in onnxruntime, on the CPU or on CUDA."""

from pathlib import Path
from typing import Any

from ..errors import PasserbyError, first_line
from . import devices

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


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

"""The `device` setting, for the libraries other than torch. Like CUDA's own state, it holds for the whole process."""

import os

_device = "auto"


def choose(device: str) -> None:
    global _device
    _device = device


def is_demanded() -> bool:
    """Whether a GPU was asked for by name, so that doing without is a fault."""
    return _device.startswith("cuda")


def cuda_index() -> int | None:
    """The GPU to use where a library has one, or None for the CPU."""
    return None if _device == "cpu" else int(_device.partition(":")[2] or os.environ.get("LOCAL_RANK", 0))

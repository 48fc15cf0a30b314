"""Where training runs: the CPU, one GPU, or several processes under torchrun."""

import ctypes
import os
import platform
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as distributed
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from ...core.errors import PasserbyError
from ...core.settings import Settings

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


class ProcessGroup:
    """The processes of one torchrun job, or this one alone. Rank 0 reads the log, validates and publishes."""

    def __init__(self, settings: Settings) -> None:
        self.size, self.rank = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("RANK", 0))
        self.device = _device(settings.device, int(os.environ.get("LOCAL_RANK", 0)))
        torch.set_num_threads(max(1, settings.threads // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))
        _keep_freed_memory()
        if self.size > 1:
            # Followers wait, for as long as the site is quiet, in a call that this timeout bounds.
            backend = "cpu:gloo,cuda:nccl" if self.device.type == "cuda" else "gloo"
            distributed.init_process_group(backend, timeout=timedelta(days=365))

    def broadcast(self, value: Any) -> Any:
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]

    def data_parallel(self, model: nn.Module) -> nn.Module:
        """A model whose gradients are averaged over the processes. All of them must call this together."""
        if self.size == 1:
            return model
        return DistributedDataParallel(model, broadcast_buffers=False, find_unused_parameters=True)

    def close(self) -> None:
        if self.size > 1:
            distributed.destroy_process_group()


def _device(name: str, local_rank: int) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(name.partition(":")[2] or local_rank)
    if index >= torch.cuda.device_count():
        raise PasserbyError(f"There is no CUDA device {index}. Install the driver, or use --set device=cpu.")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def _keep_freed_memory() -> None:
    """glibc returns each large tensor to the kernel when it is freed, and a step then waits on page faults."""
    if platform.libc_ver()[0] == "glibc":
        allocator = ctypes.CDLL(None)
        allocator.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        allocator.mallopt(M_TRIM_THRESHOLD, 1 << 30)

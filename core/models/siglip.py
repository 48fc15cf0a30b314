"""SigLIP (Zhai et al., 2023), which puts pictures and texts in one space. Each half runs in a process of its own.

So a node never loads torch, and pictures can be embedded at a low priority without holding Python's lock meanwhile.
"""

import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Literal

import msgspec
import numpy as np

from ..errors import PasserbyError
from ..settings import Settings

REPOSITORY = "google/siglip-base-patch16-224"
NAME = REPOSITORY.partition("/")[2]
DIMENSION = 768


class Encoder:
    """Takes texts, or JPEG pictures. The process starts at the first call, and again if it has died."""

    def __init__(self, kind: Literal["texts", "pictures"], settings: Settings, niceness: int = 0) -> None:
        self._arguments = [kind, str(settings.threads), str(niceness), str(settings.models or "")]
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen, Connection] | None = None

    def __call__(self, items: Sequence[str] | Sequence[bytes]) -> np.ndarray:
        """A row for each. Pictures' have length 1, and texts' are centred on the mean of many descriptions."""
        with self._lock:
            _, connection = self._running = self._running or self._start()
            try:
                connection.send_bytes(msgspec.msgpack.encode(items))
                answer = msgspec.msgpack.decode(connection.recv_bytes())
            except (EOFError, OSError):
                answer = "The description model has stopped. Check that the machine has 2 GB of memory to spare."
            if isinstance(answer, str):
                self.close()
                raise PasserbyError(answer)
        return np.frombuffer(answer, "<f4").reshape(len(items), DIMENSION)

    def _start(self) -> tuple[subprocess.Popen, Connection]:
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", f"{__name__}_process", str(theirs.fileno()), *self._arguments]
            # In a process group of its own, Ctrl-C does not reach it. It ends when its socket closes.
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        return process, Connection(ours.detach())

    def close(self) -> None:
        running, self._running = self._running, None
        if running:
            running[0].kill()
            running[0].wait()

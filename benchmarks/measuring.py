"""What the benchmarks share: running a command as a user would, and reporting."""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import urlopen

PASSERBY = [sys.executable, "-m", "passerby.cli"]


@dataclass(frozen=True)
class Measured:
    output: str
    seconds: float
    peak_megabytes: int
    cpu_seconds: float

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def measure(*arguments: object) -> Measured:
    """The whole process, start-up included."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, arguments)), stdout=output, stderr=errors)
        _, status, used = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, status
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{arguments} failed:\n{errors.read()}")
        return Measured(output.read(), seconds, used.ru_maxrss // 1024, used.ru_utime + used.ru_stime)


def passerby(*arguments: object) -> Measured:
    return measure(*PASSERBY, *arguments)


def report(**figures: object) -> None:
    """One line of JSON."""
    print(
        json.dumps({name: round(each, 3) if isinstance(each, float) else each for name, each in figures.items()}),
        flush=True,
    )


def video_in(folder: Path) -> Path:
    return next(folder.glob("video.*"))


@contextmanager
def running(*arguments: object) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until_ready(port: int, path: str = "readyz") -> float:
    """Returns the seconds that it took."""
    began = time.perf_counter()
    while time.perf_counter() - began < 900:
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/{path}"):
            return time.perf_counter() - began
        time.sleep(0.1)
    sys.exit(f"Nothing became ready on port {port}.")


def usage(process: subprocess.Popen) -> dict[str, int]:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    now, peak = (int(fields[name].split()[0]) // 1024 for name in ("VmRSS", "VmHWM"))
    files = len(list(Path(f"/proc/{process.pid}/fd").iterdir()))
    return {"megabytes": now, "peak_megabytes": peak, "threads": int(fields["Threads"]), "files": files}


def median_seconds(work: Callable[[], object], times: int = 50) -> float:
    taken = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        taken.append(time.perf_counter() - began)
    return statistics.median(taken)

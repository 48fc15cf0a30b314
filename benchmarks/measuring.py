"""What the benchmarks share: running a command as a user would, and reporting."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PASSERBY = [sys.executable, "-m", "passerby.cli"]


@dataclass(frozen=True)
class Measured:
    output: str
    seconds: float
    peak_megabytes: int

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def measure(*arguments: object) -> Measured:
    """The whole process, start-up included."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, arguments)), stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, status
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{arguments} failed:\n{errors.read()}")
        return Measured(output.read(), seconds, usage.ru_maxrss // 1024)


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

"""The installed command, and the real servers that tests need."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest


def missing(reason):
    """Skip for want of a real part, except where they are all meant to be there."""
    (pytest.fail if os.environ.get("REQUIRE_REAL_PARTS") else pytest.skip)(reason)


def environment():
    return os.environ | {"PYTHONPATH": str(Path(__file__).parent)}


def command(*arguments):
    return [sys.executable, "-m", "passerby.cli", *map(str, arguments)]


def passerby(*arguments, code=0, **options):
    done = subprocess.run(
        command(*arguments), env=environment(), capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def answer(*arguments):
    return json.loads(passerby(*arguments, "--json").stdout)


@contextmanager
def background(arguments, **options):
    process = subprocess.Popen(arguments, env=environment(), text=True, **options)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGTERM)
        try:
            process.wait(60)
        finally:
            process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)
    return result

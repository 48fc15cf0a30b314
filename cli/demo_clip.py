"""The demo's clip: PETS 2009 S2.L1, which OpenCV ships as vtest.avi."""

import subprocess
import tempfile
from pathlib import Path

import av

from ..core.errors import DownloadFailed
from ..core.models.weights import cache_folder, find_or_download
from ..core.storage.files import atomic_write

NAME = "vtest.avi"
URL = "https://raw.githubusercontent.com/opencv/opencv/4.10.0/samples/data/vtest.avi"
SHA256 = "45cddc9490be69345cbdab64ca583be65987e864ca408038e648db99e10516cf"
CREDIT = "Sample clip: PETS 2009 (J. Ferryman and A. Shahrokni, University of Reading), for research use."
DEBIAN_PACKAGE = "opencv-doc"
DEBIAN_PATH = "usr/share/doc/opencv-doc/examples/data/vtest.avi"


def sample_clip(folder: Path | None) -> Path:
    """From OpenCV's repository, or else from Debian's package, which is unpacked and not installed."""
    try:
        return find_or_download(NAME, URL, SHA256, folder)
    except DownloadFailed as error:
        try:
            with atomic_write(cache_folder() / NAME) as file:
                file.write(_from_debian())
        except (OSError, StopIteration, subprocess.SubprocessError):
            raise error from None
    return find_or_download(NAME, URL, SHA256, folder)


def _from_debian() -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "lists", "partial").mkdir(parents=True)
        # Package lists of its own need no root, and leave the machine's alone.
        apt = ["apt-get", "-o", f"Dir::State::lists={folder}/lists", "-o", f"Dir::Cache={folder}"]
        subprocess.run([*apt, "update"], capture_output=True, timeout=120)  # fails if any one source does
        subprocess.run([*apt, "download", DEBIAN_PACKAGE], cwd=folder, capture_output=True, timeout=600, check=True)
        package = next(Path(folder).glob("*.deb"))
        subprocess.run(["dpkg-deb", "--extract", package, f"{folder}/files"], capture_output=True, check=True)
        return Path(folder, "files", DEBIAN_PATH).read_bytes()


def copy_opening(clip: Path, seconds: float, out: Path) -> None:
    with av.open(clip) as source, av.open(out, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.dts is not None and packet.dts * (packet.time_base or 0) < seconds:
                packet.stream = stream
                target.mux(packet)

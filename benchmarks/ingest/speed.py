"""Whole-process ingest against the peers in the same run, and the HOTA of `track`.

Each clip is a folder with video.* and MOTChallenge labels in gt.txt. PEER is a command that takes
VIDEO OUT --peer NAME and prints {"fps": ...}; SCORER takes GT RESULT and prints {"HOTA": ...}.
"""

import argparse
import math
import shlex
import tempfile
from pathlib import Path

import av

from benchmarks.measuring import measure, passerby, report, video_in

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, nargs="+")
    parser.add_argument("--peer", type=shlex.split, required=True)
    parser.add_argument("--scorer", type=shlex.split, required=True)
    parser.add_argument("--frames", type=int, default=2500, help="loop each clip to at least this many")
    parser.add_argument(
        "--peer-frames", type=int, default=800, help="the peers' rate leaves out start-up, so this can be short"
    )
    options = parser.parse_args()
    for clip in options.clips:
        with tempfile.TemporaryDirectory() as scratch, av.open(video := video_in(clip)) as container:
            looped, tracks = Path(scratch, video.name), Path(scratch, "tracks.txt")
            loops = math.ceil(options.frames / container.streams.video[0].frames)
            measure("ffmpeg", "-nostdin", "-stream_loop", loops - 1, "-i", video, "-c", "copy", looped)
            ours = passerby("ingest", looped, "--data", Path(scratch, "data"), "--json")
            frames = ours.json["frames"]
            decoding = measure("ffmpeg", "-nostdin", "-i", looped, "-f", "null", "-")
            peers = {
                name: measure(*options.peer, looped, tracks, "--peer", name, "--frames", options.peer_frames).json[
                    "fps"
                ]
                for name in ("boxmot", "roboflow")
            }
            sparse = measure(*options.peer, looped, tracks, "--stride", 6, "--frames", 2 * options.peer_frames)
            passerby("track", video, "--out", tracks)
            report(
                clip=clip.name,
                frames=frames,
                fps=frames / ours.seconds,
                **peers,
                boxmot_stride_6=sparse.json["fps"],
                ratio=frames / ours.seconds / max(peers.values()),
                decoding=frames / decoding.seconds,
                megabytes=ours.peak_megabytes,
                **measure(*options.scorer, clip / "gt.txt", tracks).json,
            )

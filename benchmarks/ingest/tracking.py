"""What speed.py leaves out. PEER and SCORER are as for that script.

detections: FOLDER has a folder for each sequence, with det.txt, gt.txt and seqinfo.ini. PEER is a Python with BoxMOT.
searchable: FOLDER is a clip, from video to a first search.
still: FOLDER is a clip. Its first frame, blurred until nobody shows, is made into video with sensor noise.
long: FOLDER is a clip, looped for a minute and for --minutes.
"""

import argparse
import configparser
import math
import shlex
import tempfile
import time
from pathlib import Path

import av
from passerby.tracker.motchallenge import read_detections, track_detections, write_tracks

from benchmarks.measuring import measure, passerby, report, video_in

BYTETRACK = """
import sys, time, boxmot, numpy as np
rows, tracker, frame = np.loadtxt(sys.argv[1], delimiter=","), boxmot.ByteTrack(), np.zeros((1080, 1920, 3), "u1")
began = time.perf_counter()
for number in np.unique(rows[:, 0]):
    d = rows[rows[:, 0] == number]
    tracker.update(np.c_[d[:, 2:4], d[:, 2:4] + d[:, 4:6], d[:, 6], 0 * d[:, 6]].astype("f4"), frame)
print(time.perf_counter() - began)
"""


def detections(options: argparse.Namespace, scratch: Path) -> None:
    pairs, seconds = [], dict.fromkeys(("command", "python", "peer_process", "peer_updates"), 0.0)
    for sequence in sorted(options.folder.iterdir()):
        (about := configparser.ConfigParser()).read(sequence / "seqinfo.ini")
        rate, found, out = about.getfloat("Sequence", "frameRate"), sequence / "det.txt", scratch / sequence.name
        began = time.perf_counter()
        times, tracked_boxes = track_detections(read_detections(found), rate)
        write_tracks(out, tracked_boxes, times)
        seconds["python"] += time.perf_counter() - began
        seconds["command"] += passerby("track", "--detections", found, "--fps", rate, "--out", out).seconds
        peer = measure(options.peer[0], "-c", BYTETRACK, found)
        seconds["peer_process"] += peer.seconds
        seconds["peer_updates"] += float(peer.output.split()[-1])
        pairs += [sequence / "gt.txt", out]
    report(**seconds, **measure(*options.scorer, *pairs).json)


def searchable(options: argparse.Namespace, scratch: Path) -> None:
    video, site = looped(options.folder, 85, scratch), ("--data", scratch / "site")
    measure("ffmpeg", "-nostdin", "-i", video, "-vf", "crop=64:128", "-frames", 1, query := scratch / "query.jpg")
    ingest, search = passerby("ingest", video, *site, "--json"), passerby("search", query, *site)
    ours = ingest.json["frames"] / (ingest.seconds + search.seconds)
    peer = measure(*options.peer, video, scratch / "tracks", "--peer", "boxmot-reid", "--frames", 100).json["fps"]
    report(frames=ingest.json["frames"], fps=ours, peer=peer, ratio=ours / peer)


def still(options: argparse.Namespace, scratch: Path) -> None:
    (clip := scratch / "clip").mkdir()
    scene = "trim=end_frame=1,boxblur=40,loop=59:1,setpts=N/30/TB,noise=alls=6:allf=t"
    coding = ("-r", 30, "-preset", "veryfast", "-b:v", "4M")
    measure("ffmpeg", "-nostdin", "-i", video_in(options.folder), "-vf", scene, *coding, clip / "video.mp4")
    video = looped(clip, 60 * options.minutes, scratch)
    ours, decoding = (
        passerby("ingest", video, "--data", scratch),
        measure("ffmpeg", "-nostdin", "-i", video, "-f", "null", "-"),
    )
    report(seconds=ours.seconds, decoding=decoding.seconds, ratio=ours.seconds / decoding.seconds)


def long(options: argparse.Namespace, scratch: Path) -> None:
    for minutes in (1, options.minutes):
        done = passerby(
            "ingest", looped(options.folder, 60 * minutes, scratch), "--data", scratch / str(minutes), "--json"
        )
        report(
            minutes=minutes,
            cpu_ms_per_frame=1000 * done.cpu_seconds / done.json["frames"],
            megabytes=done.peak_megabytes,
        )


def looped(clip: Path, seconds: float, scratch: Path) -> Path:
    with av.open(video := video_in(clip)) as container:
        loops, out = math.ceil(seconds * av.time_base / container.duration), scratch / f"{seconds}{video.suffix}"
    measure("ffmpeg", "-nostdin", "-stream_loop", loops - 1, "-i", video, "-c", "copy", out)
    return out


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiment", choices=["detections", "searchable", "still", "long"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer", type=shlex.split)
    parser.add_argument("--scorer", type=shlex.split)
    parser.add_argument("--minutes", type=int, default=60, help="of video, for `still` and `long`")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        globals()[given.experiment](given, Path(folder))

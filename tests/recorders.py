"""A clip cut into segments, and filed as recorders file them."""

import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import scenes
from passerby.core.log import Topic
from passerby.core.records import Cluster
from passerby.ingest.pipeline import ingest
from passerby.ingest.sources.arguments import parse_sources
from servers import require

BEGAN = datetime(2026, 6, 1, 10, 59, 50, tzinfo=UTC).timestamp()
SECONDS = 4
FRIGATE, EXPORT = "%Y-%m-%d/%H/{camera}/%M.%S", "NVR_{camera}_main_%Y%m%d%H%M%S"
WALKS = [(1, 1, 6, 0), (2, 3, 8, 1), (3, 9, 6, 2), (4, 14, 5, 0)]  # each crosses a cut


def cut(folder, suffix="mp4", codec="libx264", walks=WALKS):
    require("ffmpeg")
    folder.mkdir(exist_ok=True)
    whole = scenes.write_video(folder / "whole.avi", walks)
    options = (
        f"-c:v {codec} -crf 16 -q:v 2 -force_key_frames expr:gte(t,n_forced*{SECONDS}) -forced-idr 1 "
        f"-f segment -segment_time {SECONDS} -segment_time_delta 0.05 -reset_timestamps 1"
    )
    options += " -segment_format h264 -bsf:v dump_extra" if suffix == "264" else ""
    subprocess.run(["ffmpeg", "-v", "error", "-i", whole, *options.split(), folder / f"%02d.{suffix}"], check=True)
    return sorted(folder.glob(f"[0-9]*.{suffix}"))


def path_of(root, layout, camera, number, suffix=".mp4", began=BEGAN, zone=UTC):
    path = Path(
        root, datetime.fromtimestamp(began + SECONDS * number, zone).strftime(layout).format(camera=camera) + suffix
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def file_away(segments, root, layout=FRIGATE, camera="door", **options):
    return [
        Path(shutil.copy(each, path_of(root, layout, camera, number, each.suffix, **options)))
        for number, each in enumerate(segments)
    ]


def run(log, settings, *sources, **options):
    report = ingest(parse_sources([str(source) for source in sources]), log, settings, **options)
    return report, clusters_in(log)


def clusters_in(log):
    return sorted(log.table(Topic.CLUSTERS, Cluster).values(), key=lambda each: (each.camera, each.start))


def spans(clusters, began=BEGAN):
    return [(round(each.start - began), round(each.end - began)) for each in clusters]


SPANS = [(start, start + seconds) for _, start, seconds, _ in WALKS]

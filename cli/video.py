"""Commands that bring people in: ingest, import and track."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ..core.errors import PasserbyError
from .options import Json, Sources, Start, parse_moment, require_writable, with_settings
from .terminal import print_json, showing_progress, stop_on_signal

if TYPE_CHECKING:
    from ..core.settings import Settings

INTERRUPTED = 130


@with_settings("detector", "metrics_port")
def ingest(
    settings: "Settings",
    sources: Sources = None,
    start: Start = None,
    again: Annotated[bool, Option("--again", help="Redo finished files, such as to correct --start.")] = False,
    json: Json = False,
) -> None:
    """Detect and track people in video, and publish their clusters."""
    from ..core import metrics
    from ..core.log import open_log
    from ..ingest import pipeline
    from ..ingest.sources.arguments import site_sources

    parsed, origin, stop = site_sources(sources, settings), parse_moment(start, "--start", settings), stop_on_signal()
    metrics.expose(settings.data, settings.host, settings.metrics_port)
    with (
        open_log(settings, may_be_unavailable=any(not each.is_file for each in parsed)) as log,
        showing_progress() as progress,
    ):
        report = pipeline.ingest(parsed, log, settings, start=origin, again=again, stop=stop, progress=progress)
    if json:
        print_json(report)
    elif report.frames or not report.failures:
        print(f"Published {report.clusters:,} clusters from {report.frames:,} frames.{_erased(report.clusters_erased)}")
    if report.failures:
        raise Exit(1)
    if stop.is_set() and all(source.is_file for source in parsed):
        raise Exit(INTERRUPTED)


@with_settings()
def import_crops(
    settings: "Settings",
    manifest: Annotated[Path, Argument(help="A CSV with the columns path,camera,time,track.")],
    json: Json = False,
) -> None:
    """Publish another tracker's crops, one cluster for each track."""
    from ..core.log import open_log
    from ..ingest.importing import import_manifest

    with open_log(settings) as log, showing_progress() as progress:
        report = import_manifest(manifest, log, settings, progress)
    if json:
        print_json(report)
    else:
        thinned = f" Long tracks were thinned by {report.crops_thinned:,} crops." if report.crops_thinned else ""
        erased = _erased(report.clusters_erased)
        print(f"Published {report.clusters:,} clusters with {report.crops:,} crops.{thinned}{erased}")
    if report.failures:
        raise PasserbyError(
            f"Tracks left out: {len(report.failures):,}. Mend their pictures and import the file again."
        )


@with_settings("detector")
def track(
    settings: "Settings",
    out: Annotated[Path, Option(metavar="FILE", help="The MOTChallenge file to write.")],
    video: Annotated[str | None, Argument(help="A recording, or a folder of its frames.")] = None,
    detections: Annotated[Path | None, Option(metavar="FILE", help="MOTChallenge detections, not a video.")] = None,
    fps: Annotated[
        float | None, Option(min=0.01, max=10_000, help="The frame rate of --detections, or of pictures.")
    ] = None,
) -> None:
    """Write whole tracks with a box on every frame, by ingest's own detection and tracking."""
    require_writable(out, Path(detections or video or ""))
    if detections and fps and not video:
        from ..tracker.motchallenge import read_detections, track_detections, write_tracks

        frame_times, sightings = track_detections(read_detections(detections), fps)
        count = write_tracks(out, sightings, frame_times)
    elif video and not detections:
        from ..ingest.sources.arguments import parse_sources
        from ..ingest.track_export import track_video

        source, *others = parse_sources([video])
        if others or (fps and not source.pictures):
            raise PasserbyError("track takes one video, and a video has its own frame rate. Name one, without --fps.")
        with showing_progress() as progress:
            count = track_video(
                source, out, settings.model_copy(update={"pictures_per_second": fps} if fps else {}), progress
            )
    else:
        raise PasserbyError("track needs one input. Give a video file, or --detections FILE with --fps N.")
    print(f"Wrote {count:,} tracks to {out}.")


def _erased(count: int) -> str:
    return f" {count:,} more were left out, as they have been erased." if count else ""

"""Commands that bring people in: ingest, import and track."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ..core.errors import PasserbyError
from .options import Json, Sources, Start, has_site, parse_moment, require_writable, with_settings
from .terminal import print_json, reload_on_signal, showing_progress, stop_on_signal

if TYPE_CHECKING:
    from ..core.settings import Settings
    from ..core.video.source import Source

INTERRUPTED = 130


@with_settings("detector", "metrics_port")
def ingest(
    settings: "Settings",
    sources: Sources = None,
    start: Start = None,
    again: Annotated[bool, Option("--again", help="Redo finished files, such as to correct --start.")] = False,
    follow: Annotated[bool, Option("--follow", help="Go on reading a folder's new files until stopped.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what was understood of the files, and stop.")] = False,
    json: Json = False,
) -> None:
    """Detect and track people in video, and publish their clusters."""
    from ..core import metrics
    from ..core.log import open_log
    from ..ingest import pipeline
    from ..ingest.sources.arguments import site_sources

    parsed, origin = site_sources(sources, settings), parse_moment(start, "--start", settings)
    if dry_run:
        return _print_plan(parsed, settings, origin, again, json)
    if follow and (again or start):
        raise PasserbyError("--again and --start are for files that are there now. Leave out --follow.")
    follows = follow or not (sources or again or start)
    runs_on = any(not each.is_file or (follows and each.is_folder) for each in parsed)
    if runs_on:
        reload_on_signal()
    stop = stop_on_signal()
    metrics.expose(settings.data, settings.host, settings.metrics_port)
    with open_log(settings, may_be_unavailable=runs_on) as log, showing_progress() as progress:
        report = pipeline.ingest(
            parsed,
            log,
            settings,
            start=origin,
            again=again,
            stop=stop,
            progress=progress,
            follow_folders=follows and runs_on,
            sources_of=partial(site_sources, sources, may_be_none=True),
        )
    if json:
        print_json(report)
    elif report.frames or not report.failures:
        print(f"Published {report.clusters:,} clusters from {report.frames:,} frames.{_erased(report.clusters_erased)}")
    if report.failures:
        raise Exit(1)
    if stop.is_set() and not runs_on:
        raise Exit(INTERRUPTED)


def _print_plan(sources: list["Source"], settings: "Settings", start: float | None, again: bool, json: bool) -> None:
    from ..core.log import open_log
    from ..ingest import pipeline

    with open_log(settings) if has_site(settings.data, settings.kafka) else nullcontext() as log:
        plan = pipeline.dry_run([each for each in sources if each.is_file], log, settings, start, again)
    live = [f"{each.label}: live as camera {each.camera}." for each in sources if not each.is_file]
    failures = [problem for _, problem in plan.unreadable]
    if json:
        print_json({"cameras": plan.summaries, "notes": [*plan.notes, *live], "failures": failures})
    else:
        print("\n".join([*(each.in_words() for each in plan.summaries), *plan.notes, *live, *failures]))
    if failures:
        raise Exit(1)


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
        from ..ingest.recordings.listing import FolderListing
        from ..ingest.sources.arguments import parse_sources
        from ..ingest.track_export import track_video

        (source,) = parse_sources([video])
        if source.is_folder and len(videos := FolderListing(source.location).new_videos()) == 1:
            (source,) = parse_sources(videos)
        if source.is_folder or (fps and not source.pictures):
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

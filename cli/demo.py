"""The whole system on a real clip."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Exit, Option

from ..core.errors import PasserbyError
from .options import with_settings
from .searching import find, people_in, print_result
from .site import learn_and_index
from .terminal import showing_progress, stop_on_signal
from .video import INTERRUPTED

if TYPE_CHECKING:
    from ..core.settings import Settings

DEMO_DATA = Path("passerby-demo")
CAMERA, CLIP_FILE = "campus", "campus.avi"
STRETCH_SECONDS = 70  # of the clip that are ingested
SLOW_STRETCH_SECONDS = 20  # the same, with DETR
QUERY_DELAY_SECONDS = 2  # the query is cut from this long after that
SURE_SHARE = 0.9  # of the best detection's score


@with_settings("detector", "port", "host")
def demo(
    settings: "Settings",
    context: Context,
    wait: Annotated[
        bool | None, Option("--wait/--no-wait", help="Serve the page until Ctrl-C.", show_default="in a terminal")
    ] = None,
) -> None:
    """Ingest a sample clip, learn from it, and find one of its people again."""
    from ..core.log import Topic, open_log
    from ..core.storage.files import private_folder
    from ..ingest.pipeline import ingest
    from ..ingest.sources.arguments import parse_sources
    from ..serving.http.server import page_address, serve
    from ..serving.http.tokens import Tokens
    from .demo_clip import CREDIT, copy_opening, sample_clip

    configured, settings = settings, _apart_from_any_site(settings, context)
    with open_log(settings) as log:
        is_the_demos = (settings.data / CLIP_FILE).exists() and set(log.count_by_camera(Topic.CLUSTERS)) <= {CAMERA}
        if not is_the_demos and not (log.is_empty(Topic.CLUSTERS) and log.is_empty(Topic.TOKENS)):
            raise PasserbyError(
                "That site is in use, and the demo would add its people and a token to it. Name a new --data, "
                "and leave out --kafka."
            )
        stretch, query = private_folder(settings.data) / CLIP_FILE, settings.data / "query.jpg"
        with showing_progress() as progress:
            progress.say(CREDIT)
            clip = sample_clip(settings.models)
            if settings.detector == "yolox-nano" and not _has_yolox(settings):
                settings = settings.model_copy(update={"detector": "detr"})
                progress.say(
                    f"YOLOX cannot be downloaded here, so this uses the slower DETR on {SLOW_STRETCH_SECONDS} s of it."
                )
            seconds = SLOW_STRETCH_SECONDS if settings.detector == "detr" else STRETCH_SECONDS
            copy_opening(clip, seconds, stretch)
            _save_query(clip, seconds + QUERY_DELAY_SECONDS, query, settings)
            stop = stop_on_signal()
            if ingest(parse_sources([str(stretch)]), log, settings, stop=stop, progress=progress).failures:
                raise Exit(1)
            learn_and_index(log, settings, 1, stop, progress)
        if stop.is_set():
            raise Exit(INTERRUPTED)
        result = find(log, settings, people_in([query], "", None, settings), CAMERA, 5)
        print(f"\nSearching for {query}, a person cut from a frame that was not ingested:\n")
        print_result(result, settings)
        print(f"\nThe page: {page_address(settings, Tokens(log).create('demo', 'admin', replace=True))}", flush=True)
        if wait or (wait is None and sys.stdin.isatty() and sys.stdout.isatty()):
            print(f"Drop {query} on it to see the matches as pictures. Ctrl-C stops it.", flush=True)
            serve(log, settings, stop)
        elif any(getattr(configured, name) != getattr(settings, name) for name in ("kafka", "model_store")):
            print("To open it, run the demo again with --wait.")  # `serve` would take up the site's settings
        else:
            command = [sys.argv[0], "serve", "--data", str(settings.data), "--port", str(settings.port)]
            print(f"To open it, run: {shlex.join(command + (['--kafka', settings.kafka] if settings.kafka else []))}")


def _apart_from_any_site(settings: "Settings", context: Context) -> "Settings":
    """A config file or variables describe a real site. Only the demo's own command line may say where it writes."""
    named = {name for name, value in context.params.items() if value is not None}
    named |= {each.partition("=")[0].strip().replace("-", "_") for each in context.params["set"] or ()}
    own = {
        "data": DEMO_DATA,
        "kafka": None,
        "model_store": None,
        "retention_days": None,
        "labelled": None,
        "probe": None,
    }
    return settings.model_copy(update={name: value for name, value in own.items() if name not in named})


def _has_yolox(settings: "Settings") -> bool:
    from ..core.errors import DownloadFailed
    from ..core.models.detectors.yolox import nano_weights

    try:
        nano_weights(settings.models)
    except DownloadFailed:
        return False
    return True


def _save_query(clip: Path, seconds: float, out: Path, settings: "Settings") -> None:
    """The most brightly dressed person in clear view at `seconds`, whose matches are easy to check by eye."""
    import numpy as np

    from ..core.images import cut_out, encode_jpeg
    from ..core.models.detectors import load_detector
    from ..core.video.decoder import Video
    from ..ingest.people.crops import occlusion_of
    from ..ingest.sources.arguments import parse_sources

    with Video(parse_sources([str(clip)])[0], 1) as video:
        pixels = next(frame for frame in video.frames() if frame.seconds >= seconds).pixels()
    people = load_detector(settings)(pixels)
    sure = people[people[:, 4] >= SURE_SHARE * people[:, 4].max(initial=0)]  # a traffic cone is bright too
    if not len(people):
        raise PasserbyError(
            f"The detector {settings.detector} finds nobody in the sample clip. Check it, or use the default."
        )

    def appeal(person: np.ndarray) -> float:
        crop = cut_out(pixels, person)
        height, width = crop.shape[:2]
        coat = crop[height // 5 : height // 2, width // 3 : width - width // 3]
        return person[4] * (1 - occlusion_of(person[:4], people)) * np.ptp(coat, axis=2).mean() if coat.size else 0

    out.write_bytes(encode_jpeg(cut_out(pixels, max(sure, key=appeal))))

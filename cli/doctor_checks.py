"""What `doctor` looks at. Each check uses the part as its stage would, so its error is the stage's own."""

import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..core.errors import PasserbyError, first_line
from ..core.gallery.faiss_build import faiss_build
from ..core.log import Topic, open_log
from ..core.models.detectors import detect, load_detector
from ..core.models.onnx_runtime import CUDA, onnx_session
from ..core.models.registry import ModelRegistry, base_model
from ..core.settings import Settings
from ..core.storage.disk import free_bytes
from ..core.storage.files import private_folder
from ..core.video.source import Source
from ..ingest import pipeline
from ..ingest.sources.arguments import configured_source, site_sources
from ..ingest.sources.opening import open_source

MIN_FREE_GIGABYTES = 2
CAMERAS_AT_ONCE = 32


@dataclass(frozen=True)
class Finding:
    part: str
    ok: bool
    found: str


def run_checks(arguments: list[str] | None, settings: Settings) -> list[Finding]:
    if arguments:
        sources = [(each.camera, lambda each=each: each) for each in site_sources(arguments, settings)]
    else:  # each is made inside its check, so that one's missing password is only that one's fault
        sources = [
            (each.name, partial(configured_source, settings.camera(each.name))) for each in settings.cameras if each.url
        ]
    with ThreadPoolExecutor(CAMERAS_AT_ONCE) as threads:
        seen = list(
            threads.map(lambda each: _finding(f"camera {each[0]}", partial(_camera, each[1], settings)), sources)
        )
    own = {"disk": _disk, "log": _log, "detector": _detector, "backbone": _backbone, "device": _device}
    return [*(_finding(part, partial(check, settings)) for part, check in own.items()), *seen]


def _finding(part: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(part, True, check())
    except PasserbyError as error:
        return Finding(part, False, " ".join(str(error).splitlines()))
    except OSError as error:
        return Finding(part, False, f"{error.filename or 'A file'}: {first_line(error)}. Check its owner and its disk.")


def _disk(settings: Settings) -> str:
    tempfile.TemporaryFile(dir=private_folder(settings.data)).close()
    free = free_bytes(settings.data) / 1e9
    if free < MIN_FREE_GIGABYTES + (settings.spool_megabytes / 1000 if settings.kafka else 0):
        raise PasserbyError(f"{settings.data} has {free:.1f} GB free. Free some, or see `passerby retention`.")
    return f"{free:,.0f} GB free in {settings.data}"


def _log(settings: Settings) -> str:
    with open_log(settings) as log:
        days, models = log.retention_seconds() / 86400, ModelRegistry(log, settings)
        if (settings.retention_days or days) < days - 1e-6 and not log.is_empty(Topic.CLUSTERS):
            raise PasserbyError(
                f"The site keeps {days:g} days, which is more than retention_days. "
                f"Run `passerby retention {settings.retention_days:g}`."
            )
        if (served := models.versions().served) != "base":
            models.load(served)
    return f"{f'Kafka at {settings.kafka}' if settings.kafka else 'Embedded'}, keeping {days:.3g} days, model {served}"


def _detector(settings: Settings) -> str:
    detect(load_detector(settings), np.zeros((360, 640, 3), np.uint8))
    return f"{settings.detector} runs"


def _backbone(settings: Settings) -> str:
    return f"{settings.backbone} gives {base_model(settings).backbone.features} features"


def _device(settings: Settings) -> str:
    import onnxruntime

    from ..trainer.fitting.process_group import ProcessGroup

    training = ProcessGroup(settings).device
    on_cuda = CUDA in onnx_session(base_model(settings).backbone.onnx, settings.backbone).get_providers()
    if not on_cuda and settings.device != "cpu" and CUDA in onnxruntime.get_available_providers():
        raise PasserbyError("onnxruntime is built for CUDA, but cannot use it. Check the driver, or set device=cpu.")
    runtime = "CUDA" if on_cuda else "the CPU"
    return f"Training on {training}, detection on {runtime}, {faiss_build()}, {settings.threads} threads"


def _camera(source: Callable[[], Source], settings: Settings) -> str:
    if (found := source()).is_folder:
        plan = pipeline.dry_run([found], None, settings, None, again=False)
        if not plan.summaries and plan.unreadable:
            raise PasserbyError(plan.unreadable[0][1])
        return " ".join(each.in_words() for each in plan.summaries)
    with open_source(found, settings) as video:
        if (frame := next(video.frames(), None)) is None:
            raise PasserbyError(f"{video.source.label} gives no frame. Choose its H.264 or H.265 stream.")
        height, width = frame.pixels().shape[:2]
        return f"{video.source.label} gives {width}x{height}"

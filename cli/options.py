"""The options that commands share, and how they become settings."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..core.errors import PasserbyError
from ..core.models import devices
from .terminal import Display

if TYPE_CHECKING:
    from ..core.gallery.cluster_info import Filter
    from ..core.privacy.audit import Requester
    from ..core.settings import Settings

Sources = Annotated[
    list[str] | None,
    Argument(
        metavar="[SOURCE]...",
        help="Video files, folders, URLs or devices. NAME=SOURCE names the camera. By default, the config's cameras.",
    ),
]
Start = Annotated[str | None, Option(metavar="TIME", help="When the recording began, such as 2026-06-01T09:30:00Z.")]
Since = Annotated[
    str | None, Option(metavar="TIME", help="From this time, such as 2026-06-01T09:30:00Z or '10 minutes ago'.")
]
Until = Annotated[str | None, Option(metavar="TIME", help="Up to this time.")]
Clusters = list[str] | None
OnCameras = Annotated[list[str] | None, Option(metavar="CAMERA", help="Only this camera's. May be repeated.")]
Reason = Annotated[str, Option(help="Why, for the audit log.")]
Json = Annotated[bool, Option("--json", help="Print only JSON.")]
Minutes = Annotated[float | None, Option(min=0.1, help="Stop within this long. With --once the default is 10.")]
Base = Annotated[bool, Option("--base", help="Use the starting model, with nothing learnt from the site.")]
Model = Annotated[str | None, Option(metavar="VERSION", help="Use this version, not the served one.")]

SETTING_FLAGS = {
    "data": Annotated[Path | None, Option(metavar="DIR", help="The data folder.", show_default="passerby-data")],
    "kafka": Annotated[str | None, Option(metavar="HOST:PORT", help="Use this Kafka, not the embedded log.")],
    "config": Annotated[Path | None, Option(metavar="FILE", help="A TOML file of settings.")],
    "set": Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Any setting. May be repeated.")],
    "detector": Annotated[str | None, Option(help="yolox-nano, detr, a YOLOX .onnx file, or module:factory.")],
    "backbone": Annotated[str | None, Option(help="The starting model: a timm name, or a re-ID model as .onnx.")],
    "labelled": Annotated[Path | None, Option(help="Known people to learn from too: a folder or a CSV.")],
    "probe": Annotated[Path | None, Option(help="Known people that each candidate must be no worse on.")],
    "host": Annotated[str | None, Option(help="The address to listen on.", show_default="127.0.0.1")],
    "port": Annotated[int | None, Option(help="The port of the page and the API.", show_default="8420")],
    "metrics_port": Annotated[int | None, Option(help="Serve Prometheus metrics on this port.")],
}


def with_settings(*flags: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the common flags and `flags`, and hand it their outcome as its first argument."""
    names = [*flags, "data", "kafka", "config", "set"]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**arguments: Any) -> None:
            from ..core.settings import load_settings

            given = {name: value for name in names if (value := arguments.pop(name)) is not None}
            config, assignments = given.pop("config", None), _assignments(given.pop("set", []))
            settings = load_settings(config, assignments | given)
            devices.choose(settings.device)
            Display.as_json = settings.log_format == "json"
            command(settings, **arguments)

        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=SETTING_FLAGS[name])
            for name in names
        ]
        parameters = [*list(inspect.signature(command).parameters.values())[1:], *added]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        vars(run)["__signature__"] = inspect.Signature(parameters)
        return run

    return decorate


def _assignments(texts: list[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise PasserbyError(f"--set {text} has no value. Write --set NAME=VALUE.")
    return {name.strip().replace("-", "_"): value for name, _, value in (text.partition("=") for text in texts)}


def parse_moment(text: str | None, flag: str, settings: "Settings") -> float | None:
    from ..ingest.dates import parse_time

    return None if text is None else parse_time(text, flag, settings)


def requester(reason: str) -> "Requester":
    from ..core.privacy.audit import Requester, command_line_user

    return Requester(command_line_user(), reason)


def require_writable(path: Path, source: Path | None = None) -> None:
    """Checked before long work, so that its result has somewhere to go."""
    if path.is_dir() or not path.parent.is_dir():
        raise PasserbyError(f"Cannot write {path}. Name a file in a folder that exists.")
    if source and path.resolve() == source.resolve():
        raise PasserbyError(f"--out {path} would overwrite the input. Name another file.")


def has_site(data: Path, kafka: str | None) -> bool:
    return bool(kafka) or (data / "log.sqlite").exists()


def require_site(data: Path, kafka: str | None) -> None:
    """A mistyped --data must not pass for a site where nobody was seen."""
    if not has_site(data, kafka):
        raise PasserbyError(f"{data} holds no passerby data. Check --data or --kafka, or run `passerby ingest` first.")


def parse_filter(
    settings: "Settings", since: str | None, until: str | None, cameras: list[str] | None = None
) -> "Filter":
    from ..core.gallery.cluster_info import EVERYTHING, Filter

    start, end = parse_moment(since, "--since", settings), parse_moment(until, "--until", settings)
    window = Filter(tuple(cameras or ()), start or EVERYTHING.since, EVERYTHING.until if end is None else end)
    if window.since > window.until:
        raise PasserbyError("--until is before --since. Swap them.")
    return window

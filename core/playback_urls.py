"""The template by which a recorder is asked for a live camera's past."""

import math
import re
from datetime import UTC, datetime, tzinfo
from urllib.parse import quote

FIELD = re.compile(r"\{(\w*)(?::([^{}]*))?\}")


def fill_playback_url(template: str, start: float, end: float, zone: tzinfo) -> str:
    """Recorders take whole seconds. `{password}` is left as it is."""
    times = {"start": math.floor(start), "end": math.ceil(end)}

    def filled(field: re.Match[str]) -> str:
        name, form = field.groups()
        if name == "password":
            return field[0]
        if name == "duration":
            return str(times["end"] - times["start"])
        if (time := times.get(name.removeprefix("local_"))) is None:
            raise ValueError(
                "playback_url may use {start}, {end}, {local_start}, {local_end}, {duration} and {password}"
            )
        moment = datetime.fromtimestamp(time, zone if name.startswith("local_") else UTC)
        if form == "%s":
            return str(time)
        return quote(moment.strftime(form) if form else moment.isoformat().replace("+00:00", "Z"), safe=":/")

    has_start = any(field[1].endswith("start") for field in FIELD.finditer(template))
    if not (has_start and re.match(r"(?i)(rtsp|http)s?://", template)):
        raise ValueError("playback_url must begin with rtsp:// or http://, and hold {start}")
    return FIELD.sub(filled, template)

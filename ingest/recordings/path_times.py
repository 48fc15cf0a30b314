"""Finding the date and time in a recording's path, by their shapes and not by who made the recorder."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_YEAR, _MONTH = r"(?P<Y>199\d|20\d\d)", f"(?P<b>(?i:{'|'.join(MONTHS)}))[a-z]*"
# Group names are strftime's letters. `one` and `other` are a day and a month, in an order that is not known.
DATES = [
    re.compile(rf"(?<!\d){form}")
    for form in (
        rf"{_YEAR}(?P<m>\d\d)/?(?P<d>\d\d)",
        rf"{_YEAR}(?P<gap>[-_./ ])(?P<m>\d\d?)(?:(?P=gap)|/)(?P<d>\d\d?)(?!\d)",
        rf"{_YEAR}[Y年/](?P<m>\d\d?)[M月-](?P<d>\d\d?)[D日]?",
        rf"(?P<one>\d\d?)(?P<gap>[-_.])(?P<other>\d\d?)(?P=gap){_YEAR}(?!\d)",
        rf"(?P<d>\d\d?)[-_. ]?{_MONTH}[-_. ]?{_YEAR}(?!\d)",
        rf"{_YEAR}[-_. ]?{_MONTH}[-_. ]?(?P<d>\d\d?)(?!\d)",
    )
]
_HOUR, _SIXTY = r"[01]\d|2[0-3]", r"[0-5]\d"
_CLOCKS = (
    rf"(?P<H>{_HOUR}|\d)(?P<gap>[-_.:hH ])(?P<M>{_SIXTY})(?:(?P=gap)|[mM])(?P<S>{_SIXTY})[sS]?(?!\d)"
    r"(?:[-_.,](?P<f>\d{6}|\d{3})(?![A-Ya-z\d]|\.\d))?",
    rf"(?P<H>{_HOUR})(?P<M>{_SIXTY})(?P<S>{_SIXTY})(?:[._-]?(?P<f>\d{{3}})(?![A-Ya-z\d]|\.\d))?(?!\d)",
)
_BRIDGE = r"(?:[-_.,@ T]{0,3}| at )"
CLOCKS_AFTER_DATE = [re.compile(_BRIDGE + form) for form in _CLOCKS]
CLOCKS = [re.compile(rf"(?<!\d)(?<!\d\.){form}") for form in _CLOCKS]
# An hour that is a folder, or the end of the date's, with the rest of the time further down.
_HOUR_FOLDER = rf"(?:[-_T]?|/(?:[^/]+/)??)(?P<H>{_HOUR})H?/(?:[^/]+/)*?"
SPLIT_CLOCKS = [
    re.compile(rf"{_HOUR_FOLDER}(?:[^/]*[^/\d])?(?P<M>{_SIXTY})[-_.M](?P<S>{_SIXTY})(?:S\d*|(?!\d))(?P<rest>)[^/]*$"),
    re.compile(rf"{_HOUR_FOLDER}(?P<M>{_SIXTY})(?P<S>{_SIXTY})$"),
    re.compile(rf"/(?P<H>{_HOUR})/(?P<M>{_SIXTY})/(?P<S>{_SIXTY})$"),
    re.compile(rf"{_HOUR_FOLDER}(?P<M>{_SIXTY})$"),
    re.compile(rf"(?:{_BRIDGE}|/)(?P<H>{_HOUR})[-_.:h](?P<M>{_SIXTY})(?![-_.]?\d)(?=[^/]*$)"),
    re.compile(rf"T?(?P<H>{_HOUR})(?P<M>{_SIXTY})(?!\d)(?=[^/]*$)"),
]
UNIX_TIME = re.compile(r"(?<!\d)(?P<s>1[4-9]\d{8}|2\d{9})(?:\.?(?P<f>\d{6}|\d{3}))?(?!\d)")
HALF_DAY = re.compile(r"[ _]?(?P<p>(?i:[ap]m))(?![A-Za-z])")
# A bare minus is more often a dash before a number, so it counts only in ISO 8601's form or after a space.
ZONE = re.compile(
    r"[ _]?(?P<z>Z|(?:UTC|GMT)(?:[+-]\d\d?(?:[:_.]?[034][05])?)?|(?:\+|(?<=[ _])-)[01]\d[:_]?[034][05])(?![A-Za-z\d])"
)
ISO_ZONE = re.compile(r"(?P<z>-[01]\d[:_]?[034][05])(?![A-Za-z]|[-_.:]?\d)")
# After the time come its end, the kind of event, and ids, none of which names a camera.
AFTER_THE_TIME = re.compile(r"\[[^]]*]|\(\d+\)|(?<![^\W_])(?:(?=[a-f]*\d)[\da-f]{4,}|[\dA-F]{4,})(?![^\W_])")
UTC_BY_CUSTOM = re.compile(r"/\d{4}-\d\d-\d\d/\d\d/[^/]+/\d\d\.\d\d$")  # Frigate's layout

Span = tuple[int, int]


@dataclass(frozen=True)
class PathLayout:
    """Where a path has its time. It serves for every path that differs from that one only in its digits."""

    fields: dict[str, Span]
    ignored: tuple[Span, ...]  # all that is no part of a camera's name, the fields included
    is_utc_by_custom: bool = False


def find_layout(path: str, may_be_in_folder: bool) -> PathLayout | None:
    """`path` has no suffix. The time of day must be in the file's name, or with `may_be_in_folder` in its folder's."""
    name_at = path.rfind("/") + 1
    unix = [each for each in UNIX_TIME.finditer(path, name_at) if int(each["s"]) < time.time() + 400 * 86400]
    dates = sorted(_dates(path, 0, len(path)), key=lambda date: path.count("/", date.end()))
    for date in dates:
        if clock := _clock_after(path, date, may_be_in_folder):
            layout = _layout(path, date, clock, unix)
            if not unix or date.end() > name_at or (clock.end("M") < unix[0].start() and _tells_its_zone(path, layout)):
                return layout
    if not unix:
        return None
    ignored = [*_time_folders(path, name_at), unix[0].span(), *_after_the_time(path, unix[0].end())]
    return PathLayout(_fields(unix[0]), tuple(ignored))


def written_time(fields: Mapping[str, str], day_first: bool) -> tuple[float, float | None]:
    """The time as it is written, read as if it were UTC; and its offset from UTC, if the path tells that."""
    fraction = float(f"0.{fields['f']}") if "f" in fields else 0
    if "H" not in fields:
        return int(fields["s"]) + fraction, 0
    if "one" in fields:
        day, month = (fields["one"], fields["other"])[:: 1 if day_first else -1]
    else:
        day, month = fields["d"], fields["m"] if "m" in fields else MONTHS.index(fields["b"].lower()) + 1
    year, hour = int(fields.get("Y") or "20" + fields["y"]), int(fields["H"])
    if "p" in fields:
        hour = hour % 12 + 12 * (fields["p"].lower() == "pm")
    moment = datetime(year, int(month), int(day), hour, int(fields.get("M", 0)), int(fields.get("S", 0)), tzinfo=UTC)
    written = moment.timestamp() + fraction
    if "z" in fields:
        return written, _offset_seconds(fields["z"])
    ahead = written - int(fields.get("s", 0))  # a Unix time beside the written one shows the zone
    is_a_zone = abs(ahead) <= 14 * 3600 and abs(ahead - 900 * round(ahead / 900)) < 5
    return written, 900 * round(ahead / 900) if is_a_zone else None


def _offset_seconds(zone: str) -> int:
    if not (offset := re.search(r"([+-])(\d\d?)\D?(\d\d)?$", zone)):
        return 0
    seconds = 3600 * int(offset[2]) + 60 * int(offset[3] or 0)
    return -seconds if offset[1] == "-" else seconds


def _tells_its_zone(path: str, layout: PathLayout) -> bool:
    with suppress(ValueError):
        return written_time({name: path[slice(*span)] for name, span in layout.fields.items()}, True)[1] is not None
    return False


def _fields(match: re.Match[str]) -> dict[str, Span]:
    return {name: match.span(name) for name, text in match.groupdict().items() if text and name != "gap"}


def _dates(path: str, start: int, end: int) -> Iterator[re.Match[str]]:
    for form in DATES:
        for match in form.finditer(path, start, end):
            numbers = {name: int(text) for name, text in match.groupdict().items() if text.isdigit()}
            month, day = sorted((numbers["one"], numbers["other"])) if "one" in numbers else (1, numbers["d"])
            if 1 <= numbers.get("m", month) <= 12 and 1 <= day <= 31:
                yield match


def _clock_after(path: str, date: re.Match[str], may_be_in_folder: bool) -> re.Match[str] | None:
    name_at = path.rfind("/") + 1
    folder_at = path.rfind("/", 0, max(name_at - 1, 0)) + 1
    adjoining = [form.match(path, date.end()) for form in CLOCKS_AFTER_DATE]
    in_name = sorted(
        filter(None, (form.search(path, max(date.end(), name_at)) for form in CLOCKS)), key=lambda each: each.start()
    )
    split = [form.match(path, date.end()) for form in SPLIT_CLOCKS]
    if date.end() > name_at:
        return next(filter(None, [*adjoining, *in_name, *split]), None)
    in_folder = [*adjoining, *(form.search(path, max(date.end(), folder_at), name_at) for form in CLOCKS)]
    in_folder = [each for each in in_folder if each and each.start("H") >= folder_at and may_be_in_folder]
    return next(filter(None, [*in_name, *split, *in_folder]), None)


def _layout(path: str, date: re.Match[str], clock: re.Match[str], unix: list[re.Match[str]]) -> PathLayout:
    fields = _fields(date) | _fields(clock)
    end = clock.end("rest") if "rest" in clock.groupdict() else clock.end()
    hour_end = clock.end("H") + path.startswith("H/", clock.end("H"))
    is_split = "/" in path[hour_end : clock.start("M")]
    ignored = [date.span(), (clock.start("H"), hour_end), (clock.start("M") if is_split else hour_end, end)]
    if re.fullmatch(_BRIDGE, bridge := path[date.end() : clock.start("H")]):
        ignored.append((date.end(), clock.start("H")))
    for forms in ([HALF_DAY], [ZONE, ISO_ZONE] if bridge == "T" else [ZONE]):
        if more := next(filter(None, (form.match(path, end) for form in forms)), None):
            fields, ignored, end = fields | _fields(more), [*ignored, more.span()], more.end()
    if unix:
        fields["s"] = unix[0].span("s")
    ignored += [*_time_folders(path, path.rfind("/") + 1), *(each.span() for each in unix), *_after_the_time(path, end)]
    return PathLayout(fields, tuple(ignored), bool(UTC_BY_CUSTOM.search(path)))


def _stamps(path: str, start: int, end: int) -> Iterator[Span]:
    """Dates, each with the time of day and the zone that follow it."""
    for date in _dates(path, start, end):
        clock = next(filter(None, (form.match(path, date.end(), end) for form in CLOCKS_AFTER_DATE)), None)
        reached = (clock or date).end()
        for form in (HALF_DAY, ZONE, re.compile(rf"[-_T]?(?:{_HOUR})H?(?=/)")):
            reached = more.end() if (more := form.match(path, reached)) else reached
        yield date.start(), reached


def _time_folders(path: str, name_at: int) -> list[Span]:
    """Folders for a year, a month, a day or an event, which repeat what the file's name says."""
    spans = [each.span() for each in re.finditer(r"(?<=/)20\d\d(?:[-_/]?(?:0[1-9]|1[0-2]))?(?=/)", path[:name_at])]
    for start, end in _stamps(path, 0, name_at):
        spans += [(start, end), *_after_the_time(path, end)]
    return spans


def _after_the_time(path: str, start: int) -> list[Span]:
    end = (path + "/").index("/", start)
    forms = (*CLOCKS, AFTER_THE_TIME)
    return [*_stamps(path, start, end), *(each.span() for form in forms for each in form.finditer(path, start, end))]

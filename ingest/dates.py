"""Written times into UTC seconds. An ambiguous one is refused, never guessed."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser

from ..core.errors import PasserbyError
from ..core.records import LAST_SECOND
from ..core.settings import Settings

NUMBER = re.compile(r"\d+([.,]\d+)?")
COMPACT = re.compile(r"((?:19|20)\d{6})[_T -]?(\d{4}|\d{6}(?:[.,]\d+)?)?")
DOTTED_CLOCK = re.compile(r"(?<=\d[ T])(\d{1,2})[.-](\d\d)(?:[.-](\d\d))?$")
SHORT_AND_DASHED = re.compile(r"\d\d-\d\d-\d\d(?!\d)")  # the year could be at either end
DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d{1,2})[/.-](\d{1,2})[/.-](\d{4}|\d{2})(?!\d)")
SPREADSHEET_DAYS = (36_526, 73_051)  # the years 2000 to 2099, as spreadsheets count days
MILLISECONDS_FROM = 1e11
EXAMPLE = "2026-06-01T09:30:00Z"


def parse_times(texts: Sequence[str], places: Sequence[str], settings: Settings) -> list[float]:
    """One column of times. `places` says where each stands, for messages."""
    numbers = [float(text.replace(",", ".")) for text in texts if NUMBER.fullmatch(text)]
    if len(numbers) == len(texts) and SPREADSHEET_DAYS[0] <= min(numbers) <= max(numbers) < SPREADSHEET_DAYS[1]:
        raise PasserbyError(f"{places[0]}: {texts[0]} could be seconds or a spreadsheet's days. Write it as {EXAMPLE}.")
    texts = [DOTTED_CLOCK.sub(lambda clock: ":".join(filter(None, clock.groups())), text) for text in texts]
    day_first = _day_first(texts, places, settings)
    times = []
    for text, place in zip(texts, places):
        try:
            seconds = _seconds(text, day_first, settings)
        except (ValueError, OverflowError, parser.UnknownTimezoneWarning):
            seconds = -1
        if not 0 <= seconds < LAST_SECOND:
            raise PasserbyError(f"{place}: {text[:60]!r} is not a date and time since 1970. Write it as {EXAMPLE}.")
        times.append(seconds)
    return times


def _day_first(texts: Sequence[str], places: Sequence[str], settings: Settings) -> bool:
    """One date that can be read only one way settles the column."""
    if settings.date_order:
        return settings.date_order == "day-first"
    found = [(DAY_AND_MONTH.search(text), place) for text, place in zip(texts, places)]
    dates = [(int(date[1]), int(date[2]), date[0], place) for date, place in found if date]
    day_first, month_first = any(date[0] > 12 for date in dates), any(date[1] > 12 for date in dates)
    unclear = [date for date in dates if date[0] != date[1]]
    if unclear and day_first == month_first:
        _, _, text, place = unclear[0]
        raise PasserbyError(
            f"{place}: {text} does not show whether the day or the month comes first. "
            "Add --set date_order=day-first or --set date_order=month-first."
        )
    return day_first


def _seconds(text: str, day_first: bool, settings: Settings) -> float:
    if NUMBER.fullmatch(text) and not COMPACT.fullmatch(text):
        number = float(text.replace(",", "."))
        return number / 1000 if number >= MILLISECONDS_FROM else number
    if SHORT_AND_DASHED.match(text) and not settings.date_order:
        raise ValueError("the year is not clear")
    moment = _moment(text, day_first)
    return (moment if moment.tzinfo else moment.replace(tzinfo=settings.timezone)).astimezone(UTC).timestamp()


def _moment(text: str, day_first: bool) -> datetime:
    if compact := COMPACT.fullmatch(text):
        return datetime.fromisoformat(f"{compact[1]}T{compact[2] or '00'}")
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    text = re.sub(r"^(\d{4}):(\d\d):(\d\d) ", r"\1-\2-\3 ", text)  # EXIF, which dateutil takes for a time of day
    text = re.sub(r"(?:UTC|GMT)\s*(?=[+-]\d)", "", text)  # dateutil would read UTC+2 as two hours behind
    numeric = DAY_AND_MONTH.search(text)
    with warnings.catch_warnings(action="error"):
        # dateutil fills what is missing from a default, so two defaults show whether the date is whole.
        first, second = (
            parser.parse(text, default=datetime(2000 + shift, shift, shift), dayfirst=bool(numeric) and day_first)
            for shift in (1, 3)
        )
    if first != second or (numeric and first.day != int(numeric[1 if day_first else 2])):
        raise ValueError("the date is not whole, or not in the column's order")
    return first

"""Written times into UTC seconds. An ambiguous one is refused, never guessed."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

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
_UNIT = r"s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?"
AMOUNT = re.compile(rf"(\d{{1,9}}(?:\.\d+)?|an?\b) ?({_UNIT})(?![a-z])")
AGO = re.compile(rf"((?:{AMOUNT.pattern}(?:,? (?:and )?)?)+)ago")
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
NEAR_DAY = re.compile(r"(?P<day>today|yesterday)(?: at)? ?(?P<clock>\d\d?(?::\d\d){1,2}(?: ?[ap]m)?|\d\d? ?[ap]m)?")
EXAMPLE = "2026-06-01T09:30:00Z"


class TimeColumn:
    """The way in which one column writes its times. `cells` has each text with where it stands, for messages."""

    def __init__(self, cells: Iterable[tuple[str, str]], settings: Settings) -> None:
        self._settings, self.count, orders = settings, 0, set()
        days = unclear = None
        could_be_days = True
        for text, place in cells:
            self.count, days = self.count + 1, days or f"{place}: {text}"
            could_be_days = could_be_days and bool(NUMBER.fullmatch(text))
            could_be_days = could_be_days and SPREADSHEET_DAYS[0] <= float(text.replace(",", ".")) < SPREADSHEET_DAYS[1]
            if not settings.date_order and (date := DAY_AND_MONTH.search(_with_colons(text))):
                orders |= {is_day_first for is_day_first, day in ((True, date[1]), (False, date[2])) if int(day) > 12}
                unclear = unclear or (int(date[1]) != int(date[2]) and f"{place}: {date[0]}")
        if could_be_days:
            raise PasserbyError(f"{days} could be seconds or a spreadsheet's days. Write it as {EXAMPLE}.")
        if unclear and len(orders) != 1:  # one date that can be read only one way settles the column
            raise PasserbyError(
                f"{unclear} does not show whether the day or the month comes first. "
                "Add --set date_order=day-first or --set date_order=month-first."
            )
        self._day_first = settings.date_order == "day-first" or True in orders

    def read(self, text: str, place: str) -> tuple[float, float]:
        """The earlier and the later time that it may mean. They differ in the hour that daylight saving repeats."""
        try:
            first, second = _seconds(_with_colons(text), self._day_first, self._settings)
        except (ValueError, OverflowError, parser.UnknownTimezoneWarning):
            first = second = -1
        if not 0 <= first < LAST_SECOND:
            raise PasserbyError(f"{place}: {text[:60]!r} is not a date and time since 1970. Write it as {EXAMPLE}.")
        if first > second:
            raise PasserbyError(
                f"{place}: the clocks of {self._settings.timezone} skipped {text}. "
                "Check the timezone setting, or add the time's offset from UTC, such as +01:00."
            )
        return first, second


def parse_time(text: str, place: str, settings: Settings) -> float:
    """A command's time. It may also be relative to now."""
    now, words = datetime.now(settings.timezone), text.strip().lower()
    if words == "now":
        return now.timestamp()
    if (ago := AGO.fullmatch(words)) and (amounts := AMOUNT.findall(ago[1])):
        counts = [(float(count) if count[0].isdigit() else 1, unit[0]) for count, unit in amounts]
        return max(0, now.timestamp() - sum(count * UNIT_SECONDS[unit] for count, unit in counts))
    if day := NEAR_DAY.fullmatch(words):
        text = f"{now.date() - timedelta(days=day['day'] == 'yesterday')} {day['clock'] or '00:00'}"
    try:
        earlier, later = TimeColumn([(text, place)], settings).read(text, place)
    except PasserbyError as error:
        raise PasserbyError(f"{error} Or write '10 minutes ago', or 'today 9:30'.") from None
    if earlier != later:
        raise repeated(earlier, later, place, settings)
    return earlier


def repeated(earlier: float, later: float, place: str, settings: Settings) -> PasserbyError:
    first, second = (datetime.fromtimestamp(each, settings.timezone).isoformat() for each in (earlier, later))
    return PasserbyError(f"{place}: that time came twice in {settings.timezone}. Write it as {first} or {second}.")


def _with_colons(text: str) -> str:
    return DOTTED_CLOCK.sub(lambda clock: ":".join(filter(None, clock.groups())), text)


def _seconds(text: str, day_first: bool, settings: Settings) -> tuple[float, float]:
    """By the offsets before and after any change of the clocks."""
    if NUMBER.fullmatch(text) and not COMPACT.fullmatch(text):
        number = float(text.replace(",", "."))
        seconds = number / 1000 if number >= MILLISECONDS_FROM else number
        return seconds, seconds
    if SHORT_AND_DASHED.match(text) and not settings.date_order:
        raise ValueError("the year is not clear")
    moment = _moment(text, day_first)
    moment = moment if moment.tzinfo else moment.replace(tzinfo=settings.timezone)
    return moment.timestamp(), moment.replace(fold=1).timestamp()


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

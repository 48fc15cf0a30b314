"""The time that expiry goes by. After the system clock jumps, nothing is deleted until the new time has lasted."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

from ..errors import PasserbyError
from ..records import decode, encode
from .database import Database

DAY = 86400
EARLIEST = 1_577_836_800  # 2020; an earlier time is from a clock that was never set
LEAP_SHARE, MIN_LEAP_SECONDS = 0.1, 3600  # a step of over this share of the retention, and over an hour, is a leap
LASTING_SECONDS = DAY  # a leap forwards is believed once the new time has lasted this long
MAX_PAUSE_SECONDS = 90 * DAY  # between two readings of a new time; a longer pause is another leap
SAVED_EVERY_SECONDS = 60
KEY = "clock"


@dataclass(frozen=True)
class Expiry:
    """One reading of the clock, which tells a store what to hide and what to delete, by time of publication."""

    now: float
    hide_before: float
    delete_before: float
    leapt_at: float | None = None  # when the clock first showed a time that is still in doubt
    sound_until: float = math.inf  # a later stamp is from a clock that was ahead...
    ahead_by: float = 0  # ...by this much, where that is known
    is_vouched_for: bool = False  # an admin has said that the time is right

    @property
    def sound_from(self) -> float:
        return EARLIEST if self.now >= EARLIEST else 0

    @property
    def retention_seconds(self) -> float:
        return round(self.now - self.hide_before, 3)

    def corrected(self, published: float) -> float:
        if published > self.sound_until:
            return min(published - self.ahead_by, self.now)
        return self.now if published < self.sound_from else published

    def expired_in(
        self, database: Database, table: str, key: str, where: str = "true", stamp: str = "published"
    ) -> list:
        """Correct the table's wrong stamps, and give the `key` of each row that is to be deleted."""
        for wrong in (f"{stamp} < {self.sound_from}", f"{stamp} > {min(self.sound_until, 1e300)}"):
            if rows := database.rows(f"SELECT {stamp}, {key} FROM {table} WHERE {where} AND {wrong}"):
                with database.transaction():
                    changes = [(self.corrected(published), name) for published, name in rows]
                    database.each(f"UPDATE {table} SET {stamp} = ? WHERE {key} = ?", changes)
        return database.column(f"SELECT {key} FROM {table} WHERE {where} AND {stamp} < ?", [self.delete_before])


@dataclass(frozen=True)
class _State:
    trusted: float  # the last time that was believed
    leapt_at: float | None = None
    went_back: tuple[float, float] = (0, 0)  # when a leap backwards was last believed, and its length


class Clock:
    """Keeps its state in `database`. `first_trusted` stands in until there is any."""

    def __init__(self, database: Database, first_trusted: float | None = None) -> None:
        self._database, self._first_trusted = database, first_trusted

    def expiry(self, now: float, retention_seconds: float) -> Expiry:
        """Changes nothing."""
        return _expiry(_advanced(self._state(now), now, retention_seconds), now, retention_seconds)

    def advance(self, now: float, retention_seconds: float, believe: bool = False) -> Expiry:
        """Read the clock and store the result. With `believe`, an admin vouches for the time."""
        stored = self._state(now)
        state = _advanced(stored, now, retention_seconds, believe)
        is_due = not self._database.get(KEY) or abs(state.trusted - stored.trusted) > SAVED_EVERY_SECONDS
        if is_due or (state.leapt_at, state.went_back) != (stored.leapt_at, stored.went_back):
            with suppress(PasserbyError):  # on a full disk, expiry matters most
                self._database.put(KEY, encode(state))
        return replace(_expiry(state, now, retention_seconds), is_vouched_for=believe)

    def stamp(self, now: float) -> float:
        """The time for a new record. After a leap backwards the old time runs on, or a correction would expire it."""
        state = self._state(now)
        if state.leapt_at is not None and EARLIEST <= state.leapt_at <= now < state.trusted:
            return state.trusted + now - state.leapt_at
        return now

    def last_trusted_time(self, now: float) -> float:
        """The latest time up to `now` that a stage has seen too."""
        trusted = self._state(now).trusted
        return now if now - trusted < 2 * SAVED_EVERY_SECONDS else trusted

    def _state(self, now: float) -> _State:
        stored = self._database.get(KEY)
        return decode(stored, _State) if stored else _State(self._first_trusted or now)


def _leap(retention_seconds: float) -> float:
    return max(MIN_LEAP_SECONDS, LEAP_SHARE * retention_seconds)


def _advanced(state: _State, now: float, retention_seconds: float, believe: bool = False) -> _State:
    was_never_set = state.trusted < EARLIEST <= now
    if abs(now - state.trusted) <= _leap(retention_seconds) or was_never_set:
        return _State(now, None, state.went_back)
    is_back = now < state.trusted
    # After a leap backwards nothing is lost by waiting until every older record has expired by either clock.
    needed = retention_seconds if is_back else LASTING_SECONDS
    leapt_at = now if state.leapt_at is None else state.leapt_at
    has_run_on = -MIN_LEAP_SECONDS <= now - leapt_at <= needed + MAX_PAUSE_SECONDS
    if not has_run_on or is_back != (leapt_at < state.trusted):  # it has leapt again
        leapt_at = now
    if not (believe or is_back) and now - leapt_at > needed + _leap(retention_seconds):
        return _State(leapt_at, now)  # as on a site that runs now and then: each time is believed at the next
    if believe or now - leapt_at >= needed:
        return _State(now, None, (now, state.trusted - leapt_at) if is_back else (0, 0))
    return replace(state, leapt_at=leapt_at)


def _expiry(state: _State, now: float, retention_seconds: float) -> Expiry:
    expiry = Expiry(now, now - retention_seconds, min(now, state.trusted) - retention_seconds, state.leapt_at)
    if state.leapt_at is not None:
        return expiry
    believed_at, length = state.went_back
    ahead_by = length if now - believed_at < DAY else 0
    return replace(expiry, sound_until=now + _leap(retention_seconds), ahead_by=ahead_by)

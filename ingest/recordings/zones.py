"""The time zone of times that are written in paths."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from statistics import median

from ...core.errors import BadVideo, UnclearRecordings
from ...core.records import evenly_spaced
from .path_reader import PathFacts

STEP_SECONDS = 900  # every zone's offset, and every change of the clocks, is a multiple of this
SAMPLED_FILES, MIN_SAMPLED_FILES = 9, 3
MAX_LATE_SECONDS = 120  # from a file's last frame until it is last written


@lru_cache(maxsize=4096)
def _offsets_at(step: int, zone: tzinfo) -> tuple[float, float]:
    written = datetime.fromtimestamp(step * STEP_SECONDS, UTC)
    first, second = (written.timestamp() - written.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return first, second


def utc_offset(path: str, written: float, zone: tzinfo) -> tuple[float, bool]:
    """With whether the time is in an hour that the clocks repeat. There, the file's modification time decides."""
    first, second = _offsets_at(int(written // STEP_SECONDS), zone)
    if first < second:
        raise UnclearRecordings(
            f"The clocks of {zone} skipped the time in {path}. Set path_timezone to the recorder's zone, such as UTC."
        )
    if first == second:
        return first, False
    with suppress(OSError):
        if 0 <= os.stat(path).st_mtime - (written - second) < first - second:
            return second, True
    return first, True


def check_zone(files: Sequence[PathFacts], zone: tzinfo, length_of: Callable[[str], float]) -> None:
    """Where modification times have been kept, they show the recorder's zone. It must be the one that was assumed."""
    sample, errors = evenly_spaced(sorted(files, key=lambda each: each.written or 0), SAMPLED_FILES), []
    for each in sample if len(sample) >= MIN_SAMPLED_FILES else ():
        written = each.written or 0
        with suppress(OSError, BadVideo):
            ended = written - utc_offset(each.path, written, zone)[0] + length_of(each.path)
            errors.append(ended - os.stat(each.path).st_mtime)
    if len(errors) < MIN_SAMPLED_FILES:
        return
    first, last = (each.written or 0 for each in (sample[0], sample[-1]))
    error = median(errors)
    were_kept = sum(abs(each - error) < min((last - first) / 10, 30) for each in errors) > 0.6 * len(errors)
    shift = STEP_SECONDS * round(error / STEP_SECONDS)
    if were_kept and 0 < abs(shift) <= 26 * 3600 and abs(error - shift) < MAX_LATE_SECONDS:
        hours = (utc_offset(sample[-1].path, last, zone)[0] + shift) / 3600
        if -12 <= hours <= 14:
            raise UnclearRecordings(
                f"The time in {sample[-1].path} would be read in {zone}, but the files' modification times put it in "
                f"UTC{hours:+g}. Add --set path_timezone=ZONE with the recorder's zone, such as Europe/Paris or UTC."
            )

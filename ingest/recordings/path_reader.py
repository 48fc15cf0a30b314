"""Many paths of one recorder into cameras and written times."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ...core.errors import UnclearRecordings
from ..sources.arguments import printable
from .path_patterns import compile_pattern
from .path_times import PathLayout, find_layout, written_time

ZEROS = str.maketrans("123456789", "0" * 9)
MAX_LAYOUTS = 10_000
# A number that rises with each of this many files is a counter and no channel. Low numbers take more files.
MIN_COUNTED_FILES, MIN_LOW_COUNTED_FILES, LOW_NUMBER, MAX_COUNTER_STEP = 3, 5, 8, 50
GONE = "\0"  # stands for a part of a path that was taken out
LONE_NUMBER = re.compile(r"(?<![^\W_])\d+(?![^\W_])|\d{4,}")


class PathFacts(NamedTuple):
    path: str
    camera: str  # empty where the path does not tell
    written: float | None  # the time in the path, read as if it were UTC
    utc_offset: float | None = None
    precision_seconds: int = 1
    is_utc_by_custom: bool = False


class PathReader:
    """What one file cannot settle is decided on the first files of its kind, and then holds for later ones."""

    def __init__(self, root: str, pattern: str | None, date_order: str | None, is_folder: bool) -> None:
        self._root, self._is_folder = root.rstrip("/") + "/", is_folder
        self._pattern = compile_pattern(pattern) if pattern else None
        self._day_first = date_order and date_order == "day-first"
        self._layouts: dict[str, tuple[PathLayout, list[slice]]] = {}
        self._first_files: dict[str, list[PathFacts]] = {}
        self._unnaming: dict[str, set[int]] = {}  # for each form of name, which of its numbers name no camera

    def read(self, paths: Sequence[str]) -> list[PathFacts]:
        """`paths` are absolute. Those that do not match the pattern are left out."""
        if self._pattern:
            return [facts for path in paths if (facts := self._by_pattern(self._pattern, path))]
        layouts = [self._layout(path) for path in paths]
        self._settle_date_order(
            [(path, each[0]) for path, each in zip(paths, layouts) if each and "one" in each[0].fields]
        )
        found = [self._facts(path, *each) if each else PathFacts(path, "", None) for path, each in zip(paths, layouts)]
        names = self._names([each for each in found if each.written is not None])
        for place, (facts, layout) in enumerate(zip(found, layouts)):
            if layout and facts.written is not None:
                found[place] = facts._replace(
                    camera=names[facts.camera] or _folder_above_the_time(facts.path, layout[0])
                )
        return found

    def _by_pattern(self, pattern: re.Pattern[str], path: str) -> PathFacts | None:
        if not (match := pattern.search(path)):
            return None
        fields = match.groupdict()
        camera = printable(fields.pop("camera", "") or self._root.split("/")[-2] or "camera")
        try:
            written = written_time(fields, True) if fields else (None, None)
        except ValueError:
            raise UnclearRecordings(f"{path} has no real date and time by path_pattern. Check the pattern.") from None
        return PathFacts(path, camera, *written, 1 if fields.keys() & {"S", "s"} else 60)

    def _layout(self, path: str) -> tuple[PathLayout, list[slice]] | None:
        """With the slices of the path that are left to name its camera."""
        if known := self._layouts.get(shape := path.translate(ZEROS)):
            return known
        stem = path[: dot if (dot := path.rfind(".")) > path.rfind("/") else None]
        if not (layout := find_layout(stem, self._is_folder)):
            return None
        # Folders above the root name the camera only if they are below the date.
        begins = min(len(self._root), stem.rfind("/", 0, min(layout.fields.values())[0]) + 1)
        kept = []
        for start, end in [*sorted(layout.ignored), (len(stem), len(stem))]:
            kept += [slice(begins, start)] if start > begins else []
            begins = max(begins, end)
        if len(self._layouts) > MAX_LAYOUTS:
            self._layouts.clear()
        self._layouts[shape] = layout, kept
        return layout, kept

    def _facts(self, path: str, layout: PathLayout, kept: list[slice]) -> PathFacts:
        fields = {name: path[start:end] for name, (start, end) in layout.fields.items()}
        try:
            written, offset = written_time(fields, bool(self._day_first))
        except ValueError:
            return PathFacts(path, "", None)
        remainder = GONE.join(["", *(path[each] for each in kept), ""])
        precision = 1 if "S" in fields or "H" not in fields else 60
        return PathFacts(path, remainder, written, offset, precision, layout.is_utc_by_custom)

    def _settle_date_order(self, dated: list[tuple[str, PathLayout]]) -> None:
        if self._day_first is not None or not dated:
            return
        pairs = [[int(path[slice(*each.fields[name])]) for name in ("one", "other")] for path, each in dated]
        orders = {one > 12 for one, other in pairs if max(one, other) > 12}
        if len(orders) == 1:
            self._day_first = orders.pop()
        elif any(one != other for one, other in pairs):
            raise UnclearRecordings(
                f"{dated[0][0]} does not show whether the day or the month comes first. "
                "Add --set date_order=day-first or --set date_order=month-first."
            )

    def _names(self, timed: list[PathFacts]) -> dict[str, str]:
        """For each remainder of a path, the camera's name."""
        by_remainder: dict[str, list[PathFacts]] = defaultdict(list)
        for each in timed:
            by_remainder[each.camera].append(each)
        by_form: dict[str, list[str]] = defaultdict(list)
        for remainder in by_remainder:
            by_form[LONE_NUMBER.sub("#", remainder)].append(remainder)
        names = {}
        for form, remainders in by_form.items():
            seen = self._first_files.setdefault(form, [])
            if len(seen) < MIN_LOW_COUNTED_FILES:
                files = [*seen, *(each for remainder in remainders for each in by_remainder[remainder])]
                self._unnaming[form], seen[:] = _unnaming_numbers(files), files[:MIN_LOW_COUNTED_FILES]
            for remainder in remainders:
                names[remainder] = _tidied(remainder, self._unnaming[form])
        return names


def _unnaming_numbers(files: list[PathFacts]) -> set[int]:
    """Which of the numbers in these names of one form are an hour's folder, or count the files."""
    numbers = {remainder: list(LONE_NUMBER.finditer(remainder)) for remainder in {each.camera for each in files}}
    found = set()
    for place, first in enumerate(next(iter(numbers.values()))):
        rows = sorted((each.written or 0, int(numbers[each.camera][place][0])) for each in files)
        is_folder = first.string.endswith("/", 0, first.start()) and first.string[first.end()] == "/"
        is_hour = is_folder and len(first[0]) == 2 and all(time // 3600 % 24 == number for time, number in rows)
        rises = sum(later[0] > one[0] and 0 < later[1] - one[1] <= MAX_COUNTER_STEP for one, later in pairwise(rows))
        enough = MIN_COUNTED_FILES if rows[-1][1] > LOW_NUMBER or len(first[0]) > 2 else MIN_LOW_COUNTED_FILES
        if is_hour or (len(rows) >= enough and rises >= 0.9 * (len(rows) - 1)):
            found.add(place)
    return found


def _folder_above_the_time(path: str, layout: PathLayout) -> str:
    begins = path.rfind("/", 0, min(layout.fields.values())[0])
    while earlier := [start for start, end in layout.ignored if start < begins <= end]:
        begins = path.rfind("/", 0, min(earlier))
    return printable(path[:begins].rpartition("/")[2] or "camera")


def _tidied(remainder: str, unnaming: set[int]) -> str:
    places = iter(range(len(remainder)))
    remainder = LONE_NUMBER.sub(lambda number: GONE if next(places) in unnaming else number[0], remainder)
    parts = [
        "_".join(filter(None, (each.strip("-_., ~@") for each in part.split(GONE)))) for part in remainder.split("/")
    ]
    return printable("/".join(dict.fromkeys(filter(None, parts))))

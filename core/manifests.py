"""CSV lists of pictures, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from .errors import PasserbyError, first_line

SEPARATORS = ",;\t|"
MAX_TABLE_BYTES = 1_000_000_000
MAX_LINES_ABOVE_HEADER = 20
FORMULA = re.compile(r"""(?:^|(?<=[;\t|\r\n]))(?=[\s"]*[=+@-])|^(?=[\t\r])""")

Lines = Iterator[tuple[int, list[str]]]  # each line's number and cells


@dataclass(frozen=True, slots=True)
class Row:
    manifest: Path
    line: int
    cells: dict[str, str]

    @property
    def picture(self) -> Path:
        return self.manifest.parent / self.cells["path"].replace("\\", "/")

    @property
    def place(self) -> str:
        return f"{self.manifest} line {self.line}"


def read_manifest(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    return list(manifest_rows(path, required, optional))


def manifest_rows(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Row]:
    """Rows with a value in every required column. An optional column that is missing reads as ""."""
    with open_table(path) as file:
        for separator in SEPARATORS:
            file.seek(0)
            if header := _find_header(lines := table_lines(file, separator), required):
                yield from _rows(path, lines, header, required, optional)
                return
    raise PasserbyError(f"{path} has no header that names the columns {','.join(required)}. Add one as its first line.")


@contextmanager
def open_table(path: Path) -> Iterator[TextIO]:
    """Faults in reading it are put in a user's words."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise PasserbyError(f"{path} is over {MAX_TABLE_BYTES // 10**9} GB. Split it.")
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except OSError as error:
        raise PasserbyError(f"Cannot read {path}: {first_line(error)}. Check the path.") from None
    except UnicodeDecodeError:
        raise PasserbyError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except csv.Error as error:
        raise PasserbyError(f"{path} is not a CSV file: {first_line(error)}. Check its quotes.") from None


def table_lines(text: Iterable[str], separator: str) -> Lines:
    """Without the empty ones."""
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    stripped = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return ((number, cells) for number, cells in stripped if any(cells))


def _find_header(lines: Lines, required: Sequence[str]) -> list[str] | None:
    with suppress(csv.Error):  # quotes look wrong under the wrong separator
        for _, (_, cells) in zip(range(MAX_LINES_ABOVE_HEADER), lines):
            if set(required) <= set(header := [cell.lower() for cell in cells]):
                return header
    return None


def _rows(
    path: Path, lines: Lines, header: list[str], required: Sequence[str], optional: Sequence[str]
) -> Iterator[Row]:
    wanted, row = [*required, *optional], None
    if twice := [name for name in wanted if header.count(name) > 1]:
        raise PasserbyError(f"{path} has two columns called {twice[0]}. Remove or rename one.")
    for number, cells in lines:
        if [cell.lower() for cell in cells] == header:
            continue  # files that were joined end to end
        values = dict(zip(header, cells))
        row = Row(path, number, {name: values.get(name, "") for name in wanted})
        if any(cells[len(header) :]):
            raise PasserbyError(f"{row.place} has more cells than the header. Quote values that hold the separator.")
        if any("\n" in cell for cell in row.cells.values()):
            raise PasserbyError(f"{row.place} ends a quoted value that began on an earlier line. Check the quotes.")
        if missing := [name for name in required if not row.cells[name]]:
            raise PasserbyError(f"{row.place} has no {missing[0]}. Fill it in, or remove the line.")
        yield row
    if row is None:
        raise PasserbyError(f"{path} has no rows below its header. Add a line for each picture.")


def write_table(file: TextIO, rows: Iterable[Sequence[str]]) -> None:
    """No spreadsheet takes a cell for a formula, even one that splits the lines at another separator."""
    plain, quoted = csv.writer(file), csv.writer(file, quoting=csv.QUOTE_ALL)
    for row in rows:
        writer = quoted if any(separator in cell for cell in row for separator in SEPARATORS) else plain
        writer.writerow([FORMULA.sub("'", cell) for cell in row])

"""CSV lists of pictures, as people and spreadsheets save them."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .errors import PasserbyError, first_line

SEPARATORS = ",;\t|"
MAX_MANIFEST_BYTES = 1_000_000_000
MAX_LINES_ABOVE_HEADER = 20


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
    """Rows with a value in every required column. An optional column that is missing reads as ""."""
    text = _read_text(path)
    for separator in SEPARATORS:
        try:
            lines = _lines(text, separator)
            if header := _find_header(lines, required):
                return _rows(path, lines, header, required, optional)
        except csv.Error as error:
            raise PasserbyError(f"{path} is not a CSV file: {first_line(error)}. Check its quotes.") from None
    raise PasserbyError(f"{path} has no header that names the columns {','.join(required)}. Add one as its first line.")


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise PasserbyError(f"{path} is over {MAX_MANIFEST_BYTES // 10**9} GB. Split it.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise PasserbyError(f"Cannot read {path}: {first_line(error)}. Check the path.") from None
    except UnicodeDecodeError:
        raise PasserbyError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None


def _lines(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    stripped = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return ((number, cells) for number, cells in stripped if any(cells))


def _find_header(lines: Iterator[tuple[int, list[str]]], required: Sequence[str]) -> list[str] | None:
    with suppress(csv.Error):  # quotes look wrong under the wrong separator
        for _, (_, cells) in zip(range(MAX_LINES_ABOVE_HEADER), lines):
            if set(required) <= set(header := [cell.lower() for cell in cells]):
                return header
    return None


def _rows(
    path: Path,
    lines: Iterator[tuple[int, list[str]]],
    header: list[str],
    required: Sequence[str],
    optional: Sequence[str],
) -> list[Row]:
    wanted = [*required, *optional]
    if twice := [name for name in wanted if header.count(name) > 1]:
        raise PasserbyError(f"{path} has two columns called {twice[0]}. Remove or rename one.")
    rows = []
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
        rows.append(row)
    if not rows:
        raise PasserbyError(f"{path} has no rows below its header. Add a line for each picture.")
    return rows


def as_text(cell: str) -> str:
    """A cell to write, which no spreadsheet takes for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell

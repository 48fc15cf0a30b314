"""What commands show: progress and notes on stderr, results on stdout. Users' text is never read as markup."""

import dataclasses
import json
import logging
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text
from typer import confirm

from ..core.errors import PasserbyError
from ..core.progress import Progress
from ..core.timestamps import iso

SECONDS_BETWEEN_LINES = 15  # where stderr is a file or pipe, progress is a line now and then


class Display(Progress, logging.Handler):
    as_json = False  # for the whole process, by the log_format setting

    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self.bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=self.as_json or not self._console.is_terminal,
        )
        self._tasks: dict[str, bars.TaskID] = {}
        self._last_line = time.monotonic()

    def update(self, task: str, done: float, total: float | None) -> None:
        if task not in self._tasks:
            self._tasks[task] = self.bars.add_task(task, total=total)
        self.bars.update(self._tasks[task], completed=done, total=total, visible=not total or done < total)
        if total and self.bars.disable and time.monotonic() - self._last_line > SECONDS_BETWEEN_LINES:
            self.say(f"{task}: {min(done / total, 1):.0%}")

    def say(self, line: str, level: str = "info") -> None:
        self._last_line = time.monotonic()
        self._console.print(self.written(line, level), soft_wrap=True)

    def emit(self, record: logging.LogRecord) -> None:
        self.say(self.format(record), record.levelname.lower())

    @classmethod
    def written(cls, line: str, level: str) -> str:
        return json.dumps({"time": iso(time.time()), "level": level, "message": line}) if cls.as_json else line


@contextmanager
def showing_progress() -> Iterator[Progress]:
    display, loggers = Display(), [logging.getLogger(name) for name in ("passerby", "uvicorn")]
    for logger in loggers:
        logger.addHandler(display)
    try:
        with display.bars:
            yield display
    finally:
        for logger in loggers:
            logger.removeHandler(display)


def stop_on_signal() -> threading.Event:
    """Set by Ctrl-C or SIGTERM, so that work ends cleanly. A second signal ends the process at once."""
    stop, numbers = threading.Event(), (signal.SIGINT, signal.SIGTERM)

    def ask_to_stop(*_: object) -> None:
        stop.set()
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)

    for number in numbers:
        signal.signal(number, ask_to_stop)
    return stop


def reload_on_signal() -> None:
    """SIGHUP has the config file read again."""
    from ..core.config_watch import request_reload

    signal.signal(signal.SIGHUP, request_reload)


def confirm_or_exit(warning: str) -> None:
    """Return only if someone at the terminal says yes."""
    if not sys.stdin.isatty():
        raise PasserbyError(f"{warning} Add --yes to go ahead.")
    confirm(f"{warning} Go ahead?", abort=True, err=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_json(value: Any) -> None:
    print(json.dumps(value, default=dataclasses.asdict, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], stderr: bool = False) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*(Text("".join(each if each.isprintable() else "?" for each in str(cell))) for cell in row))
    console = Console(stderr=stderr)
    (console if console.is_terminal else Console(stderr=stderr, width=400)).print(table)


def print_records(records: list[dict], json: bool) -> None:
    if json:
        print_json(records)
    elif records:
        rows = [["" if value is None else value for value in record.values()] for record in records]
        print_table([name.replace("_", " ").capitalize() for name in records[0]], rows)
    else:
        print("There are none.")

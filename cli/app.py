"""The list of commands. Each imports its stage only when it runs, so that --help and status answer at once."""

import os
import sys

import typer

from ..core.errors import PasserbyError, first_line
from . import cameras, demo, identities, incidents, learning, privacy, searching, site, upkeep, video
from .terminal import Display

app = typer.Typer(
    help="Find a person again across your own cameras, with a model that learns them without labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may hold a camera's password
    rich_markup_mode=None,
)
for name, command in {
    "demo": demo.demo,
    "run": site.run,
    "ingest": video.ingest,
    "import": video.import_crops,
    "track": video.track,
    "train": learning.train,
    "refine": identities.refine,
    "serve": searching.serve,
    "search": searching.search,
    "timeline": incidents.timeline,
    "clip": incidents.clip,
    "export": incidents.export,
    "answers": identities.answers,
    "embed": learning.embed,
    "eval": learning.evaluate,
    "status": site.status,
    "cameras": cameras.cameras,
    "models": learning.models,
    "erase": privacy.erase,
    "retention": privacy.retention,
    "tokens": privacy.tokens,
    "audit": privacy.audit,
    "doctor": upkeep.doctor,
    "backup": upkeep.backup,
    "restore": upkeep.restore,
}.items():
    app.command(name)(command)


def main() -> None:
    if sys.platform != "linux":  # on macOS, torch's and FAISS's OpenMP libraries abort the process
        sys.exit("Error: passerby runs on Linux only. Use its container image, or WSL.")
    os.umask(0o077)  # what passerby writes shows people, or is learnt from them
    try:
        app(prog_name="passerby")
    except PasserbyError as error:
        sys.exit(Display.written(f"Error: {error}", "error"))
    except OSError as error:
        line = f"Error: {error.filename or 'A file'}: {first_line(error)}. Check the path, its owner and the disk."
        sys.exit(Display.written(line, "error"))

"""People's answers of same or different, from a CSV and from the log."""

import logging
from pathlib import Path

from ..core.audit import command_line_user
from ..core.errors import PasserbyError
from ..core.gallery import Gallery
from ..core.log import Log, Message, Topic
from ..core.manifest import read_manifest
from ..core.records import Answer, UnreadableRecord, decode, encode

MEANINGS = dict.fromkeys(["same", "same person", "yes", "true", "1"], True) | dict.fromkeys(
    ["different", "not the same", "not same", "no", "false", "0"], False
)

logger = logging.getLogger("passerby")


def publish_answers(path: Path, gallery: Gallery, log: Log) -> None:
    """All of the file or none of it. The answers then hold for every later run too."""
    rows, answers = read_manifest(path, ["first", "second", "answer"]), {}
    named = {row.cells[side].lower() for row in rows for side in ("first", "second")}
    named |= {row.cells[side] for row in rows for side in ("first", "second")}
    known = {each.id for each in gallery.named(named)}
    for row in rows:
        first, second = (name if (name := row.cells[side]) in known else name.lower() for side in ("first", "second"))
        if unknown := [name for name in (first, second) if name not in known]:
            raise PasserbyError(
                f"{row.place}: there is no cluster {unknown[0]!r}. It may have expired; `refine --out` lists the ids."
            )
        if (same := MEANINGS.get(row.cells["answer"].lower())) is None:
            raise PasserbyError(f"{row.place}: {row.cells['answer']!r} is no answer. Write same or different.")
        if first == second and not same:
            raise PasserbyError(f"{row.place} says that a cluster differs from itself. Correct one of the ids.")
        answer = Answer(first, second, same, command_line_user())
        earlier, line = answers.setdefault(answer.key, (answer, row.line))
        if earlier.same != same:
            raise PasserbyError(f"{row.place} contradicts line {line} on {first} and {second}. Remove one of them.")
    log.publish(Topic.CONSTRAINTS, [Message(key, encode(answer)) for key, (answer, _) in answers.items()])


def read_answers(log: Log) -> list[Answer]:
    """Each pair's latest answer, newest first. Other programs write here too, so a bad message is passed over."""
    by_key: dict[str, Answer] = {}
    for entry in log.scan(Topic.CONSTRAINTS):
        by_key.pop(entry.message.key, None)
        try:
            if entry.message.value is not None:
                by_key[entry.message.key] = decode(entry.message.value, Answer)
        except UnreadableRecord as error:
            logger.warning("Passed over the answer %r. %s", entry.message.key[:100], error)
    latest: dict[str, Answer] = {}
    for answer in reversed(by_key.values()):
        latest.setdefault(answer.key, answer)
    return [answer for answer in latest.values() if answer.first != answer.second]

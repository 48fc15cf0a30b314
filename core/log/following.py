"""Reading a topic from a position to its end. Every reader of the log goes through this."""

from collections.abc import Callable, Iterator
from typing import TypeVar

# The next offset to read in each partition. The names include the log's identity, so a position
# from one log reads another from its start.
Position = dict[str, int]
Item = TypeVar("Item")


def read_to_end(
    read: Callable[[Position], tuple[list[Item], Position]], position: Position
) -> Iterator[tuple[list[Item], Position]]:
    """Each batch with the position after it. The last may be empty, as Kafka's offsets also pass hidden messages."""
    while True:
        items, after = read(position)
        if items or after != position:
            yield items, after
        if not items:
            return
        position = after

"""Reading the files of a plan."""

import heapq
from collections import deque

from ..context import IngestContext
from .ledger import Ledger
from .planning import Plan
from .segments import Segment
from .streams import CameraReader


def announce(plan: Plan, context: IngestContext) -> None:
    for line in (*(each.in_words() for each in plan.summaries), *plan.notes):
        context.progress.say(line)
    context.report.skipped_files += sum(each.ingested_before for each in plan.summaries)


def read_plan(plan: Plan, ledger: Ledger, context: IngestContext, is_followed: bool = False) -> list[Segment]:
    """Cameras take turns by time, a stream each, so that the trainer meets one period on all of them together.

    Returns the files that a passing fault kept from being read.
    """
    waiting = {camera: deque(segments) for camera, segments in plan.waiting.items()}
    readers = {camera: CameraReader(context, ledger, plan.seconds[camera], is_followed) for camera in waiting}
    turns = [(segments[0].start, place, camera) for place, (camera, segments) in enumerate(waiting.items())]
    heapq.heapify(turns)
    while turns and not context.stop.is_set():
        _, place, camera = heapq.heappop(turns)
        segments, reader = waiting[camera], readers[camera]
        reader.read(segments.popleft())
        while segments and reader.continues_with(segments[0]):
            reader.read(segments.popleft())
        reader.close()
        if segments:
            heapq.heappush(turns, (segments[0].start, place, camera))
        elif not context.stop.is_set():
            context.progress.update(camera, 1, 1)
    return [each for reader in readers.values() for each in reader.dropped]

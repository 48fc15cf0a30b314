"""The `passerby` command: the only place that sees every stage."""

import time

STARTED = time.monotonic()  # --minutes counts start-up too

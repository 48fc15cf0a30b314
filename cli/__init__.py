"""The `passerby` command, with a module for each group of commands. Only this package may import every stage."""

import time

STARTED = time.monotonic()  # --minutes counts start-up too

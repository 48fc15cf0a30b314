"""A video's timestamps into seconds that only run forwards."""

MAX_STEP_SECONDS = 3600  # a recorder that skips still scenes leaves long gaps; more than this is a jump of its clock
SUDDEN_SECONDS = 10  # a longer step may be one bad timestamp, so it is believed only when the next agrees


class FrameClock:
    """Where a timestamp is missing, repeats, runs backwards or jumps, time moves on by one frame."""

    def __init__(self, frame_seconds: float) -> None:
        self._frame_seconds = frame_seconds
        self._seconds: float | None = None
        self._shift: float | None = None
        self._in_doubt = False

    def advance(self, timestamp: float | None) -> float:
        """Seconds since the first frame."""
        last = self._seconds
        expected = 0.0 if last is None else last + self._frame_seconds
        step = None if timestamp is None or last is None or self._shift is None else timestamp + self._shift - last
        is_sudden = step is not None and SUDDEN_SECONDS < step <= MAX_STEP_SECONDS
        self._in_doubt = is_sudden and not self._in_doubt
        if timestamp is None or self._in_doubt:
            self._seconds = expected
        elif last is not None and step is not None and -1 < step <= MAX_STEP_SECONDS:
            self._seconds = last + max(step, 1e-3)  # after jitter, keeping the shift lets frames fall back into place
        else:
            self._seconds, self._shift = expected, expected - timestamp
        return self._seconds

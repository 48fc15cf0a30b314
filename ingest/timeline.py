"""A video's timestamps into seconds that only run forwards."""

MAX_STEP_SECONDS = 3600  # a recorder that skips still scenes leaves long gaps; more than this is a jump of its clock


class Timeline:
    """Where a timestamp is missing, repeats, runs backwards or jumps, time moves on by one frame."""

    def __init__(self, frame_seconds: float) -> None:
        self._frame_seconds = frame_seconds
        self._seconds: float | None = None
        self._shift: float | None = None

    def advance(self, timestamp: float | None) -> float:
        """Seconds since the first frame."""
        last = self._seconds
        expected = 0.0 if last is None else last + self._frame_seconds
        if timestamp is None:
            self._seconds = expected
        elif last is not None and self._shift is not None and 0 < timestamp + self._shift - last <= MAX_STEP_SECONDS:
            self._seconds = timestamp + self._shift
        elif last is not None and self._shift is not None and -1 < timestamp + self._shift - last <= 0:
            self._seconds = last + 1e-3  # jitter: keeping the shift lets later frames fall back into place
        else:
            self._seconds, self._shift = expected, expected - timestamp
        return self._seconds

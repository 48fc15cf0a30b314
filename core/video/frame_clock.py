"""A video's timestamps into seconds that only run forwards."""

MAX_STEP_SECONDS = 3600  # a recorder that skips still scenes leaves long gaps; more than this is a jump of its clock
SUDDEN_SECONDS = 10  # a longer step may be one bad timestamp, so it is believed only when the next agrees


class FrameClock:
    """Where a timestamp is missing, repeats, runs backwards or jumps, time moves on by one frame.

    Attributes:
        origin: the timestamp of second 0, for as long as seconds have followed the timestamps. A clock that is given
            one can begin in the middle of a video.
    """

    def __init__(self, frame_seconds: float, origin: float | None = None) -> None:
        self.origin = origin
        self._frame_seconds = frame_seconds
        self._seconds: float | None = None
        self._shift: float | None = None
        self._in_doubt = False

    def advance(self, timestamp: float | None) -> float:
        """Seconds since the first frame."""
        last = self._seconds
        if last is None and timestamp is not None:
            self.origin = timestamp if self.origin is None else self.origin
            self._seconds, self._shift = timestamp - self.origin, -self.origin
            return self._seconds
        expected = 0.0 if last is None else last + self._frame_seconds
        step = None if timestamp is None or last is None or self._shift is None else timestamp + self._shift - last
        is_sudden = step is not None and SUDDEN_SECONDS < step <= MAX_STEP_SECONDS
        self._in_doubt = is_sudden and not self._in_doubt
        if timestamp is None or self._in_doubt:
            self._seconds = expected
        elif last is not None and step is not None and -1 < step <= MAX_STEP_SECONDS:
            self._seconds = last + max(step, 1e-3)  # after jitter, keeping the shift lets frames fall back into place
        else:
            self._seconds, self._shift, self.origin = expected, expected - timestamp, None
        return self._seconds

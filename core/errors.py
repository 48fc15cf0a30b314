"""Every error that passerby raises for its users, and helpers that word them."""

from collections.abc import Sequence
from typing import Any


class PasserbyError(Exception):
    """A fault that the user can fix. The message names the cause and the fix."""


class BadRequest(PasserbyError):
    """Arguments that make no sense together."""


class NotFound(PasserbyError):
    """A cluster, identity, camera or answer that the site does not hold."""


class NoFootage(NotFound):
    """A cluster whose video cannot be had."""


class NotReady(PasserbyError):
    """A node that is still loading what a request needs."""


class BadImage(PasserbyError):
    """Bytes or a file that hold no usable picture."""


class AmbiguousPicture(PasserbyError):
    """A query picture that is a whole frame, not a crop. `people` has the detections to choose from."""

    def __init__(self, message: str, people: Sequence[Any]) -> None:
        super().__init__(message)
        self.people = people
        self.image = 0  # which of a search's pictures it was


class BadVideo(PasserbyError):
    """A source that cannot be read, or not to its end."""


class UnclearRecordings(PasserbyError):
    """Files whose cameras or times cannot be told. None of them is read."""


class PasswordRefused(BadVideo):
    """A camera refused the password. Each further try may count towards locking the account."""


class PasswordInDoubt(PasswordRefused):
    """An RTMP server hangs up in the same way on a wrong password as on a stream that is not there."""


class BrokerUnavailable(PasserbyError):
    """Kafka did not do what was asked. Trying again later may work."""


class TooLarge(PasserbyError):
    """A message that the log will never take."""


class UnreadableRecord(PasserbyError):
    """A message that is not the record it should be."""


class DownloadFailed(PasserbyError):
    """A file that is not on this machine could not be fetched."""


class Stopped(PasserbyError):
    """A job that was asked to stop before it had finished."""


def no_such_cluster(name: str) -> NotFound:
    return NotFound(f"There is no cluster {name!r}. It may have been erased, or have expired.")


def no_such_identity(name: str) -> NotFound:
    return NotFound(f"There is no identity {name!r}. It may have been erased, joined another, or expired.")


def no_such_camera(name: str) -> NotFound:
    return NotFound(f"No cluster is from a camera called {name!r}. See `passerby cameras`.")


def no_scene() -> NotFound:
    return NotFound("This sighting has no scene. It came from imported crops, or from an earlier release.")


def is_permanent(error: Exception) -> bool:
    """Whether the fault lies in the set-up, such as a port that is taken, so that waiting will not fix it."""
    return isinstance(error, PasserbyError) and not isinstance(error, BrokerUnavailable)


def first_line(error: BaseException) -> str:
    """A library's error, cut down to fit inside one of our messages."""
    lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
    return lines[0][:200].rstrip(".") if lines else type(error).__name__


def described(error: Exception) -> str:
    """Any error as a sentence."""
    return str(error) if isinstance(error, PasserbyError) else f"{type(error).__name__}: {first_line(error)}."

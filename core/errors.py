"""The error that users see."""


class PasserbyError(Exception):
    """A fault that the user can mend. The message names the cause and the fix."""


class NotFound(PasserbyError):
    """A cluster, identity or answer that the site does not hold."""


def no_such_cluster(name: str) -> NotFound:
    return NotFound(f"There is no cluster {name!r}. It may have been erased, or have expired.")


class BadRequest(PasserbyError):
    """Arguments that make no sense together."""


def first_line(error: BaseException) -> str:
    """A library's error, cut down to fit inside one of our messages."""
    lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
    return lines[0][:200].rstrip(".") if lines else type(error).__name__


def described(error: Exception) -> str:
    """Any error as a sentence."""
    return str(error) if isinstance(error, PasserbyError) else f"{type(error).__name__}: {first_line(error)}."


def no_such_camera(name: str) -> NotFound:
    return NotFound(f"No cluster is from a camera called {name!r}. See `passerby status`.")

"""The error that users see."""


class PasserbyError(Exception):
    """A fault that the user can mend. The message names the cause and the fix."""


class NotFound(PasserbyError):
    """A cluster, identity or answer that the site does not hold."""


class BadRequest(PasserbyError):
    """Arguments that make no sense together."""


def first_line(error: BaseException) -> str:
    """A library's error, cut down to fit inside one of our messages."""
    lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
    return lines[0][:200].rstrip(".") if lines else type(error).__name__

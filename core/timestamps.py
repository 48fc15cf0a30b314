"""UTC seconds as ISO 8601 text. The other direction, for users' input, is in ingest/dates.py."""

from datetime import UTC, datetime


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

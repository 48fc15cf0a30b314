"""UTC seconds as ISO 8601 text. The other direction, for users' input, is in ingest/dates.py."""

from datetime import UTC, datetime, tzinfo


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def local_iso(time: str, zone: tzinfo) -> str:
    """A time that `iso` wrote, in a zone and with its offset."""
    return datetime.fromisoformat(time).astimezone(zone).isoformat(timespec="milliseconds").replace("+00:00", "Z")

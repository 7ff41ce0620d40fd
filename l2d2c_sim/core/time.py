"""The clock counts whole nanoseconds, so that sums are exact and ties are real ties."""

MICROSECOND = 1_000
MILLISECOND = 1_000_000
SECOND = 1_000_000_000
"""This is the number of nanoseconds in a second."""
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR


def seconds(nanoseconds: float) -> float:
    """Convert a time or a duration from nanoseconds to seconds."""
    return nanoseconds / SECOND

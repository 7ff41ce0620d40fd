"""The three things that can change between releases."""

VERSION = "0.3.0"
"""This is the number of the release."""

# Raised when the same scenario gives other events, so that an old fingerprint reads as outdated.
MODEL_VERSION = 3

# Raised when the files of a run folder change shape.
RUN_FORMAT = 4

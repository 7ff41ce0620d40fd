"""Defaults that depend on the task suite. The schema's own are CT-graph's."""

from typing import Any


def with_suite_defaults(settings: dict[Any, Any]) -> dict[Any, Any]:
    """The settings as written, not yet validated, and under them what their suite implies."""
    return settings

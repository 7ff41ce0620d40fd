"""The manual's examples, as a reader would save and run them."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def save_examples(page, folder):
    """Gives the page's commands."""
    text = (DOCS / page).read_text()
    for name, code in re.findall(r"[Ss]ave this as `(\S+)`:\n\n```\w+\n(.*?)```", text, re.DOTALL):
        (folder / name).write_text(code)
    return [line for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL) for line in block.splitlines()]

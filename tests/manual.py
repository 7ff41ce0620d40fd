"""The manual as data: its pages, their blocks of code, and their tables."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}

_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    code: str
    file: str | None  # where the reader is told to save it
    heading: str


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def prose_of(page):
    return _FENCED.sub("", text_of(page))


def spans_in(text):
    """What stands between backticks."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", text)]


def blocks_of(page, heading=None):
    text, blocks = text_of(page), []
    for found in _FENCED.finditer(text):
        before = _FENCED.sub("", text[: found.start()])
        saved = re.search(r"[Ss]ave\s+this\s+as\s+`(\S+)`:\s*\Z", text[: found.start()])
        under = re.findall(r"^#+ (.*)", before, re.MULTILINE)[-1]
        blocks.append(Block(found[1], found[2], saved and saved[1], under))
    return [block for block in blocks if heading in (None, block.heading)]


def tables_of(page):
    """Each is its header and its rows, all as lists of cells."""
    for table in re.findall(r"(?:^\|.*\n)+", prose_of(page), re.MULTILINE):
        header, _, *rows = (
            [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in table.splitlines()
        )
        yield header, rows


def save_examples(page, folder):
    for block in blocks_of(page):
        if block.file:
            (folder / block.file).write_text(block.code, encoding="utf-8")

"""A report's figures as PDF and SVG, and its tables as LaTeX. A browser draws the figures from the page."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from l2d2c_sim.core.errors import BadInput, RunFailed
from l2d2c_sim.core.files import needing_room, write_atomically
from l2d2c_sim.core.wording import slug
from l2d2c_sim.report.page import latex
from l2d2c_sim.report.page.parts import Figure, Page, Table
from l2d2c_sim.report.page.web import write_page

if TYPE_CHECKING:
    from playwright.sync_api import Browser, BrowserType

INDEX = "all.tex"
# The browser can look up no host, and does none of its own fetching.
OFFLINE = (
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--disable-gpu",
)
_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "microsoft-edge")
_SHEET = "<style>body {{ margin: 0 }} svg {{ display: block }}</style>{svg}"


@contextmanager
def open_browser() -> Iterator["Browser"]:
    try:
        from playwright.sync_api import Error, sync_playwright
    except ImportError:
        raise BadInput("--export needs the extra `figures`. In a clone: pip install '.[figures]'") from None
    with sync_playwright() as playwright, _launch(playwright.chromium) as browser:
        try:
            yield browser
        except Error as error:
            raise RunFailed(f"the browser could not draw the figures: {error.message}") from None


def export(page: Page, folder: Path, browser: "Browser", progress: Callable[[float], None]) -> None:
    """Files of the same names are replaced, and others in the folder stay."""
    try:
        with needing_room(folder):
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"--export {folder}: this cannot be made a folder ({error.strerror}).") from None
    named, pieces = _named(page), []
    drawing, sheet = browser.new_page(), browser.new_page()
    with TemporaryDirectory() as scratch:
        write_page(page, Path(scratch, "page.html"))
        drawing.goto(Path(scratch, "page.html").as_uri(), timeout=0)
    for done, (name, part) in enumerate(named.items(), 1):
        label = part.label or page.label
        if isinstance(part, Table):
            write_atomically(folder / f"{name}.tex", latex.table_source(part, name, label))
            pieces.append(f"\\input{{{name}}}\n")
        else:
            svg, width, height = drawing.evaluate("id => exported(id)", part.id)
            write_atomically(folder / f"{name}.svg", svg)
            sheet.set_content(_SHEET.format(svg=svg), timeout=0)
            write_atomically(folder / f"{name}.pdf", sheet.pdf(width=f"{width}px", height=f"{height + 1}px"))
            pieces.append(latex.figure_source(part.chosen(), name, label))
        progress(done / len(named))
    write_atomically(folder / INDEX, latex.document(pieces))


def _named(page: Page) -> dict[str, Figure | Table]:
    """Give the figures and tables by the names of their files, which hold only plain letters, digits and
    hyphens.
    """
    named: dict[str, Figure | Table] = {}
    for section in page.sections:
        for part in section.parts:
            if isinstance(part, Figure | Table):
                stem = slug(
                    part.id if isinstance(part, Figure) else f"table {section.title[:40]} {part.title}"
                )
                names = chain([stem], (f"{stem}-{number}" for number in count(2)))
                named[next(name for name in names if name not in named)] = part
    return named


def _launch(chromium: "BrowserType") -> "Browser":
    from playwright.sync_api import Error

    for path in filter(None, map(shutil.which, _PROGRAMS)):
        with suppress(Error):
            return chromium.launch(executable_path=path, args=OFFLINE)
    for channel in "chrome", "msedge", None:  # in their usual places, and then Playwright's own
        with suppress(Error):
            return chromium.launch(channel=channel, args=OFFLINE)
    raise BadInput(
        "--export draws with Chromium, Chrome or Edge, and found none that starts. Install one, or run: "
        "playwright install chromium"
    )

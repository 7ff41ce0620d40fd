"""A report as one HTML file that works offline.

All text is escaped here, but for that inside a figure's `data` and `layout`: pass that through `style.text`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.files import write_atomically
from l2d2c_sim.core.version import VERSION
from l2d2c_sim.report import style

MISSING = "–"


@dataclass(frozen=True)
class Figure:
    """`id` names the figure's div and its exported file. Two `half` figures share a row. A `label`, with
    its `caution`, stands in this figure instead of the page's."""

    id: str
    title: str
    caption: str
    data: Sequence[Mapping[str, Any]]
    layout: Mapping[str, Any]
    half: bool = False
    label: str = ""
    caution: bool = False


@dataclass(frozen=True)
class Table:
    """The first `text_columns` are aligned left, and the rest right. Rows in `marked` stand out."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    text_columns: int = 1
    marked: Sequence[int] = ()


@dataclass(frozen=True)
class Note:
    """A remark above a report's figures."""

    text: str
    warning: bool = False


Part = Figure | Table | Note


@dataclass(frozen=True)
class Section:
    """One without parts is left out."""

    title: str
    parts: Sequence[Part]


@dataclass(frozen=True)
class Page:
    """`label` says what made the numbers. It heads the page and stands in every figure, so that it
    goes along with an exported image. `caution` makes it loud, for what is not real learning."""

    title: str
    headline: Sequence[tuple[str, str]]
    sections: Sequence[Section]
    label: str
    caution: bool = False

    @property
    def figures(self) -> dict[str, Figure]:
        parts = (part for section in self.sections for part in section.parts)
        return {part.id: part for part in parts if isinstance(part, Figure)}


def write_page(page: Page, path: Path) -> None:
    html = render(page)
    try:
        write_atomically(path, html)
    except OSError as error:
        raise BadInput(f"{path}: the report cannot be written ({error.strerror}).") from None


def render(page: Page) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.tests |= {"figure": lambda part: isinstance(part, Figure)}
    environment.tests |= {"table": lambda part: isinstance(part, Table)}
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return template.render(
        page=page,
        sections=[section for section in page.sections if section.parts],
        figures=[
            {
                "id": figure.id,
                "data": figure.data,
                "layout": _labelled(figure.layout, figure if figure.label else page),
            }
            for figure in page.figures.values()
        ],
        plotly=_plotly_script() if page.figures else "",
        version=VERSION,
    )


def _labelled(layout: Mapping[str, Any], page: Page | Figure) -> dict[str, Any]:
    """The label takes the place of plotly's title, which alone can be pinned to the image's corner."""
    label = {
        "text": f"<b>{style.text(page.label)}</b>" if page.caution else style.text(page.label),
        "font": {"size": 12, "color": style.VERMILION} if page.caution else {"size": 10, "color": style.GREY},
        **{"x": 1, "xref": "container", "xanchor": "right", "y": 0, "yref": "container", "yanchor": "bottom"},
        "pad": {"r": 8, "b": 7},
    }
    return {**layout, "title": label}


def _plotly_script() -> str:
    package = find_spec("plotly")  # without importing it
    assert package is not None and package.origin is not None
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")

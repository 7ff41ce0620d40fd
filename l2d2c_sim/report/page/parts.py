"""What a report consists of. The HTML page, the exported files and a notebook's figures all come from this.

All text is escaped for you, but for that inside a figure's `data` and `layout`: pass that through
`style.text`. Terms are found in the text and explained beside it, so a new one needs only a glossary entry.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from textwrap import shorten
from typing import Any, Self

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.glossary import Term, terms_in

MISSING = "–"
TITLE_LETTERS = 100  # for what `--set` changed

Value = int | str


class Links(str):
    """A cell may hold links, with an address for each one's words. The terminal and LaTeX show the words."""

    addresses: Mapping[str, str]

    def __new__(cls, addresses: Mapping[str, str]) -> Self:
        text = super().__new__(cls, ", ".join(addresses))
        text.addresses = addresses
        return text

    def __reduce__(self) -> tuple[Any, ...]:
        return Links, (self.addresses,)


class Strong(str):
    """A cell of this kind is set in bold."""


@dataclass(frozen=True)
class Menu:
    """A menu stands above a figure. `name` is its keyword in Python, as in `run.figure(id, agent=3)`.

    `options` gives the words for each value. The page opens with `default`, and an export shows it.
    """

    name: str
    options: Mapping[Any, str]
    default: Value
    remark: str = ""  # for the caption, if some values are left out

    @property
    def values(self) -> list[Any]:
        return list(self.options)


@dataclass(frozen=True)
class Variant:
    """A figure gains a variant while its menus have the values in `when`, which may name any of them.

    Each variant that matches adds its `data` after the figure's own, and merges its `layout` into the
    figure's: dicts key by key, and anything else replaced. A `title` or `caption` replaces the figure's.

    The page stores equal values of traces once, so an `x` or a style that they all share costs nothing.
    """

    when: Mapping[str, Value]
    data: Sequence[Mapping[str, Any]] = ()
    layout: Mapping[str, Any] = field(default_factory=dict)
    title: str = ""
    caption: str = ""


@dataclass(frozen=True)
class Figure:
    """`id` names the figure's div and its exported file. Two `half` figures share a row. A `label`, with
    its `caution`, stands in this figure instead of the page's. For `menus`, see `Variant`. `source` is the
    file beside the page that holds the data. The `title` goes into a saved image, so it must stand alone."""

    id: str
    title: str
    caption: str
    data: Sequence[Mapping[str, Any]]
    layout: Mapping[str, Any]
    half: bool = False
    label: str = ""
    caution: bool = False
    menus: Sequence[Menu] = ()
    variants: Sequence[Variant] = ()
    source: str = ""

    def chosen(self, **values: Value) -> "Figure":
        """Give the plain figure that these values draw. A choice that is left out takes its default."""
        menus = {menu.name: menu for menu in self.menus}
        for name, value in values.items():
            if name not in menus:
                offered = f"Its choices are: {', '.join(menus)}." if menus else "It has none."
                raise BadInput(f"The figure '{self.id}' has no choice '{name}'. {offered}")
            if value not in menus[name].values:
                options = [repr(option) for option in menus[name].options]
                listed = ", ".join(options if len(options) <= 12 else [*options[:10], "…", options[-1]])
                raise BadInput(f"The figure '{self.id}' has no {name} {value!r}. It has: {listed}.")
        values = {menu.name: menu.default for menu in self.menus} | values
        figure = replace(self, menus=(), variants=())
        for variant in self.variants:
            if all(values[name] == value for name, value in variant.when.items()):
                figure = replace(
                    figure,
                    title=variant.title or figure.title,
                    caption=variant.caption or figure.caption,
                    data=[*figure.data, *variant.data],
                    layout=style.merged(figure.layout, variant.layout),
                )
        return figure

    @property
    def terms(self) -> list[Term]:
        """Find the terms of its titles, captions, legends, axes and menus."""
        texts = [text for menu in self.menus for text in menu.options.values()]
        shown: Sequence[Figure | Variant] = [self, *self.variants]
        for each in shown:
            texts += [each.title, each.caption, *_words(each.layout)]
            for trace in each.data:
                texts += [str(trace.get("name", "")), *_words(trace.get("colorbar", {}))]
                for axis in "xy":  # of categories
                    if (values := trace.get(axis)) and isinstance(values[0], str):
                        texts += map(str, values)
        return terms_in(texts)


@dataclass(frozen=True)
class Table:
    """The first `text_columns` are aligned left, and the rest right. Rows in `marked` stand out. A cell may
    be `Links`. A `label`, with its `caution`, goes along with the exported table instead of the page's."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    text_columns: int = 1
    marked: Sequence[int] = ()
    label: str = ""
    caution: bool = False
    source: str = ""

    @property
    def terms(self) -> list[Term]:
        cells = (cell for row in self.rows for cell in row[: self.text_columns])
        return terms_in([self.title, self.caption, *self.header, *cells])


@dataclass(frozen=True)
class Remark:
    """A remark stands between a report's figures, and a list of `points` may follow it."""

    text: str
    warning: bool = False
    points: Sequence[str] = ()

    @property
    def terms(self) -> list[Term]:
        return terms_in([self.text, *self.points])


Block = Figure | Table | Remark


@dataclass(frozen=True)
class Chapter:
    """A chapter without parts is left out."""

    title: str
    parts: Sequence[Block]


@dataclass(frozen=True)
class Page:
    """`label` says what made the numbers. It heads the page and stands in every figure, so that it
    goes along with an exported image. `caution` makes it loud, for what is not real learning.

    `findings` are the sentences that say what happened. They come first, above the `headline`'s names and
    values. `links` stand above the title.
    """

    title: str
    headline: Sequence[tuple[str, str]]
    sections: Sequence[Chapter]
    label: str
    caution: bool = False
    findings: Sequence[str] = ()
    links: Links | None = None

    @property
    def figures(self) -> dict[str, Figure]:
        parts = (part for section in self.sections for part in section.parts)
        return {part.id: part for part in parts if isinstance(part, Figure)}

    @property
    def terms(self) -> list[Term]:
        """Find the terms of the page's head."""
        return terms_in([self.label, *self.findings, *(text for row in self.headline for text in row)])

    def labelled(self, figure: Figure) -> dict[str, Any]:
        """Give the figure's layout, with the label in its corner."""
        source = figure if figure.label else self
        return {**figure.layout, "title": style.corner_label(source.label, source.caution)}


def page_title(name: str, overrides: Sequence[str]) -> str:
    """A bundled name alone would pass a changed scenario off as the original."""
    return (
        f"{name}, with {shorten(', '.join(overrides), TITLE_LETTERS, placeholder=' …')}"
        if overrides
        else name
    )


def _words(layout: Mapping[str, Any]) -> Iterator[str]:
    """Find the titles, tick labels and annotations in a part of a layout."""
    for key, value in layout.items():
        if isinstance(value, Mapping):
            yield from _words(value)
        elif key == "annotations":
            yield from (note.get("text", "") for note in value)
        elif key == "ticktext":
            yield from map(str, value)
        elif key == "text":
            yield str(value)

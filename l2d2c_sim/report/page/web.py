"""A report as one HTML file that works offline."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from msgspec import json

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.files import write_atomically
from l2d2c_sim.core.version import VERSION
from l2d2c_sim.report.page.glossary import Term
from l2d2c_sim.report.page.parts import Block, Chapter, Figure, Links, Page, Strong, Table

Explained = tuple[Block, list[Term], list[Term]]  # with the terms that are new there, and the others

_key_of = json.Encoder(enc_hook=repr).encode  # Equal values have one key, and are written once.


def write_page(page: Page, path: Path, script: str = "") -> None:
    """`script` is the address of a copy of plotly's, for pages that share one. Otherwise it is embedded."""
    html = render(page, script)
    try:
        write_atomically(path, html)
    except OSError as error:
        raise BadInput(f"{path}: the report cannot be written ({error.strerror}).") from None


def render(page: Page, script: str = "") -> str:
    return _template().render(
        page=page,
        sections=_explained([section for section in page.sections if section.parts], page.terms),
        figures=[_packed(figure, page) for figure in page.figures.values()],
        plotly=plotly_script().read_text(encoding="utf-8") if page.figures and not script else "",
        script=script,
        version=VERSION,
    )


def plotly_script() -> Path:
    package = find_spec("plotly")  # without importing it
    assert package is not None and package.origin is not None
    return Path(package.origin).parent / "package_data" / "plotly.min.js"


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    for kind in Figure, Table, Links, Strong:
        environment.tests[kind.__name__.lower()] = lambda value, kind=kind: isinstance(value, kind)
    return environment.get_template("page.html")


def _explained(sections: Sequence[Chapter], known: Sequence[Term]) -> list[tuple[str, list[Explained]]]:
    """A word is spelt out where the page first uses it, and an abbreviation once in each section. Wherever
    else a term stands, its explanation is one tap away."""
    seen, explained = set(known), []
    for section in sections:
        seen = {term for term in seen if not term.is_abbreviation}
        parts: list[Explained] = []
        for part in section.parts:
            terms = part.terms
            new, old = [term for term in terms if term not in seen], [term for term in terms if term in seen]
            parts.append((part, new, old))
            seen.update(new)
        explained.append((section.title, parts))
    return explained


def _packed(figure: Figure, page: Page) -> dict[str, Any]:
    """Give what page.js reads.

    A trace holds, for each of its keys, a place in the figure's list of `values`.
    """
    places: dict[bytes, int] = {}
    values: list[Any] = []

    def place(value: Any) -> int:
        at = places.setdefault(_key_of(value), len(values))
        if at == len(values):
            values.append(value)
        return at

    def packed(data: Sequence[Mapping[str, Any]]) -> list[dict[str, int]]:
        return [{key: place(value) for key, value in trace.items()} for trace in data]

    variants = [
        {
            "when": {name: str(value) for name, value in variant.when.items()},
            "data": packed(variant.data),
            **{
                key: place(value)
                for key in ("layout", "title", "caption")
                if (value := getattr(variant, key))
            },
        }
        for variant in figure.variants
    ]
    return {
        "id": figure.id,
        "title": figure.title,
        "caption": figure.caption,
        "data": packed(figure.data),
        "layout": page.labelled(figure),
        "variants": variants,
        "values": values,
    }

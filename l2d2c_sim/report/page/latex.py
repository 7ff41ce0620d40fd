"""A report's tables and captions as LaTeX. They need the packages booktabs and graphicx."""

import re
from collections.abc import Sequence
from textwrap import wrap

from l2d2c_sim.core.wording import printable
from l2d2c_sim.report.page.parts import Figure, Strong, Table

ROWS_ON_A_PAGE = 36
_HEADING_WIDTH, _TEXT_WIDTH = 16, 56

_SPELT = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # `\\` would take these as its own
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        '"': r"\texttt{\char34}",
    }
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "×": r"$\times$", "−": "$-$", "→": r"$\to$", "←": r"$\gets$", "↔": r"$\leftrightarrow$"}
    | {"≤": r"$\le$", "≥": r"$\ge$", "≈": r"$\approx$", "–": r"\textendash{}"}
)
_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\begin{document}
"""


def escaped(text: str) -> str:
    """Make text safe for LaTeX, on one line.

    A minus before a number is a real one, and two hyphens stay two.
    """
    spelt = printable(" ".join(text.split())).translate(_SPELT)
    return re.sub(r"-(?=-)", "-{}", re.sub(r"(?<![^\s(])-(?=\d)", "$-$", spelt))


def table_source(table: Table, name: str, label: str) -> str:
    """A long table is cut into several, each of which fits a page. A wide one shrinks to the line."""
    columns = "".join("l" if at < table.text_columns else "r" for at in range(len(table.header)))
    widths = [max((len(row[at]) for row in table.rows), default=0) for at in range(len(columns))]
    header = " & ".join(
        _cell(text, max(_HEADING_WIDTH, width), "b", side)
        for text, side, width in zip(table.header, columns, widths, strict=True)
    )
    rows = [
        " & ".join(
            _cell(Strong(text) if number in table.marked else text, _TEXT_WIDTH, "t", side)
            for text, side in zip(row, columns, strict=True)
        )
        for number, row in enumerate(table.rows)
    ]
    lines = []
    for first in range(0, len(rows) or 1, ROWS_ON_A_PAGE):
        caption = escaped(f"{table.title}, continued. {label}.") if first else _caption(table, label)
        lines += [
            *[r"\clearpage"] * bool(first),
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{caption}}}" + ("" if first else rf"\label{{{name}}}"),
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", rf"{header} \\", r"\midrule"),
            *(rf"{row} \\" for row in rows[first : first + ROWS_ON_A_PAGE]),
            *(r"\bottomrule", r"\end{tabular}}", r"\end{table}"),
        ]
    return "\n".join(lines) + "\n"


def figure_source(figure: Figure, name: str, label: str) -> str:
    size = rf"width={0.6 if figure.half else 1}\linewidth,height=0.7\textheight,keepaspectratio"
    lines = [
        r"\begin{figure}[htbp]",
        r"\centering",
        rf"\includegraphics[{size}]{{{name}.pdf}}",
        rf"\caption{{{_caption(figure, label)}}}\label{{{name}}}",
        r"\end{figure}",
    ]
    return "\n".join(lines) + "\n"


def document(pieces: Sequence[str]) -> str:
    """LaTeX holds only so many floats at a time, so a page is ended after every few."""
    pages = ["\n".join(pieces[at : at + 12]) for at in range(0, len(pieces), 12)]
    return _PREAMBLE + "\\clearpage\n".join(pages) + "\\end{document}\n"


def _caption(part: Table | Figure, label: str) -> str:
    meanings = [f"{term.name}: {term.meaning}." for term in part.terms if term.is_abbreviation]
    source = [f"Data: {part.source}."] * bool(part.source)
    return escaped(" ".join([f"{part.title}.", part.caption, *source, *meanings, f"{label}."]))


def _cell(text: str, width: int, level: str, side: str) -> str:
    """Long text takes several lines, of which the top or the bottom one is `level` with the row."""
    lines = [escaped(line) for line in wrap(text, width, break_long_words=False, break_on_hyphens=False)]
    if isinstance(text, Strong):
        lines = [rf"\textbf{{{line}}}" for line in lines]
    joined = r" \\ ".join(lines)
    return rf"\begin{{tabular}}[{level}]{{@{{}}{side}@{{}}}}{joined}\end{{tabular}}" if lines[1:] else joined

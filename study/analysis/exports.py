"""The main table for a spreadsheet or a paper. Names stay text in both."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable

from study.analysis.columns import Sheet
from study.analysis.table import About

GREEK = {letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικμνξπρστυφχψω"} | {"λ": "lambda"}
LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # after a row's end these would be its options
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "²": r"$^2$", "\n": " "},
    **{letter: f"$\\{name}$" for letter, name in GREEK.items()},
}


def as_csv(sheet: Sheet) -> bytes:
    """With a byte-order mark, without which Excel misreads UTF-8."""
    content = io.StringIO()
    csv.writer(content).writerows(
        [f"'{cell}" if cell.lstrip().startswith(tuple("=+-@")) and not _is_number(cell) else cell for cell in row]
        for row in _grid(sheet)
    )
    return content.getvalue().encode("utf-8-sig")


def as_latex(sheet: Sheet, about: About) -> bytes:
    def escape(text: str) -> str:
        return f"${text}$" if _is_number(text) else text.translate(str.maketrans(LATEX))

    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    # A heading is a split and a measure. Each split is named once, above its columns.
    splits, measures = ([heading.split(" ", 1)[part] for heading in sheet.headings] for part in (0, 1))
    spans = {split: (splits.index(split) + 2, splits.count(split)) for split in splits}
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        r"\begin{table}\centering\small",
        rf"\caption{{{escape(f'{about.question} ({about.data}, {about.scale} scale)')}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * len(sheet.headings)}}}",
        r"\toprule",
        line(["", *(rf"\multicolumn{{{width}}}{{c}}{{{split}}}" for split, (_, width) in spans.items())]),
        " ".join(rf"\cmidrule(lr){{{first}-{first + width - 1}}}" for first, width in spans.values()),
        line(map(escape, ["arm", *measures])),
        r"\midrule",
        *(line(map(escape, row)) for row in _grid(sheet)[1:]),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join([*lines, ""]).encode()


def _grid(sheet: Sheet) -> list[list[str]]:
    return [["arm", *sheet.headings], *([name, *cells] for name, cells in sheet.rows)]


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text))

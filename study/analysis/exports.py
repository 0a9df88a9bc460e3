"""The main table for a spreadsheet or a paper. Names stay text in both."""

import csv
import io
import re

from study.analysis.columns import Sheet
from study.analysis.table import About

LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # after a row's end these would be its options
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "²": r"$^2$", "\n": " "},
    **dict(zip("αβγρστ", (f"$\\{name}$" for name in ("alpha", "beta", "gamma", "rho", "sigma", "tau")), strict=True)),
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

    head, *body = (" & ".join(map(escape, row)) + r" \\" for row in _grid(sheet))
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}\centering\small",
        rf"\caption{{{escape(f'{about.question} ({about.data}, {about.scale} scale)')}}}",
        rf"\begin{{tabular}}{{l{'r' * len(sheet.headings)}}}",
        *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join([*lines, ""]).encode()


def _grid(sheet: Sheet) -> list[list[str]]:
    return [["arm", *sheet.headings], *([name, *cells] for name, cells in sheet.rows)]


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text))

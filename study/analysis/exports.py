"""The main table for a spreadsheet or a paper. Names stay text in both."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable

from study.analysis.columns import Sheet, main_sheet
from study.analysis.ranking import standings
from study.analysis.table import About, Table
from study.analysis.verdict import Verdict

GREEK = {letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικμνξπρστυφχψω"} | {"λ": "lambda"}
LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # after a row's end these would be its options
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "²": r"$^2$", "±": r"$\pm$", "\n": " "},
    **{letter: f"$\\{name}$" for letter, name in GREEK.items()},
}


def exported_tables(table: Table, verdict: Verdict) -> dict[str, bytes]:
    """Return each file's content by its name. Both carry the verdict, so no figure travels without its warnings."""
    about = table.about
    sheet = main_sheet(standings(table.rows, about.objective), verdict.confirmed, about)
    return {"table.csv": as_csv(sheet, verdict.sentences), "table.tex": as_latex(sheet, verdict.sentences, about)}


def as_csv(sheet: Sheet, verdict: list[str]) -> bytes:
    """With a byte-order mark, without which Excel misreads UTF-8. Every row has the verdict, in case it is filtered."""
    rows = [[name, *cells, sheet.notes[name]] for name, cells in sheet.rows] or [[""] * (len(sheet.headings) + 2)]
    grid = [["arm", *sheet.headings, "note", "verdict"], *([*row, " ".join(verdict)] for row in rows)]
    content = io.StringIO()
    csv.writer(content).writerows(
        [f"'{cell}" if cell.lstrip().startswith(tuple("=+-@")) and not _is_number(cell) else cell for cell in row]
        for row in grid
    )
    return content.getvalue().encode("utf-8-sig")


def as_latex(sheet: Sheet, verdict: list[str], about: About) -> bytes:
    def escape(text: str) -> str:
        return f"${text}$" if _is_number(text) else text.translate(str.maketrans(LATEX))

    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    def marked(name: str) -> str:
        return escape(name) + (r"$^\dagger$" if sheet.notes[name] else "")

    notes = [f"{marked(name)} {escape(note)}." for name, note in sheet.notes.items() if note]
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
        *(line([marked(name), *map(escape, cells)]) for name, cells in sheet.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\par\smallskip\footnotesize\raggedright",
        *notes,
        *map(escape, verdict),
        r"\end{table}",
    ]
    return "\n".join([*lines, ""]).encode()


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e[+-][0-9]+)?", text))

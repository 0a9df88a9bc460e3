"""The report: one HTML file that needs nothing else."""

from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from study.analysis.figures import axis_curves
from study.analysis.ranking import best_per_arm, finalists, standings
from study.analysis.table import Table
from study.analysis.verdict import Verdict


def render_page(table: Table, verdict: Verdict) -> str:
    ranked = standings(table.rows, table.about.objective)
    figures = axis_curves(best_per_arm(ranked), table.about) if finalists(ranked) else []
    templates = Environment(loader=PackageLoader("study.analysis", "."), autoescape=True, undefined=StrictUndefined)
    return templates.get_template("report.html").render(
        about=table.about,
        verdict=verdict,
        ranked=ranked,
        figures=[b64encode(figure).decode() for figure in figures],
        mishaps=[row for row in table.rows if row["error"]],
    )

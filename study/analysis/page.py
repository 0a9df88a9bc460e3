"""The report: one HTML file that needs nothing else."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from study.analysis.audits import Audit, standing_alone_in_words
from study.analysis.columns import sheet
from study.analysis.failures import cause
from study.analysis.figures.canvas import Plot, styled
from study.analysis.figures.robustness import audited
from study.analysis.intervals import binomial_interval
from study.analysis.ranking import finalists, in_axis_order, standings
from study.analysis.suggestions import RETRAINING
from study.analysis.table import Table
from study.analysis.verdict import Verdict
from study.base.text import format_value

CAPTIONS = {
    "reconstructions": "validation images, and below them their reconstructions",
    "views": "validation images, and below them two random views of each",
    "samples": "decodings of latents drawn from the prior",
    "drift": "two images, encoded and decoded again and again",
}
OPEN_ROWS = 40
"""Longer tables start folded."""


def render_page(
    table: Table, verdict: Verdict, plots: dict[str, list[Plot]], pictures_of: Callable[[str], dict[str, bytes]]
) -> str:
    """`pictures_of` gives the named PNGs of a checkpoint."""
    about = table.about
    ranked = standings(table.rows, about.objective)
    leaders, mishaps = finalists(ranked, about.confirm_all), defaultdict(list)
    pictures: dict[str, dict[str, bytes]] = {}
    for row in (row for row in table.rows if row["error"]):
        mishaps["diverged" if row["state"] == "diverged" else f"failed: {cause(row, about)}"].append(row)
    for arm in leaders:
        checkpoint = arm.best_trial["checkpoint"]
        if checkpoint and (found := pictures_of(checkpoint)) and found not in pictures.values():
            pictures[arm.configuration] = found

    return _template("report.html").render(
        about=about,
        verdict=verdict,
        plots=plots,
        training=sheet(in_axis_order(ranked, about.axis), "train", about)
        if not about.objective.attacked and leaders
        else None,
        confirm=sheet(verdict.confirmed, "test", about),
        search=sheet(ranked, "val", about),
        pictures=pictures,
        captions=CAPTIONS,
        mishaps=mishaps,
        retraining=RETRAINING,
        open_rows=OPEN_ROWS,
    )


def render_audit(name: str, data: str, classes: list[str], audit: Audit) -> str:
    """Return the page of an audit outside a launch."""
    with styled():
        plots = {"audit": list(audited(audit, data, classes))}
    findings = list(standing_alone_in_words(name, audit))
    return _template("audit.html").render(
        name=name, data=data, classes=classes, audit=audit, plots=plots, findings=findings
    )


def _template(name: str) -> Template:
    templates = Environment(loader=PackageLoader("study.analysis"), autoescape=True, undefined=StrictUndefined)
    templates.filters |= {"base64": lambda content: b64encode(content).decode(), "format_value": format_value}
    return templates.get_template(name, globals={"interval": binomial_interval})

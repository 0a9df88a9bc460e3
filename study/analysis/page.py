"""The report: one HTML file that needs nothing else."""

from base64 import b64encode
from collections.abc import Callable

from jinja2 import Environment, PackageLoader, StrictUndefined

from study.analysis.columns import sheet
from study.analysis.figures import axis_curves
from study.analysis.ranking import best_per_arm, finalists, standings
from study.analysis.table import Table
from study.analysis.verdict import Verdict

CAPTIONS = {
    "reconstructions": "validation images, and below them their reconstructions",
    "views": "validation images, and below them two random views of each",
    "samples": "decodings of latents drawn from the prior",
    "drift": "two images, encoded and decoded again and again",
}


def render_page(table: Table, verdict: Verdict, pictures_of: Callable[[str], dict[str, bytes]]) -> str:
    """`pictures_of` gives the named PNGs of a checkpoint."""
    about = table.about
    ranked = standings(table.rows, about.objective)
    arms, leaders = best_per_arm(ranked), finalists(ranked, about.confirm_all)
    in_axis_order = sorted(
        arms, key=lambda arm: (arm.baseline, [] if arm.baseline else [arm.at(k) for k in about.axis])
    )

    templates = Environment(loader=PackageLoader("study.analysis", "."), autoescape=True, undefined=StrictUndefined)
    templates.filters["base64"] = lambda content: b64encode(content).decode()
    return templates.get_template("report.html").render(
        about=about,
        verdict=verdict,
        figures=axis_curves(arms, about) if leaders else [],
        training=sheet(in_axis_order, "train", about) if about.objective == "elbo" and leaders else None,
        confirm=sheet(verdict.confirmed, "test", about),
        search=sheet(ranked, "val", about),
        pictures={arm.configuration: found for arm in leaders if (found := pictures_of(arm.best_trial["checkpoint"]))},
        captions=CAPTIONS,
        mishaps=[row for row in table.rows if row["error"]],
    )

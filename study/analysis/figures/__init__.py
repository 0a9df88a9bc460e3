"""The report's figures."""

from study.analysis.figures import axis, frontiers, learning, robustness, search
from study.analysis.figures.canvas import Plot, styled, title_of
from study.analysis.ranking import best_per_arm, finalists, standings
from study.analysis.table import Table
from study.analysis.verdict import Verdict


def draw(table: Table, verdict: Verdict, importances: dict[str, float]) -> dict[str, list[Plot]]:
    """By section of the report. The first plot is the one that answers the question."""
    about = table.about
    ranked = standings(table.rows, about.objective)
    if not (leaders := finalists(ranked)):
        return {}
    arms = best_per_arm(ranked)
    with styled():
        return {
            "axis": [*axis.plots(arms, about), *robustness.trade_off(arms, about)],
            "frontier": list(
                frontiers.plots(verdict.confirmed or leaders, "test" if verdict.confirmed else "val", about)
            ),
            "audit": list(robustness.audited(verdict.audit, title_of(about), list(about.classes))),
            "learning": list(learning.plots(leaders, table)),
            "search": list(search.plots(ranked, about, importances)),
        }

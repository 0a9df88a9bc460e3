"""The page, its figures and the exported table."""

import csv
import re
from base64 import b64decode
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from study.analysis.definition import Dimension
from study.analysis.exports import exported_tables
from study.analysis.figures import draw
from study.analysis.figures.robustness import pareto_front
from study.analysis.figures.search import best_of
from study.analysis.page import render_page
from study.analysis.verdict import judge
from study.reporting.importance import importances
from tests.study.analysis.tables import table

NAME = r"=<script>$\nope{$&_%"


def hostile():
    search = {"rho=0.5": [0.5, 0.54], "rho=0.9": [0.6, "failed"], NAME: [0.1, 0.1]}
    return table(
        search, question=NAME, commands=[NAME], classes={NAME: [1, 1, 1], "b": [1, 1, 1]}, options={"sweep": NAME}
    )


def test_the_report_stands_alone_and_users_text_stays_text():
    made = hostile()
    page = render_page(made, judge(made), draw(made, judge(made), {NAME: 1.0}), lambda checkpoint: {})
    assert "<script" not in page
    assert not re.search(r"https?:|href=|src=\"(?!data:)", page)
    figures = [ElementTree.fromstring(b64decode(data)) for data in re.findall(r'base64,([^"]+)', page)]
    assert len(figures) == 4
    assert {NAME, "ρ", "0.5", "0.9", "digits, quick scale"} <= set(figures[0].itertext())


def test_a_users_matplotlib_settings_change_no_figure():
    def figures():
        return [plot.svg for plots in draw(made, judge(made), {}).values() for plot in plots]

    made = hostile()
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight", "lines.linewidth": 9}):
        theirs = figures()
    assert theirs == figures()


def test_the_main_table_has_the_means_and_names_stay_text_in_csv_and_latex():
    made = hostile()
    files, verdict = exported_tables(made, judge(made)), " ".join(judge(made).sentences)
    assert list(csv.reader(files["table.csv"].decode("utf-8-sig").splitlines())) == [
        ["arm", "val clean", "val robust", "val s.d.", "val seeds", "note", "verdict"],
        ["rho=0.5", "0.950", "0.520", "0.028", "2", "", verdict],
        ["rho=0.9", "0.475", "0.300", "0.424", "2", "val: 1 of 2 seeds failed", verdict],
        [f"'{NAME}", "0.950", "0.100", "0.000", "2", "", verdict],
    ]
    escaped = r"=\textless{}script\textgreater{}\$\textbackslash{}nope\{\$\&\_\%"
    latex = files["table.tex"].decode()
    assert f"\n{escaped} & $0.950$" in latex
    assert " & \\multicolumn{4}{c}{val} \\\\\n\\cmidrule(lr){2-5}\narm & clean & robust &" in latex
    greek = replace(made, about=replace(made.about, question="λ, ε"))
    assert rb"$\lambda$, $\epsilon$" in exported_tables(greek, judge(greek))["table.tex"]
    assert f"\\caption{{{escaped} (digits, quick scale)}}" in latex


@pytest.mark.parametrize(
    ("search", "warning"),
    [
        ({"rho=1": ["diverged"], "vae": ["diverged"]}, "No answer"),
        ({"rho=1": [0.5, "unfinished"]}, "No claim yet: 1 of 2"),
        ({"rho=1": ["unfinished"]}, "No claim yet: 0 of 1"),
    ],
)
def test_exports_carry_the_pages_warnings_and_give_a_wholly_lost_arm_no_figure(search, warning):
    for content in exported_tables(table(search), judge(table(search))).values():
        assert warning.encode() in content
        assert b"0.000" not in content


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5))))
def test_the_pareto_front_is_what_nothing_dominates(points):
    undominated = {p for p in points if not any(q != p and q[0] >= p[0] and q[1] >= p[1] for q in points)}
    assert sorted(pareto_front(points)) == sorted(undominated)


def test_the_best_of_a_budget_is_what_resampling_gives():
    random = np.random.default_rng(0)
    scores, budgets = random.normal(size=40), np.array([1, 3, 10])
    resampled = [np.quantile(random.choice(scores, (20_000, n)).max(1), 0.26) for n in budgets]
    assert best_of(scores.tolist(), budgets, 0.26) == pytest.approx(resampled, abs=0.03)


@pytest.mark.parametrize("sampled", [False, True])
def test_two_axes_make_a_heat_map_and_importances_find_the_one_that_matters(sampled):
    made = table({f"rho={n}": [n // 4 / 10 + n % 4 / 1000] for n in range(16)}, axis=["rho", "tau"], sampled=sampled)
    for n, row in enumerate(made.rows):
        row.update(
            rho=float(n % 4), tau=float(n // 4), configuration=f"rho={n % 4} tau={n // 4}", varied=["rho", "tau"]
        )
    made.about.space.update(
        dict.fromkeys(["rho", "tau"], Dimension(values=[] if sampled else [0, 1, 2, 3], low=0, high=3))
    )
    found = importances(made)
    assert found["tau"] > 3 * found["rho"]
    (plot,) = [plot for plot in draw(made, judge(made), found)["axis"] if "over rho and tau" in plot.description]
    axes = plot.figure.axes[0]
    colors = (axes.collections or axes.images)[0].get_array().reshape(4, 4)
    assert (colors.T if sampled else colors)[2, 1] == pytest.approx(0.201)


def test_a_far_baseline_is_named_with_its_score_and_does_not_flatten_the_arms():
    space = {"rho": Dimension(values=[], low=0.01, high=1.0, log=True)}
    made = table({"rho=0.1": [0.88], "rho=0.9": [0.9], "near": [0.85], "far": [0.07]}, space=space, sampled=True)
    plot = draw(made, judge(made), {})["axis"][0]
    assert 0.8 < plot.figure.axes[0].get_ylim()[0] < 0.85
    assert {"far: 0.070, off the scale", "0.1"} <= set(ElementTree.fromstring(plot.svg).itertext())

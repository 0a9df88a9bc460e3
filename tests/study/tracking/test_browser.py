"""The MLflow UI and the report in a fresh headless Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.study.commands import started

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        yield browser.new_page(viewport={"width": 2600, "height": 1000})  # columns out of sight are not in the page
        browser.close()


@pytest.mark.slow
def test_the_link_opens_on_the_runs_best_first_with_columns_charts_and_the_summary(smoke, page):
    with started("study.ui", cwd=smoke.folder.parents[1]) as ui:
        page.goto(link := ui.stdout.readline().strip())
        top = max(row["val/robust_accuracy"] for row in smoke.rows)
        best = [f"{row['configuration']} seed={row['seed']}" for row in smoke.rows if row["val/robust_accuracy"] == top]
        expect(page.locator('[role=row][row-index="0"]').first).to_contain_text(re.compile("|".join(best)))
        for column in ("rho", "val/robust_accuracy", "val/clean_accuracy", "test/worst_case_accuracy"):
            expect(page.get_by_role("columnheader").get_by_text(column, exact=True)).to_be_attached()

        page.goto(f"{link}&compareRunsMode=CHART")
        expect(page.get_by_text("rho vs. val/robust_accuracy")).to_be_visible()
        expect(page.locator(".js-plotly-plot").first).to_be_visible()

        page.goto(page.get_by_role("link", name="The verdict").evaluate("link => link.href"))
        expect(page.get_by_role("paragraph").filter(has_text=smoke.answer["verdict"][1])).to_be_attached()
        page.wait_for_function("document.querySelector('img[src*=\"answer.png\"]')?.naturalWidth > 0")
        page.goto(page.get_by_role("link", name="The report").evaluate("link => link.href"))
        expect(page.frame_locator("iframe").get_by_role("heading", name="Audit")).to_be_attached()


def test_the_report_fits_a_phone_and_asks_for_nothing_else(smoke, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(address := (smoke.folder / "report.html").as_uri())
    assert [url for url in asked if not url.startswith("data:")] == [address]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("document.images.length > 5 && [...document.images].every(image => image.naturalWidth > 0)")

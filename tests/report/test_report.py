"""The report, in a real browser."""

import numpy as np
import pytest

import boutline
import scenes
from boutline.analysis.evaluation.counts import HeldOut
from boutline.analysis.evaluation.grades import grade_behavior
from boutline.analysis.evaluation.metrics import measure
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.scores import Scores
from boutline.report.charts import Timeline
from boutline.report.page import Report, render

MARKUP = '</script><img src=x onerror="window.ran=1">'


@pytest.fixture
def page(browser):
    """A page that must raise no error and ask for nothing but the file itself."""
    page, trouble = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request))
    yield page
    page.close()
    assert not trouble


def test_the_reports_of_a_run_show_everything_and_link_up(page, done):
    page.goto((done.run.folder / "report.html").as_uri())
    assert page.locator("canvas").count() == 4
    assert "trained on 3 of these recordings" in page.inner_text("#timelines")
    assert page.locator("#accuracy figure").count() == 3
    page.click("a:text('The evaluation')")
    page.wait_for_selector("h1:text('Evaluation')")
    assert "found 6 of 6 scored bouts" in page.inner_text("#trust")
    assert page.locator(".plots figure").count() == 3
    assert page.locator(".confusion tr").count() == 4

    canvas = page.locator("canvas").first
    canvas.scroll_into_view_if_needed()
    whole = canvas.evaluate("canvas => canvas.toDataURL()")
    canvas.drag_to(canvas, source_position={"x": 300, "y": 9}, target_position={"x": 500, "y": 9})
    assert canvas.evaluate("canvas => canvas.toDataURL()") != whole
    canvas.dblclick()
    assert canvas.evaluate("canvas => canvas.toDataURL()") == whole


def test_thousands_of_recordings_are_paged_and_names_stay_text(page, tmp_path):
    ethogram, watched = Ethogram((Behavior(MARKUP),), exclusive=True), spans.as_spans([0, 60])
    values = np.random.default_rng(0).random((300, 1), np.float32)
    scores = Scores(np.arange(0.1, 60, 0.2), values, watched)
    single, none = Bouts(watched, {MARKUP: spans.as_spans([3, 9])}), Bouts(watched, {})
    held_out = [
        HeldOut(
            f"{MARKUP} {n}",
            f"{MARKUP}{n % 40}",
            single,
            none if n == 2500 else single,
            none,
            scores,
        )
        for n in range(3000)
    ]
    metrics = measure(held_out, ethogram, 0.5)
    report = Report(
        "Evaluation",
        "",
        ethogram,
        {MARKUP: grade_behavior(metrics.behaviors[MARKUP])},
        [Timeline(e.key, e.group, 60, scores, e.predicted, e.truth) for e in held_out],
        "",
        {"Labels": MARKUP},
        notes=[MARKUP],
        metrics=metrics,
        held_out=held_out,
    )
    path = tmp_path / "report.html"
    path.write_text(render(report), encoding="utf-8")
    assert path.stat().st_size < 3e6

    page.goto(path.as_uri())
    assert (page.locator("canvas").count(), page.inner_text("#shown")) == (20, "1 to 20 of 3000")
    page.select_option("#order", "differ")
    assert page.locator("#list h4").first.inner_text().startswith(f"{MARKUP} 2500")
    page.fill("#search", " 1234")
    assert page.inner_text("#shown") == "1 to 1 of 1"
    assert page.locator("img").count() == 0


def test_summaries_and_comparisons_show_names_as_text(page, tmp_path):
    name = MARKUP.replace('"', "") + " $\\frac$"
    rows = [row for n in range(3) for row in (f"r{n},observed,0,60", f"r{n},{name},5,{9 + n}")]
    labels = scenes.write_labels(tmp_path / "labels.csv", rows)
    boutline.summarize(labels, tmp_path / "summary", by="recording")
    boutline.compare(labels, labels, tmp_path / "comparison")

    page.goto((tmp_path / "summary/report.html").as_uri())
    assert name in page.locator(".pooled").first.inner_text()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 9
    page.goto((tmp_path / "comparison/report.html").as_uri())
    assert name in page.inner_text("#agreement")
    assert (page.locator("canvas").count(), page.locator("img").count()) == (3, 0)

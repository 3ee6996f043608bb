"""The review, by keyboard in a real browser."""

import json
import shutil

import pandas as pd
import pytest

import boutline
import scenes
from boutline.methods.table import read_recipe
from reviews import copy_of, process, serving

MARKUP = "<script>window.ran=1<img src=x onerror=window.ran=1>"

# As in Safari, a video draws nothing for a while after `seeked`.
LATE_FRAMES = """
const [video, pen] = [HTMLVideoElement.prototype, CanvasRenderingContext2D.prototype];
const [draw, waiting] = [pen.drawImage, new Map()];
let requests = 0;
video.cancelVideoFrameCallback = (request) => waiting.delete(request);
video.requestVideoFrameCallback = function (callback) {
  waiting.set(++requests, [this, callback]);
  return requests;
};
const listen = video.addEventListener;
video.addEventListener = function (event, ...more) {
  if (event === "seeked") this.late = true;
  return listen.call(this, event, ...more);
};
pen.drawImage = function (source, ...place) {
  if (!source.late) draw.call(this, source, ...place);
};
window.presentFrames = () => {
  for (const [request, [source, callback]] of [...waiting]) {
    waiting.delete(request);
    source.late = false;
    callback();
  }
};
"""
IS_RED = "red => picture.getContext('2d').getImageData(12, 24, 1, 1).data[0] > 150 === red"


class Page:
    def __init__(self, page):
        self.page, self.text = page, page.inner_text

    def open(self, address):
        self.page.goto(address)
        self.resolve_auto()

    def resolve_auto(self):
        self.page.wait_for_selector("body[data-busy='0']")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.resolve_auto()
            assert not self.page.locator("#notice.problem").count(), self.text("#notice")

    def refused(self, key):
        self.page.keyboard.press(key)
        self.resolve_auto()
        return self.text("#notice.problem")

    def state(self, expression):
        return self.page.evaluate(
            f"import('./session.js').then(({{state, player}}) => {expression})"
        )

    def go(self, time_s):
        self.page.evaluate("time => import('./session.js').then(({go}) => go(time))", time_s)

    def shows(self, red):
        """The right frame may be drawn just after the seek has ended."""
        return self.page.wait_for_function(IS_RED, arg=red, timeout=10_000).json_value()

    def answer(self, key, text):
        self.page.keyboard.press(key)
        self.page.wait_for_selector("dialog[open]")
        self.page.keyboard.type(text)
        self.press("Enter")


@pytest.fixture
def tab(browser):
    """A page that must raise no error, and ask nothing of another host."""
    page, trouble = browser.new_page(viewport={"width": 1366, "height": 680}), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on(
        "request", lambda request: "://127.0.0.1:" in request.url or trouble.append(request.url)
    )
    yield Page(page)
    assert page.evaluate("window.ran") is None
    page.close()
    assert not trouble


def test_review_reload_audit_and_retrain_on_the_demo(
    tab, tmp_path, machine, backbone, recipe, monkeypatch
):
    monkeypatch.setattr("boutline.commands.demo.LENGTH_S", 18)
    monkeypatch.setattr("boutline.commands.run.read_recipe", lambda *_: read_recipe(recipe))
    out = boutline.demo(tmp_path / "demo", backbone=backbone, machine=machine, quiet=True).folder
    with process(out) as (_, address):
        tab.open(address)
        left = tab.state("state.view.left")
        assert left > 3
        assert f"{left} bouts left" in tab.text("#progress")
        tab.press("Enter", "1")
        assert "has begun" in tab.refused("Enter")
        tab.press("z", "x")
        (name, _), (_, start_s, end_s) = tab.state("[state.sheet.track, state.selected]")
        tab.press("w", "q")
        first_s = tab.state("state.selected[1]")
        tab.press("w")
        assert tab.state("state.selected[1]") - first_s == pytest.approx(1 / 15, abs=0.0015)
        assert tab.state("player.frame[0]") == tab.state("state.selected[1]")
        tab.press("z", "z", "z")
        assert tab.state("state.selected") == ["breath", start_s, end_s]
        tab.press("r", "r", "r", "r", "ArrowLeft", "s")
        assert tab.state("state.selected[2]") == tab.state("player.frame[0]")
        tab.press("m")
        corrected = tab.state("state.selected")
        assert corrected[2] > end_s + 0.2
        tab.page.reload()
        tab.resolve_auto()
        assert f"{left - 3} bout" in tab.text("#progress")

    truth = pd.read_csv(out / "footage/labels.csv")
    with serving(out, machine) as client:
        assert [*corrected[1:], 0] in client.by_behavior(name)["breath"]
        tab.open(client.address)
        tab.press("h")
        tab.page.wait_for_selector("#attention:visible")
        tab.press("d", "d", "Enter")
        assert tab.page.locator("#attention").is_hidden()
        for number in range(10):
            (name, _), span = tab.state("[state.sheet.track, state.span]")
            assert tab.state("state.sheet.lanes[0].bouts") == []
            if not number:
                assert "to its end" in tab.refused("Enter")
            for start_s, end_s in scenes.bouts_of(truth, name, "breath").clip(*span):
                for time_s in (start_s, end_s - 0.01) * int(end_s - start_s > 0.1):
                    tab.go(time_s)
                    tab.press("1")
            tab.go(span[1] - 0.1)
            tab.press("Enter")
        assert "10 windows scored" in tab.text("#progress")
        tab.press("z")
        assert "9 windows scored" in tab.text("#progress")
        tab.go(tab.state("state.span[1]") - 0.1)
        tab.press("Enter")
        tab.page.goto(f"{client.address}report.html")
        assert "audited" in tab.text("#audited td .grade")
        assert tab.page.locator("canvas").count() > 3
    row = pd.read_csv(out / "audited.csv").iloc[0]
    assert row.bouts_low < row.bouts_high

    before = (out / "model/head.safetensors").read_bytes()
    labels = [out / "footage/labels.csv", out / "reviewed.csv"]
    boutline.run(out / "footage", labels, out, machine=machine, quiet=True)
    assert (out / "model/head.safetensors").read_bytes() != before
    assert "reviewed.csv" in json.loads((out / "model/model.json").read_text())["made"]["Labels"]
    assert pd.read_csv(out / "audited.csv").iloc[0].equals(row)


def test_scoring_from_nothing_with_names_that_look_like_markup(tab, tmp_path, machine, backbone):
    scenes.film(tmp_path / "plain.mp4", [("feed", 1, 3)], 5)
    (tmp_path / "cards").mkdir()
    try:
        shutil.copy(tmp_path / "plain.mp4", tmp_path / "cards" / f"{MARKUP}.mp4")
    except OSError:
        pytest.skip("no file can have such a name here")
    with serving(tmp_path / "cards", machine, tmp_path / "out", backbone) as client:
        tab.open(client.address)
        assert tab.text("#place") == f"{MARKUP}.mp4"
        tab.answer("b", MARKUP)
        tab.answer("b", "=rest")
        tab.press("v", "v", "y")
        tab.page.wait_for_selector("#clock:has-text('0:04.900')")
        for time_s, red in (0.9, False), (1.0, True), (2.9, True), (3.0, False):
            tab.go(time_s)
            assert tab.shows(red)
        tab.go(1)
        tab.press("2", "PageDown", "PageDown", "ArrowLeft", "2", "Shift+1")
        assert tab.text("#title") == f"{MARKUP} at 0:01.00, 2.00 s"
        tab.go(4.5)
        tab.press("ArrowDown", "t", "Enter")
        assert "No more windows" in tab.text("#curtain")
        tab.answer("g", "script")
        assert tab.state("state.sheet.watched") == [[0, 5]]
    labels = boutline.labels(tmp_path / "out/reviewed.csv", quiet=True).table
    assert labels[["behavior", "start_s", "end_s"]].to_numpy().tolist() == [
        ["observed", 0, 5],
        [MARKUP, 1, 3],
        ["=rest", 4.5, 5],
    ]


def test_a_frame_that_comes_after_its_seek_is_drawn(tab, tmp_path, machine, backbone):
    scenes.film(tmp_path / "cards/a.mp4", [("feed", 1, 3)], 5)
    tab.page.add_init_script(LATE_FRAMES)
    with serving(tmp_path / "cards", machine, tmp_path / "out", backbone) as client:
        tab.open(client.address)
        tab.go(1.5)
        assert tab.shows(red=False)
        tab.page.evaluate("presentFrames()")
        assert tab.shows(red=True)


def test_an_open_page_does_not_keep_the_video_that_was_predicted_before(
    tab, done, tmp_path, machine
):
    out = copy_of(done, tmp_path)
    given = out / "model", out.parent / "footage/v0.mp4", out
    (out / "scored.json").unlink()
    boutline.predict(*given, machine=machine, quiet=True)
    with serving(out, machine) as client:
        tab.open(client.address)
        tab.go(1.5)
        assert tab.shows(red=True)
        scenes.film(given[1], [("feed", 5, 7)], 12)
        boutline.predict(*given, machine=machine, quiet=True)
        assert "new predictions" in tab.refused("x")
        tab.go(1.5)
        assert tab.shows(red=False)

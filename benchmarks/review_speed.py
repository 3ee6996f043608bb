"""How soon the next bout is on screen, in a 4-hour recording with 2,000 bouts.

    python benchmarks/review_speed.py VIDEO WORK [--hours 4] [--looking 3] [--bouts 40]

VIDEO is the rats' long.mp4 that benchmarks/speed.py makes. Its seconds are repeated to the full
length, which takes 25 GB in WORK. The scores are made up. The reviewer spends `--looking` seconds
on each bout, and the time runs from the key to the next bout's first frame on the canvas.
"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import long_videos
import numpy as np
from playwright.sync_api import sync_playwright

from boutline.analysis.segmentation.segment import segment_bouts
from boutline.analysis.summary import MODEL_ONLY, STATUS, summarize
from boutline.commands._prediction import prediction_folder
from boutline.core import spans
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.rule import BehaviorRule, BoutRule
from boutline.core.scores import Scores
from boutline.footage.timelines import as_records
from boutline.formats.bout_table import bout_frame
from boutline.formats.recordings_table import single_files
from boutline.formats.sources import SOURCES_FILE, Sources, write_sources
from boutline.report.charts import Timeline
from boutline.report.page import Report, write_results

BOUTS = 2000
TIMED = """async () => {
  const began = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
  while (document.body.dataset.busy !== "0") await new Promise((go) => setTimeout(go));
  await new Promise(requestAnimationFrame);
  const { state, player } = await import("./session.js");
  return [performance.now() - began, state.view.left, player.frame[0] - state.selected[1]];
}"""


def made_up_results(video, length_s, out):
    random, times_s = np.random.default_rng(0), np.arange(0.1, length_s, 0.2)
    values = np.full((len(times_s), 3), 0.05, np.float32)
    for first in np.linspace(10, len(times_s) - 25, BOUTS).astype(int):
        values[first : first + random.integers(3, 12), random.integers(3)] = random.uniform(0.55, 1)
    ethogram = Ethogram(tuple(map(Behavior, ("groom", "rear", "sniff"))), exclusive=False)
    key, scores = (video.name, ""), Scores(times_s, values, spans.as_spans([0, length_s]))
    found, recordings = (
        segment_bouts(scores, ethogram, BoutRule((BehaviorRule(),) * 3)),
        single_files([video], video.parent),
    )
    summary = summarize(as_records(recordings, {key: found}), ethogram).assign(
        **{STATUS: MODEL_ONLY}
    )
    timeline = Timeline(key, "", length_s, scores, found, None)
    report = Report("Made up", "", ethogram, {}, [timeline], "", {}, summary=summary)
    shutil.rmtree(out, ignore_errors=True)
    with prediction_folder(out).writing() as scratch:
        write_results(
            scratch, bout_frame({key: found}, {key: scores}, ethogram.names), summary, report
        )
        write_sources(Sources(recordings=recordings), scratch / SOURCES_FILE, out)


def review(address, given):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, began = browser.new_page(viewport={"width": 1366, "height": 680}), time.perf_counter()
        page.goto(address)
        page.wait_for_selector("body[data-busy='0']", timeout=600_000)
        first_s, taken_ms = time.perf_counter() - began, []
        for done in range(1, given.bouts + 1):
            page.wait_for_timeout(1000 * given.looking)
            milliseconds, left, before_s = page.evaluate(TIMED)
            if left != BOUTS - done or not -1.1 < before_s < 0:
                sys.exit(f"The page is not at the next bout: {page.inner_text('#notice')}")
            taken_ms.append(milliseconds)
    return SimpleNamespace(first_s=first_s, taken_ms=np.array(taken_ms))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--hours", type=float, default=4)
    parser.add_argument("--looking", type=float, default=3)
    parser.add_argument("--bouts", type=int, default=40)
    given = parser.parse_args()
    video, length_s = given.work / f"{given.hours:g}-hours.mp4", round(3600 * given.hours)
    if not video.exists():
        given.work.mkdir(parents=True, exist_ok=True)
        long_videos.splice(given.video, [second % 60 for second in range(length_s)], video)
    made_up_results(video, length_s, given.work / "out")
    command = [sys.executable, "-m", "boutline", "review", given.work / "out", "--quiet"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            timed = review(server.stdout.readline().strip(), given)
        finally:
            server.terminate()
    middle, most, worst = np.quantile(timed.taken_ms, [0.5, 0.9, 1])
    print(f"The first bout took {timed.first_s:.1f} s, which includes reading through the file.")
    print(f"The next: median {middle:.0f} ms, 90th percentile {most:.0f}, worst {worst:.0f}.")
    print(f"{(timed.taken_ms <= 200).sum()} of {given.bouts} were within 200 ms.")

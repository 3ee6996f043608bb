"""`predict` on a season of camera-trap clips: time and memory for 2,000 and for 20,000.

    python benchmarks/many_clips.py WORK [--clips 20000]

The clips are drawn, 2 s long and tiny, and so is the backbone. What is measured is therefore all
that is not the network. No two files are the same, since copies would share their results.
"""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np
import torch
from measuring import measured
from playwright.sync_api import sync_playwright
from transformers import Dinov2Config, Dinov2Model

import boutline
from boutline.video.write import write_video

RATE, KINDS, ON_A_CARD = 10, 10, 100
RECIPE = """
frames.patches = 48
backbone = { name = "backbone", grid = 4, distinctive = 4 }
head = { attention_heads = 2, least_steps = 60, learning_rate = 0.01 }
"""


def film(path, length_s, start_s):
    """A bright square is in the picture for 0.8 s of every 2."""
    pictures = np.full((length_s * RATE, 48, 64, 3), 30, np.uint8)
    pictures[(np.arange(len(pictures)) / RATE - start_s) % 2 < 0.79, 12:36, 20:44] = 220
    write_video(path, pictures, RATE)


def tiny_model(work):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "patch_size": 8}
    Dinov2Model(Dinov2Config(**sizes)).save_pretrained(work / "backbone")
    (work / "tiny.toml").write_text(RECIPE)
    rows = ["recording,behavior,start_s,end_s"]
    for number in range(3):
        film(work / f"training/{number}.mp4", 10, start_s := 0.4 * number)
        rows += [
            f"{number}.mp4,visit,{start_s + t:g},{start_s + t + 0.8:g}" for t in range(0, 10, 2)
        ]
    (work / "labels.csv").write_text("\n".join(rows))
    options = {"recipe": work / "tiny.toml", "machine": boutline.Machine(cache=work / "cache")}
    boutline.train(work / "training", work / "labels.csv", work / "model", quiet=True, **options)


def fill(work, cards, numbers):
    for kind in range(KINDS):
        film(work / f"{kind}.mp4", 2, 0.1 * kind)
    kinds = [(work / f"{kind}.mp4").read_bytes() for kind in range(KINDS)]
    for number in numbers:
        path = cards / f"card{number // ON_A_CARD:03}/DCIM/IMG_{number % ON_A_CARD:04}.MP4"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(kinds[number % KINDS] + b"\0\0\0\x10free" + number.to_bytes(8))


def open_report(path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, began = browser.new_page(), time.perf_counter()
        page.goto(path.absolute().as_uri())
        page.wait_for_selector("#list canvas")
        taken_s, megabytes = time.perf_counter() - began, path.stat().st_size / 1e6
        print(f"The report, of {megabytes:.1f} MB, opens in {taken_s:.1f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--clips", type=int, default=20_000)
    given = parser.parse_args()
    work, cards, out = given.work, given.work / "cards", given.work / "out"
    tiny_model(work)
    command = "predict", work / "model", cards, "-o", out, "--cache", work / "cache", "--quiet"
    for count in given.clips // 10, given.clips:
        for folder in cards, out:
            shutil.rmtree(folder, ignore_errors=True)
        fill(work, cards, range(count))
        (taken_s, peak), (again_s, _) = measured(*command), measured(*command)
        print(
            f"{count:,} clips: {1000 * taken_s / count:.1f} ms each, in {peak / 1e9:.3f} GB. "
            f"Again, with nothing to do: {again_s:.1f} s.",
            flush=True,
        )
    fill(work, cards, range(given.clips, given.clips + ON_A_CARD))
    print(f"With one more card of {ON_A_CARD}: {measured(*command)[0]:.1f} s.")
    open_report(out / "report.html")

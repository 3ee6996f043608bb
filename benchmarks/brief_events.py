"""Whether `predict` finds the same bouts with its defaults as with `--dense`, on stitched rats.

    python benchmarks/brief_events.py DATA WORK [--model FOLDER] [--clips 70]

DATA holds `rats`. WORK keeps the videos and the model for the next run. The model learns rearing
from clips of 0.64 s. Each video is stitched from grooming clips, with one rearing clip in ten. In
the second, only half of each rearing clip is shown.
"""

import argparse
import tempfile
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
import pandas as pd
from measuring import measured

import boutline

RATE, CLIP_FRAMES, SIZE = 25, 16, (1280, 720)
ONE_IN = 10


def trained(rats, clips, work):
    if not (work / "model/model.json").exists():
        watched, rearing = clips.assign(behavior="observed"), clips[clips.rears]
        labels = pd.concat([watched, rearing.assign(behavior="rearing")]).drop(columns="rears")
        labels.to_csv(work / "labels.csv", index=False)
        boutline.train(rats / "recordings.csv", work / "labels.csv", work / "model", quiet=True)
    return work / "model"


def stitch(rats, clips, count, event_frames, path):
    clips = clips.sample(frac=1, random_state=0)
    grooming = cycle(clips.recording[clips.behavior == "grooming"])
    rearing = cycle(clips.recording[clips.rears])
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", rate=RATE, options={"preset": "veryfast", "g": "25"})
        stream.codec_context.width, stream.codec_context.height = SIZE
        for number in range(count):
            event = number % ONE_IN == ONE_IN // 2
            with av.open(str(rats / next(rearing if event else grooming))) as clip:
                for frame in islice(clip.decode(video=0), event_frames if event else CLIP_FRAMES):
                    planes = frame.reformat(*SIZE, "yuv420p").to_ndarray()
                    output.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        output.mux(stream.encode(None))


def predicted(model, video, out, *options):
    seconds, _ = measured("predict", model, video, "-o", out, "--quiet", *options)
    bouts = pd.read_csv(out / "bouts.csv").query("behavior != 'observed'")
    share = boutline.read_scores(out).computed.mean()
    print(f"  {out.name}: {len(bouts)} bouts in {seconds:.0f} s, {share:.0%} of scores computed")
    return bouts[["start_s", "end_s"]].to_numpy()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", type=Path, help="in place of the one that it trains")
    parser.add_argument("--clips", type=int, default=70)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    rats = given.data / "rats"
    clips = pd.read_csv(rats / "labels.csv")
    clips["rears"] = clips.behavior.str.contains("rearing")
    model = given.model or trained(rats, clips, given.work)
    for event_frames in CLIP_FRAMES, CLIP_FRAMES // 2:
        video = given.work / f"{given.clips}-clips-{event_frames}-frames.mp4"
        if not video.exists():
            stitch(rats, clips, given.clips, event_frames, video)
        print(f"{given.clips // ONE_IN} events of {event_frames / RATE} s:")
        with tempfile.TemporaryDirectory() as scratch:
            default = predicted(model, video, Path(scratch, "default"))
            dense = predicted(model, video, Path(scratch, "dense"), "--dense")
        if default.shape == dense.shape:
            print(f"  Edges differ by at most {np.abs(default - dense).max(initial=0):.3f} s.")

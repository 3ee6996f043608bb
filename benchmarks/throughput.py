"""The speed of `predict` against a plain float32 loop over the same backbone, in one run.

    python benchmarks/throughput.py CLIPS

It times two videos: the first clips of the folder CLIPS joined as 1080p30 H.264 at 16 Mbit/s, and
small drawn footage, for which decoding costs nothing.

The plain loop makes each frame RGB, resizes it to 224 x 224 and runs the whole backbone in batches
of 16, with its model already loaded. `predict` is timed whole, from its model folder to its report,
with nothing cached. Only Python's imports are left out of both.
"""

import argparse
import statistics
import tempfile
import time
from itertools import islice
from pathlib import Path

import av
import numpy as np
import torch
from drawn_model import train_on_drawn_footage
from transformers import AutoModel

import boutline
from boutline.video.container import find_videos
from boutline.video.turtles import FRAMES_PER_S, Turtle
from boutline.video.write import write_video

ROUNDS = 3
PLAIN_FRAMES = 240
FRAMES = 900


def join(clips, path):
    def frames():
        for clip in find_videos(clips):
            with av.open(str(clip)) as source:
                yield from source.decode(video=0)

    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", rate=30, options={"preset": "veryfast"})
        stream.width, stream.height, stream.bit_rate = 1920, 1080, 16_000_000
        for frame in islice(frames(), FRAMES):
            planes = frame.reformat(1920, 1080, "yuv420p").to_ndarray()
            output.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        output.mux(stream.encode(None))


def plain_loop(network, video):
    began, count = time.perf_counter(), 0
    with av.open(str(video)) as container, torch.inference_mode():
        frames = islice(container.decode(video=0), PLAIN_FRAMES)
        while batch := [frame.to_ndarray(format="rgb24") for frame in islice(frames, 16)]:
            pixels = torch.from_numpy(np.stack(batch)).permute(0, 3, 1, 2)
            small = torch.nn.functional.interpolate(
                pixels, (224, 224), mode="bilinear", antialias=True
            )
            network(pixel_values=(small / 255 - 0.45) / 0.225)
            count += len(batch)
    return count / (time.perf_counter() - began)


def timed_predict(model, video, work):
    """Return the seconds taken, and the frames that the backbone scored."""
    machine, began = boutline.Machine(cache=work / "empty"), time.perf_counter()
    boutline.predict(model, video, work / "out", machine=machine, quiet=True)
    return time.perf_counter() - began, len(boutline.read_scores(work / "out"))


def compare(video, network, dense, default, work):
    frames = int(boutline.scan(video, quick=True, quiet=True)["frames"].sum())
    rounds = []
    for _ in range(ROUNDS):
        plain = plain_loop(network, video)
        dense_s, dense_scored = timed_predict(dense, video, work)
        default_s, default_scored = timed_predict(default, video, work)
        rounds.append(
            {
                "plain float32 loop": plain,
                "predict, scoring every frame": dense_scored / dense_s,
                "predict, default stride: frames scored": default_scored / default_s,
                "predict, default stride: frames covered": frames / default_s,
            }
        )
    print(f"{video.name}, {frames} frames. Frames a second, and times the plain loop:")
    for name in rounds[0]:
        speed = statistics.median(one[name] for one in rounds)
        low, middle, high = sorted(one[name] / one["plain float32 loop"] for one in rounds)
        print(f"  {name:42}{speed:7.1f}  {middle:5.2f} ({low:.2f} to {high:.2f})", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    clips = parser.parse_args().clips
    features = torch.cpu.get_capabilities()
    print(f"{torch.get_num_threads()} threads, bfloat16: {features.get('avx512_bf16', False)}")
    network = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        dense = train_on_drawn_footage(work / "dense", stride_s=0.01)
        default = train_on_drawn_footage(work / "default")
        join(clips, work / "1080p30.mp4")
        write_video(work / "drawn.mp4", Turtle(9, FRAMES / FRAMES_PER_S).film(), FRAMES_PER_S)
        for video in (work / "1080p30.mp4", work / "drawn.mp4"):
            compare(video, network, dense, default, work)

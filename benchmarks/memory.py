"""Peak memory of `boutline predict` on a 6-minute and a 60-minute video. Linux and macOS.

    python benchmarks/memory.py

Both videos repeat one drawn half minute, at 1280 x 720. Nothing is cached.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
from drawn_model import train_on_drawn_footage

from boutline.video.turtles import FRAMES_PER_S, Turtle
from boutline.video.write import write_video

PIECE_S = 30


def repeat(piece, path, times):
    with av.open(str(path), "w") as output:
        for turn in range(times):
            with av.open(str(piece)) as source:
                stream = source.streams.video[0]
                copy = output.streams[0] if turn else output.add_stream_from_template(stream)
                shift = round(turn * PIECE_S / stream.time_base)
                for packet in (packet for packet in source.demux(stream) if packet.size):
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = copy
                    output.mux(packet)


# A child starts with its parent's peak, so a small process must stand in between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_gb(*arguments):
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "boutline", *arguments]
    peak = int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return peak / 1e9 if sys.platform == "darwin" else peak * 1024 / 1e9


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        os.environ["BOUTLINE_CACHE"] = str(work / "empty")
        model = train_on_drawn_footage(work / "training")
        large = (picture.repeat(5, 0).repeat(5, 1) for picture in Turtle(9, PIECE_S).film())
        write_video(work / "piece.mp4", large, FRAMES_PER_S)
        peaks = []
        for minutes in (6, 60):
            repeat(work / "piece.mp4", work / "video.mp4", minutes * 60 // PIECE_S)
            began = time.perf_counter()
            peaks.append(peak_gb("predict", model, work / "video.mp4", "-o", work / "out", "-q"))
            taken_s = time.perf_counter() - began
            print(f"{minutes} minutes: {peaks[-1]:.3f} GB at the peak, {taken_s:.0f} s", flush=True)
        print(f"The longer takes {peaks[1] / peaks[0]:.2f} times the memory of the shorter.")

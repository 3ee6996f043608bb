"""Predict into one folder, killing each try at a random moment. Prints the chunks that were begun.

python killing.py MODEL FOOTAGE OUT KILLS
"""

import os
import random
import signal
import sys
import threading
import time

import torch
from transformers import Dinov2Model  # noqa: F401  Imported once, for all the tries.

import boutline
from boutline.formats.output_folder import OutputFolder
from boutline.inference import decode, score

model, footage, out, kills = sys.argv[1:]
predict, read, describe = boutline.predict, score.ChunkScorer._read, OutputFolder._describe
decode.SHORTEST_CHUNK_S = decode.LONGEST_CHUNK_S = 5
score.OVERLAPS_IN_A_CHUNK = 0.25
torch.set_num_threads(1)


def attempt(delay_s, *, while_writing):
    armed = threading.Timer(delay_s, os.kill, (os.getpid(), signal.SIGKILL))
    once = threading.Lock()

    def arm():
        if delay_s and once.acquire(blocking=False):
            armed.start()

    def announced(self, subjects, span_s, *more):
        os.write(1, f"{subjects[''][0].chapter.name} {span_s[0]:.1f}\n".encode())
        if not while_writing:
            arm()
        return read(self, subjects, span_s, *more)

    def slowly(*given, **named):
        arm()
        describe(*given, **named)
        time.sleep(delay_s / 1.5)

    score.ChunkScorer._read, OutputFolder._describe = announced, slowly
    machine = boutline.Machine("cpu", "float32", f"{out}-cache", cores=2)
    predict(model, footage, out, machine=machine, quiet=True)


chance = random.Random(0)
for number in reversed(range(int(kills) + 1)):
    delay_s = chance.uniform(0.02, 0.6) if number else 0
    if not (child := os.fork()):
        attempt(delay_s, while_writing=number < 4)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status == (-signal.SIGKILL if number else 0), (number, status)

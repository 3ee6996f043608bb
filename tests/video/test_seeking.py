"""Any container is read from part-way through, so a long one is saved in as many parts as any."""

import av
import numpy as np
import pytest

import boutline
from boutline.formats.append_log import AppendLog
from boutline.video.index import index_video
from boutline.video.seeking import opened_at


def contents(index, packet):
    with opened_at(index, packet) as (_, first, packets):
        return first, [bytes(packet) for packet in packets]


def test_a_seek_lands_near_and_gives_the_packets_that_reading_in_order_does(cameras):
    (folder, truths), near = cameras, set()
    for name in (n for n, truth in truths.items() if truth["outcome"] in ("ok", "partial")):
        index = index_video(folder / name)
        _, from_the_start = contents(index, 0)
        for packet in range(len(from_the_start) - 1, 0, -7):
            first, rest = contents(index, packet)
            assert first <= packet, name
            assert rest == from_the_start[first:], (name, packet)
            if first > len(from_the_start) / 2:
                near.add(name)
    cameras_own = {"00001.MTS", "IMAG0001.AVI", "MOV001.MOD", "old_trap.wmv", "raw_with_rate.h264"}
    assert cameras_own | {"battery_died.AVI", "clock_restarts.ts"} <= near


@pytest.mark.parametrize("name", ["long.avi", "long.ts"])
def test_a_long_file_is_saved_in_parts_of_the_usual_length(done, name, tmp_path, monkeypatch):
    with av.open(str(tmp_path / name), "w") as output:
        stream = output.add_stream("mpeg4", rate=5, width=64, height=48)
        for number in range(5 * 240):
            picture = np.full((48, 64, 3), number % 200, np.uint8)
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        output.mux(stream.encode(None))
    saved, put = [], AppendLog.put
    monkeypatch.setattr(AppendLog, "put", lambda *given: saved.append(given[2]) or put(*given))
    monkeypatch.setattr("boutline.inference.score.SAMPLES_IN_A_CHUNK", 100)
    monkeypatch.setattr("boutline.inference.score.OVERLAPS_IN_A_CHUNK", 0.25)
    out = tmp_path / "out"
    boutline.predict(done.run.model, tmp_path / name, out, dense=True, machine=done.machine)
    assert sum("span_s" in value for value in saved) >= 11
    assert len(boutline.read_scores(out)) == 5 * 240

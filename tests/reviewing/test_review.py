"""A review's actions, what they store, and who may ask for them."""

import json
import shutil
import signal
import sys
from itertools import combinations

import av
import httpx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boutline
import scenes
from boutline import InputError
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.diagnostics import Diagnostics
from boutline.core.ethogram import Behavior, Ethogram
from boutline.labelling.study import StudyInputs, load_study
from boutline.reviewing.annotations import Annotations
from boutline.reviewing.clips import TILE_S
from boutline.reviewing.journal import Edit
from boutline.video.index import index_video
from boutline.video.proxy import make_proxies
from boutline.video.sampling import SubjectView
from camera_files import read_number
from reviews import Client, copy_of, process, serving
from scenes import bouts_of

NEW = "new/v3.mp4"
ETHOGRAM = Ethogram((Behavior("a"), Behavior("b"), Behavior("c", "point")), exclusive=True)


def sheet_of(**bouts):
    intervals = {name: spans.as_spans(pairs) for name, pairs in bouts.items()}
    return Annotations.of(ETHOGRAM, Bouts(spans.as_spans([0, 100]), intervals))


def edit_of(sheet, old, *new):
    paints, watched = sheet.replacing(old, new)
    edit = Edit(did="", track=("", ""), footage="", at_s=(0, 0), paints=paints, watched=watched)
    return edit, ETHOGRAM.names


def test_a_decision_vouches_only_for_time_without_unchecked_bouts():
    sheet = sheet_of(a=[10, 12], b=[12.5, 20], c=[9.5, 9.5])
    sheet = sheet.edited([edit_of(sheet, ("a", 10, 12), ("a", 10, 12))])
    assert sheet.watched.tolist() == [[9, 9.25], [9.751, 12.5]]
    assert [waiting.tolist() for _, waiting in sheet.by_behavior.values()] == [
        [False],
        [True],
        [True],
    ]


def test_exclusive_states_that_meet_share_their_edge():
    sheet = sheet_of(a=[10, 12], b=[12, 20])
    for end_s in 11, 13:
        moved = sheet.edited([edit_of(sheet, ("a", 10, 12), ("a", 10, end_s))])
        assert moved.corrected.of("b").tolist() == [[end_s, 20]]
        assert moved.by_behavior["b"][1].all()


def test_decisions_hold_over_other_predictions():
    sheet = sheet_of(a=[[10, 12], [30, 31]], c=[50, 50])
    point = ("c", 50, 50.001)
    edits = [
        edit_of(sheet, ("a", 10, 12), ("b", 10, 12)),
        edit_of(sheet, ("a", 30, 31)),
        edit_of(sheet, point, point),
    ]
    later = (
        sheet_of(a=[[9.8, 12.3], [30.4, 31.2], [70, 71]], c=[50.2, 50.2]).edited(edits).corrected
    )
    assert [later.of(name).tolist() for name in "abc"] == [[[70, 71]], [[10, 12]], [[50, 50]]]


TIMES = st.integers(0, 99_000).map(lambda ms: ms / 1000)


@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from("abc-"), TIMES, TIMES), max_size=12))
def test_any_edits_leave_rivals_apart_and_replay_alike(steps):
    first = sheet = sheet_of(a=[[5, 20], [40, 41]], b=[[20, 30], [60, 90]], c=[[7, 7], [50, 50]])
    edits = []
    for pick, name, *edges in steps:
        listed = [
            (n, *bout)
            for n, (intervals, _) in sheet.by_behavior.items()
            for bout in intervals.tolist()
        ]
        old, new = (
            [*listed, *[None] * 10][pick],
            [(name, min(edges), max(edges) + 0.04)] * (name != "-"),
        )
        edits.append(edit_of(sheet, old, *new))
        sheet = sheet.edited(edits[-1:])
        for behavior, start_s, _ in new:
            assert spans.contains(sheet.marked[behavior], np.array([start_s + 1e-4]))
    for state, other in combinations("ab", 2):
        assert not len(spans.intersect(sheet.corrected.of(state), sheet.corrected.of(other)))
    for name, (bouts, waiting) in sheet.by_behavior.items():
        assert bouts.tolist() == first.edited(edits).by_behavior[name][0].tolist()
        unchecked = spans.subtract(bouts[waiting], sheet.marked.get(name, spans.as_spans()))
        assert not len(spans.intersect(unchecked, sheet.watched))


def test_corrections_reach_the_tables_and_outlive_a_new_predict(done, tmp_path, machine):
    out = copy_of(done, tmp_path)
    predicted = (out / "bouts.csv").read_bytes()
    with serving(out, machine) as client:
        left = client.ask("queue")["left"]
        first, second = (["feed", *bout[:2]] for bout in client.by_behavior(NEW)["feed"])
        client.change(NEW, first)
        client.change(NEW, second, ["feed", 9, 10], ["feed", 10.1, 11])
        client.change(NEW, None, ["call", 0.5, 0.5])
        assert client.ask("queue")["left"] == left - 2
        assert (out / "bouts.csv").read_bytes() == predicted
        reviewed = (out / "reviewed.csv").read_text()

        again = boutline.predict(
            out / "model", out.parent / "footage", out, machine=machine, quiet=True
        )
        assert client.by_behavior(NEW)["feed"] == [[9, 10, 0], [10.1, 11, 0]]
    assert (out / "reviewed.csv").read_text() == reviewed
    assert bouts_of(pd.read_csv(out / "corrected.csv"), NEW, "feed").tolist() == [
        [9, 10],
        [10.1, 11],
    ]
    for summary in again.summary, pd.read_csv(out / "summary.csv"):
        rows = summary[summary.recording == NEW].set_index("behavior")
        assert rows.total_s["feed"] == pytest.approx(1.9)
        assert rows.bouts["call"] == 2
        assert rows.review_status.tolist() == ["partly reviewed", "reviewed", "partly reviewed"]
        assert set(summary.review_status[summary.recording != NEW]) == {"scored"}
    assert ">partly reviewed<" in (out / "report.html").read_text()
    pooled = boutline.summarize(out, tmp_path / "summary", quiet=True).summary
    assert pooled.bouts.tolist() == again.summary.bouts.tolist()


def test_the_queue_has_the_lowest_scores_first(done, tmp_path, machine):
    out = copy_of(done, tmp_path)
    footage = out.parent / "footage"
    scenes.film(footage / "odd.mp4", [("feed", 1, 4)], 12, hidden=[(2, 2.4), (5, 12)])
    bouts = boutline.predict(out / "model", footage, out, machine=machine, quiet=True).bouts
    table = bouts.dropna(subset="score").set_index(["recording", "behavior", "start_s"])
    with serving(out, machine) as client:
        views = [client.ask("queue", skip=skip) for skip in range(len(table))]
    order = [table.score[view["sheet"]["track"][0], *view["bout"][:2]] for view in views]
    assert np.diff(order).min() > -0.01
    assert order[-1] - order[0] > 0.02


def test_a_second_tab_cannot_act_on_what_has_changed(done, tmp_path, machine):
    out = copy_of(done, tmp_path)
    with serving(out, machine) as first, serving(out, machine) as second:
        view = first.ask("queue")
        name, lines = view["sheet"]["track"][0], view["study"]["lines"]
        now = second.change(name, view["bout"])["lines"]
        for path, body in (
            ("change", {"did": "", "track": [name, ""], "old": view["bout"]}),
            ("undo", {"lines": lines}),
        ):
            refusal = first.post(f"api/{path}", json=body)
            assert (refusal.status_code, "another tab" in refusal.text) == (409, True)
        first.tell("undo", lines=now)
        assert second.ask("queue")["bout"] == view["bout"]
    assert pd.read_csv(out / "reviewed.csv").empty


def test_killing_the_server_loses_no_action(done, tmp_path):
    out, left = copy_of(done, tmp_path), []
    for _ in range(2):
        with process(out) as (_, address), Client(address) as client:
            for _ in range(2):
                view = client.ask("queue")
                left.append(view["left"])
                client.change(view["sheet"]["track"][0], view["bout"], view["bout"])
        with (out / "review/journal.jsonl").open("ab") as journal:
            journal.write(b'{"kind":"edit","did":"cut sh')
    assert np.diff(left).tolist() == [-1] * 3
    assert (pd.read_csv(out / "reviewed.csv").behavior != "observed").sum() == 4
    assert (
        boutline.review(out, update=True, quiet=True).reviewed.behavior != "observed"
    ).sum() == 4


@pytest.mark.skipif(sys.platform == "win32", reason="no signal stands for Ctrl-C there")
def test_ctrl_c_brings_the_results_up_to_date(done, tmp_path, capfd):
    out = copy_of(done, tmp_path)
    with process(out) as (running, address), Client(address) as client:
        client.change(NEW, None, ["call", 0.5, 0.5])
        running.send_signal(signal.SIGINT)
        assert running.wait(60) == 0
    assert "partly reviewed" in (out / "summary.csv").read_text()
    assert not capfd.readouterr().err


def test_a_window_that_a_cut_file_lacks_can_be_finished_and_is_not_watched(
    cameras, tmp_path, machine
):
    with serving(cameras[0] / "half_copied.mp4", machine, tmp_path / "out", "absent") as client:
        client.tell("behavior", name="feed", kind="state")
        client.change("half_copied.mp4", confirm=client.ask("windows")["span"])
        assert "span" not in client.ask("windows")
        assert 2 < client.ask("audit")["study"]["watched_s"] < 3.2


def test_only_its_own_page_is_answered(done, tmp_path, machine):
    out = copy_of(done, tmp_path)
    with serving(out, machine) as client:
        url = httpx.URL(client.address)
        assert url.host == "127.0.0.1"
        assert client.get(
            "", headers={"Host": "localhost:9000", "Origin": "http://localhost:9000"}
        ).is_success
        for headers in (
            {"Host": "example.org"},
            {"Host": "localhost.example.org"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
        ):
            assert client.post("api/audit", headers=headers).status_code == 403
        for path in "/", "/api/queue", f"/{'0' * 32}/api/queue", "/é/":
            assert client.get(url.copy_with(path=path)).status_code == 403
        for path in "bouts.csv", "..%2Froutes.py", "review/journal.jsonl", "docs", "openapi.json":
            assert client.get(path).status_code == 404
        query = {"recording": str(done.footage / "v0.mp4"), "subject": "", "tile": 0}
        assert client.get("api/clip", params=query).status_code == 409
        assert client.post("api/change", content=b" " * 200_000).status_code == 403
        assert not client.ask("audit")["begun"]


def test_nothing_of_a_persons_is_overwritten_or_laid_over_other_footage(done, tmp_path, machine):
    out = copy_of(done, tmp_path)
    with serving(out, machine) as client:
        client.change(NEW, None, ["call", 0.5, 0.5])
        (out / "reviewed.csv").write_text("mine")
        client.change(NEW, None, ["call", 11.5, 11.5])
    assert (out / "reviewed.csv.bak").read_text() == "mine"
    scenes.film(tmp_path / "card2" / NEW, [], 2, 7)
    with pytest.raises(InputError, match="review of other footage"):
        boutline.predict(out / "model", tmp_path / "card2", out, machine=machine, quiet=True)
    with pytest.raises(InputError, match=f'knows "footage/{NEW}" as "{NEW}"'):
        boutline.predict(out / "model", out.parent, out, machine=machine, quiet=True)
    lines = (out / "review/journal.jsonl").read_text().splitlines(keepends=True)
    for changed, message in (
        ([lines[0], "?\n"], "line 2, is damaged"),
        ([lines[0].replace("1", "9")], "newer"),
    ):
        (out / "review/journal.jsonl").write_text("".join(changed))
        with pytest.raises(InputError, match=message):
            boutline.review(out, update=True)


@pytest.mark.parametrize("damage", ["", "[1]", "[" * 5000], ids=["empty", "list", "deep"])
def test_a_damaged_list_of_written_tables_costs_only_a_backup(done, tmp_path, damage):
    out = copy_of(done, tmp_path)
    boutline.review(out, update=True, within=10, quiet=True)
    (out / "review/written.json").write_text(damage)
    boutline.review(out, update=True, quiet=True)
    assert (out / "reviewed.csv.bak").read_text() == (out / "reviewed.csv").read_text()


def test_footage_that_moved_is_named_and_can_be_given_again(done, tmp_path, machine):
    out, query = copy_of(done, tmp_path), {"recording": NEW, "subject": "", "tile": 0}
    shutil.move(out.parent / "footage", tmp_path / "elsewhere")
    with serving(out, machine) as client:
        assert "boutline review FOOTAGE -o OUT" in client.get("api/frames", params=query).text
    with serving(tmp_path / "elsewhere", machine, out) as client:
        assert len(client.ask("frames", **query)["frames"]) == TILE_S * scenes.RATE
        assert client.ask("queue")["left"] == 4


def test_a_review_adds_to_labels_and_overrules_them_only_where_it_watched(done, tmp_path):
    rows = [("observed", 0.5, 2), ("feed", 1.5, 2), ("rest", 10, 11)]
    lines = [f"{row},reviewed" for name in ("v0.mp4", NEW) for row in scenes.rows_of(name, rows)]
    (reviewed := tmp_path / "reviewed.csv").write_text(
        "\n".join([f"{scenes.HEADER},source", *lines])
    )
    study = load_study(StudyInputs(done.footage, [done.labels, reviewed]), Diagnostics(quiet=True))
    bouts = {subject.recording.name: subject.bouts for subject in study.labelled}
    assert bouts["v0.mp4"].observed.tolist() == [[0, 12]]
    assert bouts["v0.mp4"].of("feed").tolist() == [[1.5, 3], [9, 11]]
    assert bouts["v0.mp4"].of("rest").tolist() == [[3, 5]]
    assert bouts[NEW].observed.tolist() == [[0.5, 2]]


def test_a_proxy_shows_each_frame_of_any_footage_at_its_time(cameras, tmp_path):
    folder, truths = cameras
    for name, truth in ((n, t) for n, t in truths.items() if t["outcome"] == "ok"):
        _, proxy = make_proxies(
            [(SubjectView(index_video(folder / name), None), 100)], [100.31, 101, 102]
        )
        (tmp_path / "proxy.mp4").write_bytes(proxy.video)
        with av.open(tmp_path / "proxy.mp4") as clip:
            shown = [
                read_number(f.to_ndarray(width=160, height=96, format="rgb24"))
                for f in clip.decode(video=0)
            ]
        row = np.searchsorted(
            truth["frame_times"], [start_s - 100.002 for start_s, _ in proxy.frames_s]
        )
        assert shown == [truth["frame_numbers"][n] for n in row], name
        assert proxy.frames_s[-1][1] > 101.99 or "dropped" in name, name


def test_scoring_from_nothing_suggests_windows_like_those_marked(tmp_path, machine, backbone):
    script = [("feed", start, start + 5) for start in (12, 52, 82)]
    scenes.film(tmp_path / "cards/a.mp4", script, 100)
    with serving(tmp_path / "cards", machine, tmp_path / "out", backbone) as client:
        client.tell("behavior", name=" feed ", kind="state")
        assert (
            client.post("api/behavior", json={"name": "Feed", "kind": "point"}).status_code == 409
        )
        client.change("a.mp4", None, ["feed", 12, 17], vouches=False)
        assert client.ask("sheet", recording="a.mp4", subject="")["sheet"]["watched"] == []
        assert "has none yet" in client.post("api/audit").text
        client.change("a.mp4", confirm=[10, 20])
        while (view := client.ask("windows", like="feed"))["compared"] != [10, 10]:
            assert not view["notice"]
        best = client.ask("windows", like="feed")["coming"][:2]
        assert sorted(span for _, span in best) == [[50, 60], [80, 90]]
        assert [10, 20] not in [client.ask("windows", skip=n)["span"] for n in range(9)]
    assert (tmp_path / "out/reviewed.csv").read_text().splitlines()[1:] == [
        "a.mp4,observed,10.0,20.0,reviewed",
        "a.mp4,feed,12.0,17.0,reviewed",
    ]
    assert json.loads((tmp_path / "out/review/sources.json").read_text())["model"] is None

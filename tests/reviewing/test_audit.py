"""The audit: its intervals, which windows count, and scoring them elsewhere."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boutline
import scenes
from boutline import InputError
from boutline.core import spans
from boutline.core.spans import seconds_in
from boutline.reviewing.audit import starts_in, tile
from boutline.reviewing.estimates import Sampled
from boutline.video.index import index_video
from reviews import copy_of, serving

SPANS = st.lists(st.integers(0, 100_000), unique=True, max_size=12).map(
    lambda ms: spans.as_spans(sorted(ms)[: len(ms) // 2 * 2]) / 1000
)


@given(SPANS, SPANS)
def test_windows_add_up_to_the_whole(observed, bouts):
    windows, bouts = tile(observed), spans.intersect(bouts, observed)
    assert spans.merge(windows) == pytest.approx(observed)
    assert (np.diff(windows) < 10.02).all()
    assert starts_in(bouts, windows).sum() == len(bouts)
    assert seconds_in(bouts, windows).sum() == pytest.approx(spans.total(bouts))


@pytest.mark.parametrize("share", [0.01, 0.04, 0.3])
@pytest.mark.parametrize("model", ["good", "shuffled", "empty", "always"])
@pytest.mark.parametrize("time", [False, True])
def test_intervals_hold_however_bad_the_model_is(share, model, time):
    random, lengths_s = np.random.default_rng(0), np.full(3000, 10.0)
    sizes = random.exponential(5, 3000).clip(max=10) if time else 1.0 + random.poisson(0.5, 3000)
    true = sizes * (random.random(3000) < share)
    predicted = {
        "good": true * (random.random(3000) < 0.9),
        "shuffled": random.permutation(true),
        "empty": true * 0,
        "always": lengths_s,
    }[model]
    covered = 0
    for _ in range(300):
        drawn = random.choice(3000, 60, replace=False)
        found = Sampled(predicted, drawn, true[drawn], lengths_s if time else None).corrected()
        covered += found.low <= true.sum() <= found.high
    assert covered / 300 > 0.92


def test_a_sample_without_errors_leaves_room_and_a_census_none():
    predicted = np.arange(1000.0) % 2
    sample = Sampled(predicted, np.arange(60), predicted[:60])
    found = sample.corrected()
    assert found.value == 500
    assert found.low < 450
    assert found.high > 550
    needed = sample.windows_for(0.05)
    after = Sampled(predicted, np.arange(needed), predicted[:needed]).corrected()
    assert (after.high - after.low) / 2 == pytest.approx(25, rel=0.02)
    assert vars(Sampled(predicted, np.arange(1000), 2 * predicted).corrected()) == {
        "value": 1000,
        "low": 1000,
        "high": 1000,
    }


def true_bouts(name, span):
    bouts = scenes.taking_turns(int(name[-5]))
    return [
        (b, max(s, span[0]), min(e, span[1])) for b, s, e in bouts if s < span[1] and e > span[0]
    ]


def score_window(client):
    view = client.ask("audit")
    name = view["sheet"]["track"][0]
    assert not any(lane["bouts"] for lane in view["sheet"]["lanes"])
    for bout in true_bouts(name, view["span"]):
        client.change(name, None, bout, window=view["window"])
    client.tell("close", window=view["window"], how="scored")


def test_an_audit_of_everything_gives_the_truth_whatever_happens_later(done, tmp_path, machine):
    out = copy_of(done, tmp_path)
    with serving(out, machine) as client:
        client.change("v0.mp4", None, ["call", 0.5, 0.5])
        client.tell("audit")
        client.change("v1.mp4", None, ["call", 0.5, 0.5])
        for _ in range(7):
            score_window(client)
        assert set(boutline.review(out, update=True).audited.review_status) == {"too few windows"}
        score_window(client)
        assert "window" not in client.ask("audit")
    table = boutline.review(out, update=True, by="recording").audited
    overall = table[table.value == "all"].set_index("behavior")
    assert overall.bouts_before.tolist() == [5, 8, 4]
    assert overall.bouts.tolist() == overall.bouts_high.tolist() == [4, 8, 4]
    assert overall.time_fraction["feed"] == pytest.approx(16 / 48)
    assert table[table.value == "v2.mp4"].rate_per_hour.tolist() == [300, 600, 300]
    assert ">audited<" in (out / "report.html").read_text()

    boutline.predict(out / "model", out.parent / "footage", out, machine=machine, quiet=True)
    assert pd.read_csv(out / "audited.csv").bouts_before.tolist() == table.bouts_before.tolist()
    summary = boutline.summarize(out, tmp_path / "summary", quiet=True)
    assert summary.audited.bouts.tolist() == [4, 8, 4]
    assert "prediction-powered" in summary.methods
    assert "checked and corrected the bouts in 48 s" in summary.methods
    with pytest.raises(InputError, match='no column "site"'):
        boutline.review(out, update=True, by="site")
    (table := out.parent / "footage/sites.csv").write_text(
        "file,site\nv0.mp4,a\nv1.mp4,a\nv2.mp4,b\nnew/v3.mp4,b"
    )
    by_site = boutline.summarize(out, tmp_path / "summary", footage=table, by="site").audited
    assert by_site.query("behavior == 'feed'")[["value", "bouts"]].values.tolist() == [
        ["all", 8],
        ["a", 4],
        ["b", 4],
    ]
    assert set(boutline.review(table, out, update=True, by="site").audited.value) == {
        "all",
        "a",
        "b",
    }
    boutline.predict(out / "model", out.parent / "footage", out, machine=machine, quiet=True)
    assert set(pd.read_csv(out / "audited.csv").value) == {"all"}


def test_exported_windows_count_only_when_scored_and_in_order(done, tmp_path, command):
    out, clips = copy_of(done, tmp_path), tmp_path / "clips"
    assert command("review", out, "--export-audit", clips, "--windows", 5, "--seed", 3).ok
    assert "not empty" in command("review", out, "--export-audit", clips).err
    project = json.loads((clips / "audit.boris").read_text())
    assert not any(observation["events"] for observation in project["observations"].values())
    assert len(project["behaviors_conf"]) == 5
    # BORIS asks to pick a clip again that has no rate.
    for name, observation in project["observations"].items():
        assert observation["media_info"]["fps"] == {f"{name}.mp4": scenes.RATE}
    assert index_video(clips / "audit-3-window-0001.mp4").duration_s == pytest.approx(6.5, abs=0.6)

    def read_back(**events):
        for number, marked in events.items():
            rows = [[time_s, "", name, "", ""] for time_s, name in marked]
            project["observations"][f"audit-3-window-000{number[1:]}"]["events"] = rows
        (clips / "audit.boris").write_text(json.dumps(project))
        return boutline.review(out, import_audit=clips / "audit.boris", quiet=True)

    first = read_back(n1=[(2, "feed"), (3, "feed"), (4, "call")], n3=[(1, "nothing happens")])
    assert set(first.audited.audited_windows) == {1}
    assert "1 more will count once" in (out / "report.html").read_text()
    subject_view = (
        first.reviewed.query("behavior == 'feed'")[["start_s", "end_s"]].to_numpy().tolist()
    )
    assert subject_view in ([[2, 3]], [[7, 8]])
    assert set(read_back(n2=[(1, "cannot be judged")]).audited.audited_windows) == {2}

    for row, message in (
        ("audit-3-window-0004.mp4,fly,1,2", '"fly" is none of'),
        ("audit-4-window-0004.mp4,feed,1,2", "no clip of this audit"),
        ("audit-3-window-0004.mp4,feed,100,120", "past the clip's end"),
    ):
        typed = scenes.write_labels(tmp_path / "typed.csv", [row])
        assert message in command("review", out, "--import-audit", typed).err
    assert "--new-audit" in command("review", out, "--seed", 4, "--update").err
    assert set(boutline.review(out, new_audit=True, update=True).audited.audited_windows) == {0}


@pytest.mark.parametrize("place", ["labels.csv", "labels.csv/clips", "footage", "out"])
def test_an_export_writes_over_nothing(done, tmp_path, place):
    study = copy_of(done, tmp_path).parent
    before = {path: path.read_bytes() for path in study.rglob("*.*")}
    with pytest.raises(InputError, match=r"not empty|Cannot write"):
        boutline.review(study / "out", export_audit=study / place, quiet=True)
    assert {path: path.read_bytes() for path in study.rglob("*.*")} == before

"""Coarse-to-fine scoring: the same bouts as from every score, however the work is divided."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boutline
import scenes
from boutline.analysis.segmentation.segment import Grid
from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.ethogram import Behavior, Ethogram
from boutline.core.rule import BehaviorRule, BoutRule, fixed_rule
from boutline.core.scores import CoarsePass, Scores
from boutline.inference import decode
from boutline.inference.coarse_pass import CoarsePassFitter, CoarseSampler, interpolate
from boutline.inference.score import scores_in
from boutline.inference.stream import StreamingScorer
from boutline.methods.table import read_recipe
from boutline.models.backbone import Backbone
from boutline.models.encoder import TIME_FIELDS, neighbors

FEED = Ethogram((Behavior("feed"),), exclusive=False)
PLAIN = BoutRule((BehaviorRule(),))
LONG = [
    ("feed", 10, 13),
    ("rest", 30, 34),
    ("feed", 34, 36.5),
    ("feed", 58.7, 62),
    ("rest", 99, 102),
]


def sparse(number):
    return [("feed", 3 + number, 6 + number), ("rest", 14, 17), ("feed", 22, 25 + number)]


@pytest.fixture(scope="module")
def study(recipe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sparse")
    footage, labels = scenes.make_study(folder, sparse, length_s=32)
    machine = boutline.Machine("cpu", "float32", folder / "cache", cores=1)
    # In files this short, a longer context would leave nothing to skip.
    (near := folder / "near.toml").write_text(f"{recipe.read_text()}neighbors = 1")
    boutline.train(footage, labels, folder / "model", recipe=near, machine=machine, quiet=True)
    scenes.film(folder / "long.mp4", LONG, 120, 1)
    return SimpleNamespace(folder=folder, footage=footage, labels=labels, machine=machine)


def predicted(study, out, footage="long.mp4", model="model", dense=False, tracks=None, **machine):
    result = boutline.predict(
        study.folder / model, study.folder / footage, out, dense=dense, tracks=tracks,
        machine=replace(study.machine, **machine), quiet=True,
    )  # fmt: skip
    return result.bouts, boutline.read_scores(out)


def assert_same(first, second):
    for a, b in zip(first, second, strict=True):
        numbers = a.select_dtypes(float).columns
        assert a.drop(columns=numbers).equals(b.drop(columns=numbers))
        assert np.allclose(a[numbers], b[numbers], atol=2e-3, equal_nan=True)


@pytest.fixture
def trusting(monkeypatch):
    """One stretch of long.mp4 is checked, and it holds a single bout."""
    monkeypatch.setattr("boutline.inference.coarse_pass.BOUTS_TO_VOUCH", 0)


def test_footage_with_too_few_bouts_to_check_a_coarse_pass_on_is_scored_in_full(study, tmp_path):
    assert json.loads((study.folder / "model/model.json").read_text())["survey"]
    assert predicted(study, tmp_path / "out")[1].computed.all()
    assert "Every score was computed" in (tmp_path / "out/report.html").read_text()


BRIEF = [("feed", start_s, start_s + 0.4) for start_s in np.arange(18.2, 118, 4.6)]


@pytest.mark.usefixtures("trusting")
@pytest.mark.parametrize("first", [[("feed", 5.2, 5.6)], []], ids=["checked", "come upon"])
def test_bouts_briefer_than_any_labelled_one_are_found(study, tmp_path, first):
    scenes.film(video := tmp_path / "brief.mp4", [*first, ("feed", 9, 12), *BRIEF], 120, 1)
    bouts, _ = predicted(study, tmp_path / "default", video)
    every_bout, _ = predicted(study, tmp_path / "dense", video, dense=True)
    assert len(every_bout) > len(BRIEF)
    assert_same([bouts.drop(columns="score")], [every_bout.drop(columns="score")])


def test_short_files_check_a_coarse_pass_together_and_a_new_card_is_checked_anew(
    study, tmp_path, monkeypatch
):
    monkeypatch.setattr("boutline.inference.coarse_pass.BOUTS_TO_VOUCH", 2)
    bouts = [("feed", 2, 5), ("rest", 9, 12)]
    scenes.film(first := tmp_path / "first.mp4", bouts, 25, 1)
    (cards := tmp_path / "cards").mkdir()
    for number in range(11):
        (cards / f"{number:02}.mp4").write_bytes(first.read_bytes() + bytes(number))
    found, scores = predicted(study, tmp_path / "out", cards)
    assert found.behavior.value_counts().to_dict() == {"observed": 11, "feed": 11, "rest": 11}
    in_full = scores.groupby("recording").computed.all()
    assert in_full[in_full].index.tolist() == ["00.mp4", "10.mp4"]

    lines = max((tmp_path / "out/parts").glob("*.lines"), key=lambda path: path.stat().st_size)
    lines.write_bytes(b"".join(lines.read_bytes().splitlines(keepends=True)[:-6]))
    resumed, _ = predicted(study, tmp_path / "out", cards)
    assert_same([found.drop(columns="score")], [resumed.drop(columns="score")])

    scenes.film(cards / "new.mp4", [("feed", 7.2, 7.6)], 15, 1)
    _, scores = predicted(study, tmp_path / "out", cards)
    assert scores[scores.recording == "new.mp4"].computed.all()


def test_a_recording_keeps_its_chapters_before_an_unreadable_one(study, tmp_path):
    (tmp_path / "junk.mp4").write_text("junk")
    (table := tmp_path / "dive.csv").write_text(
        f"file,recording\n{study.footage}/v0.mp4,dive\njunk.mp4,dive\n"
    )
    bouts, _ = predicted(study, tmp_path / "out", table)
    assert len(bouts) == 1 + len(sparse(0))


@pytest.mark.usefixtures("trusting")
def test_a_coarse_pass_finds_the_same_bouts_from_fewer_frames(study, tmp_path, monkeypatch):
    run, looked = Backbone.__call__, []
    monkeypatch.setattr(Backbone, "__call__", lambda b, x: looked.append(len(x)) or run(b, x))
    bouts, scores = predicted(study, tmp_path / "coarse")
    coarse = sum(looked)
    every_bout, every_score = predicted(study, tmp_path / "dense", dense=True)

    assert (len(bouts), sum(looked) - coarse) == (len(LONG) + 1, 600)
    assert coarse < 400
    assert every_score.computed.all()
    assert 0 < scores.computed.mean() < 0.5
    assert scores.time_s.equals(every_score.time_s)
    assert_same(
        (bouts.drop(columns="score"), scores[scores.computed]),
        (every_bout.drop(columns="score"), every_score[scores.computed]),
    )
    assert "a coarse pass gave the same bouts" in (tmp_path / "coarse/report.html").read_text()
    assert "Every score was computed" in (tmp_path / "dense/report.html").read_text()


@pytest.mark.usefixtures("trusting")
@pytest.mark.parametrize("dense", [False, True])
def test_neither_chunks_nor_chapters_change_the_scores(study, tmp_path, dense):
    whole = predicted(study, tmp_path / "whole", dense=dense)
    assert_same(whole, predicted(study, tmp_path / "chunks", dense=dense, cores=4))
    table = tmp_path / "twice.csv"
    table.write_text(f"file,recording\n{study.folder}/long.mp4,r\n{study.footage}/v0.mp4,r\n")
    single, many = (
        predicted(study, tmp_path / f"{n}", table, dense=dense, cores=n) for n in (1, 4)
    )
    assert single[0].end_s.max() == pytest.approx(152)
    assert_same(single, many)


@pytest.mark.usefixtures("trusting")
def test_the_cache_changes_nothing(study, tmp_path):
    fresh = predicted(study, tmp_path / "fresh", "footage", cache=tmp_path / "empty")
    assert_same(fresh, predicted(study, tmp_path / "cached", "footage"))
    (tmp_path / "some/tokens").mkdir(parents=True)
    for path in (study.folder / "cache/tokens").glob("*-1.npy"):
        (tmp_path / "some/tokens" / path.name).write_bytes(path.read_bytes())
    assert_same(fresh, predicted(study, tmp_path / "partly", "footage", cache=tmp_path / "some"))


def test_a_video_network_scores_alike_in_chunks(study, motion_recipe, tmp_path, monkeypatch):
    boutline.train(
        study.footage, study.labels, tmp_path / "model", recipe=motion_recipe,
        machine=replace(study.machine, cache=tmp_path / "cache"), quiet=True,
    )  # fmt: skip
    monkeypatch.setattr("boutline.inference.score.OVERLAPS_IN_A_CHUNK", 1)
    single, many = (
        predicted(study, tmp_path / f"{n}", model=tmp_path / "model", cores=n) for n in (1, 3)
    )
    assert single[1].computed.all()
    assert_same(single, many)


def test_a_file_is_decoded_once_for_all_its_animals(study, recipe, tmp_path, monkeypatch):
    rows = ["recording,subject,time_s,x1,y1,x2,y2"]
    for name, end_s in ("v0.mp4", 32), ("v1.mp4", 32), ("v2.mp4", 32), ("long.mp4", 120):
        for subject, first_s in ("a", 0), ("b", 0), ("c", 15):
            rows += [f"{name},{subject},{t},4,4,60,44" for t in range(first_s, end_s + 1)]
    (tracks := tmp_path / "tracks.csv").write_text("\n".join(rows))
    labels = tmp_path / "labels.csv"
    lines = study.labels.read_text().splitlines()
    labels.write_text(
        "\n".join([f"{lines[0]},subject", *(f"{r},{s}" for r in lines[1:] for s in "ab")])
    )
    read, decoded = decode.read_frames, []
    monkeypatch.setattr(
        decode, "read_frames", lambda *a: (decoded.append(1) or f for f in read(*a))
    )
    machine = replace(study.machine, cache=tmp_path / "cache")
    model = boutline.train(
        study.footage,
        labels,
        tmp_path / "m",
        tracks=tracks,
        recipe=recipe,
        machine=machine,
        quiet=True,
    ).model
    assert len(decoded) == 3 * 320
    bouts, _ = predicted(study, tmp_path / "out", model=model, tracks=tracks, dense=True)
    assert len(decoded) == 3 * 320 + 1200
    counts = bouts[bouts.behavior != "observed"].subject.value_counts()
    assert counts.to_dict() == {"a": len(LONG), "b": len(LONG), "c": len(LONG) - 1}


def test_fine_tuning_checks_its_coarse_pass_on_a_training_of_its_own(
    study, tuning_recipe, tmp_path
):
    model = boutline.train(
        study.footage,
        study.labels,
        tmp_path / "model",
        recipe=tuning_recipe,
        machine=study.machine,
        quiet=True,
    ).model
    assert json.loads((model / "model.json").read_text())["survey"]["checked"] == 3
    assert not (model / "checkpoints").exists()
    bouts, scores = predicted(study, tmp_path / "coarse", model=model)
    every_bout, _ = predicted(study, tmp_path / "dense", model=model, dense=True)
    assert scores.computed.mean() < 0.6
    assert_same([bouts.drop(columns="score")], [every_bout.drop(columns="score")])


@pytest.mark.usefixtures("trusting")
def test_estimates_are_known_for_what_they_are_in_a_table(study, tmp_path, command):
    given = study.folder / "model", study.folder / "long.mp4", "--scores-table", "--cores", 1
    for name, options in ("coarse", ()), ("dense", ("--dense",)):
        assert command("predict", *given, "-o", tmp_path / name, *options).ok
        ran = command("bouts", tmp_path / name / "scores.csv", "-o", tmp_path / f"{name}.csv")
        assert ran.ok
        assert ("estimates" in ran.err) == (name == "coarse")
        assert "computed" not in (tmp_path / f"{name}.csv").read_text()


class Averaging:
    """Scores a row by the mean of its neighbors' numbers, and guesses from its own."""

    behaviors, encoder, runner = 1, None, SimpleNamespace(batch=8)

    def __init__(self, reach):
        self.reach = reach

    def estimate(self, records):
        return records["number"][:, None]

    def score(self, records, rows):
        return records["number"][neighbors(records["span_s"], self.reach)[rows]].mean(1)[:, None]


PIECES = st.tuples(st.sampled_from([0.01, 0.01, 0.45, 0.99]), st.integers(1, 60), st.booleans())


@given(
    st.lists(PIECES, min_size=1, max_size=8),
    st.integers(2, 40), st.sampled_from([0, 1, 3]), st.sampled_from([0, 3, 50]),
)  # fmt: skip
def test_a_stream_is_sampled_as_the_whole_would_be(pieces, every_s, reach, smoothing_s):
    numbers, lengths, gaps = map(np.array, zip(*pieces, strict=True))
    records = np.zeros(lengths.sum(), [*TIME_FIELDS, ("number", "<f4")])
    starts_s = np.arange(len(records)) + 7.0 * gaps.cumsum().repeat(lengths)
    records["time_s"], records["span_s"] = starts_s + 0.5, starts_s[:, None] + [0, 1]
    records["number"], scorer = numbers.repeat(lengths), Averaging(reach)
    sampler = CoarseSampler(
        CoarsePass(every_s, 2), FEED, BoutRule((BehaviorRule(smoothing_s=smoothing_s),)), 1
    )
    model = SimpleNamespace(scorer=scorer, novelty=None)
    watcher = StreamingScorer(model, sampler, (-np.inf, np.inf), checking=False)
    watcher.add_records(SimpleNamespace(offset_s=0), records)
    streamed = scores_in(watcher.finish())

    dense = scorer.score(records, np.arange(len(records)))
    grid = Grid(Scores(records["time_s"], dense, spans.merge(records["span_s"])))
    guesses = scorer.estimate(records[stops := sampler.coarse_rows(grid)])
    computed = sampler.to_refine(grid, stops, guesses)
    computed[stops] |= not reach
    assert streamed.exact.tolist() == computed.tolist()
    assert streamed.observed.tolist() == grid.observed.tolist()
    assert streamed.values == pytest.approx(
        np.where(computed[:, None], dense, interpolate(grid, stops, guesses))
    )


def fitted(found, guessed=None, labelled=None, ethogram=FEED):
    def scores(bouts):
        times_s = np.arange(0.1, 300, 0.2)
        on = spans.contains(spans.merge(bouts), times_s)
        return [Scores(times_s, np.where(on, 0.99, 0.01).astype(np.float32)[:, None], watched)]

    watched = spans.as_spans([0, 300])
    truth = Bouts(watched, {"feed": spans.merge(labelled or found)})
    fitter = CoarsePassFitter(ethogram, PLAIN, read_recipe("quick", stride_s=0.2), reach=3)
    return fitter.fit(scores(found), scores(found if guessed is None else guessed), [truth])


def test_the_stride_is_under_half_the_shortest_bout_and_shrinks_until_nothing_is_lost():
    long = [(start, start + 4) for start in range(20, 280, 40)]
    assert fitted(long) == CoarsePass(1.8, 2.0, checked=7)
    assert fitted([*long, (10, 11)]).every_s == 0.4
    assert fitted([*long, (25.4, 30)]).every_s == 0.6
    assert fitted([*long, (10, 10.8)], labelled=long).every_s == 0.8
    assert fitted([*long, (10, 10.2)], labelled=long) is None


def test_every_score_is_computed_if_guesses_miss_bouts_or_nothing_shows_that_they_do_not():
    long = [(start, start + 4) for start in range(20, 280, 40)]
    assert fitted(long, guessed=long[1:]) is None
    assert fitted(long[:2]) is None
    assert fitted([(0, 300)]) is None


def test_a_bout_that_fills_its_clip_or_is_all_there_is_shows_no_more_than_its_own_length():
    def step(*clips):
        truths = [Bouts(spans.as_spans([0, s]), {"feed": spans.as_spans(on)}) for s, on in clips]
        return CoarsePassFitter(
            FEED, PLAIN, read_recipe("quick", stride_s=0.2), reach=3
        ).longest_step(truths)

    whole = [(60, [(20, 30)])] * 3
    assert step((0.64, [(0, 0.64)]), (0.64, [])) == 1
    assert step(*whole, (0.64, [(0, 0.64)])) == 1
    assert step((60, [(0, 1)]), (60, [(58, 60)])) == 2
    assert step(*whole, (60, [(0, 0.1)])) == 9


def test_a_point_event_is_sampled_within_its_tolerance():
    blips = [(start - 0.3, start + 0.3) for start in range(20, 280, 40)]
    points = Ethogram((Behavior("feed", "point"),), exclusive=False)
    assert fitted(blips, labelled=[(20, 20)], ethogram=points).every_s == 0.4


def test_a_classifier_from_elsewhere_goes_by_the_shortest_bout_and_pause_that_its_rule_keeps():
    recipe = read_recipe("turtle-vit")
    rule = fixed_rule(recipe.bouts.fixed, FEED, False)
    assert CoarsePassFitter(FEED, rule, recipe, 0).unchecked() == CoarsePass(0.198, 2.0)
    assert CoarsePassFitter(FEED, PLAIN, recipe, 0).unchecked() is None

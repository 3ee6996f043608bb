"""What any version stored opens whole, and what a later one stored is refused."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import boutline
import stored_formats
from boutline.formats.output_folder import RESULTS_FORMAT
from boutline.formats.scored_labels import read_scored
from boutline.formats.sources import Identity
from boutline.methods.loading import read_card
from boutline.models.card import MODEL_FORMAT
from boutline.models.weights import ADAPTATION_FORMAT, find_weights
from boutline.reviewing.journal import REVIEW_FORMAT

LATEST = max(RESULTS_FORMAT, REVIEW_FORMAT, ADAPTATION_FORMAT)


@pytest.fixture(params=range(1, LATEST + 1))
def study(request, tmp_path, monkeypatch):
    monkeypatch.chdir(stored_formats.build(request.param, tmp_path / "study"))


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole[name], value) for name, value in part.items())
    return whole == part


@pytest.mark.parametrize(
    ("study", "model"),
    [
        (version, card.parent.name)
        for version in range(1, MODEL_FORMAT + 1)
        for card in sorted((stored_formats.STORED / str(version)).glob("*/model.json"))
    ],
    indirect=["study"],
)
def test_a_model_gives_the_scores_that_it_gave(study, machine, model):
    card = json.loads(Path(model, "model.json").read_bytes())
    # The threshold of the flag for unfamiliar footage went with the flag.
    card.pop("familiar_within", None)
    assert holds(read_card(Path(model)).model_dump(mode="json"), card)
    boutline.predict(model, "cards", "out", dense=True, machine=machine, quiet=True)
    scores = boutline.read_scores("out")[["call", "feed", "rest"]].to_numpy()
    assert scores == pytest.approx(np.loadtxt(f"expected/{model}.txt"), abs=0.003)


def test_results_and_their_review_give_the_tables_that_they_gave(study):
    assert len(boutline.read_scores("results")) == len(pd.read_csv("expected/scores.csv"))
    assert boutline.read_scores("results").feed.tolist() == pytest.approx(
        pd.read_csv("expected/scores.csv").feed, abs=1e-4
    )
    boutline.review("results", update=True, quiet=True)
    for name in "reviewed.csv", "corrected.csv", "summary.csv", "audited.csv":
        then, now = (pd.read_csv(Path(folder, name)) for folder in ("expected", "results"))
        # Version 1 left the times before the first bout and after the last out of this mean.
        kept = then.columns.drop("mean_interval_s", errors="ignore")
        pd.testing.assert_frame_equal(now[kept], then[kept])
    summary = boutline.summarize("results", "pooled", quiet=True)
    assert summary.audited is not None
    assert 'recipe "small"' in summary.methods


def test_a_new_model_replaces_all_of_an_old_one(study, done, recipe):
    boutline.train(done.footage, done.labels, "quick", recipe=recipe, machine=done.machine)
    assert not Path("quick/appearance.npy").exists()
    assert (stored_formats.STORED / str(read_card(Path("quick")).format) / "quick").is_dir()


def test_an_adapted_backbone_says_what_it_saw(study):
    assert len(find_weights("video-backbone").seen) == 1


@pytest.mark.parametrize(
    ("file", "given"),
    [
        ("quick/model.json", "predict quick cards -o out"),
        ("video-backbone/adaptation.json", "predict motion cards -o out"),
        ("results/boutline.json", "summarize results -o out"),
        ("results/boutline.json", "bouts results -o out.csv"),
        ("results/boutline.json", "review results --update"),
        ("results/boutline.json", "predict quick cards -o results"),
        ("results/review/journal.jsonl", "review results --update"),
        ("results/review/journal.jsonl", "summarize results -o out"),
        ("results/review/journal.jsonl", "predict quick cards -o results"),
    ],
)
def test_a_newer_version_is_refused_and_left_alone(study, command, file, given):
    Path(file).write_text('{"format": 99, "laid out": "otherwise"}\n')
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert "newer boutline" in command(*given.split()).err
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("study", range(2, RESULTS_FORMAT + 1), indirect=True)
def test_the_labels_of_a_run_are_kept(study):
    card, labels = read_scored(Path("results"), {"v1.mp4": [Identity("mark", "fingerprint")]})
    assert card.recipe.name == "small"
    assert labels["v1.mp4", ""].of("feed").tolist() == [[1.45, 3.45]]

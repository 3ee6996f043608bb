"""The two cases that the TurtleCam study's model gets wrong, in drawn footage."""

import numpy as np
import pytest

import boutline
import scenes
from boutline.commands._demo_scene import FRAMES_PER_S, Turtle
from boutline.methods.table import read_recipe
from boutline.models.weights import find_weights
from boutline.video.write import write_video
from scenes import bouts_of

HARD = ("several breaths", "surfacing", "low breath", "low nod")


def film(path, seed, events):
    turtle = Turtle(seed, 6 * len(events), events)
    write_video(path, turtle.film(), FRAMES_PER_S)
    return turtle.breaths


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The default recipe with its real backbone: a random one cannot tell these cases apart."""
    try:
        find_weights(read_recipe("quick").backbone.name)
    except boutline.InputError:
        pytest.skip("the default backbone cannot be downloaded")
    folder, rows = tmp_path_factory.mktemp("turtles"), []
    for seed in range(4):
        breaths = film(folder / f"{seed}.mp4", seed, HARD)
        rows += scenes.rows_of(seed, [("breath", *bout) for bout in breaths])
    labels = scenes.write_labels(folder / "labels.csv", rows)
    machine = boutline.Machine(cache=folder / "cache")
    # The stride that these breaths would get takes half as long again.
    return boutline.train(folder, labels, folder / "model", stride_s=0.2, machine=machine).model


@pytest.mark.parametrize(
    ("events", "least"),
    [(("several breaths", "surfacing") * 2, 4), (("low breath", "low nod") * 2, 2)],
    ids=["several breaths in one surfacing", "the camera stays under water"],
)
def test_each_breath_is_counted_once(model, tmp_path, events, least):
    breaths = film(tmp_path / "new.mp4", 7, events)
    machine = boutline.Machine(cache=tmp_path / "cache")
    found = boutline.predict(model, tmp_path / "new.mp4", tmp_path / "out", machine=machine).bouts
    assert len(breaths) >= least
    assert bouts_of(found, "new.mp4", "breath") == pytest.approx(breaths, abs=0.3)


def test_only_its_neighbors_say_what_a_hidden_frame_shows(tmp_path, options):
    rows = []
    for number in range(4):
        late = 0.4 * number
        bouts = [("feed", 1 + late, 3 + late), ("feed", 7, 9)]
        # Both stretches look the same: one lies within a bout, and one outside.
        hidden = [(7.8, 8), (10.4, 10.6)]
        scenes.film(tmp_path / f"footage/{number}.mp4", bouts, 12, number, hidden)
        rows += scenes.rows_of(number, bouts)
    labels = scenes.write_labels(tmp_path / "labels.csv", rows)
    boutline.evaluate(tmp_path / "footage", labels, tmp_path / "out", **options)
    scores = boutline.read_scores(tmp_path / "out")
    inside, outside = (scores.feed[scores.time_s.between(*span)] for span in hidden)
    assert (len(inside), len(outside)) == (4, 4)
    assert np.all(inside > 0.5)
    assert np.all(outside < 0.5)

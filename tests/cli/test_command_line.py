import json
import shutil

import pandas as pd

import boutline
import scenes
from boutline.core import diagnostics


def test_every_public_name_loads():
    assert all(getattr(boutline, name).__doc__ for name in boutline.__all__)


def test_scan_lists_damage_and_keeps_what_the_user_added(command, done, tmp_path):
    footage, path = shutil.copytree(done.footage, tmp_path / "cards"), tmp_path / "recordings.csv"
    assert command("scan", footage, "-o", path).ok
    table = pd.read_csv(path)
    measured = table.loc[0, ["file", "duration_s", "frames", "width", "height", "status"]]
    assert measured.tolist() == ["cards/v0.mp4", 12, 120, 64, 48, "ok"]

    table.assign(group="ann", Site="007").to_csv(path, index=False, sep=";")
    (footage / "broken.mp4").write_text("not a video")
    result = command("scan", footage, "-o", path)
    assert not result.ok
    assert "broken.mp4: it is not a video" in result.err
    table = pd.read_csv(path, dtype=str)
    assert table.status.tolist() == ["ok"] * 4 + ["unreadable"]
    assert table.loc[0, ["group", "Site"]].tolist() == ["ann", "007"]

    labels = shutil.copy(done.labels, tmp_path)
    assert "left alone" in command("scan", footage, "-o", labels).err


def test_a_scanned_table_serves_as_footage(command, done, recipe, tmp_path):
    table = tmp_path / "elsewhere/recordings.csv"
    assert command("scan", done.footage, "-o", table).ok
    assert command("train", table, done.labels, "-o", tmp_path / "model", "--recipe", recipe).ok
    assert command("predict", tmp_path / "model", table, "-o", tmp_path / "out").ok
    assert set(pd.read_csv(tmp_path / "out/summary.csv").recording) == set(
        pd.read_csv(table).recording
    )


def test_run_does_the_rest_when_a_labelled_file_is_unreadable(command, done, recipe, tmp_path):
    footage, out = shutil.copytree(done.footage, tmp_path / "cards"), tmp_path / "out"
    (footage / "broken.mp4").touch()
    more = scenes.write_labels(tmp_path / "more.csv", ["broken.mp4,feed,1,2"])
    result = command("run", footage, done.labels, more, "-o", out, "--recipe", recipe)
    assert not result.ok
    assert result.err.count("broken.mp4") == 1
    assert "1 input failed" in result.err
    assert "Event F1" in result.out
    for name in ("bouts.csv", "summary.csv", "report.html"):
        assert (out / name).is_file()
        assert (out / "evaluation" / name).is_file()
    metrics = json.loads((out / "evaluation/metrics.json").read_text(encoding="utf-8"))
    assert (metrics["format"], metrics["groups"], len(metrics["failures"])) == (2, 3, 1)


def test_a_mistake_gets_a_sentence_on_standard_error(command, done, tmp_path):
    result = command("evaluate", done.footage, tmp_path / "absent.csv", "-o", tmp_path / "out")
    assert (result.ok, result.out) == (False, "")
    assert result.err.endswith("absent.csv: there is no such file. Check the path.")


def test_the_demo_says_that_its_footage_is_drawn(command, backbone, tmp_path, monkeypatch):
    monkeypatch.setattr("boutline.commands.demo.SCORED", 2)
    monkeypatch.setattr("boutline.commands.demo.LENGTH_S", 5.0)
    monkeypatch.setattr("boutline.training.cross_validation.INNER_FOLDS", 1)
    result = command("demo", "-o", tmp_path / "demo", "--backbone", backbone)
    assert result.ok
    pages = [page.read_text(encoding="utf-8") for page in tmp_path.rglob("report.html")]
    assert ["drawn by boutline" in text for text in (result.out, *pages)] == [True] * 3


def test_a_log_shows_the_time_left(monkeypatch, capsys):
    clock = iter([0, 5, 20])
    monkeypatch.setattr(diagnostics, "monotonic", lambda: next(clock))
    with diagnostics.Diagnostics().task("Predicting", 10) as advance:
        advance(1)
        advance(1)
    assert capsys.readouterr().err == "Predicting: 20%, 80 s left\n"


def test_two_cards_with_the_same_file_names_stay_two_recordings(done, tmp_path):
    for card, source in (("card1", "v0.mp4"), ("card2", "v1.mp4")):
        (tmp_path / card).mkdir()
        shutil.copy(done.footage / source, tmp_path / card / "DSCF0001.MP4")
        table = boutline.scan(tmp_path / card, tmp_path / "cards.csv")
    assert table.recording.tolist() == ["card1/DSCF0001.MP4", "card2/DSCF0001.MP4"]


def test_a_users_own_status_column_survives_scanning(done, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(f"file,Status,site\n{done.footage}/v0.mp4,lactating,Umeå\n", encoding="cp1252")
    for _ in range(2):
        row = boutline.scan(path, path).iloc[0]
        assert row[["recording_Status", "status", "site"]].tolist() == ["lactating", "ok", "Umeå"]

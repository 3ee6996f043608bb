"""`compare` with several scorers, computers and subjects. Values are worked out by hand."""

import numpy as np
import pytest

import boutline
from boutline.analysis.evaluation.between_scorers import intraclass_correlation
from scenes import HEADER


@pytest.fixture
def compare(tmp_path):
    def call(*files, header=HEADER, **options):
        paths = [tmp_path / f"{number}.csv" for number in range(len(files))]
        for path, rows in zip(paths, files, strict=True):
            path.write_text("\n".join([header, *rows]))
        return boutline.compare(paths[0], paths[1:], tmp_path / "out", quiet=True, **options)

    return call


def value(result, metric):
    return result.pooled[result.pooled.metric == metric].value.iloc[-1]


def pecks(counts, tail=""):
    bouts = [
        f"v{n},peck,{5 * k},{5 * k + 1}" for n, count in enumerate(counts) for k in range(count)
    ]
    return [row + tail for row in [*(f"v{n},observed,0,60" for n in range(len(counts))), *bouts]]


def test_the_icc_of_counts(compare):
    result = compare(pecks([2, 5, 9]), pecks([3, 5, 8]))
    assert value(result, "icc_count") == pytest.approx(
        (109 / 6 - 0.5) / (109 / 6 + 0.5 - 1 / 3), abs=1e-4
    )


def test_the_icc_is_that_of_shrout_and_fleiss():
    table = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    icc = intraclass_correlation(np.array(table, float))
    assert [icc.value, icc.low, icc.high] == pytest.approx([0.290, 0.019, 0.761], abs=5e-4)


@pytest.mark.parametrize("column", ["Observer", "observation"])
def test_three_scorers_in_one_file(compare, column):
    counts = {"a": [2, 5, 9], "b": [3, 5, 8], "c": [2, 5]}
    result = compare(
        [row for who in counts for row in pecks(counts[who], f",{who}")],
        header=f"{HEADER},{column}",
    )
    f1 = result.pairs.query("metric == 'event_f1'").value.tolist()
    assert f1 == pytest.approx([30 / 32, 1, 14 / 15], abs=1e-4)
    assert value(result, "event_f1") == pytest.approx(np.mean(f1), abs=1e-4)
    assert len(result.agreement) == 3 + 2 + 2
    assert value(result, "icc_count") == pytest.approx(
        (32 / 3 - 1 / 6) / (32 / 3 + 1 / 3), abs=1e-4
    )
    with pytest.raises(boutline.InputError, match="Give a file for each, or say who scored"):
        compare(pecks([1]))


def test_kappa_of_point_events_follows_the_tolerance(compare):
    files = (
        ["v,observed,0,300", *(f"v,peck,{s},{s}" for s in times)]
        for times in ((50, 100, 200), (50.5, 101, 200.2))
    )
    by_chance = 0.02**2 + 0.98**2
    expected = (1 - 2 * (6 - 4.3) / 300 - by_chance) / (1 - by_chance)
    assert value(compare(*files, tolerance_s=2), "kappa") == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("/Volumes/disk/nest1.mp4", "D:\\videos\\Nest1.MP4", True),
        ("cards/nest1.mp4", "nest1", True),
        ("site1/0001.mp4", "site2/0001.mp4", False),
    ],
)
def test_one_video_on_two_computers(compare, first, second, same):
    files = (
        [f"{first},observed,0,100", f"{first},feed,10,21"],
        [f"{second},observed,0,100", f"{second},feed,11,20"],
    )
    if same:
        assert value(compare(*files), "kappa") == pytest.approx((0.98 - 0.8198) / 0.1802, abs=1e-4)
    else:
        with pytest.raises(boutline.InputError, match="No time was observed in both"):
            compare(*files)


def test_reused_file_names_are_told_apart_by_their_folders(compare):
    first = [f"/mac/{site}/1.mp4,x,{start},9" for site, start in (("n", 1), ("s", 8))]
    second = [f"D:/{site}/1.mp4,x,{start},9" for site, start in (("s", 8), ("n", 1))]
    assert compare(first, second).agreement.matched_bouts.tolist() == [1, 1]


def test_the_recordings_events_and_the_modifiers_change_no_animals_agreement(compare):
    shared = ["v,observed,0,100,,", "v,rain,5,5,,", "v,feed,9,9,F1,chick1"]
    first, second = (
        [*shared, "v,rest,0,100,F1,", "v,feed,9,9,F1,chick2"],
        [*shared, "v,rest,0,50,F1,"],
    )
    result = compare(first, second, header=f"{HEADER},subject,modifiers")
    assert value(result, "kappa") == 0
    table = result.agreement[["subject", "behavior", "truth_bouts", "matched_bouts"]]
    assert table.values.tolist() == [
        ["F1", "feed", 2, 1], ["F1", "rest", 1, 1], ["", "rain", 1, 1],
    ]  # fmt: skip

"""Whose numbers they are: animals, groups, covariates and contrasts."""

import json

import numpy as np
import pytest
from scipy import stats

import boutline
from scenes import HEADER

SUBJECTS = f"{HEADER},subject"
NEST = (
    *("a,observed,0,3600,", "a,brood,0,1800,mother", "a,feed,2000,2000,mother"),
    *("a,feed,3000,3000,mother", "a,beg,1990,1990,chick", "a,car passes,100,100,No focal subject"),
)


def pooled(result, *columns, value="all"):
    table = result.pooled[result.pooled.value == value].set_index("behavior")[list(columns)]
    return dict(zip(table.index, table.fillna(-1).values.tolist(), strict=True))


def test_an_event_without_a_subject_is_the_recordings_and_no_animal(summary):
    result = summary(*NEST, "b,observed,0,3600,", "b,brood,0,3600,mother", header=SUBJECTS)
    assert pooled(result, "observed_s", "time_fraction", "subjects")["brood"] == [
        10800,
        0.5,
        "chick, mother",
    ]
    assert pooled(result, "observed_s", "rate_per_hour", "animals")["car passes"] == [7200, 0.5, 0]
    assert result.wide[["subject", "car_passes_bouts", "beg_bouts"]].values.tolist() == [
        ["mother", 1, 0], ["chick", 1, 1], ["mother", 0, 0],
    ]  # fmt: skip
    assert set(result.summary.query("subject == ''").behavior) == {"car passes"}


def test_a_bout_that_lost_its_subject_is_listed_but_given_to_no_animal(summary):
    result = summary(*NEST, "a,feed,5,5,", header=SUBJECTS)
    assert pooled(result, "observed_s", "bouts")["feed"] == [7200, 2]
    assert result.summary.query("subject == '' and behavior == 'feed'").bouts.tolist() == [1]
    assert any("Some bouts have no subject" in note for note in result.notes)


@pytest.mark.parametrize("chosen", ["Mother", "Age class=ADULT"])
def test_choosing_animals(summary, chosen):
    table = "Subject;Age class\nmother;adult\nchick;young"
    result = summary(*NEST, header=SUBJECTS, subjects=table, subject=chosen)
    figures = pooled(result, "time_fraction", "rate_per_hour", "subjects")
    assert (figures["brood"][0], figures["feed"][1:]) == (0.5, [2, "mother"])
    with pytest.raises(boutline.InputError, match=r'fits no animal\. There is "chick", "mother"'):
        summary(*NEST, header=SUBJECTS, subject="father")


def test_a_subjects_table_says_who_was_present_and_did_nothing(summary):
    rows = *NEST, "b,observed,0,3600,"
    table = "subject,recording,sex,end_s\nmother,all,f,\nfather,a,m,30:00\nchick,,m,"
    result = summary(*rows, header=SUBJECTS, subjects=table, by="sex")
    assert result.wide[["recording", "subject", "observed_s", "feed_bouts"]].values.tolist() == [
        ["a", "mother", 3600, 2], ["a", "chick", 3600, 0], ["a", "father", 1800, 0],
        ["b", "mother", 3600, 0],
    ]  # fmt: skip
    assert pooled(result, "rate_per_hour", "observed_s", value="f")["feed"] == [1, 7200]
    with pytest.raises(boutline.InputError, match='row 2: "chick" has bouts in "a"'):
        summary(*rows, header=SUBJECTS, subjects="subject,recording,present\nchick,a,no")
    with pytest.raises(boutline.InputError, match='"a: chick" is labelled but has no sex'):
        summary(*rows, header=SUBJECTS, subjects="subject,sex\nmother,f", by="sex")


def test_the_narrower_row_of_a_subjects_table_holds(summary):
    rows = "a,observed,0,100,", "a,x,10,20,Ada", "a,x,60,70,Ada", "b,observed,0,100,", "b,x,1,2,Bo"

    def watched_s(*lines, **options):
        table = "\n".join(["subject,recording,present,start_s,end_s", *lines])
        wide = summary(*rows, header=SUBJECTS, subjects=table, subject="Ada", **options).wide
        return wide.observed_s.tolist()

    assert watched_s("Ada,all") == [100, 100]
    assert watched_s("Ada,b,no", "Ada,all") == watched_s("Ada,all,no", "Ada,a") == [100]
    assert watched_s("Ada,all", "Ada,b,,0,50", "Ada,a,no,30,50") == [80, 50]
    assert watched_s("Ada,b,,0,50", covariates="clip,usable_s\na,90\nb,80") == [90, 40]
    with pytest.raises(boutline.InputError, match='such as "x" at 60 s'):
        watched_s("Ada,a,,0,40")


def test_a_subjects_table_names_the_one_animal_of_each_recording(summary):
    rows = [f"{name},{row}" for name in "abc" for row in ("observed,0,10", "x,1,2")]
    result = summary(*rows, subjects="video,animal\na,Ann\nb,Ann\nc,Bo", by="subject")
    assert result.pooled[["value", "bouts", "groups"]].values.tolist() == [
        ["all", 3, 2],
        ["Ann", 2, 1],
        ["Bo", 1, 1],
    ]


def test_each_animal_can_have_equal_weight(summary):
    rows = (
        "a,observed,0,900,ann",
        "a,x,10,100,ann",
        "b,observed,0,100,bo",
        "b,x,10,30,bo",
        "b,x,40,70,bo",
    )
    figures = "time_fraction", "mean_duration_s", "median_duration_s"
    assert pooled(summary(*rows, header=SUBJECTS), *figures)["x"] == pytest.approx(
        [0.14, 140 / 3, 30]
    )
    equal = summary(*rows, header=SUBJECTS, equal_weight=True)
    assert pooled(equal, *figures)["x"] == pytest.approx([0.3, (90 + 25) / 2, (30 + 90) / 2])
    unended = summary(
        *rows, "c,observed,0,99,cy", "c,x,4,99,cy", header=SUBJECTS, equal_weight=True
    )
    assert pooled(unended, "mean_duration_s", "mean_duration_s_low")["x"] == [
        -1,
        (90 + 25 + 95) / 3,
    ]


@pytest.mark.parametrize(
    ("column", "cell", "options", "groups"),
    [
        ("Group", lambda n: "aAbB"[n % 4], {}, 2),
        ("subject", lambda n: n % 4, {}, 4),
        ("subject", lambda n: n % 4, {"group_by": "recording"}, 12),
        ("subject", lambda n: "mother", {}, 12),
        ("cage", lambda n: n % 3, {}, 12),
        ("cage", lambda n: n % 3, {"group_by": "Cage"}, 3),
    ],
)
def test_what_makes_a_group(summary, column, cell, options, groups):
    rows = [f"{n},{row},{cell(n)}" for n in range(12) for row in ("observed,0,10", "x,1,2")]
    assert summary(*rows, header=f"{HEADER},{column}", **options).pooled.groups[0] == groups


def test_a_column_of_the_labels_must_hold_for_the_whole_recording(summary):
    rows = "a,observed,0,10,", "a,x,1,2,red", "a,x,3,4,dim"
    assert "light" not in summary(*rows, header=f"{HEADER},light").summary
    with pytest.raises(
        boutline.InputError, match=r'row 4: light is "dim", but in .*row 3 it is "red"'
    ):
        summary(*rows, header=f"{HEADER},light", by="light")


def test_independent_variables_reach_an_observation_without_events(summary, tmp_path):
    def observation(dose, *events):
        stored = {"type": "LIVE", "file": {}, "observation time interval": [0, 60]}
        return stored | {
            "independent_variables": {"dose": dose},
            "events": [[s, "", "x", "", ""] for s in events],
        }

    project = {
        "project_format_version": "7.0",
        "behaviors_conf": {"0": {"code": "x", "type": "Point event"}},
    }
    project["observations"] = {
        "a": observation(0, 20, 40),
        "b": observation(5),
        "c": observation(5, 30),
    }
    (tmp_path / "p.boris").write_text(json.dumps(project))
    table = boutline.summarize("p.boris", "out", by="dose", quiet=True).pooled
    assert table[["value", "rate_per_hour"]].values.tolist() == [["all", 60], ["0", 120], ["5", 30]]


def test_covariates_from_any_spreadsheet_with_usable_time(summary):
    rows = [f"D:/v/{name}.MP4,x,{start},{start + 10}" for name in "ab" for start in (10, 50)]
    table = "Nests of 2024\n\nBrood size;Clip;Usable (s);Start time\n3;A;1:40;6:00\n5;b;200,0;7:00"
    result = summary(*rows, covariates=table, by=["brood size", "hour"])
    assert pooled(result, "observed_s", "time_fraction", "mean_interval_s", value="5")["x"] == [
        200,
        0.1,
        90,
    ]
    assert pooled(result, "rate_per_hour", value="3, 06")["x"] == [72]
    for text, problem in {
        "n,clip\n1,c": "no column names a recording",
        "n,clip\n1,a\n2,A.mp4\n3,a": 'row 3: "A.mp4" is also in row 2',
        "clip,usable_s\na,5": "usable_s is 5, but",
        "clip,usable_s\na,long": 'row 2: usable_s "long" is not a time',
    }.items():
        with pytest.raises(boutline.InputError, match=problem):
            summary(*rows, covariates=text)


def test_unusable_time_comes_out_of_the_pauses_of_each_bin(summary):
    bins = summary(
        "a,observed,0,3600", "a,x,100,1700", covariates="clip,usable_s\na,1800", bin_s=1800
    ).bins
    assert bins.observed_s.tolist() == [1620, 180]


def test_a_value_has_one_spelling_in_every_table(summary):
    table = "clip;mass;diet\na;1,5;Seeds\nb;1,50;seeds\nc;20;Fruit"
    wide = summary(*(f"{name},x,1,2" for name in "abc"), covariates=table).wide
    assert (wide.mass.tolist(), wide.diet.tolist()) == (
        ["1.5", "1.5", "20"],
        ["Seeds", "Seeds", "Fruit"],
    )


def budgets(shares, *, paired):
    rows = []
    for number, (treatment, bird, share) in enumerate(shares):
        cells = f"{treatment},{bird if paired else number},{'fm'[bird % 2]}"
        rows += [f"{number},observed,0,1000,{cells}"]
        rows += [f"{number},x,{start},{start + 10 * share},{cells}" for start in range(1, 990, 10)]
    return rows


@pytest.mark.parametrize("paired", [True, False])
def test_a_contrast_is_paired_where_the_same_animals_have_both(summary, paired):
    before = np.array([0.30, 0.40, 0.50, 0.35, 0.45, 0.55])
    after = before + np.array([0.03, 0.05, 0.04, 0.06, 0.02, 0.04])
    shares = [
        (t, n, s) for t, all_s in (("a", after), ("Control", before)) for n, s in enumerate(all_s)
    ]
    result = summary(
        *budgets(shares, paired=paired),
        header=f"{HEADER},treatment,group,sex",
        by=["treatment", "sex"],
    )
    rows = result.contrasts.query("figure == 'time_fraction'").set_index(["by", "within"])
    row, test = (
        rows.loc["treatment", ""],
        stats.ttest_rel(after, before)
        if paired
        else stats.ttest_ind(after, before, equal_var=False),
    )
    assert (row.value, row.reference, row.paired_groups) == ("a", "Control", 6 * paired)
    assert [row.difference, row.ratio] == pytest.approx([0.99 * 0.04, 0.465 / 0.425])
    assert [row.difference_low, row.difference_high] == pytest.approx(
        0.99 * np.array(test.confidence_interval()), abs=0.002 if paired else 0.01
    )
    assert (row.ratio_low > 1) == paired
    assert rows.loc[("treatment, sex", "m"), "difference"] == pytest.approx(0.99 * 0.05)


def test_every_figure_is_drawn_and_interval_has_one_sense(command, tmp_path):
    rows = [f"{HEADER},subject,treatment"]
    for number in range(4):
        cells = f"bird {number // 2},{'ab'[number % 2]}"
        bouts = "observed,0,99", f"<b>$x$,5,{9 + number}", "y,20,30", "y,40,50", "z,35,35"
        rows += [f"{number},{bout},{cells}" for bout in bouts]
    (labels := tmp_path / "l.csv").write_text("\n".join(rows))
    (table := tmp_path / "t.csv").write_text("trial,start_time\n0,6:00\n1,7:00\n2,6:00\n3,7:00")
    options = "--by", "treatment", "--by", "hour", "--gap", "y=0:01", "--covariates", table
    assert command("summarize", labels, *options, "-o", tmp_path / "out").ok
    stems = ["rates", "time_budget", "durations", "intervals", "latencies"]
    stems += ["by_hour", "raster", "transitions"]
    stems += [f"{kind}_curves" for kind in ("duration", "interval", "latency")]
    assert sorted(path.stem for path in tmp_path.glob("out/*.pdf")) == sorted(stems)
    for path in tmp_path.glob("out/*.svg"):
        text = path.read_text("utf-8")
        assert "&lt;b&gt;$x$" in text and "#0072b2" in text, path.name  # noqa: PT018
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "<b>$x$" not in page
    assert page.count("interval") == page.count("confidence interval") > 0
    assert "is not a time" in command("summarize", labels, "--least", "y", "-o", tmp_path / "o").err

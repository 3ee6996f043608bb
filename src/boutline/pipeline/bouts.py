"""`bouts`: cutting bouts from scores, whichever tool made them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from boutline.analysis.cutting import cut_bouts
from boutline.analysis.rule_fitting import fit_rule
from boutline.core import spans
from boutline.core.bouts import Bouts, Label
from boutline.core.errors import InputError, refuse_all
from boutline.core.ethogram import OBSERVED, Behavior, Ethogram, behavior_key
from boutline.core.files import Labels, Location, as_paths, back_up
from boutline.core.labelling import find_overlap, infer_behaviors
from boutline.core.recipe import DEFAULT_RECIPE
from boutline.core.recording import Recording
from boutline.core.rule import BoutRule, Cut, describe_rule, fixed_rule
from boutline.core.scores import Scores
from boutline.core.sequences import on_one_clock
from boutline.core.tracks import Key
from boutline.core.wording import counted, some
from boutline.formats.bout_table import bout_frame
from boutline.formats.output_file import check_output
from boutline.formats.scores_file import read_stored_scores
from boutline.formats.scores_table import read_scores_table
from boutline.formats.settings import read_ethogram, read_recipe
from boutline.formats.table import read_table, write_table
from boutline.pipeline.footage import Problems, find_recordings
from boutline.pipeline.joining import join_played
from boutline.pipeline.label_files import files_among, read_labels
from boutline.pipeline.placing import assign, gather_or_refuse, known_labels
from boutline.pipeline.progress import Progress
from boutline.pipeline.records import on_recordings
from boutline.pipeline.subjects import share_labels

Tracks = Mapping[Key, Scores]
# Scores that were rounded may add to a little more or less than one.
ROUNDING = 0.02


def bouts(
    scores: Location,
    out: Location | None = None,
    *,
    recipe: Location = DEFAULT_RECIPE,
    fit_to: Labels = (),
    footage: Location | None = None,
    ethogram: Location | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Cut bouts from a scores table or a folder of results. Return them, and write them to `out`.

    With `fit_to`, the rule is fitted on the recordings that those labels cover. They need
    `footage` if they name chapters or count frames.
    """
    settings, problems = read_recipe(recipe).bouts, Problems(Progress(quiet=quiet))
    source, label_paths = Path(scores), as_paths(fit_to)
    if out:
        results = source.parent if source.suffix == ".npz" else source
        inputs = [source, results / "bouts.csv", *files_among(label_paths), footage]
        check_output(Path(out), inputs, "table of a model's bouts", _holds_predictions)
    if label_paths and settings.fixed:
        raise InputError(f"The recipe {recipe} has a fixed bout rule. Drop it, or drop --fit-to.")
    found, tracks = _read(source, problems)
    declared = read_ethogram(Path(ethogram)) if ethogram else None
    if declared and {*map(behavior_key, declared.names)} != {*map(behavior_key, found.names)}:
        raise InputError(
            f"{ethogram} lists {some(declared.names, 12)}, but the scores have "
            f"{some(found.names, 12)}. Make them the same."
        )
    labels = _read_labels(label_paths, footage, problems) if label_paths else []
    labels = known_labels(labels, found, "the scores have", problems) if label_paths else []
    found = _with_kinds(found, declared.behaviors if declared else infer_behaviors(labels))
    pairs = _pairs(labels, found, tracks) if labels else {}
    if declared:
        found = replace(found, exclusive=declared.exclusive)
    elif pairs and find_overlap(
        {repr(key): truth for key, (_, truth) in pairs.items()}, found.names_of("state")
    ):
        found = replace(found, exclusive=False)

    values = np.concatenate([one.values for one in tracks.values()])
    exhaustive = bool(found.contest) and values[:, found.contest].sum(1).min() > 1 - ROUNDING
    if pairs:
        rule = fit_rule(list(pairs.values()), found, settings.tolerance_s, exhaustive=exhaustive)
        problems.progress.say(
            f"The rule was fitted on {counted(len(dict(pairs.keys())), 'recording')}. Their "
            "bouts agree with the labels better than others will."
        )
    elif settings.fixed:
        rule = fixed_rule(settings.fixed, found, exhaustive, values.mean(axis=0).tolist())
    else:
        rule = BoutRule((Cut(),) * len(found.behaviors), exhaustive)
    problems.progress.say("\n".join(describe_rule(rule, found)))

    cut = {key: cut_bouts(one, found, rule) for key, one in tracks.items()}
    table = bout_frame(cut, tracks, found.names)
    if out:
        back_up(Path(out))
        write_table(table, Path(out))
    return table


def _read(source: Path, problems: Problems) -> tuple[Ethogram, Tracks]:
    if source.is_dir() or source.suffix == ".npz":
        ethogram, tracks = read_stored_scores(source if source.is_dir() else source.parent)
    else:
        names, tracks = read_scores_table(source)
        if any(behavior_key(name) == OBSERVED for name in names):
            raise InputError(f'{source}: no behavior can be named "{OBSERVED}". Delete the column.')
        if broken := [name for (name, _), one in tracks.items() if len(one.observed) != 1]:
            gaps = sum(
                max(len(one.observed) - 1, 1) for one in tracks.values() if len(one.observed) != 1
            )
            problems.note(
                f"The scores of {some(dict.fromkeys(broken), 3)} have {counted(gaps, 'gap')}, "
                "taken as unobserved: rows with an empty cell, and waits much longer than usual."
            )
        most = max(one.values.sum(axis=1).max(initial=0) for one in tracks.values())
        ethogram = Ethogram(tuple(map(Behavior, names)), exclusive=bool(most < 1 + ROUNDING))
    if not all(one.exact.all() for one in tracks.values()):
        problems.note(
            "Some of these scores are estimates, which serve the model's own bout rule. For one "
            "with a much lower or higher threshold, predict with --dense."
        )
    if not (tracks := {key: one for key, one in tracks.items() if len(one.times_s)}):
        raise InputError(f"{source} has no recording with two or more rows of scores.")
    return ethogram, tracks


def _read_labels(
    paths: Sequence[Path], footage: Location | None, problems: Problems
) -> list[Label]:
    known = find_recordings(Path(footage), problems) if footage else None
    labels = read_labels(paths, known, problems)
    refuse_all(problems.failures)
    if not known:
        return on_one_clock(labels)
    placed = on_recordings(labels, join_played(known, labels, problems), problems)
    return [replace(row, recording=each.name) for each, _, rows in placed for row in rows]


def _with_kinds(ethogram: Ethogram, known: Sequence[Behavior]) -> Ethogram:
    kinds = {behavior_key(behavior.name): behavior.kind for behavior in known}
    behaviors = (
        replace(b, kind=kinds.get(behavior_key(b.name), b.kind)) for b in ethogram.behaviors
    )
    return replace(ethogram, behaviors=tuple(behaviors))


def _pairs(
    labels: Sequence[Label], ethogram: Ethogram, tracks: Tracks
) -> dict[Key, tuple[Scores, Bouts]]:
    """Pair scores with labels, both cut to the time that they share."""
    subjects: dict[str, dict[str, Scores]] = {}
    for (name, subject), scores in tracks.items():
        subjects.setdefault(name, {})[subject] = scores
    recordings = [Recording.known_by(name) for name in subjects]
    pairs, refusals = {}, list[str]()
    for at, rows in assign(labels, recordings, "the scores have").items():
        name, own = recordings[at].name, [label for label, _ in rows]
        in_view = {subject: scores.observed for subject, scores in subjects[name].items()}
        for subject, mine in share_labels(own, in_view, refusals).items():
            found = subjects[name][subject]
            # An animal that was watched and did nothing has no row.
            mine = mine or [
                replace(own[0], behavior=OBSERVED, start_s=0, end_s=found.observed.max())
            ]
            truth = gather_or_refuse(mine, ethogram.behaviors, name, found.observed.max(), refusals)
            if truth is None:
                continue
            shared = spans.intersect(truth.observed, found.observed)
            if len((watched := Scores.over(found.times_s, found.values, shared)).times_s):
                pairs[name, subject] = watched, truth.within(watched.observed)
    refuse_all(refusals)
    if not pairs:
        raise InputError("The labels and the scores share no time. Check the times in both.")
    return pairs


def _holds_predictions(path: Path) -> bool:
    return all(row.cells["source"] == "model" for row in read_table(path, ["source"]).rows)

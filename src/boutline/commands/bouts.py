"""`bouts`: turning scores into bouts, whichever tool made them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from boutline.analysis.segmentation.fit_rule import fit_rule
from boutline.analysis.segmentation.segment import segment_bouts
from boutline.core.bouts import MODEL, Label
from boutline.core.diagnostics import Diagnostics
from boutline.core.ethogram import OBSERVED, Behavior, Ethogram, behavior_key
from boutline.core.files import Labels, Location, as_paths, back_up
from boutline.core.label_rows import find_overlap, infer_behaviors
from boutline.core.messages import InputError, format_names, pluralize, raise_if_any
from boutline.core.recipe import DEFAULT_RECIPE
from boutline.core.rule import BehaviorRule, BoutRule, describe_rule, fixed_rule
from boutline.core.scores import Scores
from boutline.core.sequences import on_one_clock
from boutline.core.tracks import Key
from boutline.footage.recordings import find_recordings
from boutline.formats.bout_table import bout_frame
from boutline.formats.output_file import check_output
from boutline.formats.scores import read_scores_table, read_stored_scores
from boutline.formats.settings import read_ethogram
from boutline.formats.table import read_table, write_table
from boutline.labelling.align import known_labels
from boutline.labelling.align_playlists import join_played
from boutline.labelling.pairing import pair_with_scores
from boutline.labelling.read import files_among, read_labels
from boutline.labelling.to_bouts import on_recordings
from boutline.methods.table import read_recipe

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
    """Turn frame-by-frame scores into bouts, whether they come from boutline or another tool.

    By default, a bout is any stretch in which the score is above 0.5. If the scores always add up
    to 1, each moment goes to the behavior with the highest score. You can instead fit a bout rule
    to labels, or state one in a recipe.

    Args:
        scores: A folder of boutline's results, or the path of a table with the columns `recording`
            and `time_s` and a column of scores from 0 to 1 for each behavior.
        out: The file to write the bout table to, if any.
        recipe: The name or the path of a recipe. If it states a fixed bout rule, that rule is used.
        fit_to: The path of a label file to fit the bout rule to, or a list of them.
        footage: The videos, which are needed if those labels name chapters or count frames.
        ethogram: The path of a TOML file that says which behaviors are point events, and whether
            the states exclude each other.
        quiet: Whether to print only problems, and no progress.

    Returns:
        The bout table, with a row for each bout and for each stretch of observed time.

    Raises:
        InputError: The scores or the labels cannot be used, or you gave `fit_to` together with a
            recipe that has a fixed rule.

    Examples:
        >>> table = boutline.bouts("other-scores.csv")
        >>> table[["recording", "behavior", "start_s", "end_s"]]
                recording  behavior  start_s  end_s
        0  site1/0001.mp4  observed      0.0   12.0
        1  site1/0001.mp4      feed      3.0    7.0
    """
    settings, diagnostics = read_recipe(recipe).bouts, Diagnostics(quiet=quiet)
    source, label_paths = Path(scores), as_paths(fit_to)
    if out:
        results = source.parent if source.suffix == ".npz" else source
        inputs = [source, results / "bouts.csv", *files_among(label_paths), footage]
        check_output(Path(out), inputs, "table of a model's bouts", _holds_predictions)
    if label_paths and settings.fixed:
        raise InputError(f"The recipe {recipe} has a fixed bout rule. Drop it, or drop --fit-to.")
    repertoire, by_subject = _read_scores(source, diagnostics)
    declared = read_ethogram(Path(ethogram)) if ethogram else None
    if declared and {*map(behavior_key, declared.names)} != {*map(behavior_key, repertoire.names)}:
        raise InputError(
            f"{ethogram} lists {format_names(declared.names, 12)}, but the scores have "
            f"{format_names(repertoire.names, 12)}. Make them the same."
        )
    labels = _read_labels(label_paths, footage, diagnostics) if label_paths else []
    if label_paths:
        labels = known_labels(labels, repertoire, "the scores have", diagnostics)
    behaviors = declared.behaviors if declared else infer_behaviors(labels)
    repertoire = _with_kinds(repertoire, behaviors)
    pairs = pair_with_scores(labels, repertoire, by_subject) if labels else {}
    if declared:
        repertoire = replace(repertoire, exclusive=declared.exclusive)
    elif pairs and find_overlap(
        {repr(key): truth for key, (_, truth) in pairs.items()}, repertoire.names_of("state")
    ):
        repertoire = replace(repertoire, exclusive=False)

    values = np.concatenate([series.values for series in by_subject.values()])
    competing = repertoire.competing_columns
    exhaustive = bool(competing) and values[:, competing].sum(1).min() > 1 - ROUNDING
    if pairs:
        rule = fit_rule([*pairs.values()], repertoire, settings.tolerance_s, exhaustive=exhaustive)
        diagnostics.info(
            f"The rule was fitted on {pluralize(len(dict(pairs.keys())), 'recording')}. Their "
            "bouts agree with the labels better than others will."
        )
    elif settings.fixed:
        rule = fixed_rule(settings.fixed, repertoire, exhaustive, values.mean(axis=0).tolist())
    else:
        rule = BoutRule((BehaviorRule(),) * len(repertoire.behaviors), exhaustive)
    diagnostics.info("\n".join(describe_rule(rule, repertoire)))

    predicted = {key: segment_bouts(series, repertoire, rule) for key, series in by_subject.items()}
    table = bout_frame(predicted, by_subject, repertoire.names)
    if out:
        back_up(Path(out))
        write_table(table, Path(out))
    return table


def _read_scores(source: Path, diagnostics: Diagnostics) -> tuple[Ethogram, Mapping[Key, Scores]]:
    if source.is_dir() or source.suffix == ".npz":
        ethogram, by_subject = read_stored_scores(source if source.is_dir() else source.parent)
    else:
        names, by_subject = read_scores_table(source)
        if any(behavior_key(name) == OBSERVED for name in names):
            raise InputError(f'{source}: no behavior can be named "{OBSERVED}". Delete the column.')
        if broken := [key for key, series in by_subject.items() if len(series.observed) != 1]:
            gaps = sum(max(len(by_subject[key].observed) - 1, 1) for key in broken)
            diagnostics.note(
                f"The scores of {format_names(dict.fromkeys(name for name, _ in broken), 3)} have "
                f"{pluralize(gaps, 'gap')}, taken as unobserved: rows with an empty cell, and "
                "waits much longer than usual."
            )
        max_sum = max(series.values.sum(axis=1).max(initial=0) for series in by_subject.values())
        ethogram = Ethogram(tuple(map(Behavior, names)), exclusive=bool(max_sum < 1 + ROUNDING))
    if not all(series.exact.all() for series in by_subject.values()):
        diagnostics.note(
            "Some of these scores are estimates, which serve the model's own bout rule. For one "
            "with a much lower or higher threshold, predict with --dense."
        )
    by_subject = {key: series for key, series in by_subject.items() if len(series.times_s)}
    if not by_subject:
        raise InputError(f"{source} has no recording with two or more rows of scores.")
    return ethogram, by_subject


def _read_labels(
    paths: Sequence[Path], footage: Location | None, diagnostics: Diagnostics
) -> list[Label]:
    recordings = find_recordings(Path(footage), diagnostics) if footage else None
    labels = read_labels(paths, recordings, diagnostics)
    raise_if_any(diagnostics.failures)
    if not recordings:
        return on_one_clock(labels)
    placed = on_recordings(labels, join_played(recordings, labels, diagnostics), diagnostics)
    return [replace(row, recording=recording.name) for recording, _, rows in placed for row in rows]


def _with_kinds(ethogram: Ethogram, declared: Sequence[Behavior]) -> Ethogram:
    kinds = {behavior_key(behavior.name): behavior.kind for behavior in declared}
    behaviors = (
        replace(behavior, kind=kinds.get(behavior_key(behavior.name), behavior.kind))
        for behavior in ethogram.behaviors
    )
    return replace(ethogram, behaviors=tuple(behaviors))


def _holds_predictions(path: Path) -> bool:
    return all(row.cells["source"] == MODEL for row in read_table(path, ["source"]).rows)

"""The tables of each recording and subject."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from boutline.analysis.bootstrap import ratio
from boutline.analysis.latency import SEEN, STATUSES, Latencies
from boutline.analysis.sequences import EDGE_S, Sequences
from boutline.analysis.tally import Tally
from boutline.core import spans
from boutline.core.bouts import SCORED, SubjectBouts
from boutline.core.ethogram import Ethogram
from boutline.core.spans import EPSILON_S, Flags, Floats, Ints, Spans

# The column of a model's summary that says who has seen each row's bouts.
STATUS, MODEL_ONLY = "review_status", "model only"
PARTLY_REVIEWED, PARTLY_SCORED = "partly reviewed", "partly scored"
COUNTS = "bouts", "censored_bouts", "onsets", "ends"


def summarize(records: Sequence[SubjectBouts], ethogram: Ethogram) -> pd.DataFrame:
    """Return a row for each record and behavior."""
    sequences = Sequences.of(records, ethogram)
    return summary_table(Tally(sequences), Latencies.of(sequences))


def scored_status(record: SubjectBouts, scored: Spans | None) -> str:
    """Say how much of a record's time was `scored`, which is on its bout table's clock."""
    if scored is None or not len(observed := record.bouts.observed + record.offset_s):
        return MODEL_ONLY
    if not len(spans.intersect(observed, scored)):
        return MODEL_ONLY
    return PARTLY_SCORED if spans.total(spans.subtract(observed, scored)) > EDGE_S else SCORED


def summary_table(whole: Tally, latencies: Latencies) -> pd.DataFrame:
    """What was not seen is empty, never zero."""
    sums, is_state = whole.sums, np.where(whole.sequences.is_state, 1, np.nan)
    if_seen, plain = _if_observed(whole), latencies.status == SEEN
    columns = {
        "observed_s": sums["observed_s"],
        "bouts": if_seen * sums["bouts"],
        **whole.figures(),
        "latency_s": np.where(plain, latencies.time_s, np.nan),
        "total_s": if_seen * is_state * sums["total_s"],
        "censored_bouts": if_seen * sums["censored_bouts"],
        "mean_uncensored_duration_s": is_state * ratio(sums["uncensored_s"], sums["uncensored"]),
        "onsets": if_seen * sums["onsets"],
        "ends": if_seen * sums["ends"],
        "latency_at_least_s": np.where(plain, np.nan, latencies.time_s),
        "latency_status": np.array(STATUSES)[latencies.status],
    }
    return _long(whole, columns, whole.sequences.applies).astype(dict.fromkeys(COUNTS, "Int64"))


def _if_observed(whole: Tally) -> Floats:
    return np.where(whole.sums["observed_s"] == 0, np.nan, 1)


def _long(tally: Tally, columns: Mapping[str, ArrayLike], kept: Flags) -> pd.DataFrame:
    """Lay out arrays of windows by behaviors, with a row for each cell that is `kept`."""
    window, behavior = np.nonzero(kept)
    record, sequences = tally.windows["record"].to_numpy()[window], tally.sequences
    values = {name: np.broadcast_to(column, kept.shape)[kept] for name, column in columns.items()}
    table = _named(sequences, record, behavior).assign(**values).round(6)
    return _with_columns(table, sequences.records, record)


def _named(sequences: Sequences, record: ArrayLike, behavior: ArrayLike | None) -> pd.DataFrame:
    names = [(subject.recording.name, subject.subject) for subject in sequences.records]
    table = pd.DataFrame(names, columns=["recording", "subject"]).take(np.asarray(record))
    if behavior is not None:
        table["behavior"] = pd.Index(sequences.ethogram.names).take(np.asarray(behavior))
    return table.reset_index(drop=True)


def _with_columns(
    table: pd.DataFrame, records: Sequence[SubjectBouts], record: Ints
) -> pd.DataFrame:
    """Add the group and the user's own columns."""
    own = pd.DataFrame(
        [subject.recording.columns for subject in records], index=range(len(records))
    )
    taken = {*table.columns, "group"}
    own = own.rename(columns=lambda name: f"recording_{name}" if name.casefold() in taken else name)
    own.insert(0, "group", [subject.recording.group for subject in records])
    return pd.concat([table, own.take(record).reset_index(drop=True)], axis=1)


def wide_table(whole: Tally, latencies: Latencies, stems: Iterable[str]) -> pd.DataFrame:
    """Return a row for each animal and recording, with columns for each behavior.

    `stems` are the behaviors' names as they may stand in a heading. An animal's row repeats the
    events of its recording.
    """
    sequences, sums = whole.sequences, whole.sums
    records, applies = sequences.records, sequences.applies
    own = np.flatnonzero([record.animal for record in records])
    of_recording = {r.recording.name: n for n, r in enumerate(records) if not r.animal}
    beside = np.array(
        [of_recording.get(records[n].recording.name, n) for n in own.tolist()], np.int64
    )
    plain = np.where(np.isnan(latencies.time_s), np.nan, latencies.status == SEEN)
    measures = {name: _if_observed(whole) * sums[name] for name in ("bouts", "onsets", "total_s")}
    measures |= {"latency_s": latencies.time_s, "latency_seen": plain}
    columns: dict[str, object] = {"observed_s": sums["observed_s"][own, 0]}
    used = set[str]()
    for column, stem in enumerate(stems):
        stem = next(new for n in count(1) if (new := f"{stem}_{n}" if n > 1 else stem) not in used)
        used.add(stem)
        rows = np.where(applies[own, column], own, beside)
        for name, values in measures.items():
            if name != "total_s" or sequences.is_state[column]:
                cells = pd.Series(values[rows, column])
                columns[f"{stem}_{name}"] = cells if name.endswith("_s") else cells.astype("Int64")
    table = pd.concat([_named(sequences, own, None), pd.DataFrame(columns).round(6)], axis=1)
    table = _with_columns(table, records, own)
    return table[[*table.columns[:2], *table.columns[2 + len(columns) :], *columns]]


def list_bouts(sequences: Sequences) -> pd.DataFrame:
    """Return a row for each bout, with its length, the pause before it, and its censoring."""
    bouts = sequences.bouts
    table = _pieces(sequences, bouts).assign(resumed=bouts["resumed"])
    table.insert(5, "interval_before_s", bouts["pause_s"])
    modifiers = bouts["modifiers"].astype(str)
    return table.assign(modifiers=modifiers) if (modifiers != "").any() else table


def list_pauses(sequences: Sequences) -> pd.DataFrame:
    """Return a row for each stretch of observed time without a behavior."""
    pauses = sequences.pauses
    kept = sequences.applies[pauses["record"], pauses["behavior"]] & (
        pauses["end_s"] > pauses["start_s"]
    )
    return _pieces(sequences, pauses[kept].reset_index(drop=True))


def _pieces(sequences: Sequences, pieces: pd.DataFrame) -> pd.DataFrame:
    return _named(sequences, pieces["record"], pieces["behavior"]).assign(
        start_s=pieces["start_s"],
        duration_s=pieces["end_s"] - pieces["start_s"],
        censored=~(pieces["start_seen"] & pieces["end_seen"]),
        start_seen=pieces["start_seen"],
        end_seen=pieces["end_seen"],
    )


def count_transitions(sequences: Sequences) -> pd.DataFrame:
    """Count which state starts next after each state, and which point event after each.

    Behaviors that start together follow what came before, and not each other.
    """
    onsets = sequences.bouts[["record", "stretch", "behavior", "start_s"]].drop_duplicates()
    onsets["state"] = sequences.is_state[onsets["behavior"]]
    onsets["moment"] = onsets.groupby(["stretch", "state", "start_s"]).ngroup()
    following = onsets.assign(moment=onsets["moment"] - 1)
    pairs = onsets.merge(following, on=["record", "stretch", "state", "moment"])
    counts = pairs.groupby(["record", "behavior_x", "behavior_y"]).size().reset_index(name="count")
    table = _named(sequences, counts["record"], counts["behavior_x"])
    table["to"] = pd.Index(sequences.ethogram.names).take(counts["behavior_y"].to_numpy())
    return table.rename(columns={"behavior": "from"}).assign(count=counts["count"])


def summarize_bins(sequences: Sequences, bin_s: float) -> pd.DataFrame:
    """Summarize each bin of time that has any observed time."""
    ends_s = np.array([record.bouts.observed.max(initial=0) for record in sequences.records])
    counts = np.ceil(ends_s / bin_s - 1e-9).astype(np.int64)
    record, number = spans.pairs_between(np.zeros_like(counts), counts)
    edges = {"start_s": bin_s * number, "end_s": bin_s * (number + 1)}
    tally = Tally(sequences, pd.DataFrame({"record": record, **edges}))
    columns = {f"bin_{name}": times_s[:, None] for name, times_s in edges.items()}
    columns |= {name: tally.sums[name] for name in ("observed_s", "bouts")} | tally.figures()
    columns["onsets"] = tally.sums["onsets"]
    kept = sequences.applies[record] & (tally.sums["observed_s"] > EPSILON_S)
    table = _long(tally, columns, kept).astype({"bouts": int, "onsets": int})
    window, behavior = np.nonzero(kept)
    return table.take(np.lexsort([behavior, record[window]])).reset_index(drop=True)

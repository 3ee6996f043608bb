"""An observation of BORIS: events on one clock, over files that play in sequence."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from boutline.core.bouts import Label
from boutline.core.ethogram import OBSERVED
from boutline.core.label_rows import PAST_END_S
from boutline.core.messages import format_names
from boutline.core.recording import name_key
from boutline.core.sequences import split_by_file


@dataclass(frozen=True)
class Observation:
    """`rows` count from the start of the first file. A length that is not stated is infinite.

    One without `files` was scored live. One with a `problem` is refused, if it is wanted at all.
    Its independent `variables` go to each of its rows.
    """

    name: str
    place: str
    rows: Sequence[Label] = ()
    files: Sequence[str] = ()
    lengths_s: Sequence[float] = ()
    total_s: float = math.inf
    interval_s: tuple[float, float] | None = None
    scorer: str = ""
    problem: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def placeable(self) -> bool:
        """Whether it is known where each file starts."""
        return all(map(math.isfinite, self.lengths_s[:-1]))

    def with_lengths(self, lengths_s: Sequence[float]) -> "Observation":
        """Take the lengths of the videos. Raises ValueError if those cannot be all its files."""
        if abs(sum(lengths_s) - self.total_s) > PAST_END_S and math.isfinite(self.total_s):
            raise ValueError(
                f"{self.place} lasts {self.total_s:g} s, but the files that it names "
                f"({format_names(self.files, 3)}) last {sum(lengths_s):g} s. This export leaves "
                "out files without events: give the BORIS project instead."
            )
        return replace(self, lengths_s=lengths_s)

    def labels(self) -> list[Label]:
        """Return its rows by file, or under its name if they cannot be placed in files.

        It was watched throughout, unless it says otherwise. Raises ValueError with the remedy.
        """
        if self.problem:
            raise ValueError(self.problem)
        edges_s = [0.0, *accumulate(self.lengths_s)]
        in_files = bool(self.files) and self.placeable
        total_s = edges_s[-1] if in_files else self.total_s
        if len(set(self.files)) < len(self.files):
            raise ValueError(f"{self.place} plays one file twice. Remove the second in BORIS.")
        for row in self.rows if self.files else ():
            if row.start_s < -PAST_END_S or row.end_s > total_s + PAST_END_S:
                raise ValueError(
                    f'{row.place}: "{row.behavior}", from {row.start_s:g} to {row.end_s:g} s after '
                    f"the time offset, lies outside its video's {total_s:g} s. Check the offset "
                    "and the files in BORIS, or give the project in place of an export."
                )
        rows = list(self.rows)
        start_s, end_s = self.interval_s or (0.0, total_s)
        if end_s < start_s:
            raise ValueError(f"{self.place}: its time interval ends before it starts. Correct it.")
        has_observed = any(row.behavior == OBSERVED for row in rows)
        if not has_observed and (end_s < math.inf or not rows or len(self.files) > 1):
            rows.insert(0, Label(self.name, OBSERVED, start_s, end_s, self.place))
        rows = [
            replace(
                row,
                recording=self.name,
                observation=self.name,
                scorer=row.scorer or self.scorer,
                clock="player" if self.files else "video",
                others={**self.variables, **row.others},
            )
            for row in rows
        ]
        if in_files:
            return list(split_by_file(rows, self.files, edges_s, self.name))
        return list(split_by_file(rows, [self.name], [0, total_s], ""))


def tidy_modifiers(sets: Iterable[str]) -> str:
    """Join the choice of each set with a bar, without stray spaces or unused sets at the end."""
    options = [",".join(part.strip() for part in choice.split(",")) for choice in sets]
    options = ["None" if option in ("", "NA") else option for option in options]
    while options and options[-1] == "None":
        options.pop()
    return "|".join(options)


def bout_key(row: Label) -> tuple[str, ...]:
    """Return what the start and the stop of one bout have in common."""
    parts = row.recording, row.scorer, row.observation, row.subject, row.behavior, row.modifiers
    return tuple(map(name_key, parts))


def pair_states(events: Iterable[tuple[Label, bool | None]]) -> list[Label]:
    """Join the events of states, each with whether it is a start, if that is known, into bouts.

    Raises ValueError with the remedy for one that has no partner.
    """
    bouts, begun = [], dict[tuple[str, ...], Label]()
    for event, starts in sorted(events, key=lambda pair: pair[0].start_s):
        key = bout_key(event)
        if starts is not None and starts == (key in begun):
            raise _unpaired(begun.get(key, event), "stop" if starts else "start")
        if start := begun.pop(key, None):
            bouts.append(replace(start, end_s=event.start_s))
        else:
            begun[key] = event
    for event in begun.values():
        raise _unpaired(event, "stop, or an earlier event of it is missing")
    return bouts


def _unpaired(event: Label, lacking: str) -> ValueError:
    of = f' of "{event.subject}"' if event.subject else ""
    return ValueError(
        f'{event.place}: the state "{event.behavior}"{of} at {event.start_s:g} s is unpaired: '
        f"it has no {lacking}. Add the missing event, or delete this one."
    )

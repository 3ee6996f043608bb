"""What happened when, and which time was watched. Labels and predictions share this form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from boutline.core import spans
from boutline.core.recording import Recording
from boutline.core.spans import Spans
from boutline.core.tracks import Key, display_name

# Seconds from the first frame; seconds as a player shows them, which may begin with the sound; or
# frame numbers from 0.
Clock = Literal["video", "player", "frames"]
# In the `source` column: the rows of a model, of a review, and of the labels that `run` was given.
MODEL, REVIEWED, SCORED = "model", "reviewed", "scored"


@dataclass(frozen=True)
class Bouts:
    """The bouts of one recording. Outside `observed`, nothing is known to be absent.

    `by_modifiers` has a behavior's bouts for each of its modifiers, where those are kept apart.
    """

    observed: Spans
    by_behavior: Mapping[str, Spans]
    by_modifiers: Mapping[str, Mapping[str, Spans]] = field(default_factory=dict)

    def of(self, behavior: str) -> Spans:
        """Return one behavior's bouts. A point event starts and ends at the same time."""
        return self.by_behavior.get(behavior, spans.as_spans())

    def modified(self, behavior: str) -> Mapping[str, Spans]:
        """Return one behavior's bouts by their modifiers. Those of two modifiers may overlap."""
        return self.by_modifiers.get(behavior) or {"": self.of(behavior)}

    def each(self, behavior: str) -> Spans:
        """Return the same together, in the order of their starts."""
        if behavior not in self.by_modifiers:
            return self.of(behavior)
        bouts = np.concatenate([*self.modified(behavior).values()])
        return spans.as_spans(bouts[bouts[:, 0].argsort(kind="stable")])

    def changed(self, observed: Spans, change: Callable[[Spans], Spans]) -> "Bouts":
        """Apply one change to the bouts of every behavior and modifier."""

        def all_of(named: Mapping[str, Spans]) -> dict[str, Spans]:
            return {name: change(bouts) for name, bouts in named.items()}

        by_modifiers = {name: all_of(modified) for name, modified in self.by_modifiers.items()}
        return Bouts(observed, all_of(self.by_behavior), by_modifiers)

    def within(self, watched: Spans) -> "Bouts":
        """Return what is left when only the given time counts."""
        observed = spans.intersect(self.observed, watched)
        return self.changed(observed, lambda bouts: spans.restrict(bouts, observed))

    def overruled_by(self, labels: "Bouts") -> "Bouts":
        """Put a person's bouts in the place of these, wherever that person watched."""
        labels = labels.within(self.observed)
        rest = self.within(spans.subtract(self.observed, labels.observed))
        both = {name: spans.union(rest.of(name), labels.of(name)) for name in self.by_behavior}
        return Bouts(self.observed, both)


@dataclass(frozen=True, slots=True)
class Label:
    """One row of a label file, not yet matched to footage. An infinite end is the file's end.

    Files that were played in sequence are `part_of` one recording, in which this row's
    `file_starts_s`. `others` has the cells of the user's own columns, by heading. `scorer` is
    the annotator.
    """

    recording: str
    behavior: str
    start_s: float
    end_s: float
    place: str
    subject: str = ""
    modifiers: str = ""
    scorer: str = ""
    observation: str = ""
    clock: Clock = "video"
    part_of: str = ""
    file_starts_s: float = 0.0
    others: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def reviewed(self) -> bool:
        """Whether a review wrote it."""
        cells = ((heading.casefold(), cell.casefold()) for heading, cell in self.others.items())
        return ("source", REVIEWED) in cells

    def at_rate(self, fps: float) -> "Label":
        """Return a row that counts frames in seconds."""
        start_s, end_s = round(self.start_s / fps, 6), round(self.end_s / fps, 6)
        return replace(self, start_s=start_s, end_s=end_s, clock="video")


@dataclass(frozen=True)
class SubjectBouts:
    """One subject's bouts in one recording. An empty subject is the whole picture.

    Watched time that runs to infinity was watched to an end that nothing has stated.
    `for_all` is the recording's time in which a subject without any row was watched too.
    Beside named animals, an empty subject is no `animal`, and has the recording's own events.
    Behaviors that are `inapplicable` to it are neither present nor absent. If its files were taken
    out of a longer recording, it is `part_of` that, from `offset_s` on. Latencies count from
    `origin_s` if that is given, and it is NaN if the event that they count from never came.
    """

    recording: Recording
    subject: str
    bouts: Bouts
    for_all: Spans = field(default_factory=spans.as_spans)
    rows: Sequence[Label] = ()
    animal: bool = True
    inapplicable: frozenset[str] = frozenset()
    part_of: str = ""
    offset_s: float = 0.0
    origin_s: float | None = None
    usable_s: float | None = None

    @property
    def name(self) -> str:
        """Tell it from the others, for people."""
        return display_name((self.recording.name, self.subject))

    @property
    def key(self) -> Key:
        """Whose bouts these are in a bout table."""
        return self.part_of or self.recording.name, self.subject

    def described(self, columns: Mapping[str, str]) -> "SubjectBouts":
        """Return it with more columns."""
        described = replace(self.recording, columns={**self.recording.columns, **columns})
        return replace(self, recording=described) if columns else self

"""What happened when, and which time was watched. Labels and predictions share this form."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from boutline.core import spans
from boutline.core.recording import Recording
from boutline.core.spans import Spans
from boutline.core.tracks import title


@dataclass(frozen=True)
class Bouts:
    """The bouts of one recording. Outside `observed`, nothing is known to be absent."""

    observed: Spans
    by_behavior: Mapping[str, Spans]

    def of(self, behavior: str) -> Spans:
        """Return one behavior's bouts. A point event starts and ends at the same time."""
        return self.by_behavior.get(behavior, spans.as_spans())

    def within(self, watched: Spans) -> "Bouts":
        """Return what is left when only the given time counts."""
        observed = spans.intersect(self.observed, watched)
        return Bouts(
            observed, {name: spans.restrict(b, observed) for name, b in self.by_behavior.items()}
        )


@dataclass(frozen=True)
class Label:
    """One row of a label file, not yet matched to footage. An infinite end is the file's end."""

    recording: str
    behavior: str
    start_s: float
    end_s: float
    place: str
    subject: str = ""


@dataclass(frozen=True)
class Record:
    """One subject's bouts in one recording. An empty subject is the whole picture.

    Watched time that runs to infinity was watched to an end that nothing has stated.
    `for_all` is the recording's time in which a subject without any row was watched too.
    """

    recording: Recording
    subject: str
    bouts: Bouts
    for_all: Spans = field(default_factory=spans.as_spans)

    @property
    def name(self) -> str:
        """Tell it from the others, for people."""
        return title((self.recording.name, self.subject))

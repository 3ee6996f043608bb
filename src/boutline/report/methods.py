"""The paragraph on methods that goes with a summary. It leaves nothing to fill in."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import PureWindowsPath

from boutline.analysis.pooling import Stratum
from boutline.analysis.sequences import EDGE_S, Sequences
from boutline.core import spans
from boutline.core.messages import format_duration, format_names, pluralize
from boutline.formats.sources import CardExcerpt

HELD_OUT = re.compile(r"the model found .*?(?=\.(?: |$))")


@dataclass(frozen=True)
class Origin:
    """The model behind some bouts, and how much of their time a person scored or checked."""

    card: CardExcerpt | None
    observed_s: float
    scored_s: float
    checked_s: float

    @property
    def predicted(self) -> bool:
        """Whether any of the time is the model's."""
        return self.observed_s - self.scored_s > EDGE_S

    @property
    def verdicts(self) -> Mapping[str, Mapping[str, str]]:
        """Each behavior's grade and its sentence, if they bear on the bouts."""
        return self.card.verdicts if self.card and self.predicted else {}

    def __str__(self) -> str:
        if not self.predicted:
            return "All bouts were scored by a person."
        sentences = ["Bouts were predicted by a model."]
        if card := self.card:
            backbone = (
                card.backbone.name
                if card.backbone.revision
                else PureWindowsPath(card.backbone.name).name
            )
            labels = card.made.get("Labels", "").rpartition(": ")[2]
            trained = f", trained on {labels}" if labels else ""
            sentences = [
                f'Bouts were predicted with boutline\'s recipe "{card.recipe.name}" on the '
                f"backbone {backbone}{trained}."
            ]
            tested = {
                name: HELD_OUT.search(grade["sentence"]) for name, grade in card.verdicts.items()
            }
            sentences += [
                f'For "{name}" in held-out groups, {facts[0]}.'
                for name, facts in tested.items()
                if facts
            ]
            if untested := [name for name, facts in tested.items() if not facts]:
                sentences.append(
                    f"Its accuracy could not be tested for {format_names(untested, 20)}."
                )
            sentences += ["Its accuracy was not tested on held-out footage."] * (not tested)
        if self.scored_s:
            sentences.append(
                f"In the {format_duration(self.scored_s)} that a person had scored, that person's "
                "bouts were used."
            )
        if self.checked_s:
            sentences.append(
                f"A person checked and corrected the bouts in {format_duration(self.checked_s)} "
                "of the footage."
            )
        else:
            sentences.append("The predicted bouts were not checked by a person.")
        return " ".join(sentences)


@dataclass(frozen=True)
class Choices:
    """The options of a summary that change its numbers."""

    gaps_s: Mapping[str, float]
    least_s: Mapping[str, float]
    latency_from: str | None
    equal_weight: bool
    bin_s: float | None


def describe_summary(
    sequences: Sequences, pooled: Sequence[Stratum], choices: Choices, *, contrasts: bool
) -> str:
    """Say how the numbers of some bouts were worked out."""
    records = [r for r in sequences.records if r.animal and len(r.bouts.observed)]
    recordings = pluralize(len({record.recording.name for record in records}), "recording")
    groups = len({record.recording.group for record in records})
    observed_s = sum(record.usable_s or spans.total(record.bouts.observed) for record in records)
    named = {(record.recording.group, record.subject) for record in records if record.subject}
    animals = f" of {pluralize(len(named), 'animal')}" if named else ""
    time = (
        f" ({format_duration(observed_s)} observed{', summed over animals' * bool(named)})"
        if math.isfinite(observed_s)
        else ""
    )
    usable = any(record.usable_s is not None for record in records)
    latency_from = (
        f'the first "{choices.latency_from}"'
        if choices.latency_from
        else "the start of observation"
    )
    sentences = [
        f"Bouts{animals} from {recordings} in {pluralize(groups, 'independent group')}{time} were "
        f"summarized with boutline {version('boutline')}.",
        "Touching or overlapping entries of one behavior, subject and modifier were one bout.",
        _criterion(choices.gaps_s, "Bouts that were less than {} apart were joined.", sequences),
        _criterion(
            choices.least_s,
            "Bouts shorter than {} were dropped, unless an edge of the observed time cut them off.",
            sequences,
        ),
        "Rates were the onsets seen, and time budgets the time spent, over the "
        f"{'usable' if usable else 'observed'} time.",
        "Bouts, and times between bouts, that reached an edge of the observed time were censored. "
        "Their means were estimated as all the time spent in them over the number seen to end, and "
        "their medians by the Kaplan-Meier method from those seen to begin.",
        f"Latencies ran from {latency_from}, and were censored where unbroken observation ended. "
        "Mean latencies were restricted to the longest time that all the compared Kaplan-Meier "
        "curves reached.",
        "Each figure was the mean of the animals' own, and each animal weighed the same in a curve."
        if choices.equal_weight
        else "Time and bouts were pooled over animals." * bool(named),
        f"In bins of {choices.bin_s:g} s, a bout was counted in the bin where it began."
        if choices.bin_s
        else "",
        "By hour of day, a bout was counted in the hour in which it began."
        * any(s.hourly for s in pooled),
    ]
    if groups > 1:
        sentences += [
            "The 95% confidence intervals came from a jackknife over groups on the log scale, "
            "with Student's t and an allowance for skew, and were no narrower than for "
            "independent bouts.",
            "Differences and ratios were paired within the groups that had both conditions, with "
            "Satterthwaite's degrees of freedom and no correction for multiple comparisons."
            * contrasts,
            "These confidence intervals describe variation between groups, and do not include "
            "errors in the bouts themselves.",
        ]
    return " ".join(filter(None, sentences))


def _criterion(limits_s: Mapping[str, float], sentence: str, sequences: Sequences) -> str:
    if len(limits_s) == len(sequences.ethogram.names) and len(set(limits_s.values())) == 1:
        return sentence.format(f"{max(limits_s.values()):g} s")
    listed = ", ".join(f'{limit_s:g} s ("{name}")' for name, limit_s in limits_s.items())
    return sentence.format(listed) if limits_s else ""

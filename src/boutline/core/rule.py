"""The settings that turn scores into bouts."""

from collections.abc import Sequence
from dataclasses import dataclass

from boutline.core.ethogram import Ethogram
from boutline.core.recipe import FixedRule
from boutline.core.recording import name_key


@dataclass(frozen=True)
class BehaviorRule:
    """One behavior's steps, in the order in which they are taken. Each default does nothing.

    Scores are averaged over `smoothing_s` and compared with `threshold`. The answers then take a
    majority vote over `vote_s`. A bout counts only if its score somewhere reaches `peak`, the high
    threshold of a hysteresis. Bouts are padded by `grow_s` at each end, or shrink if it is
    negative. Gaps under `gap_s`, the bout criterion, are closed. Bouts under `least_s`, the minimum
    duration, are dropped.

    A point event is a peak of the averaged score over the threshold; nothing else applies to it.
    """

    threshold: float = 0.5
    smoothing_s: float = 0.0
    vote_s: float = 0.0
    peak: float = 0.0
    grow_s: float = 0.0
    gap_s: float = 0.0
    least_s: float = 0.0


@dataclass(frozen=True)
class MarkovChain:
    """How the states in some `columns` follow each other, for decoding them as a sequence.

    `rates[i][j]` is how often state i gives way to state j, per second spent in i, so a row's sum
    is one over that state's mean duration. The last state is "none of them". Scores that lie
    `independent_s` apart count as separate evidence. The longer that is, the fewer bouts there are.
    """

    columns: tuple[int, ...]
    rates: tuple[tuple[float, ...], ...]
    independent_s: float


@dataclass(frozen=True)
class BoutRule:
    """`cuts` has each behavior's rule. With `exhaustive`, one exclusive state is always on.

    `background` is the column of such a state that simply takes the time that the others leave.
    Where a behavior is in one of the `chains`, Viterbi decoding replaces the comparison with its
    threshold, which then only shifts the evidence.
    """

    cuts: tuple[BehaviorRule, ...]
    exhaustive: bool = False
    background: int | None = None
    chains: tuple[MarkovChain, ...] = ()

    def chain_of(self, column: int) -> MarkovChain | None:
        """Return the chain that a behavior is in, if any."""
        return next((chain for chain in self.chains if column in chain.columns), None)


def fixed_rule(
    fixed: FixedRule, ethogram: Ethogram, exhaustive: bool, shares: Sequence[float] = ()
) -> BoutRule:
    """Apply a recipe's rule to every behavior.

    A breath can grow only if apnea gives way, so where states fill all the time one of them is
    the background: the first whose name says so, or else one that takes over half of the `shares`.
    """

    def plain(name: str) -> str:
        return "".join(filter(str.isalnum, name_key(name)))

    competing = ethogram.competing_columns if exhaustive else []
    wanted = [plain(name) for name in fixed.background]
    named = [i for name in wanted for i in competing if plain(ethogram.names[i]) == name]
    common = [column for column, share in enumerate(shares) if column in competing and share > 0.5]
    rules = (BehaviorRule(**fixed.model_dump(exclude={"background"})),) * len(ethogram.behaviors)
    return BoutRule(rules, exhaustive, next(iter(named + common), None))


def describe_rule(rule: BoutRule, ethogram: Ethogram) -> list[str]:
    """Return a sentence for each behavior."""
    lines = []
    for column, (behavior, steps) in enumerate(zip(ethogram.behaviors, rule.cuts, strict=True)):
        if column == rule.background:
            lines.append(f"{behavior.name}: the time that the other states leave.")
            continue
        highest = rule.exhaustive and column in ethogram.competing_columns
        averaged = f", averaged over {steps.smoothing_s:g} s," if steps.smoothing_s else ""
        test = "is the highest" if highest else f"passes {steps.threshold:.2f}"
        clauses = [f"where its score{averaged} {test}"]
        if chain := rule.chain_of(column):
            mean_s = 1 / sum(chain.rates[chain.columns.index(column)])
            clauses = [f"in the likeliest sequence, given that bouts last about {mean_s:.3g} s"]
        later = (
            (steps.vote_s, f"by a majority over {steps.vote_s:g} s"),
            (steps.peak, f"if it reaches {steps.peak:.2f}"),
            (steps.grow_s, f"each end is moved out by {steps.grow_s:g} s"),
            (steps.gap_s, f"gaps under {steps.gap_s:g} s are closed"),
            (steps.least_s, f"bouts under {steps.least_s:g} s are dropped"),
        )
        clauses += [text for used, text in later if used and behavior.kind == "state"]
        lines.append(f"{behavior.name}: {'; '.join(clauses)}.")
    return lines

"""How much of the footage a model must look at."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Survey:
    """Look at one sample in `every_s`, and at all of them only around edges and doubts.

    A sample is in doubt if its score is within `doubt` of changing the answer, in log odds.
    `checked` counts the held-out bouts on which this was found to change nothing.
    """

    every_s: float
    doubt: float
    checked: int = 0


def describe_survey(computed: float) -> str:
    """Say it for a report, given the share of the scores that were computed."""
    if computed == 1:
        return "Every score was computed."
    return (
        "A tenth of this footage was scored in full, and a survey gave the same bouts there. In "
        "the rest, scores were computed around every edge and doubt that the survey found, and "
        f"estimated elsewhere. In all, {math.floor(100 * computed)}% of them were computed."
    )

"""How much of the footage a model must look at."""

from dataclasses import dataclass

from boutline.core.wording import counted, length


@dataclass(frozen=True)
class Survey:
    """Look at one sample in `every_s`, and at all of them only around edges and doubts.

    A sample is in doubt if its score is within `doubt` of changing the answer, in log odds.
    `checked` counts the held-out bouts on which this was found to change nothing.
    """

    every_s: float
    doubt: float
    checked: int = 0


def describe_survey(survey: Survey | None, computed: float) -> str:
    """Say it for a report, given the share of the scores that were computed."""
    if survey is None:
        return "Every score was computed."
    evidence = (
        f"In training, that gave the same {counted(survey.checked, 'held-out bout')} as all did."
        if survey.checked
        else "The stride follows from the bout rule, and was not checked on held-out footage."
    )
    return (
        f"A frame was looked at every {length(survey.every_s)}. Scores were computed around every "
        f"edge and doubt ({computed:.0%} of them), and estimated elsewhere. {evidence}"
    )

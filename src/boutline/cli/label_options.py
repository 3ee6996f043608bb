"""The options of `labels`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from boutline.core import choices
from boutline.core.errors import InputError

READING, WHOSE, BEHAVIORS = "Reading", "Whose labels", "Behaviors"
Several = list[str] | None


def _option(metavar: str, panel: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel=panel)


def pairs(given: Sequence[str] | None, option: str) -> dict[str, str]:
    """Read the values of an option that each have the form A=B."""
    found: dict[str, str] = {}
    for text in given or ():
        left, _, right = text.rpartition("=") if text.startswith("=") else text.partition("=")
        if not left.strip() or not (right.strip() or (option == "--column" and "=" in text)):
            raise InputError(f'{option} "{text}" needs two names around "=". See --help.')
        name = left.strip().lower() if option == "--column" else left
        if found.setdefault(name, right.strip()) != right.strip():
            raise InputError(
                f'{option} gives "{name}" both "{found[name]}" and "{right.strip()}". Give only '
                "the one that you mean."
            )
    return found


To = Annotated[
    choices.Format | None, Option(help="What to write. The default goes by -o's ending.")
]
Footage = Annotated[
    Path | None, Option(help="The videos: to check against, to time frames, and to link to.")
]
Column = Annotated[
    Several,
    _option(
        "ROLE=NAME",
        READING,
        "Which column holds the recording, behavior, start, end, duration, time, subject, scorer, "
        "observation, modifiers, folder or fps.",
    ),
]
Unit = Annotated[
    choices.Unit | None, Option(help="What a spreadsheet's times are in.", rich_help_panel=READING)
]
Fps = Annotated[float | None, _option("RATE", READING, "Frames a second, in place of the videos.")]
Recording = Annotated[str | None, _option("NAME", READING, "The video, if the file names none.")]
Tier = Annotated[
    Several, _option("NAME", READING, "A tier of ELAN, or an attribute of VIA or CVAT, to read.")
]
Player = Annotated[int, _option("N", READING, "Which of BORIS's players shows the footage.")]
Scorer = Annotated[
    Several, _option("NAME", WHOSE, "Keep this scorer. Of several, the first who scored a video.")
]
Observation = Annotated[Several, _option("NAME", WHOSE, "Keep this observation. * is any text.")]
SkipObservation = Annotated[Several, _option("NAME", WHOSE, "Leave this observation out.")]
Pool = Annotated[
    bool, Option("--pool", help="Take all scorers and observations as one.", rich_help_panel=WHOSE)
]
Split = Annotated[Several, _option("BEHAVIOR", BEHAVIORS, "Make a behavior of each modifier.")]
Rename = Annotated[
    Several, _option("OLD=NEW", BEHAVIORS, "Rename it. One new name merges several.")
]
Drop = Annotated[Several, _option("BEHAVIOR", BEHAVIORS, "Leave it out.")]
Unseen = Annotated[
    Several, _option("BEHAVIOR", BEHAVIORS, 'A code such as "out of sight": not watched time.')
]
AllWatched = Annotated[
    bool,
    Option(
        "--all-watched",
        help="Videos that do not say what was watched were watched throughout.",
        rich_help_panel=BEHAVIORS,
    ),
]

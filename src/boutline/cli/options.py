"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from boutline.core import machine

LEARNING, COMPUTER = "Learning", "Computer"
DETECTOR = "A detector's folder, or hf:owner/name on the Hugging Face hub."

Footage = Annotated[
    Path,
    Argument(metavar="FOOTAGE", help="A video, a folder of videos, or a recordings table."),
]
Labels = Annotated[
    list[Path],
    Argument(
        metavar="LABELS",
        help="Spreadsheets, files of BORIS, VIA and others, or clips sorted by behavior.",
    ),
]
Model = Annotated[
    Path,
    Argument(
        metavar="MODEL",
        help="A folder that `train` or `run` wrote, or a classifier in transformers' format.",
    ),
]
ClassifierRecipe = Annotated[
    str | None,
    Option(
        "--recipe", help="The stride and bout rule for a classifier that was trained elsewhere."
    ),
]
Out = Annotated[Path, Option("--out", "-o", help="The folder to write to.")]
KnownFootage = Annotated[
    Path | None,
    Option("--footage", help="The videos or their recordings table: lengths, groups and columns."),
]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print only problems.")]
ScoresTable = Annotated[
    bool, Option("--scores-table", help="Also write every score to scores.csv.")
]

Dense = Annotated[
    bool, Option("--dense", help="Compute every score, also where a survey finds nothing in doubt.")
]

Recipe = Annotated[
    str, Option(help="A recipe's name, or a TOML file of your own.", rich_help_panel=LEARNING)
]
GroupBy = Annotated[
    str,
    Option(
        metavar="COLUMN",
        help="The column of the recordings table whose groups are held out whole.",
        rich_help_panel=LEARNING,
    ),
]
Ethogram = Annotated[
    Path | None,
    Option(help="A TOML file that declares the behaviors.", rich_help_panel=LEARNING),
]
Tracks = Annotated[
    Path | None, Option(help="A table of each animal's boxes, to judge animals one by one.")
]
Stride = Annotated[
    float | None,
    Option(
        metavar="SECONDS",
        help="The time between the frames looked at, in place of the recipe's.",
        rich_help_panel=LEARNING,
    ),
]
Backbone = Annotated[
    str | None,
    Option(help="A folder, hf:owner/name on the Hugging Face hub, or a V-JEPA 1 file."),
]

Device = Annotated[
    machine.Device,
    Option(envvar="BOUTLINE_DEVICE", help="What runs the backbone.", rich_help_panel=COMPUTER),
]
Precision = Annotated[
    machine.Precision,
    Option(envvar="BOUTLINE_PRECISION", help="The backbone's numbers.", rich_help_panel=COMPUTER),
]
Cores = Annotated[
    int | None,
    Option(
        envvar="BOUTLINE_CORES",
        min=1,
        max=1024,
        help="How many read footage at once, if not all.",
        rich_help_panel=COMPUTER,
    ),
]
Cache = Annotated[
    Path | None,
    Option(envvar="BOUTLINE_CACHE", help="Where tokens are kept.", rich_help_panel=COMPUTER),
]
CacheGb = Annotated[
    float,
    Option(
        envvar="BOUTLINE_CACHE_GB",
        min=0,
        help="The most disk that tokens may take.",
        rich_help_panel=COMPUTER,
    ),
]

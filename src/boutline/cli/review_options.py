"""The arguments and options of `review`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

AUDIT = "Audit"

Source = Annotated[
    Path,
    Argument(
        metavar="RESULTS", help="A folder that `predict` or `run` wrote, or with -o, footage."
    ),
]
Out = Annotated[
    Path | None, Option("--out", "-o", help="Where to keep the review of that footage.")
]
Port = Annotated[int, Option(min=0, max=65535, help="The port, or 0 for any that is free.")]
Ethogram = Annotated[Path | None, Option(help="A TOML file with more behaviors to score.")]
Update = Annotated[
    bool, Option("--update", help="Only bring the tables and the report up to date.")
]
Backbone = Annotated[str | None, Option(help="The image model that suggests windows.")]
By = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN",
        help="Also give figures by a column, subject or hour. Can be repeated.",
        rich_help_panel=AUDIT,
    ),
]
Within = Annotated[
    float | None,
    Option(
        metavar="PERCENT",
        help="Say how many more minutes would bring intervals within this. At first 20.",
        rich_help_panel=AUDIT,
    ),
]
NewAudit = Annotated[
    bool,
    Option("--new-audit", help="Draw anew, from the bouts as they now are.", rich_help_panel=AUDIT),
]
Seed = Annotated[
    int | None,
    Option(min=0, max=2**32 - 1, help="Of the draw, if not a random one.", rich_help_panel=AUDIT),
]
ExportAudit = Annotated[
    Path | None,
    Option(
        metavar="FOLDER",
        help="Write the next windows as clips and a BORIS project.",
        rich_help_panel=AUDIT,
    ),
]
Windows = Annotated[int, Option(min=1, help="How many to export.", rich_help_panel=AUDIT)]
ImportAudit = Annotated[
    list[Path] | None,
    Option(metavar="LABELS", help="Read the scoring of those clips.", rich_help_panel=AUDIT),
]

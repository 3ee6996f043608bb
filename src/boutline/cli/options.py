"""The arguments and options that several commands share, and the longer lists of single ones."""

from functools import partial
from inspect import Parameter
from pathlib import Path
from typing import Any

from boutline.cli.parsing import argument, option
from boutline.core.label_rows import Format, Unit
from boutline.core.machine import Device, Machine, Precision
from boutline.core.recipe import DEFAULT_RECIPE

A_DETECTOR = "A detector's folder, or hf:owner/name on the Hugging Face hub."

_learning = partial(option, rich_help_panel="Learning")
_cluster = partial(option, rich_help_panel="Cluster")
_reading = partial(option, rich_help_panel="Reading")
_whose = partial(option, rich_help_panel="Whose labels")
_behaviors = partial(option, rich_help_panel="Behaviors")
_audit = partial(option, rich_help_panel="Audit")


def _computer(name: str, *described: Any, **settings: Any) -> Parameter:
    return option(
        name, *described, envvar=f"BOUTLINE_{name.upper()}", rich_help_panel="Computer", **settings
    )


def out(text: str = "The folder to write to.", default: object = Parameter.empty) -> Parameter:
    """Return -o, which must be given unless it has a default."""
    return option("out", Path, text, default, "--out -o")


FOOTAGE = argument("footage", Path, "A video, a folder of videos, or a recordings table.")
LABELS = argument(
    "labels",
    list[Path],
    "Spreadsheets, files of BORIS, VIA and others, or clips sorted by behavior.",
)
MODEL = argument(
    "model", Path, "A folder that `train` or `run` wrote, or a classifier in transformers' format."
)
QUIET = option("quiet", bool, "Print only problems.", flags="--quiet -q")
KNOWN_FOOTAGE = option(
    "footage", Path, "The videos or their recordings table: lengths, groups and columns."
)
TRACKS = option("tracks", Path, "A table of each animal's boxes, to classify animals one by one.")
BACKBONE = option(
    "backbone", str, "A folder, hf:owner/name on the Hugging Face hub, or a V-JEPA 1 file."
)
RECIPE = _learning("recipe", str, "A recipe's name, or a TOML file of your own.", DEFAULT_RECIPE)
ETHOGRAM = _learning("ethogram", Path, "A TOML file that declares the behaviors.")
DEVICE = _computer("device", Device, "What runs the backbone.", "auto")
PRECISION = _computer("precision", Precision, "The backbone's numbers.", "auto")
CORES = _computer("cores", int, "How many read footage at once, if not all.", min=1, max=1024)
CACHE = _computer("cache", Path, "Where tokens are kept.")
CACHE_GB = _computer(
    "cache_gb", float, "The most disk that tokens may take.", Machine.cache_gb, min=0
)
MACHINE = DEVICE, PRECISION, CORES, CACHE
SHARD = _cluster(
    "shard", str, "Do only this share, for a scheduler other than Slurm.", metavar="I/N"
)

STUDY = (
    *(FOOTAGE, LABELS, out(), RECIPE),
    _learning(
        "group_by",
        str,
        "The column of the recordings table whose groups are held out whole.",
        "group",
        metavar="COLUMN",
    ),
    *(ETHOGRAM, TRACKS),
    _learning(
        "stride_s",
        float,
        "The time between the frames looked at, in place of the recipe's.",
        flags="--stride",
        metavar="SECONDS",
    ),
    BACKBONE,
)
APPLYING = (
    *(MODEL, FOOTAGE, out(), TRACKS, BACKBONE),
    option("recipe", str, "The stride and bout rule for a classifier that was trained elsewhere."),
)
SCORES = (
    option("scores_table", bool, "Also write every score to scores.csv."),
    option("dense", bool, "Compute every score, also where a coarse pass finds nothing in doubt."),
)
SLURM_SETTINGS = (
    _cluster("partition", str, "Slurm's partition."),
    _cluster("time", str, "Each job's limit, such as 90m. Else 4h."),
    _cluster("gpus", int, "GPUs on each node. Else none."),
    _cluster("memory_gb", float, "Memory on each node."),
    _cluster("jobs", int, "The most jobs that share the work. Else 8."),
    _cluster("nodes", int, "Nodes for adapt or fine-tuning. Else 1."),
)
SLURM = (
    _cluster("slurm", bool, "Submit it to Slurm, and wait."),
    *SLURM_SETTINGS,
    _cluster(
        "slurm_settings", Path, "A TOML file of such settings.", envvar="BOUTLINE_SLURM_SETTINGS"
    ),
    _cluster("no_wait", bool, "Only submit."),
)
COLUMN_ROLES = (
    "Which column holds the recording, behavior, start, end, duration, time, subject, scorer, "
    "observation, modifiers, folder or fps."
)
_names = partial(_whose, metavar="NAME")
_behavior = partial(_behaviors, metavar="BEHAVIOR")
CONVERTING = (
    option("to", Format, "What to write. The default goes by -o's ending."),
    option("footage", Path, "The videos: to check against, to time frames, and to link to."),
    _reading("column", list[str], COLUMN_ROLES, metavar="ROLE=NAME"),
    _reading("unit", Unit, "What a spreadsheet's times are in."),
    _reading("fps", float, "Frames a second, in place of the videos.", metavar="RATE"),
    _reading("recording", str, "The video, if the file names none.", metavar="NAME"),
    _reading(
        "tier",
        list[str],
        "A tier of ELAN, or an attribute of VIA or CVAT, to read.",
        metavar="NAME",
    ),
    _reading("player", int, "Which of BORIS's players shows the footage.", 1, metavar="N"),
    _names("scorer", list[str], "Keep this scorer. Of several, the first who scored a video."),
    _names("observation", list[str], "Keep this observation. * is any text."),
    _names("skip_observation", list[str], "Leave this observation out."),
    _whose("pool", bool, "Take all scorers and observations as one."),
    _behavior("split", list[str], "Make a behavior of each modifier."),
    _behavior("rename", list[str], "Rename it. One new name merges several.", metavar="OLD=NEW"),
    _behavior("drop", list[str], "Leave it out."),
    _behavior("unseen", list[str], 'A code such as "out of sight": not watched time.'),
    _behaviors(
        "all_watched", bool, "Videos that do not say what was watched were watched throughout."
    ),
)
_animals = partial(option, rich_help_panel="Animals")
SUMMARIZING = (
    KNOWN_FOOTAGE,
    option(
        "covariates", Path, "A spreadsheet with a row for each recording, and columns of yours."
    ),
    option(
        "by",
        list[str],
        "Also pool and contrast by a column, subject or hour. Two are crossed.",
        metavar="COLUMN",
    ),
    option(
        "group_by", str, "The column, or subject, that says what is independent.", metavar="COLUMN"
    ),
    option("bin_s", float, "Also summarize bins of time.", flags="--bin", metavar="SECONDS"),
    _animals("subjects", Path, "A table of the animals, and where each was present."),
    _animals(
        "subject",
        list[str],
        "Keep this animal, or those with COLUMN=VALUE. Can be repeated.",
        metavar="NAME",
    ),
    _animals("equal_weight", bool, "Let each animal count the same, however long it was watched."),
    _behavior("latency_from", str, "Count latencies from its first bout."),
    _behaviors(
        "gap_s",
        list[str],
        "Join bouts that are closer than this. For one behavior, feed=2.",
        flags="--gap",
        metavar="SECONDS",
    ),
    _behaviors(
        "least_s",
        list[str],
        "Drop bouts that are shorter than this. For one behavior, feed=2.",
        flags="--least",
        metavar="SECONDS",
    ),
    _behaviors("ethogram", Path, "A TOML file that declares the behaviors."),
)
AUDIT = (
    _audit(
        "by",
        list[str],
        "Also give figures by a column, subject or hour. Can be repeated.",
        metavar="COLUMN",
    ),
    _audit(
        "within",
        float,
        "Say how many more minutes would bring intervals within this. At first 20.",
        metavar="PERCENT",
    ),
    _audit("new_audit", bool, "Draw anew, from the bouts as they now are."),
    _audit("seed", int, "Of the draw, if not a random one.", min=0, max=2**32 - 1),
    _audit(
        "export_audit",
        Path,
        "Write the next windows as clips and a BORIS project.",
        metavar="FOLDER",
    ),
    _audit("windows", int, "How many to export.", 60, min=1),
    _audit("import_audit", list[Path], "Read the scoring of those clips.", metavar="LABELS"),
)

"""The commands. Each lists its options, and passes them to the function of the same name."""

import io
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer

import boutline
from boutline.cli import options as o
from boutline.cli.parsing import add_command, argument, option, pairs, seconds_by_name
from boutline.core.messages import InputError, explained, printable
from boutline.core.recipe import DEFAULT_ADAPTATION, DEFAULT_DETECTOR, DETECTION_STRIDE_S
from boutline.core.stopping import STOPPED, interruptible
from boutline.video.isolation import InternalError

Failures = Sequence[str]

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def command(*parameters: Parameter) -> Callable[[Callable[..., Failures]], None]:
    """Make a function the command of its name, with these options and --quiet."""
    return partial(add_command, app, [*parameters, o.QUIET])


def _show_version(asked: bool) -> None:
    if asked:
        print(f"boutline {version('boutline')}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _about(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """From field video and some scored minutes to bouts, rates and time budgets."""


@command(*o.STUDY, *o.SCORES, *o.MACHINE, o.CACHE_GB)
def run(**options: Any) -> Failures:
    """The main job: evaluate, train, predict all the footage, and report."""
    return boutline.run(**options).failures


@command(o.out(default=Path("boutline-demo")), o.BACKBONE, *o.MACHINE, o.CACHE_GB)
def demo(**options: Any) -> Failures:
    """Draw footage of turtles that come up to breathe, and do `run` on it."""
    return boutline.demo(**options).failures


@command(
    o.FOOTAGE,
    o.out("The table to write or update."),
    option("quick", bool, "Do not decode. Faster, but misses garbled pictures."),
    option("fps", float, "The frame rate of raw streams that do not state one."),
)
def scan(**options: Any) -> Failures:
    """List the footage in a recordings table, with what is damaged."""
    return list(boutline.scan(**options).attrs["failures"])


@command(o.LABELS, o.out("The file to write."), *o.CONVERTING)
def labels(column: Sequence[str] = (), rename: Sequence[str] = (), **options: Any) -> Failures:
    """Read labels of any format, and write a bout table or a file for BORIS, VIA or Excel."""
    options |= {"column": pairs(column, "--column"), "rename": pairs(rename, "--rename")}
    return boutline.labels(**options).failures


@command(
    *o.STUDY,
    option("against", str, "A second backbone to compare with."),
    *(*o.MACHINE, o.CACHE_GB, o.SHARD, *o.SLURM),
)
def evaluate(**options: Any) -> Failures:
    """Measure accuracy on groups that the model never saw."""
    return _here_or_on_slurm(boutline.evaluate, options)


@command(*o.STUDY, *o.MACHINE, o.CACHE_GB, *o.SLURM)
def train(**options: Any) -> Failures:
    """Train a model on everything that is labelled."""
    return _here_or_on_slurm(boutline.train, options)


@command(*o.APPLYING, *o.SCORES, *o.MACHINE, o.SHARD, *o.SLURM)
def predict(**options: Any) -> Failures:
    """Apply a model to footage: bouts, a summary and a report."""
    return _here_or_on_slurm(boutline.predict, options)


@command(
    argument("out", Path, "What followed -o with --slurm."),
    option("resubmit", bool, "Submit again what failed."),
    option("cancel", bool, "End the jobs."),
    option("wait", bool, "Stay until they end."),
)
def status(**options: Any) -> Failures:
    """Show how the Slurm jobs of a result are getting on, and resubmit those that failed."""
    from boutline.slurm.status import unfinished

    jobs = boutline.status(**options)
    if not options["cancel"] and (problem := unfinished(jobs, options["out"])):
        raise InputError(problem)
    return jobs.failures


@command(
    argument(
        "source", Path, "A folder that `predict` or `run` wrote, or with -o, footage.", "RESULTS"
    ),
    o.out("Where to keep the review of that footage.", None),
    option("port", int, "The port, or 0 for any that is free.", 0, min=0, max=65535),
    option("ethogram", Path, "A TOML file with more behaviors to score."),
    option("update", bool, "Only bring the tables and the report up to date."),
    *o.AUDIT,
    option("backbone", str, "The image model that suggests windows."),
    o.DEVICE,
)
def review(**options: Any) -> Failures:
    """Check and correct bouts in a browser, score new footage, and audit the numbers."""
    return boutline.review(**options).failures


@command(
    *o.APPLYING,
    option("labels", list[Path], "Sort into hits, false alarms and misses.", metavar="LABELS"),
    *o.MACHINE,
)
def explain(**options: Any) -> Failures:
    """Show where a model looks, on contact sheets of its bouts."""
    return boutline.explain(**options).failures


@command(
    o.FOOTAGE,
    o.out("The tracks table to write."),
    option("prompt", str, 'What to look for, as in "deer.fox". The default is apes.'),
    option("detector", str, o.A_DETECTOR, DEFAULT_DETECTOR),
    option("threshold", float, "The least score of a box."),
    option(
        "stride_s",
        float,
        "The time between the frames looked at.",
        DETECTION_STRIDE_S,
        "--stride",
        metavar="SECONDS",
    ),
    option("preview", Path, "Also write videos with the boxes.", metavar="FOLDER"),
    *(o.DEVICE, o.CORES, o.SHARD, *o.SLURM),
)
def track(**options: Any) -> Failures:
    """Find animals and follow them, for --tracks."""
    return _here_or_on_slurm(boutline.track, options)


@command(
    *(o.FOOTAGE, o.out()),
    option("bouts", list[Path], "A model's or a person's bouts."),
    option("tracks", Path, "A table of each animal's boxes."),
)
def overlay(**options: Any) -> Failures:
    """Write videos with each animal's box, name and behavior drawn on them."""
    return boutline.overlay(**options).failures


@command(
    argument("footage", list[Path], "Videos, folders or recordings tables."),
    o.out(),
    option("recipe", str, "full, light, or a TOML file.", DEFAULT_ADAPTATION),
    o.BACKBONE,
    option("tracks", Path, "Center clips on these boxes."),
    option("prompt", str, "Or on what this text describes."),
    option("detector", str, o.A_DETECTOR),
    option("steps", int, "In place of the recipe's."),
    option("batch_size", int, "Clips a step, over all devices."),
    *(o.DEVICE, o.PRECISION, o.CORES, *o.SLURM),
)
def adapt(**options: Any) -> Failures:
    """Let a V-JEPA backbone go on learning from footage that nobody labelled."""
    return _here_or_on_slurm(boutline.adapt, options)


@command(
    argument("name", str, "panaf500 or chimpact."),
    argument("dataset", Path, "Its folder, as downloaded."),
    o.out(),
    option("recipe", str, "In place of the recipe of that name."),
    o.BACKBONE,
    option("detector", str, f"Also measure this. {o.A_DETECTOR}"),
    option("adapt", str, "Also adapt the backbone, and test both heads on both.", metavar="RECIPE"),
    option("more", list[Path], "Further footage to adapt to.", metavar="FOOTAGE"),
    option("train_only", bool, "Do not adapt to the test videos."),
    *(o.DEVICE, o.PRECISION),
)
def benchmark(**options: Any) -> Failures:
    """Run the protocol of Mueller et al. (2025) on one of its data sets."""
    boutline.benchmark(**options)
    return ()


@command(
    argument("scores", Path, "A scores table, or a folder of results."),
    o.out("The bout table to write."),
    option(
        "fit_to", list[Path], "Fit the rule to these labels. Can be repeated.", metavar="LABELS"
    ),
    *(o.RECIPE, o.KNOWN_FOOTAGE, o.ETHOGRAM),
)
def bouts(**options: Any) -> Failures:
    """Turn scores into bouts, whether they are boutline's or another tool's."""
    boutline.bouts(**options)
    return ()


@command(o.LABELS, o.out(), *o.SUMMARIZING)
def summarize(gap_s: Sequence[str] = (), least_s: Sequence[str] = (), **options: Any) -> Failures:
    """Counts, rates, durations and time budgets, from a person's or a model's bouts."""
    options |= {
        "gap_s": seconds_by_name(gap_s, "--gap"),
        "least_s": seconds_by_name(least_s, "--least"),
    }
    return boutline.summarize(**options).failures


@command(
    argument("truth", Path, "The labels taken as right, or one file with several scorers."),
    argument("other", list[Path], "A model's or a person's bouts.", default=None),
    *(o.out(), o.KNOWN_FOOTAGE),
    option(
        "tolerance_s",
        float,
        "Bouts that start this near each other pair.",
        0.5,
        "--tolerance",
        metavar="SECONDS",
    ),
    option("onsets_only", bool, "Do not also pair bouts that share half their time."),
    o.ETHOGRAM,
)
def compare(**options: Any) -> Failures:
    """Measure how far scorers agree, over the time that they all observed."""
    return boutline.compare(**options).failures


def _here_or_on_slurm(function: Callable[..., Any], options: dict[str, Any]) -> Failures:
    stated = {option.name: options.pop(option.name, None) for option in o.SLURM_SETTINGS}
    settings_file, no_wait = options.pop("slurm_settings", None), options.pop("no_wait")
    if options.pop("slurm"):
        from boutline.slurm.settings import read_slurm

        slurm = read_slurm(settings_file, stated | {"cores": options["machine"].cores})
        return boutline.submit(function, slurm=slurm, wait=not no_wait, **options).failures
    for name, value in (stated | {"no_wait": no_wait or None}).items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} is for a cluster. Add --slurm.")
    return list(function(**options).failures)


def main() -> None:
    """Run a command. What the user can mend is said in a sentence, without a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A log file on Windows cannot hold every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    with interruptible() as signals:
        try:
            app(prog_name="boutline")
        except InternalError as error:
            sys.exit(f"Error: {error}")
        except (InputError, OSError) as error:
            sys.exit(f"Error: {printable(explained(error))}")
        except BaseException as error:
            # A library that is interrupted may raise anything. Typer makes that an exit.
            status = error.code if isinstance(error, SystemExit) else None
            if status == 0 or not (signals or status == 128 + signal.SIGINT):
                raise
            print(STOPPED, file=sys.stderr)
            sys.exit(128 + [*signals, signal.SIGINT][0])

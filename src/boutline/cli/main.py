"""The commands. Each passes its arguments to the function of the same name."""

import io
import signal
import sys
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

import boutline
from boutline.cli import cluster_options as s
from boutline.cli import label_options as c
from boutline.cli import options as o
from boutline.cli import review_options as r
from boutline.cli.repeats import RefusingRepeats
from boutline.core.adaptation import DEFAULT_ADAPTATION
from boutline.core.errors import InputError, explained
from boutline.core.machine import Machine
from boutline.core.recipe import DEFAULT_DETECTOR, DEFAULT_RECIPE, DETECTION_STRIDE_S
from boutline.core.stopping import STOPPED, interruptible
from boutline.core.wording import counted, printable
from boutline.video.isolation import InternalError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
command = partial(app.command, cls=RefusingRepeats)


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


@command()
def run(
    footage: o.Footage,
    labels: o.Labels,
    out: o.Out,
    recipe: o.Recipe = DEFAULT_RECIPE,
    group_by: o.GroupBy = "group",
    ethogram: o.Ethogram = None,
    tracks: o.Tracks = None,
    stride: o.Stride = None,
    backbone: o.Backbone = None,
    scores_table: o.ScoresTable = False,
    dense: o.Dense = False,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    cores: o.Cores = None,
    cache: o.Cache = None,
    cache_gb: o.CacheGb = Machine.cache_gb,
    quiet: o.Quiet = False,
) -> None:
    """The main job: evaluate, train, predict all the footage, and report."""
    result = boutline.run(
        footage, labels, out, recipe=recipe, group_by=group_by, ethogram=ethogram,
        tracks=tracks, backbone=backbone, stride_s=stride, scores_table=scores_table,
        dense=dense, machine=Machine(device, precision, cache, cache_gb, cores), quiet=quiet,
    )  # fmt: skip
    _finish(result.failures)


@command()
def demo(
    out: o.Out = Path("boutline-demo"),
    backbone: o.Backbone = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    cores: o.Cores = None,
    cache: o.Cache = None,
    cache_gb: o.CacheGb = Machine.cache_gb,
    quiet: o.Quiet = False,
) -> None:
    """Draw footage of turtles that come up to breathe, and do `run` on it."""
    machine = Machine(device, precision, cache, cache_gb, cores)
    _finish(boutline.demo(out, backbone=backbone, machine=machine, quiet=quiet).failures)


@command()
def scan(
    footage: o.Footage,
    out: Annotated[Path, typer.Option("--out", "-o", help="The table to write or update.")],
    quick: Annotated[
        bool, typer.Option("--quick", help="Do not decode. Faster, but misses garbled pictures.")
    ] = False,
    fps: Annotated[
        float | None, typer.Option(help="The frame rate of raw streams that do not state one.")
    ] = None,
    quiet: o.Quiet = False,
) -> None:
    """List the footage in a recordings table, with what is damaged."""
    table = boutline.scan(footage, out, quick=quick, fps=fps, quiet=quiet)
    _finish(table.attrs["failures"])


@command()
def labels(
    labels: o.Labels,
    out: Annotated[Path, typer.Option("--out", "-o", help="The file to write.")],
    to: c.To = None,
    footage: c.Footage = None,
    column: c.Column = None,
    unit: c.Unit = None,
    fps: c.Fps = None,
    recording: c.Recording = None,
    tier: c.Tier = None,
    player: c.Player = 1,
    scorer: c.Scorer = None,
    observation: c.Observation = None,
    skip_observation: c.SkipObservation = None,
    pool: c.Pool = False,
    split: c.Split = None,
    rename: c.Rename = None,
    drop: c.Drop = None,
    unseen: c.Unseen = None,
    all_watched: c.AllWatched = False,
    quiet: o.Quiet = False,
) -> None:
    """Read labels of any format, and write a bout table or a file for BORIS, VIA or Excel."""
    result = boutline.labels(
        labels, out, to=to, footage=footage, column=c.pairs(column, "--column"), unit=unit, fps=fps,
        recording=recording, tier=tier or (), player=player, scorer=scorer or (),
        observation=observation or (), skip_observation=skip_observation or (), pool=pool,
        split=split or (), rename=c.pairs(rename, "--rename"), drop=drop or (), unseen=unseen or (),
        all_watched=all_watched, quiet=quiet,
    )  # fmt: skip
    _finish(result.failures)


@command()
@s.with_slurm
def evaluate(
    launch: s.Launch,
    footage: o.Footage,
    labels: o.Labels,
    out: o.Out,
    recipe: o.Recipe = DEFAULT_RECIPE,
    group_by: o.GroupBy = "group",
    ethogram: o.Ethogram = None,
    tracks: o.Tracks = None,
    stride: o.Stride = None,
    backbone: o.Backbone = None,
    against: Annotated[str | None, typer.Option(help="A second backbone to compare with.")] = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    cores: o.Cores = None,
    cache: o.Cache = None,
    cache_gb: o.CacheGb = Machine.cache_gb,
    shard: s.Shard = None,
    quiet: o.Quiet = False,
) -> None:
    """Measure accuracy on groups that the model never saw."""
    failures = launch(
        boutline.evaluate,
        footage, labels, out, recipe=recipe, group_by=group_by, ethogram=ethogram,
        tracks=tracks, backbone=backbone, against=against, stride_s=stride,
        machine=Machine(device, precision, cache, cache_gb, cores, shard), quiet=quiet,
    )  # fmt: skip
    _finish(failures)


@command()
@s.with_slurm
def train(
    launch: s.Launch,
    footage: o.Footage,
    labels: o.Labels,
    out: o.Out,
    recipe: o.Recipe = DEFAULT_RECIPE,
    group_by: o.GroupBy = "group",
    ethogram: o.Ethogram = None,
    tracks: o.Tracks = None,
    stride: o.Stride = None,
    backbone: o.Backbone = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    cores: o.Cores = None,
    cache: o.Cache = None,
    cache_gb: o.CacheGb = Machine.cache_gb,
    quiet: o.Quiet = False,
) -> None:
    """Train a model on everything that is labelled."""
    failures = launch(
        boutline.train,
        footage, labels, out, recipe=recipe, group_by=group_by, ethogram=ethogram,
        tracks=tracks, backbone=backbone, stride_s=stride,
        machine=Machine(device, precision, cache, cache_gb, cores), quiet=quiet,
    )  # fmt: skip
    _finish(failures)


@command()
@s.with_slurm
def predict(
    launch: s.Launch,
    model: o.Model,
    footage: o.Footage,
    out: o.Out,
    tracks: o.Tracks = None,
    backbone: o.Backbone = None,
    recipe: o.ClassifierRecipe = None,
    scores_table: o.ScoresTable = False,
    dense: o.Dense = False,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    cores: o.Cores = None,
    cache: o.Cache = None,
    shard: s.Shard = None,
    quiet: o.Quiet = False,
) -> None:
    """Apply a model to footage: bouts, a summary and a report."""
    failures = launch(
        boutline.predict,
        model, footage, out, tracks=tracks, backbone=backbone, recipe=recipe,
        scores_table=scores_table, dense=dense,
        machine=Machine(device, precision, cache, cores=cores, shard=shard), quiet=quiet,
    )  # fmt: skip
    _finish(failures)


@command()
def status(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="What followed -o with --slurm.")],
    resubmit: Annotated[bool, typer.Option("--resubmit", help="Submit again what failed.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="End the jobs.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Stay until they end.")] = False,
    quiet: o.Quiet = False,
) -> None:
    """Show how the Slurm jobs of a result are getting on, and resubmit those that failed."""
    from boutline.pipeline.cluster.status import unfinished

    jobs = boutline.status(out, resubmit=resubmit, cancel=cancel, wait=wait, quiet=quiet)
    if not cancel and (problem := unfinished(jobs, out)):
        raise InputError(problem)
    _finish(jobs.failures)


@command()
def review(
    source: r.Source,
    out: r.Out = None,
    port: r.Port = 0,
    ethogram: r.Ethogram = None,
    update: r.Update = False,
    by: r.By = None,
    within: r.Within = None,
    new_audit: r.NewAudit = False,
    seed: r.Seed = None,
    export_audit: r.ExportAudit = None,
    windows: r.Windows = 60,
    import_audit: r.ImportAudit = None,
    backbone: r.Backbone = None,
    device: o.Device = "auto",
    quiet: o.Quiet = False,
) -> None:
    """Check and correct bouts in a browser, score new footage, and audit the numbers."""
    result = boutline.review(
        source, out, port=port, ethogram=ethogram, by=by, within=within, new_audit=new_audit,
        seed=seed, export_audit=export_audit, windows=windows, import_audit=import_audit or (),
        update=update, backbone=backbone, machine=Machine(device), quiet=quiet,
    )  # fmt: skip
    _finish(result.failures)


@command()
def explain(
    model: o.Model,
    footage: o.Footage,
    out: o.Out,
    labels: Annotated[
        list[Path] | None,
        typer.Option("--labels", metavar="LABELS", help="Sort into hits, false alarms and misses."),
    ] = None,
    tracks: o.Tracks = None,
    backbone: o.Backbone = None,
    recipe: o.ClassifierRecipe = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    cores: o.Cores = None,
    cache: o.Cache = None,
    quiet: o.Quiet = False,
) -> None:
    """Show where a model looks, on contact sheets of its bouts."""
    result = boutline.explain(
        model, footage, out, labels=labels or (), tracks=tracks, backbone=backbone, recipe=recipe,
        machine=Machine(device, precision, cache, cores=cores), quiet=quiet,
    )  # fmt: skip
    _finish(result.failures)


@command()
@s.with_slurm
def track(
    launch: s.Launch,
    footage: o.Footage,
    out: Annotated[Path, typer.Option("--out", "-o", help="The tracks table to write.")],
    prompt: Annotated[
        str | None, typer.Option(help='What to look for, as in "deer.fox". The default is apes.')
    ] = None,
    detector: Annotated[str, typer.Option(help=o.DETECTOR)] = DEFAULT_DETECTOR,
    threshold: Annotated[float | None, typer.Option(help="The least score of a box.")] = None,
    stride: Annotated[
        float, typer.Option(metavar="SECONDS", help="The time between the frames looked at.")
    ] = DETECTION_STRIDE_S,
    preview: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also write videos with the boxes.")
    ] = None,
    device: o.Device = "auto",
    cores: o.Cores = None,
    shard: s.Shard = None,
    quiet: o.Quiet = False,
) -> None:
    """Find animals and follow them, for --tracks."""
    failures = launch(
        boutline.track,
        footage, out, detector=detector, prompt=prompt, threshold=threshold, stride_s=stride,
        preview=preview, machine=Machine(device, cores=cores, shard=shard), quiet=quiet,
    )  # fmt: skip
    _finish(failures)


@command()
def overlay(
    footage: o.Footage,
    out: o.Out,
    bouts: Annotated[
        list[Path] | None, typer.Option("--bouts", help="A model's or a person's bouts.")
    ] = None,
    tracks: Annotated[Path | None, typer.Option(help="A table of each animal's boxes.")] = None,
    quiet: o.Quiet = False,
) -> None:
    """Write videos with each animal's box, name and behavior drawn on them."""
    _finish(boutline.overlay(footage, out, bouts=bouts or (), tracks=tracks, quiet=quiet).failures)


@command()
@s.with_slurm
def adapt(
    launch: s.Launch,
    footage: Annotated[
        list[Path], typer.Argument(metavar="FOOTAGE", help="Videos, folders or recordings tables.")
    ],
    out: o.Out,
    recipe: Annotated[str, typer.Option(help="full, light, or a TOML file.")] = DEFAULT_ADAPTATION,
    backbone: o.Backbone = None,
    tracks: Annotated[Path | None, typer.Option(help="Center clips on these boxes.")] = None,
    prompt: Annotated[str | None, typer.Option(help="Or on what this text describes.")] = None,
    detector: Annotated[str | None, typer.Option(help=o.DETECTOR)] = None,
    steps: Annotated[int | None, typer.Option(help="In place of the recipe's.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="Clips a step, over all devices.")] = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    cores: o.Cores = None,
    quiet: o.Quiet = False,
) -> None:
    """Let a V-JEPA backbone go on learning from footage that nobody labelled."""
    failures = launch(
        boutline.adapt,
        footage, out, recipe=recipe, backbone=backbone, tracks=tracks, detector=detector,
        prompt=prompt, steps=steps, batch_size=batch_size,
        machine=Machine(device, precision, cores=cores), quiet=quiet,
    )  # fmt: skip
    _finish(failures)


@command()
def benchmark(
    name: Annotated[str, typer.Argument(metavar="NAME", help="panaf500 or chimpact.")],
    dataset: Annotated[Path, typer.Argument(metavar="DATASET", help="Its folder, as downloaded.")],
    out: o.Out,
    recipe: Annotated[str | None, typer.Option(help="In place of the recipe of that name.")] = None,
    backbone: o.Backbone = None,
    detector: Annotated[str | None, typer.Option(help=f"Also measure this. {o.DETECTOR}")] = None,
    adapt: Annotated[
        str | None,
        typer.Option(
            metavar="RECIPE", help="Also adapt the backbone, and test both heads on both."
        ),
    ] = None,
    more: Annotated[
        list[Path] | None, typer.Option(metavar="FOOTAGE", help="Further footage to adapt to.")
    ] = None,
    train_only: Annotated[
        bool, typer.Option("--train-only", help="Do not adapt to the test videos.")
    ] = False,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    quiet: o.Quiet = False,
) -> None:
    """Run the ape paper's protocol on one of its data sets."""
    boutline.benchmark(
        name, dataset, out, recipe=recipe, backbone=backbone, detector=detector, adapt=adapt,
        more=more or (), train_only=train_only, machine=Machine(device, precision), quiet=quiet,
    )  # fmt: skip


@command()
def bouts(
    scores: Annotated[
        Path, typer.Argument(metavar="SCORES", help="A scores table, or a folder of results.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", help="The bout table to write.")],
    fit_to: Annotated[
        list[Path] | None,
        typer.Option(metavar="LABELS", help="Fit the rule to these labels. Can be repeated."),
    ] = None,
    recipe: o.Recipe = DEFAULT_RECIPE,
    footage: o.KnownFootage = None,
    ethogram: o.Ethogram = None,
    quiet: o.Quiet = False,
) -> None:
    """Cut bouts from scores, boutline's or another tool's."""
    boutline.bouts(
        scores,
        out,
        recipe=recipe,
        fit_to=fit_to or (),
        footage=footage,
        ethogram=ethogram,
        quiet=quiet,
    )


@command()
def summarize(
    labels: o.Labels,
    out: o.Out,
    footage: o.KnownFootage = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="Also pool by a column, subject or hour. Can be repeated."
        ),
    ] = None,
    bin_s: Annotated[
        float | None, typer.Option("--bin", metavar="SECONDS", help="Also summarize bins of time.")
    ] = None,
    ethogram: o.Ethogram = None,
    quiet: o.Quiet = False,
) -> None:
    """Counts, rates, durations and time budgets, from a person's or a model's bouts."""
    result = boutline.summarize(
        labels, out, footage=footage, by=by or (), bin_s=bin_s, ethogram=ethogram, quiet=quiet
    )
    _finish(result.failures)


@command()
def compare(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="The labels taken as right.")],
    other: Annotated[Path, typer.Argument(metavar="OTHER", help="A model's or a person's bouts.")],
    out: o.Out,
    footage: o.KnownFootage = None,
    tolerance: Annotated[
        float, typer.Option(metavar="SECONDS", help="Bouts that start this near each other pair.")
    ] = 0.5,
    onsets_only: Annotated[
        bool,
        typer.Option("--onsets-only", help="Do not also pair bouts that share half their time."),
    ] = False,
    ethogram: o.Ethogram = None,
    quiet: o.Quiet = False,
) -> None:
    """Measure how far two sets of bouts agree, over the time that both observed."""
    result = boutline.compare(
        truth, other, out, footage=footage, tolerance_s=tolerance, onsets_only=onsets_only,
        ethogram=ethogram, quiet=quiet,
    )  # fmt: skip
    _finish(result.failures)


def _finish(failures: Sequence[str]) -> None:
    if failures:
        raise InputError(
            f"{counted(len(failures), 'input')} failed, as said above. The rest was done."
        )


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

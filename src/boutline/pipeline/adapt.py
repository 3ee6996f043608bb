"""`adapt`: continuing a V-JEPA's self-supervised training on unlabelled footage."""

import json
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from time import monotonic

import pandas as pd
import torch

from boutline.analysis.figures.losses import draw_adaptation
from boutline.analysis.figures.style import as_files, file_names
from boutline.core.adaptation import DEFAULT_ADAPTATION, AdaptRecipe
from boutline.core.errors import InputError
from boutline.core.files import Labels, Location, as_paths
from boutline.core.machine import Machine
from boutline.core.recipe import DEFAULT_DETECTOR
from boutline.core.recording import Recording
from boutline.core.wording import counted
from boutline.formats.output_folder import OutputFolder
from boutline.formats.settings import read_adaptation
from boutline.models.backbone import VIDEO_KINDS, check_side
from boutline.models.device import choose_device, describe_device
from boutline.models.vjepa_files import (
    CONTEXT,
    PREDICTOR,
    TARGET,
    VJEPA_FILES,
    load_encoder,
    load_predictor,
    write_vjepa,
)
from boutline.models.weights import ADAPTATION_CARD, ADAPTATION_FORMAT, Weights, find_weights
from boutline.pipeline.footage import Problems, file_key, find_recordings
from boutline.pipeline.progress import Progress
from boutline.pipeline.results import describe_making, write_files
from boutline.pipeline.snippets import find_snippets
from boutline.pipeline.subjects import Tracks
from boutline.tracking.detector import Detector
from boutline.training.adaptation.loop import COLUMNS, Adaptation
from boutline.training.adaptation.objective import Objective
from boutline.training.adaptation.team import Team
from boutline.training.checkpoints import MODEL, Checkpoint, clear_checkpoints

HOLDS = "an adapted backbone"
LOG_FILES = ("log.csv", *file_names("log"))
# A checkpoint of ViT-L is 5 GB, so it is written less often than a head's.
SAVE_EVERY_S, LOG_EVERY_S = 900, 30


@dataclass(frozen=True)
class Adapted:
    """The backbone's folder, and a row of `log` for each step."""

    backbone: Path
    log: pd.DataFrame
    failures: list[str]
    notes: list[str]


def adapt(
    footage: Labels,
    out: Location,
    *,
    recipe: Location = DEFAULT_ADAPTATION,
    backbone: Location | None = None,
    tracks: Location | None = None,
    detector: Location | None = None,
    prompt: str | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    machine: Machine | None = None,
    quiet: bool = False,
) -> Adapted:
    """Adapt a backbone to one or more sets of footage, and write it to the folder `out`.

    Clips are centered on animals if there are `tracks`, a `detector` or a `prompt`.
    """
    settings, machine = read_adaptation(recipe, backbone, steps, batch_size), machine or Machine()
    if tracks and (detector or prompt):
        raise InputError("Animals come from --tracks or from a detector. Give only one of them.")
    if (Path(out) / ADAPTATION_CARD).exists():
        raise InputError(
            f"{out} holds a finished backbone, which models may depend on. Give another folder "
            "with -o, or delete it first."
        )
    team = Team(choose_device(machine)[0])
    problems = Problems(Progress(quiet=quiet or not team.leads))
    recordings = recordings_in(as_paths(footage), problems.progress)
    finder: Tracks | Detector | None = (
        Tracks(Path(tracks), recordings, problems) if tracks else None
    )
    if detector or prompt:
        finder = Detector(str(detector or DEFAULT_DETECTOR), prompt, None, machine)
    log = adapt_to(recordings, finder, settings, Path(out), team, machine, problems)
    return Adapted(Path(out), log, problems.failures, problems.notes)


def recordings_in(paths: Sequence[Path], progress: Progress) -> list[Recording]:
    """Several folders may use the same names, so with several each name starts with its folder."""
    found: dict[str, Recording] = {}
    for path in paths:
        for one in find_recordings(path, progress):
            name = (path / one.name).as_posix() if len(paths) > 1 and path.is_dir() else one.name
            found.setdefault(file_key(one.chapters[0].path), replace(one, name=name))
    return list(found.values())


def adapt_to(
    recordings: Sequence[Recording],
    finder: Tracks | Detector | None,
    recipe: AdaptRecipe,
    out: Path,
    team: Team,
    machine: Machine,
    problems: Problems,
) -> pd.DataFrame:
    """Do the work of `adapt`, and return the log."""
    settings, progress = recipe.training, problems.progress
    if settings.batch < team.size:
        raise InputError(f"{team.size} processes need a --batch-size of at least {team.size}.")
    with team.leader_first():
        logs = OutputFolder(out, HOLDS, LOG_FILES)
        folder = OutputFolder(out, HOLDS, (*VJEPA_FILES, ADAPTATION_CARD))
        weights = find_weights(recipe.backbone.name)
        objective = _objective(weights, recipe)
        snippets, seen, empty = find_snippets(
            recordings, finder, recipe.snippets, out / MODEL, problems
        )
    around = (
        f"around animals, and {empty:,} without any were dropped" if finder else "of whole frames"
    )
    progress.say(
        f"{counted(len(snippets), 'snippet')} from {counted(len(seen), 'recording')}, {around}.\n"
        f"{counted(settings.steps, 'step')} of {settings.batch} clips, "
        f"on {describe_device(machine)}{f' in {team.size} processes' if team.size > 1 else ''}."
    )
    drawn = [(s.index.fingerprint, s.frames, s.boxes is None or s.boxes.tolist()) for s in snippets]
    made_from = recipe.model_dump(exclude={"name", "backbone"}), weights.source.fingerprint, drawn
    checkpoint = Checkpoint.of(out / MODEL, [repr(made_from).encode()])
    run = Adaptation(objective, weights, snippets, recipe, team, choose_device(machine)[1])
    run.restore(checkpoint)
    if run.rows:
        progress.say(f"Going on from the checkpoint of step {len(run.rows):,}.")
    _train(run, checkpoint, logs, settings.steps, team, progress)

    log = _log(run)
    if passed := int(log["unreadable"].sum()):
        problems.note(f"{counted(passed, 'time')}, a damaged snippet was replaced by another.")
    if team.leads:
        card = {
            "format": ADAPTATION_FORMAT,
            "started_from": asdict(weights.source),
            "recipe": recipe.model_dump(),
            "offered": len(recordings),
            "snippets": len(snippets),
            "empty_snippets": empty,
            "made": describe_making(machine),
            "recordings": seen,
            "seen": sorted(weights.seen.union(*seen.values())),
        }
        networks = {
            TARGET: objective.target,
            CONTEXT: objective.context,
            PREDICTOR: objective.predictor,
        }
        with folder.writing() as scratch:
            write_vjepa(weights, networks, scratch)
            text = json.dumps(card, indent=1, ensure_ascii=False)
            (scratch / ADAPTATION_CARD).write_text(text, encoding="utf-8")
        clear_checkpoints(out, MODEL)
    progress.say(
        f"Backbone: {out}. A lower loss does not prove it better. To find out: boutline evaluate "
        f"FOOTAGE LABELS --recipe motion --backbone {out} --against {recipe.backbone.name} -o OUT"
    )
    return log


def _objective(weights: Weights, recipe: AdaptRecipe) -> Objective:
    name = weights.source.name
    if weights.config.get("model_type") not in VIDEO_KINDS:
        raise InputError(f"{name} is no V-JEPA, and only those can be adapted. Give one.")
    context, target = (load_encoder(weights, role).float() for role in (CONTEXT, TARGET))
    check_side(weights, target.shape.patch, recipe.snippets.side, "snippets")
    predictor = load_predictor(weights, target.shape).float()
    return Objective(context, target, predictor, recipe.training.last_blocks)


def _train(
    run: Adaptation,
    checkpoint: Checkpoint,
    logs: OutputFolder,
    steps: int,
    team: Team,
    progress: Progress,
) -> None:
    def write_log(*, plot: bool) -> None:
        if not team.leads:
            return
        log = _log(run)
        # Rates of a millionth would be lost to the rounding of other tables.
        files = {
            "log.csv": log.to_csv(index=False, float_format="%.6g", lineterminator="\n").encode()
        }
        if plot:
            files.update(as_files("log", lambda: draw_adaptation(log)))
        with OutputFolder(logs.path, HOLDS, list(files)).writing() as scratch:
            write_files(scratch, files)

    saved, saved_at, logged_at = len(run.rows), monotonic(), 0.0
    with (
        _asked_to_stop() as asked,
        progress.task("Adapting", steps - len(run.rows)) as advance,
        closing(run.steps()) as stepping,
    ):
        for _ in stepping:
            advance(1)
            if trouble := run.trouble:
                write_log(plot=True)
                kept = f"The checkpoint of step {saved:,} is kept" if saved else "Nothing was saved"
                raise InputError(
                    f"Adaptation stopped at step {len(run.rows):,}: {trouble}. {kept}. See "
                    f"{logs.path / 'log.svg'}, and start again with a lower learning_rate."
                )
            # All must stop, or save, after the same step.
            votes = torch.tensor([asked.is_set(), monotonic() - saved_at > SAVE_EVERY_S]).float()
            team.add_up([votes := votes.to(team.device)])
            stop, due = (votes > 0).tolist()
            if (stop or due) and team.leads:
                run.save(checkpoint)
            if stop or due:
                write_log(plot=True)
                saved, saved_at = len(run.rows), monotonic()
            elif monotonic() - logged_at > LOG_EVERY_S:
                write_log(plot=False)
                logged_at = monotonic()
            if stop:
                raise InputError(f"Stopped after step {saved:,}. Give the same command to go on.")
    write_log(plot=True)


@contextmanager
def _asked_to_stop() -> Iterator[threading.Event]:
    """The first SIGTERM or Ctrl-C lets the step finish. A second Ctrl-C is the usual one."""
    asked, kinds = threading.Event(), (signal.SIGTERM, signal.SIGINT)
    if threading.current_thread() is not threading.main_thread():
        yield asked
        return

    def ask(*_: object) -> None:
        asked.set()
        signal.signal(signal.SIGINT, usual[1])

    usual = [signal.signal(kind, ask) for kind in kinds]
    try:
        yield asked
    finally:
        for kind, handler in zip(kinds, usual, strict=True):
            signal.signal(kind, handler)


def _log(run: Adaptation) -> pd.DataFrame:
    log = pd.DataFrame(run.rows, columns=list(COLUMNS)).astype({"unreadable": int})
    log.insert(0, "step", log.index + 1)
    return log

"""`adapt`: continuing a V-JEPA's self-supervised training on unlabelled footage."""

import hashlib
import json
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pandas as pd

from boutline.core.adaptation import DEFAULT_ADAPTATION, AdaptRecipe
from boutline.core.errors import InputError
from boutline.core.files import Labels, Location, as_paths
from boutline.core.machine import Machine
from boutline.core.recipe import DEFAULT_DETECTOR
from boutline.core.recording import Recording
from boutline.core.wording import counted
from boutline.formats.locks import in_use
from boutline.formats.output_file import check_writable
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
from boutline.pipeline.adapt_steps import HOLDS, LOG_FILES, log_of, take_steps
from boutline.pipeline.calls import Call
from boutline.pipeline.footage import Problems, file_key, find_recordings
from boutline.pipeline.gpus import as_team
from boutline.pipeline.progress import Progress
from boutline.pipeline.results import check_device, describe_making
from boutline.pipeline.snippets import find_snippets
from boutline.pipeline.subjects import Tracks
from boutline.tracking.detector import Detector
from boutline.training.adaptation.loop import Adaptation
from boutline.training.adaptation.objective import Objective
from boutline.training.adaptation.unfinished import ABOUT, take_up
from boutline.training.checkpoints import MODEL, clear_checkpoints
from boutline.training.team import Team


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
    call = Call.of(adapt, **locals())
    if batch_size is not None and batch_size < 2:
        raise InputError("Give a --batch-size of at least 2: one clip cannot show a collapse.")
    settings, machine = read_adaptation(recipe, backbone, steps, batch_size), machine or Machine()
    if tracks and (detector or prompt):
        raise InputError("Animals come from --tracks or from a detector. Give only one of them.")
    check_unfinished(Path(out))
    team = Team(choose_device(machine)[0])
    problems = Problems(Progress(quiet=quiet or not team.leads))
    check_device(machine, problems.progress)
    with in_use(Path(out)) if team.leads else nullcontext():
        if outcome := as_team(call):
            log = pd.read_csv(Path(out, "log.csv"))
            return Adapted(Path(out), log, outcome.failures, outcome.notes)
        recordings = recordings_in(as_paths(footage), problems)
        finder: Tracks | Detector | None = (
            Tracks(Path(tracks), recordings, problems) if tracks else None
        )
        if detector or prompt:
            finder = Detector(str(detector or DEFAULT_DETECTOR), prompt, None, machine)
        log = adapt_to(recordings, finder, settings, Path(out), team, machine, problems)
    return Adapted(Path(out), log, problems.failures, problems.notes)


def check_unfinished(out: Path) -> None:
    """Refuse a folder that cannot take an adaptation."""
    check_writable(out)
    if (out / ADAPTATION_CARD).exists():
        raise InputError(
            f"{out} holds a finished backbone, which models may depend on. Give another folder "
            "with -o, or delete it first."
        )


def recordings_in(paths: Sequence[Path], problems: Problems) -> list[Recording]:
    """Several folders may use the same names, so with several each name starts with its folder."""
    found: dict[str, Recording] = {}
    for path in paths:
        for one in find_recordings(path, problems):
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
    without: Collection[str] = (),
) -> pd.DataFrame:
    """Do the work of `adapt`, and return the log. `without` has the checksums of files to avoid."""
    settings, progress = recipe.training, problems.progress
    if settings.batch < team.size:
        raise InputError(f"{team.size} processes need a --batch-size of at least {team.size}.")
    with team.leader_first():
        OutputFolder(out, HOLDS, LOG_FILES, may_be_open=True)
        folder = OutputFolder(out, HOLDS, (*VJEPA_FILES, ADAPTATION_CARD))
        weights = find_weights(recipe.backbone.name)
        objective = _objective(weights, recipe)
        snippets, seen, empty = find_snippets(
            recordings, finder, recipe.snippets, out / MODEL, problems, without
        )
        checkpoint, snippets = take_up(out / MODEL, recipe, weights.source.fingerprint, snippets)
    around = (
        f"around animals, and {empty:,} without any were dropped" if finder else "of whole frames"
    )
    progress.say(
        f"{counted(len(snippets), 'snippet')} from {counted(len(seen), 'recording')}, {around}.\n"
        f"{counted(settings.steps, 'step')} of {settings.batch} clips, "
        f"on {describe_device(machine)}{f' in {team.size} processes' if team.size > 1 else ''}."
    )
    run = Adaptation(objective, weights, snippets, recipe, team, choose_device(machine)[1])
    run.restore(checkpoint)
    team.meet()
    if run.rows:
        progress.say(f"Going on from the checkpoint of step {len(run.rows):,}.")
    elif checkpoint.path.exists():
        problems.note(f"The checkpoint in {out} is damaged, so the adaptation starts anew.")
    take_steps(run, checkpoint, out, settings.steps, team, machine.threads, problems)

    log = log_of(run)
    if passed := int(log["unreadable"].sum()):
        problems.note(
            f"{counted(passed, 'time')}, a damaged snippet was replaced by another. "
            "`boutline scan` lists the damaged files."
        )
    if team.leads:
        card = {
            "format": ADAPTATION_FORMAT,
            "started_from": asdict(weights.source),
            "recipe": recipe.model_dump(),
            "offered": offered(recordings, finder, without),
            "snippets": len(snippets),
            "empty_snippets": empty,
            "made": describe_making(describe_device(machine)),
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
        (out / MODEL / ABOUT).unlink(missing_ok=True)
        clear_checkpoints(out, MODEL)
    boxes = f' --tracks "{finder.path}"' if isinstance(finder, Tracks) else ""
    progress.say(
        f"Backbone: {out}. A lower loss does not prove it better. To find out: boutline evaluate "
        f'FOOTAGE LABELS{boxes} --recipe motion --backbone "{out}" --against '
        f'"{recipe.backbone.name}" -o OUT'
    )
    return log


def offered(
    recordings: Sequence[Recording], finder: Tracks | Detector | None, without: Collection[str]
) -> str:
    """Return what tells one choice of footage from another, without reading it."""
    paths = [chapter.path for each in recordings for chapter in each.chapters]
    files = sorted((path.name, path.stat().st_size) for path in paths if path.is_file())
    detector = finder.made_from if isinstance(finder, Detector) else None
    return hashlib.sha256(repr((files, detector, sorted(without))).encode()).hexdigest()


def _objective(weights: Weights, recipe: AdaptRecipe) -> Objective:
    name = weights.source.name
    if weights.config.get("model_type") not in VIDEO_KINDS:
        raise InputError(f"{name} is no V-JEPA, and only those can be adapted. Give one.")
    context, target = (load_encoder(weights, role).float() for role in (CONTEXT, TARGET))
    check_side(weights, target.shape.patch, recipe.snippets.side, "snippets")
    predictor = load_predictor(weights, target.shape).float()
    return Objective(context, target, predictor, recipe.training.last_blocks)

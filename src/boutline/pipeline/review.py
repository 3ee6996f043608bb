"""`review`: check, correct and audit in a browser."""

import os
import sys
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from boutline.core.errors import InputError
from boutline.core.ethogram import behavior_key
from boutline.core.files import Labels, Location, as_paths, replacing
from boutline.core.machine import Machine
from boutline.core.wording import some
from boutline.formats.fingerprints import identify, write_fingerprints
from boutline.formats.output_file import check_writable
from boutline.formats.output_folder import read_manifest
from boutline.formats.settings import read_ethogram
from boutline.formats.sources import SOURCES_FILE, Sources, read_sources, write_sources
from boutline.pipeline import audit_exchange
from boutline.pipeline.footage import Problems, find_recordings, with_starts
from boutline.pipeline.progress import Progress
from boutline.pipeline.review_footage import Footage, with_lengths
from boutline.pipeline.review_results import Review, check_columns, undo_misplaced, update_results
from boutline.reviewing.actions import begin_audit
from boutline.reviewing.desk import SAME_NAMES, Desk, check_same_footage
from boutline.reviewing.journal import REVIEW_FOLDER, Behaviors
from boutline.reviewing.known_footage import KnownFootage
from boutline.reviewing.predictions import has_predictions
from boutline.reviewing.server import Server

if TYPE_CHECKING:
    from boutline.pipeline.review_models import Networks

EXPORTED_WINDOWS = 60


def review(
    source: Location,
    out: Location | None = None,
    *,
    port: int = 0,
    ethogram: Location | None = None,
    by: str | Sequence[str] | None = None,
    within: float | None = None,
    new_audit: bool = False,
    seed: int | None = None,
    export_audit: Location | None = None,
    windows: int = EXPORTED_WINDOWS,
    import_audit: Labels = (),
    update: bool = False,
    backbone: Location | None = None,
    machine: Machine | None = None,
    quiet: bool = False,
) -> Review:
    """Serve the review of a folder of predictions until Ctrl-C, and return its tables.

    With `out`, `source` is footage, and the review is kept there. With `update`, or an audit to
    export or import, nothing is served.
    """
    problems = Problems(Progress(quiet=quiet))
    if new_audit and import_audit:
        raise InputError("A new audit has no scored clips yet. Leave out --new-audit.")
    if export_audit:
        audit_exchange.check_empty(Path(export_audit))
    desk = open_desk(Path(source), Path(out) if out else None, problems)
    with desk.open():
        _note_wishes(desk, ethogram, [by] if isinstance(by, str) else by, within)
        if seed is not None and desk.audit and not new_audit and seed != desk.audit.seed:
            raise InputError(f"The audit was drawn with seed {desk.audit.seed}. Add --new-audit.")
        if new_audit or ((export_audit or seed is not None) and not desk.audit):
            begin_audit(desk, seed)
    with desk.open():
        audit = desk.audit
    if import_audit:
        if not audit:
            raise InputError(f"{desk.folder} has no audit. --export-audit begins one.")
        audit_exchange.import_audit(desk, audit, Footage(desk), as_paths(import_audit), problems)
    if export_audit and audit:
        audit_exchange.export_audit(
            desk, audit, Footage(desk), Path(export_audit), windows, problems
        )
    if not (update or export_audit or import_audit):
        with (
            serve(desk, port, machine or Machine(), backbone, problems) as server,
            suppress(KeyboardInterrupt),
        ):
            problems.progress.say("Open this address. Every action is saved; Ctrl-C here stops.")
            print(server.address, flush=True)
            # Without a screen, the browser would be one that takes over the terminal.
            screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
            if screen and sys.stdout.isatty():
                webbrowser.open(server.address)
            server.wait()
    result = update_results(desk)
    problems.progress.say(f"The tables in {desk.folder} are up to date.")
    return replace(result, failures=problems.failures)


def open_desk(source: Path, out: Path | None, problems: Problems) -> Desk:
    """Read a review, or begin one."""
    if out:
        if (holds := (read_manifest(out) or {}).get("holds", "predictions")) != "predictions":
            raise InputError(f"{out} holds {holds}. Give another folder with -o.")
        check_writable(out)
        recordings = with_starts(find_recordings(source, problems))
        check_same_footage(out, recordings)
        if has_predictions(out):
            names = [each.name for each in read_sources(out / SOURCES_FILE, out).recordings]
            if not set(names) & {each.name for each in recordings}:
                raise InputError(f'{source} has no "{names[0]}", as {out} has. {SAME_NAMES}')
        recordings, given = with_lengths(recordings, problems), out / REVIEW_FOLDER / SOURCES_FILE
        found = identify(recordings, lambda chapter: "" if chapter.duration_s else None)
        if has_predictions(out) and (others := KnownFootage(out).others(recordings, found, {})):
            raise InputError(
                f"The predictions in {out} are of other footage that is also named "
                f"{some(others, 3)}. Give what was predicted, or another folder with -o."
            )
        with replacing(given) as scratch:
            write_sources(Sources(recordings=recordings), scratch, out)
        write_fingerprints(found, given)
    desk = Desk(out or source)
    undo_misplaced(desk, problems)
    if not desk.predictions.bouts:
        raise InputError(f"None of the footage of {source} can be read. See `boutline scan`.")
    return desk


def serve(
    desk: Desk, port: int, machine: Machine, backbone: Location | None, problems: Problems
) -> Server:
    """Start the server, with what it needs of footage and models."""
    footage = Footage(desk)

    @cache
    def networks() -> "Networks":
        from boutline.pipeline.review_models import Networks

        return Networks(footage, machine, str(backbone) if backbone else None)

    def update() -> None:
        try:
            update_results(desk)
        except (InputError, OSError) as error:
            problems.note(f"The review is saved, but the results are not up to date. {error}")

    return Server(
        desk,
        port,
        footage.files,
        lambda *moment: networks().attention(desk.predictions.sources, *moment),
        lambda *moments: networks().describe(*moments),
        update,
    )


def _note_wishes(
    desk: Desk, ethogram: Location | None, by: Sequence[str] | None, within: float | None
) -> None:
    if within is not None and not 0 < within < 100:
        raise InputError(f"--within {within:g} cannot be used. Give a percentage, such as 10.")
    check_columns(by or (), desk.predictions.sources.recordings)
    given = {"by": list(by) if by else None, "within_percent": within}
    wishes = desk.wishes.model_copy(update={k: one for k, one in given.items() if one is not None})
    if wishes != desk.wishes:
        desk.record(wishes)
    known = set(map(behavior_key, desk.ethogram.names))
    declared = read_ethogram(Path(ethogram)).behaviors if ethogram else ()
    if new := [one for one in declared if behavior_key(one.name) not in known]:
        desk.record(Behaviors(behaviors=new))

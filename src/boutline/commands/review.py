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

from boutline.core.diagnostics import Diagnostics
from boutline.core.ethogram import behavior_key
from boutline.core.files import Labels, Location, as_paths, replacing
from boutline.core.machine import Machine
from boutline.core.messages import InputError, format_names
from boutline.footage.recordings import find_recordings, with_starts
from boutline.formats.output_file import check_writable
from boutline.formats.output_folder import read_manifest
from boutline.formats.settings import read_ethogram
from boutline.formats.sources import (
    SOURCES_FILE,
    Sources,
    identify,
    read_sources,
    write_fingerprints,
    write_sources,
)
from boutline.reviewing import audit_exchange
from boutline.reviewing.actions import begin_audit
from boutline.reviewing.footage import Footage, with_lengths
from boutline.reviewing.journal import REVIEW_FOLDER, Behaviors
from boutline.reviewing.known_footage import KnownFootage
from boutline.reviewing.predictions import has_predictions
from boutline.reviewing.results import Review, check_columns, undo_misplaced, update_results
from boutline.reviewing.server import Server
from boutline.reviewing.session import SAME_NAMES, ReviewSession, check_same_footage

if TYPE_CHECKING:
    from boutline.commands._review_models import Networks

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
    """Check, correct and audit predicted bouts in a web browser, or score new footage there.

    This prints the address of the review page, and serves the page until you press Ctrl-C. Every
    action is saved at once. With `update`, `export_audit` or `import_audit`, no page is served, and
    the function returns as soon as its files are written.

    Args:
        source: A folder that `predict` or `run` wrote. If you give `out`, this is footage instead.
        out: The folder in which to keep the review of that footage.
        port: The port on which to serve the page. With 0, any free port is used.
        ethogram: The path of a TOML file that declares more behaviors to score.
        by: A column of the recordings table, "subject" or "hour", or a list of those. The audit's
            figures are also given for each of its values. The choice is remembered.
        within: The half-width of confidence interval that you aim for, in percent. The audit
            estimates how many more minutes of scoring would reach it. At first it is 20.
        new_audit: Whether to draw a new audit, from the footage and the bouts as they are now.
        seed: The number that fixes the audit's random draw. By default, it is chosen at random.
        export_audit: A new or empty folder, to which the audit's next windows are written as clips
            with a BORIS project.
        windows: The number of windows to export.
        import_audit: The path of a label file that scores the exported clips, or a list of them.
        update: Whether to only bring the tables and the report up to date.
        backbone: The image model that suggests windows to score, instead of the default one.
        machine: How to use the computer, as a `Machine`. By default, boutline chooses.
        quiet: Whether to print only problems, and no progress.

    Returns:
        A `Review`, which holds the checked bouts and the corrected numbers.

    Raises:
        InputError: `source` holds neither predictions nor footage that can be read, or the settings
            of the audit cannot be used.

    Examples:
        Leave out `update` to work in the browser. Here, all the footage was scored beforehand.

        >>> review = boutline.review("results", update=True)
        >>> review.summary["review_status"].unique().tolist()
        ['scored']
    """
    diagnostics = Diagnostics(quiet=quiet)
    if new_audit and import_audit:
        raise InputError("A new audit has no scored clips yet. Leave out --new-audit.")
    if export_audit:
        audit_exchange.check_empty(Path(export_audit))
    session = open_session(Path(source), Path(out) if out else None, diagnostics)
    with session.open():
        _record_settings(session, ethogram, [by] if isinstance(by, str) else by, within)
        if seed is not None and session.audit and not new_audit and seed != session.audit.seed:
            drawn_with = session.audit.seed
            raise InputError(f"The audit was drawn with seed {drawn_with}. Add --new-audit.")
        if new_audit or ((export_audit or seed is not None) and not session.audit):
            begin_audit(session, seed)
    with session.open():
        audit = session.audit
    if import_audit:
        if not audit:
            raise InputError(f"{session.folder} has no audit. --export-audit begins one.")
        audit_exchange.import_audit(
            session, audit, Footage(session), as_paths(import_audit), diagnostics
        )
    if export_audit and audit:
        audit_exchange.export_audit(
            session, audit, Footage(session), Path(export_audit), windows, diagnostics
        )
    if not (update or export_audit or import_audit):
        with (
            serve(session, port, machine or Machine(), backbone, diagnostics) as server,
            suppress(KeyboardInterrupt),
        ):
            diagnostics.info("Open this address. Every action is saved; Ctrl-C here stops.")
            print(server.address, flush=True)
            # Without a screen, the browser would be one that takes over the terminal.
            screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
            if screen and sys.stdout.isatty():
                webbrowser.open(server.address)
            server.wait()
    result = update_results(session)
    diagnostics.info(f"The tables in {session.folder} are up to date.")
    return replace(result, failures=diagnostics.failures)


def open_session(source: Path, out: Path | None, diagnostics: Diagnostics) -> ReviewSession:
    """Read a review, or begin one."""
    if out:
        if (holds := (read_manifest(out) or {}).get("holds", "predictions")) != "predictions":
            raise InputError(f"{out} holds {holds}. Give another folder with -o.")
        check_writable(out)
        recordings = with_starts(find_recordings(source, diagnostics))
        check_same_footage(out, recordings)
        if has_predictions(out):
            predicted = read_sources(out / SOURCES_FILE, out).recordings
            names = [recording.name for recording in predicted]
            if not set(names) & {recording.name for recording in recordings}:
                raise InputError(f'{source} has no "{names[0]}", as {out} has. {SAME_NAMES}')
        recordings = with_lengths(recordings, diagnostics)
        sources_path = out / REVIEW_FOLDER / SOURCES_FILE
        hashes = identify(recordings, lambda chapter: "" if chapter.duration_s else None)
        if has_predictions(out) and (others := KnownFootage(out).others(recordings, hashes, {})):
            raise InputError(
                f"The predictions in {out} are of other footage that is also named "
                f"{format_names(others, 3)}. Give what was predicted, or another folder with -o."
            )
        with replacing(sources_path) as scratch:
            write_sources(Sources(recordings=recordings, footage=str(source)), scratch, out)
        write_fingerprints(hashes, sources_path)
    session = ReviewSession(out or source)
    undo_misplaced(session, diagnostics)
    if not session.predictions.bouts:
        raise InputError(f"None of the footage of {source} can be read. See `boutline scan`.")
    return session


def serve(
    session: ReviewSession,
    port: int,
    machine: Machine,
    backbone: Location | None,
    diagnostics: Diagnostics,
) -> Server:
    """Start the server, with what it needs of footage and models."""
    footage = Footage(session)

    @cache
    def networks() -> "Networks":
        from boutline.commands._review_models import Networks

        return Networks(footage, machine, str(backbone) if backbone else None)

    def update() -> None:
        try:
            update_results(session)
        except (InputError, OSError) as error:
            diagnostics.note(f"The review is saved, but the results are not up to date. {error}")

    return Server(
        session,
        port,
        footage.files,
        lambda *moment: networks().attention(session.predictions.sources, *moment),
        lambda *moments: networks().describe(*moments),
        update,
    )


def _record_settings(
    session: ReviewSession,
    ethogram: Location | None,
    by: Sequence[str] | None,
    within: float | None,
) -> None:
    if within is not None and not 0 < within < 100:
        raise InputError(f"--within {within:g} cannot be used. Give a percentage, such as 10.")
    check_columns(by or (), session.predictions.sources.recordings)
    stated = {"by": list(by) if by else None, "within_percent": within}
    changes = {name: setting for name, setting in stated.items() if setting is not None}
    audit_settings = session.audit_settings.model_copy(update=changes)
    if audit_settings != session.audit_settings:
        session.record(audit_settings)
    existing = set(map(behavior_key, session.ethogram.names))
    declared = read_ethogram(Path(ethogram)).behaviors if ethogram else ()
    if new := [behavior for behavior in declared if behavior_key(behavior.name) not in existing]:
        session.record(Behaviors(behaviors=new))

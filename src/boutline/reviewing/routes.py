"""The page's requests. None names a file: footage is asked for by recording."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from typing import Annotated

from fastapi import Body, FastAPI, Query, Request, Response
from fastapi.responses import JSONResponse

from boutline.core import spans
from boutline.core.errors import InputError
from boutline.core.tracks import Key
from boutline.reviewing import actions
from boutline.reviewing.clips import Clips
from boutline.reviewing.desk import Desk
from boutline.reviewing.queueing import Queue
from boutline.reviewing.sheet import MARGIN_S, StaleError
from boutline.reviewing.suggesting import Suggester
from boutline.reviewing.tables import REVIEWED_FILE, reviewed_table, write_own
from boutline.reviewing.views import View, audit_view, scores_view, sheet_view, study_view
from boutline.video.proxy import Files

AHEAD = 12
TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
# A report states what it may load in its own header, and has its scripts inside it.
REPORT_POLICY = {"Content-Security-Policy": "frame-ancestors 'none'"}

Time = Annotated[float, Query(ge=-1e9, le=1e9)]
Count = Annotated[int, Query(ge=-(10**9), le=10**9)]


@dataclass(frozen=True)
class Helpers:
    """What a review is handed. `attention` gives a PNG, and `update` rewrites the results."""

    files_of: Callable[[Key], Files]
    attention: Callable[[Key, float, str], bytes]
    update: Callable[[], object]
    changed: Callable[[], None]
    clips: Clips
    suggester: Suggester


def make_app(desk: Desk, helpers: Helpers) -> FastAPI:
    """Return the application, unguarded."""
    # A tracer that something else in the process set up would get names of files and behaviors.
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})

    def refusal(_: Request, error: Exception) -> Response:
        return JSONResponse({"problem": str(error)}, 409)

    for kind in (StaleError, InputError, OSError):
        app.add_exception_handler(kind, refusal)
    _add_reading(app, desk, helpers)
    _add_footage(app, desk, helpers)
    _add_acting(app, desk, helpers)
    _add_pages(app, desk, helpers)
    return app


def _known(desk: Desk, recording: str, subject: str) -> Key:
    if recording not in desk.recordings:
        raise StaleError("That recording is not in this study.")
    return recording, subject


def _add_reading(app: FastAPI, desk: Desk, helpers: Helpers) -> None:
    queue = Queue(desk)

    @app.get("/api/queue")
    def waiting(skip: Count = 0) -> Response:
        with desk.open():
            left, items = queue.waiting(skip, AHEAD)
            coming = [(key, (a - MARGIN_S, b + MARGIN_S)) for key, (_, a, b) in items]
            view = {"study": study_view(desk), "left": left, "coming": coming}
            if items:
                key, bout = items[0]
                view |= {"bout": bout, "sheet": sheet_view(desk, key, desk.sheet(key))}
        helpers.clips.expect(coming)
        return JSONResponse(view)

    @app.get("/api/windows")
    def windows(skip: Count = 0, like: str | None = None) -> Response:
        with desk.open():
            sheets = {key: desk.sheet(key) for key in desk.predictions.bouts}
            finished = {(edit.track, edit.at_s) for edit in desk.edits.values()}
            ranked = helpers.suggester.suggest(sheets, finished, [like] if like else [])
            coming = ranked[skip % max(len(ranked), 1) :][:4]
            view: View = {"study": study_view(desk), "coming": coming}
            view |= {"compared": helpers.suggester.progress, "notice": helpers.suggester.problem}
            if coming:
                key, span = coming[0]
                view |= {"span": span, "sheet": sheet_view(desk, key, sheets[key])}
        helpers.clips.expect(coming)
        return JSONResponse(view)

    @app.get("/api/audit")
    def audit() -> Response:
        with desk.open():
            view = {"study": study_view(desk), **audit_view(desk)}
        helpers.clips.expect(view.get("coming", ()))
        return JSONResponse(view)

    @app.get("/api/tracks")
    def tracks() -> Response:
        with desk.open():
            return JSONResponse(list(desk.predictions.bouts))

    @app.get("/api/sheet")
    def sheet(recording: str, subject: str) -> Response:
        with desk.open():
            key = _known(desk, recording, subject)
            view = {"study": study_view(desk), "sheet": sheet_view(desk, key, desk.sheet(key))}
            return JSONResponse(view | {"left": queue.waiting(0, 0)[0]})

    @app.get("/api/scores")
    def scores(recording: str, subject: str, start_s: Time, end_s: Time) -> Response:
        return JSONResponse(scores_view(desk, (recording, subject), start_s, end_s))


def _add_footage(app: FastAPI, desk: Desk, helpers: Helpers) -> None:
    @app.get("/api/frames")
    def frames(recording: str, subject: str, tile: Count) -> Response:
        proxy = helpers.clips.get(_known(desk, recording, subject), tile)
        return JSONResponse({"frames": proxy.frames_s, "boxes": proxy.boxes})

    @app.get("/api/clip")
    def clip(recording: str, subject: str, tile: Count) -> Response:
        proxy = helpers.clips.get(_known(desk, recording, subject), tile)
        return Response(proxy.video, media_type="video/mp4")

    @app.get("/api/attention")
    def attention(recording: str, subject: str, time_s: Time, behavior: str) -> Response:
        picture = helpers.attention(_known(desk, recording, subject), time_s, behavior)
        return Response(picture, media_type="image/png")


def _add_acting(app: FastAPI, desk: Desk, helpers: Helpers) -> None:
    def saved(**more: object) -> View:
        """The action is in the journal by now, whatever becomes of the table."""
        helpers.changed()
        try:
            write_own(reviewed_table(desk), desk.folder, REVIEWED_FILE)
        except OSError as error:
            more["notice"] = (
                f"Saved, but {REVIEWED_FILE} is not up to date ({error.strerror}). If it is open "
                "in another program, close it."
            )
        return {"lines": len(desk.journal.lines), **more}

    @contextmanager
    def files_behind(track: Callable[[], Key]) -> Iterator[Files]:
        """Open the desk for a decision, which counts only while the right video is in place."""
        with desk.open():
            revision, key = desk.revision, _known(desk, *track())
        # This may read through a file, and other requests must not wait for that.
        shown = helpers.files_of(key)
        with desk.open():
            actions.check_revision(desk, revision)
            yield shown

    @app.post("/api/change")
    def change(action: actions.Change) -> View:
        helpers.clips.make_way()
        with files_behind(
            lambda: actions.track_in(desk, action.window) if action.window else action.track
        ) as shown:
            filmed = None
            if not desk.predictions.scores:
                filmed = spans.union(*(feed.index.filmed + offset_s for feed, offset_s in shown))
            actions.change(desk, action, filmed)
            return saved()

    @app.post("/api/close")
    def close(action: actions.Close) -> View:
        seen = files_behind(lambda: actions.track_in(desk, action.window))
        # That a window cannot be judged holds also of a video that is lost.
        with seen if action.how == "scored" else desk.open():
            actions.close(desk, action)
            return saved()

    @app.post("/api/behavior")
    def behavior(action: actions.Name) -> View:
        with desk.open():
            actions.add_behavior(desk, action)
            return saved()

    @app.post("/api/undo")
    def undo(lines: Annotated[int, Body(embed=True)]) -> View:
        with desk.open():
            edit = actions.undo(desk, lines)
            first = next((paint[0] for paint in edit.paints if paint[1:3] == edit.at_s), None)
            return saved(
                undone=edit.model_dump(exclude={"paints", "watched"}) | {"behavior": first}
            )

    @app.post("/api/audit")
    def begin() -> View:
        with desk.open():
            if not desk.audit:
                actions.begin_audit(desk, None)
            return saved()


def _add_pages(app: FastAPI, desk: Desk, helpers: Helpers) -> None:
    own = {one.name: one for one in (files(__package__) / "page").iterdir()}

    @app.get("/report.html")
    def report() -> Response:
        helpers.update()
        return Response(
            (desk.folder / "report.html").read_bytes(), 200, REPORT_POLICY, TYPES["html"]
        )

    @app.get("/evaluation/report.html")
    def evaluation() -> Response:
        content = (desk.folder / "evaluation/report.html").read_bytes()
        return Response(content, 200, REPORT_POLICY, TYPES["html"])

    @app.get("/")
    @app.get("/{name}")
    def page(name: str = "index.html") -> Response:
        if name not in own:
            return Response(status_code=404)
        return Response(own[name].read_bytes(), media_type=TYPES[name.rpartition(".")[2]])

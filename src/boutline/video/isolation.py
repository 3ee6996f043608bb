"""FFmpeg reads footage in other processes, so that a crash or a hang costs one file.

The asking thread waits for each answer, so the two together still take one core.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, ParamSpec, TypeVar, cast

from boutline.core.errors import UnreadableVideoError

# How long a decoder may go without getting through a packet.
PATIENCE_S = 120.0
TICK_S = 1.0
REMEDY = "Run again. If it recurs, copy the file from the card again, convert it, or leave it out."
# Signals to the whole job are for the asker to act on. This process ends when its input does.
START = """
import signal
for name in "SIGINT", "SIGTERM", "SIGHUP", "SIGUSR2":
    if hasattr(signal, name):
        signal.signal(getattr(signal, name), signal.SIG_IGN)
from boutline.video.isolation import serve
serve()
"""

Given = ParamSpec("Given")
Result = TypeVar("Result")


class _Worker:
    """A process that answers one question at a time, and is killed if it falls silent."""

    def __init__(self) -> None:
        settings = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | settings,
        )
        self._questions = cast(IO[bytes], self.process.stdin)
        self._answers = cast(IO[bytes], self.process.stdout)
        self._asking, self._heard, self.hung = False, 0, False
        threading.Thread(target=self._watch, daemon=True).start()

    def exchange(self, question: object) -> tuple[str, Any]:
        """Return the kind of answer and its content. The kind is "ended" if none came."""
        try:
            self._asking = True
            pickle.dump(question, self._questions, pickle.HIGHEST_PROTOCOL)
            self._questions.flush()
            while (answer := pickle.load(self._answers)) is None:
                self._heard += 1
            return cast(tuple[str, Any], answer)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self.close()
            return "ended", None
        except BaseException:
            # The answer to an abandoned question must not pass for the next one's.
            self.close()
            raise
        finally:
            self._asking, self._heard = False, self._heard + 1

    def release(self) -> None:
        """Let it close its file, and wait for another."""
        with suppress(OSError, ValueError):
            pickle.dump(None, self._questions)
            self._questions.flush()
        _idle.append(self)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        for pipe in self._questions, self._answers:
            with suppress(OSError):
                pipe.close()

    def _watch(self) -> None:
        # Ticks are counted, not the clock, so a laptop that slept finds no hang on waking.
        silent_s = 0.0
        while self.process.poll() is None:
            heard = self._heard
            time.sleep(TICK_S)
            silent_s = silent_s + TICK_S if self._asking and heard == self._heard else 0
            if silent_s > PATIENCE_S:
                self.hung = True
                self.process.kill()


_idle: deque[_Worker] = deque()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def _dismiss() -> None:
    while _idle:
        _idle.pop().close()


class Apart:
    """A process that serves one file, for as long as this object is referred to."""

    def __init__(self, path: Path) -> None:
        self.path, self._turn, self._worker = path, threading.Lock(), _idle_or_new()
        weakref.finalize(self, self._worker.release).atexit = False

    def __call__(
        self, function: Callable[Given, Result], *given: Given.args, **named: Given.kwargs
    ) -> Result:
        """Call a function there. It may keep things in `kept` for the next call."""
        with self._turn:
            kind, content = self._worker.exchange((function, given, named))
        if kind == "done":
            return cast(Result, content)
        if kind == "ended" and self._worker.hung:
            content = f"the decoder hung on it for {PATIENCE_S:g} s, and was stopped. {REMEDY}"
        elif kind == "ended":
            status = self._worker.process.returncode
            cause = signal.strsignal(-status) if status < 0 else f"status {status}"
            content = f"the decoder crashed on it ({cause}). {REMEDY}"
        raise UnreadableVideoError(self.path, content)


def _idle_or_new() -> _Worker:
    with suppress(IndexError):
        while (worker := _idle.pop()).process.poll() is not None:
            worker.close()
        return worker
    return _Worker()


# The rest is the other process's side.
kept: dict[object, Any] = {}
_answers: IO[bytes] | None = None
_pulse_at = 0.0


def pulse() -> None:
    """Show that a long task is getting on."""
    global _pulse_at
    if _answers and time.monotonic() > _pulse_at:
        _pulse_at = time.monotonic() + TICK_S
        _send(None)


def serve() -> None:
    """Answer questions until the asker is gone."""
    global _answers
    # What a library prints must not get among the answers.
    _answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            if (question := pickle.load(sys.stdin.buffer)) is None:
                kept.clear()
                continue
            function, given, named = question
            try:
                _send(("done", function(*given, **named)))
            except UnreadableVideoError as error:
                _send(("failed", error.reason))
            except Exception as error:
                _send(("failed", f"the decoder failed on it ({error!r}). {REMEDY}"))
    os._exit(0)


def _send(answer: object) -> None:
    file = cast(IO[bytes], _answers)
    try:
        pickle.dump(answer, file, pickle.HIGHEST_PROTOCOL)
        file.flush()
    except OSError:
        os._exit(0)

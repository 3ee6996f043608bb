"""A command with its arguments, to be carried out by other processes."""

import inspect
import json
import os
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import boutline
from boutline.core.errors import InputError, explained
from boutline.core.files import replacing
from boutline.core.machine import Machine
from boutline.core.stopping import STOPPED, interruptible


@dataclass(frozen=True)
class Outcome:
    """How a call ended. With an `error`, it did not get through."""

    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: str = ""

    def write(self, path: Path) -> None:
        """Leave it for whoever asked."""
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(asdict(self)), encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> "Outcome | None":
        """Return None if the call has not ended, or was killed."""
        return cls(**json.loads(path.read_bytes())) if path.exists() else None


@dataclass(frozen=True)
class Call:
    """Paths among the arguments count from `home`."""

    command: str
    arguments: dict[str, Any]
    machine: Machine
    home: str

    @classmethod
    def of(cls, command: Callable[..., object], *given: object, **named: object) -> "Call":
        """Describe a call of one of boutline's functions."""
        bound = inspect.signature(command).bind(*given, **named)
        bound.apply_defaults()
        machine = bound.arguments.pop("machine") or Machine()
        return cls(command.__name__, bound.arguments, machine, str(Path.cwd()))

    @classmethod
    def from_json(cls, text: str) -> "Call":
        """Undo `to_json`. Paths come back as text."""
        stored = json.loads(text)
        return cls(**stored | {"machine": Machine(**stored["machine"])})

    def to_json(self) -> str:
        """Return all of it."""
        return json.dumps(asdict(self), default=os.fspath)

    def on(self, **machine: Any) -> "Call":
        """Return it with some of the machine's fields changed."""
        return replace(self, machine=replace(self.machine, **machine))

    def carry_out(self) -> Outcome:
        """Do it in this process."""
        try:
            with interruptible():
                os.chdir(self.home)
                result = getattr(boutline, self.command)(**self.arguments, machine=self.machine)
        except KeyboardInterrupt:
            return Outcome(error=STOPPED)
        except (InputError, OSError) as error:
            return Outcome(error=explained(error))
        return Outcome(result.failures, result.notes)


if __name__ == "__main__":
    outcome = Call.from_json(sys.stdin.read()).carry_out()
    outcome.write(Path(sys.argv[1]))
    sys.exit(bool(outcome.error))

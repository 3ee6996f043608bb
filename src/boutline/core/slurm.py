"""What to ask of a Slurm cluster."""

import re
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

# It becomes one line of a batch script.
Word = Annotated[str, Field(pattern=r"^[^\r\n]+$")]
UNITS = {"d": 1440, "h": 60, "m": 1}


def _minutes(given: object) -> object:
    if not isinstance(given, str):
        return given
    text = given.replace(" ", "").lower()
    if match := re.fullmatch(
        r"(\d+(?:[.,]\d+)?)(?:(d)(?:ays?)?|(h)(?:ours?)?|m|min(?:utes?)?)?", text
    ):
        return round(float(match[1].replace(",", ".")) * UNITS[match[2] or match[3] or "m"])
    # Slurm takes 12:00 for twelve minutes, and most people for twelve hours.
    if match := re.fullmatch(r"(?:(\d+)-|(?=\d+:\d+:))(\d+)(?::(\d+))?(?::(\d+))?", text):
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        return (days * 24 + hours) * 60 + minutes + (seconds + 59) // 60
    raise ValueError(f'"{given}" is unclear. Give minutes, or a time like 4h, 2d or 1:30:00')


class Slurm(BaseModel):
    """Each job gets these, on each of its nodes. `time` is in minutes once it is read.

    `jobs` is the size of an array, and `nodes` that of a training. `setup` has lines of shell to
    run first, and `sbatch` any other option of that command.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    partition: Word | None = None
    time: Annotated[int, BeforeValidator(_minutes), Field(ge=1)] = 240
    gpus: Annotated[int, Field(ge=0, le=64)] = 0
    cores: Annotated[int, Field(ge=1, le=1024)] | None = None
    memory_gb: Annotated[float, Field(ge=0.1, le=1e5)] | None = None
    jobs: Annotated[int, Field(ge=1, le=1000)] = 8
    nodes: Annotated[int, Field(ge=1, le=1000)] = 1
    account: Word | None = None
    requeues: Annotated[int, Field(ge=0)] = 20
    setup: list[str] = []
    sbatch: dict[Annotated[str, Field(pattern=r"^[a-z][a-z_-]*$")], Word | bool | int] = {}

    @property
    def cores_of_a_node(self) -> int:
        """A GPU needs several cores to decode for it."""
        return self.cores or 8 * self.gpus or 2

    @property
    def memory_of_a_node_gb(self) -> float:
        """Enough for every shipped recipe that suits such a node."""
        return self.memory_gb or 32 * self.gpus or 8

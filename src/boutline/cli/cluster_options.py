"""The options that send a command to a cluster, which five commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Protocol

from typer import Option

import boutline
from boutline.core.errors import InputError

CLUSTER = "Cluster"


def _option(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel=CLUSTER, **settings)


Shard = Annotated[
    str | None, _option(metavar="I/N", help="Do only this share, for a scheduler other than Slurm.")
]


class Launch(Protocol):
    """Calls one of boutline's functions, here or on a cluster, and returns its failures."""

    def __call__(self, command: Callable[..., Any], /, *given: Any, **named: Any) -> list[str]: ...


def _launcher(
    slurm: Annotated[bool, _option("--slurm", help="Submit it to Slurm, and wait.")] = False,
    partition: Annotated[str | None, _option(help="Slurm's partition.")] = None,
    time: Annotated[str | None, _option(help="Each job's limit, such as 90m. Else 4h.")] = None,
    gpus: Annotated[int | None, _option(help="GPUs on each node. Else none.")] = None,
    memory_gb: Annotated[float | None, _option(help="Memory on each node.")] = None,
    jobs: Annotated[int | None, _option(help="The most jobs that share the work. Else 8.")] = None,
    nodes: Annotated[int | None, _option(help="Nodes for adapt or fine-tuning. Else 1.")] = None,
    slurm_settings: Annotated[
        Path | None, _option(envvar="BOUTLINE_SLURM_SETTINGS", help="A TOML file of such settings.")
    ] = None,
    no_wait: Annotated[bool, _option("--no-wait", help="Only submit.")] = False,
) -> Launch:
    stated = {"partition": partition, "time": time, "gpus": gpus, "memory_gb": memory_gb}
    stated |= {"jobs": jobs, "nodes": nodes, "no_wait": no_wait or None}
    if not slurm and (given := [name for name, value in stated.items() if value is not None]):
        raise InputError(f"--{given[0].replace('_', '-')} is for a cluster. Add --slurm.")
    del stated["no_wait"]

    def launch(command: Callable[..., Any], /, *given: Any, **named: Any) -> list[str]:
        if not slurm:
            return list(command(*given, **named).failures)
        from boutline.formats.settings import read_slurm

        settings = read_slurm(slurm_settings, stated | {"cores": named["machine"].cores})
        return boutline.submit(command, *given, slurm=settings, wait=not no_wait, **named).failures

    return launch


def with_slurm(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `_launcher` in place of its parameter `launch`."""
    own, shared = inspect.signature(command), inspect.signature(_launcher).parameters

    @wraps(command)
    def wrapped(**given: Any) -> None:
        command(_launcher(**{name: given.pop(name) for name in shared}), **given)

    parameters = [*list(own.parameters.values())[1:], *shared.values()]
    vars(wrapped)["__signature__"] = own.replace(parameters=parameters)
    wrapped.__annotations__ = {one.name: one.annotation for one in parameters}
    return wrapped

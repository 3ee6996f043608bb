"""Turning a list of options into a command, and what was typed into a function's arguments."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from boutline.core.machine import Machine
from boutline.core.messages import InputError, format_names, pluralize
from boutline.formats.times import parse_seconds

MACHINE_FIELDS = [field.name for field in fields(Machine)]
REMEDIES = {
    "tracks": "Join them with `boutline labels FIRST SECOND --to tracks -o tracks.csv`, and give "
    "that table.",
    "footage": "List each in the same table with `boutline scan FOOTAGE -o recordings.csv`, and "
    "give that table.",
    "prompt": 'Name them all in one, as in --prompt "deer.fox".',
}


class _RefusingRepeats(TyperCommand):
    """A command that reads its arguments once beforehand, keeping every value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """The class of `ctx` is private in some versions of Typer."""
        parser = self.make_parser(ctx)
        single = [
            option
            for option in self.params
            if isinstance(option, TyperOption) and not option.multiple and not option.is_flag
        ]
        for option in single:
            parser.add_option(obj=option, opts=option.opts, dest=option.name, action="append")
        typed = parser.parse_args(list(args))[0]
        for option in single:
            if len(values := dict.fromkeys(typed.get(str(option.name), ()))) > 1:
                remedy = REMEDIES.get(str(option.name), "Give only the one that you mean.")
                raise InputError(
                    f"{option.opts[0]} takes one value, but was given {format_names(values)}. "
                    f"{remedy}"
                )
        return super().parse_args(ctx, args)


def argument(
    name: str, kind: Any, text: str, metavar: str = "", default: object = Parameter.empty
) -> Parameter:
    """Describe a positional argument, by the name of the Python parameter that it fills."""
    kind = kind | None if default is None else kind
    described = Annotated[kind, typer.Argument(metavar=metavar or name.upper(), help=text)]
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=described, default=default)


def option(
    name: str, kind: Any, text: str, default: object = None, flags: str = "", **settings: Any
) -> Parameter:
    """Describe an option in the same way. Its flag is its name, unless `flags` gives others."""
    flags = flags or f"--{name.replace('_', '-')}"
    default = False if kind is bool else default
    kind = kind | None if default is None else kind
    described = Annotated[kind, typer.Option(*flags.split(), help=text, **settings)]
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=described, default=default)


def add_command(
    app: typer.Typer, parameters: Sequence[Parameter], work: Callable[..., Sequence[str]]
) -> None:
    """`work` gets the options that have a value, with the computer's as one `machine`.

    It returns its failures, which make the exit status nonzero.
    """

    def command(**values: Any) -> None:
        arguments = {name: value for name, value in values.items() if value not in (None, [])}
        if "device" in arguments:
            settings = {name: arguments.pop(name) for name in MACHINE_FIELDS if name in arguments}
            arguments["machine"] = Machine(**settings)
        if failures := work(**arguments):
            raise InputError(
                f"{pluralize(len(failures), 'input')} failed, as said above. The rest was done."
            )

    vars(command)["__signature__"] = Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(work.__name__, cls=_RefusingRepeats, help=work.__doc__)(command)


def pairs(texts: Sequence[str], flag: str) -> dict[str, str]:
    """Read the values of an option that each have the form A=B."""
    by_name: dict[str, str] = {}
    for text in texts:
        left, _, right = text.rpartition("=") if text.startswith("=") else text.partition("=")
        if not left.strip() or not (right.strip() or (flag == "--column" and "=" in text)):
            raise InputError(f'{flag} "{text}" needs two names around "=". See --help.')
        name = left.strip().lower() if flag == "--column" else left
        if by_name.setdefault(name, right.strip()) != right.strip():
            raise InputError(
                f'{flag} gives "{name}" both "{by_name[name]}" and "{right.strip()}". Give only '
                "the one that you mean."
            )
    return by_name


def seconds_by_name(texts: Sequence[str], flag: str) -> dict[str, float]:
    """Read the values of an option that are each a time, or a name and a time as in feed=2."""
    by_name: dict[str, float] = {}
    for text in texts:
        name, _, time = text.rpartition("=")
        try:
            seconds = parse_seconds(time, ".")
        except ValueError as error:
            raise InputError(f'{flag} "{text}" {error}.') from error
        if by_name.setdefault(name.strip(), seconds) != seconds:
            raise InputError(
                f"{flag} has two values for one behavior. Give only the one that you mean."
            )
    return by_name

"""Refusing a second value for an option that takes one, of which Typer would keep only the last."""

from typing import Any

from typer.core import TyperCommand, TyperOption

from boutline.core.errors import InputError
from boutline.core.wording import some

REMEDIES = {
    "tracks": "Join them with `boutline labels FIRST SECOND --to tracks -o tracks.csv`, and give "
    "that table.",
    "footage": "List each in the same table with `boutline scan FOOTAGE -o recordings.csv`, and "
    "give that table.",
    "prompt": 'Name them all in one, as in --prompt "deer.fox".',
}


class RefusingRepeats(TyperCommand):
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
        given = parser.parse_args(list(args))[0]
        for option in single:
            if len(values := dict.fromkeys(given.get(str(option.name), ()))) > 1:
                remedy = REMEDIES.get(str(option.name), "Give only the one that you mean.")
                raise InputError(
                    f"{option.opts[0]} takes one value, but was given {some(values)}. {remedy}"
                )
        return super().parse_args(ctx, args)

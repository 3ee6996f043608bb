"""TOML files that users write: recipes and ethograms."""

import tomllib
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from boutline.core.errors import InputError
from boutline.core.ethogram import OBSERVED, Behavior, Ethogram
from boutline.core.recipe import DEFAULT_RECIPE, Recipe
from boutline.core.recording import name_key
from boutline.core.wording import some

Settings = TypeVar("Settings", bound=BaseModel)


class _Declared(BaseModel):
    model_config = ConfigDict(extra="forbid")
    states: list[str] = []
    points: list[str] = []
    exclusive: bool | None = None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError as error:
        raise InputError(f"{path}: there is no such file. Check the path.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from error


def _validated(kind: type[Settings], values: dict[str, Any], source: object) -> Settings:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        lines = [
            f"{source}: {'.'.join(map(str, problem['loc']))}: "
            + (
                "there is no such setting. Check its spelling and its section."
                if problem["type"] == "extra_forbidden"
                else f"{problem['msg']}."
            )
            for problem in error.errors()
        ]
        raise InputError("\n".join(lines)) from error


def read_recipe(
    name_or_path: str | Path, backbone: str | Path | None = None, stride_s: float | None = None
) -> Recipe:
    """Load a shipped recipe by name, or a file. Either need state only what differs from quick."""
    folder = Path(str(resources.files("boutline") / "recipes"))
    shipped = {path.stem: path for path in folder.glob("*.toml")}
    path = shipped.get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise InputError(
            f'There is no recipe "{name_or_path}". Name one of {some(shipped)}, or a TOML file.'
        )
    values = _read_toml(shipped[DEFAULT_RECIPE]) | {"name": path.stem}
    for key, value in _read_toml(path).items():
        both_sections = isinstance(value, dict) and isinstance(values.get(key), dict)
        values[key] = values[key] | value if both_sections else value
    values = _validated(Recipe, values, path).model_dump()
    if backbone is not None:
        values["backbone"]["name"] = str(backbone)
    if stride_s is not None:
        values["frames"]["stride_s"] = stride_s
    return _validated(Recipe, values, "The options")


def read_ethogram(path: Path) -> Ethogram:
    """Read a declared ethogram: lists of `states` and `points`, and `exclusive`."""
    declared = _validated(_Declared, _read_toml(path), path)
    keys = [name_key(name) for name in declared.states + declared.points]
    if not keys or len(set(keys)) < len(keys) or {"", OBSERVED} & set(keys):
        raise InputError(
            f'{path}: list each behavior once, as in states = ["rest", "feed"] and '
            f'points = ["call"]. No behavior can be named "{OBSERVED}".'
        )
    if declared.exclusive is None and len(declared.states) > 1:
        raise InputError(
            f"{path}: add exclusive = true if no two states can happen at once, or false."
        )
    return Ethogram(
        (*map(Behavior, declared.states), *(Behavior(name, "point") for name in declared.points)),
        exclusive=declared.exclusive is not False,
    )

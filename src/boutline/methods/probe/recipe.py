"""The settings of the method "cached tokens"."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from boutline.core.recipe import BackboneName, Recipe, Section, Stride


class FrameSettings(Stride):
    """The stride, and the size of each frame and of its close view.

    `auto` lists those still to be chosen for the study.
    """

    patches: Annotated[int, Field(ge=4, le=4096)]
    close_patches: Annotated[int, Field(ge=0, le=4096)] = 0
    auto: tuple[Literal["stride_s", "patches"], ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _set_auto_aside(cls, values: object) -> object:
        stand_ins = {"stride_s": 1, "patches": 4}
        if isinstance(values, dict) and (auto := [k for k in stand_ins if values.get(k) == "auto"]):
            return values | {key: stand_ins[key] for key in auto} | {"auto": auto}
        return values


class BackboneSettings(BackboneName):
    """A frozen backbone, and which tokens are kept: a grid, and `distinctive` salient patches."""

    skip_last_blocks: Annotated[int, Field(ge=0)]
    grid: Annotated[int, Field(ge=2, le=32)]
    distinctive: Annotated[int, Field(ge=0, le=1024)]


class ViewSettings(Section):
    """Augmentations ("views") of frames, which teach the head to ignore the set-up.

    `least_per_file` is the minimum number for each file.
    """

    per_frame: Annotated[float, Field(ge=0, le=8)]
    least_per_file: Annotated[int, Field(ge=0, le=1000)]
    mirror: bool
    zoom: tuple[Annotated[float, Field(ge=0.25, le=1)], Annotated[float, Field(ge=1, le=4)]]
    shift: Annotated[float, Field(ge=0, le=0.5)]
    turn_degrees: Annotated[float, Field(ge=0, le=180)]
    light: Annotated[float, Field(ge=0, le=2)]


class HeadSettings(Section):
    """The part that is trained, for a number of steps from `least_steps` to `most_steps`."""

    attention_heads: Annotated[int, Field(ge=1)]
    whole_block: bool
    neighbors: Annotated[int, Field(ge=0, le=255)] | Literal["auto"]
    networks: Annotated[int, Field(ge=1, le=16)] = 1
    unlabelled_frames: Annotated[int, Field(ge=0, le=100_000)] = 0
    learning_curve: bool = True
    least_steps: Annotated[int, Field(ge=1, le=5000)]
    most_steps: Annotated[int, Field(ge=1, le=5000)]
    batch: Annotated[int, Field(ge=2, le=256)]
    learning_rate: Annotated[float, Field(gt=0, le=1)]
    weight_decay: Annotated[float, Field(ge=0, le=100)]
    dropout: Annotated[float, Field(ge=0, lt=1)]
    seed: Annotated[int, Field(ge=0, lt=2**32)]


class ProbeRecipe(Recipe):
    """A head on the tokens of a frozen backbone."""

    method: Literal["cached tokens"]
    frames: FrameSettings
    backbone: BackboneSettings
    views: ViewSettings
    head: HeadSettings

    @property
    def input_description(self) -> str:
        close = " and in a close view" if self.frames.close_patches else ""
        return f"in {self.frames.patches} patches{close}, with its neighbors"

"""Every setting that changes a result. The values stand in recipes/*.toml."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

DEFAULT_RECIPE = "quick"
# The stride and bout rule of a classifier that was trained elsewhere.
CLASSIFIER_RECIPE = "turtle-vit"


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Stride(_Section):
    """Which frames are looked at."""

    stride_s: Annotated[float, Field(ge=0.001, le=60)]


class FrameSettings(Stride):
    """And how closely."""

    patches: Annotated[int, Field(ge=4, le=4096)]


class BackboneName(_Section):
    """The pretrained network."""

    name: Annotated[str, Field(min_length=1)]


class BackboneSettings(BackboneName):
    """A frozen one, and how many of its tokens are kept."""

    skip_last_blocks: Annotated[int, Field(ge=0)]
    grid: Annotated[int, Field(ge=2, le=32)]
    distinctive: Annotated[int, Field(ge=0, le=1024)]


class ViewSettings(_Section):
    """Altered copies of frames that teach the head to ignore the set-up."""

    per_frame: Annotated[float, Field(ge=0, le=8)]
    least_per_file: Annotated[int, Field(ge=0, le=1000)]
    mirror: bool
    zoom: tuple[Annotated[float, Field(ge=0.25, le=1)], Annotated[float, Field(ge=1, le=4)]]
    shift: Annotated[float, Field(ge=0, le=0.5)]
    turn_degrees: Annotated[float, Field(ge=0, le=180)]
    light: Annotated[float, Field(ge=0, le=2)]


class HeadSettings(_Section):
    """The part that is trained."""

    attention_heads: Annotated[int, Field(ge=1)]
    neighbors: Annotated[int, Field(ge=1, le=25)]
    least_steps: Annotated[int, Field(ge=1, le=5000)]
    most_steps: Annotated[int, Field(ge=1, le=5000)]
    batch: Annotated[int, Field(ge=2, le=256)]
    learning_rate: Annotated[float, Field(gt=0, le=1)]
    weight_decay: Annotated[float, Field(ge=0, le=100)]
    dropout: Annotated[float, Field(ge=0, lt=1)]
    seed: Annotated[int, Field(ge=0, lt=2**32)]


class TuningSettings(_Section):
    """How a whole classifier is trained."""

    epochs: Annotated[int, Field(ge=1, le=1000)]
    batch: Annotated[int, Field(ge=2, le=4096)]
    learning_rate: Annotated[float, Field(gt=0, le=1)]
    weight_decay: Annotated[float, Field(ge=0, le=100)]
    clip_norm: Annotated[float, Field(gt=0)]
    mirror: bool
    most_frames: Annotated[int, Field(ge=2, le=10**7)]
    seed: Annotated[int, Field(ge=0, lt=2**32)]


class FixedRule(_Section):
    """The same `Cut` for every behavior, and the names that a background state may have."""

    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5
    smoothing_s: Annotated[float, Field(ge=0, le=600)] = 0
    vote_s: Annotated[float, Field(ge=0, le=600)] = 0
    peak: Annotated[float, Field(ge=0, le=1)] = 0
    grow_s: Annotated[float, Field(ge=-600, le=600)] = 0
    gap_s: Annotated[float, Field(ge=0)] = 0
    least_s: Annotated[float, Field(ge=0)] = 0
    background: tuple[str, ...] = ()


class BoutSettings(_Section):
    """How predicted bouts are compared with scored ones, and a rule to use in place of fitting."""

    tolerance_s: Annotated[float, Field(gt=0, le=600)]
    fixed: FixedRule | None = None


class FixedBoutSettings(BoutSettings):
    """Fitting a rule takes several trainings, which fine-tuning cannot afford."""

    fixed: FixedRule


class EvaluationSettings(_Section):
    """How many trainings an evaluation takes."""

    alone_up_to: Annotated[int, Field(ge=2)]
    folds: Annotated[int, Field(ge=2)]


class Recipe(_Section):
    """One way through the pipeline. `name` is for people; no code looks at it."""

    name: str
    frames: Stride
    backbone: BackboneName
    bouts: BoutSettings
    evaluation: EvaluationSettings


class TokenRecipe(Recipe):
    """A head on the tokens of a frozen backbone."""

    method: Literal["cached tokens"]
    frames: FrameSettings
    backbone: BackboneSettings
    views: ViewSettings
    head: HeadSettings


class TuningRecipe(Recipe):
    """A whole image classifier."""

    method: Literal["fine-tuning"]
    tuning: TuningSettings
    bouts: FixedBoutSettings


AnyRecipe = Annotated[TokenRecipe | TuningRecipe, Field(discriminator="method")]

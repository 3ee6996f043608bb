"""Every setting that changes a result. The values stand in recipes/*.toml."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

DEFAULT_RECIPE = "quick"
# The stride and bout rule of a classifier that was trained elsewhere.
CLASSIFIER_RECIPE = "turtle-vit"
DEFAULT_DETECTOR = "IDEA-Research/grounding-dino-base"
DETECTION_STRIDE_S = 0.5


class Section(BaseModel):
    """Settings that cannot change, and of which an unknown one is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Stride(Section):
    """Which frames are looked at."""

    stride_s: Annotated[float, Field(ge=0.001, le=60)]


class FrameSettings(Stride):
    """And how closely. `auto` lists the settings that wait to be chosen for the study."""

    patches: Annotated[int, Field(ge=4, le=4096)]
    auto: tuple[Literal["stride_s", "patches"], ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _set_auto_aside(cls, values: object) -> object:
        stand_ins = {"stride_s": 1, "patches": 4}
        if isinstance(values, dict) and (auto := [k for k in stand_ins if values.get(k) == "auto"]):
            return values | {key: stand_ins[key] for key in auto} | {"auto": auto}
        return values


class TrackSettings(Section):
    """How much is seen around a tracked animal."""

    grow: Annotated[float, Field(ge=0.25, le=10)]


class BackboneName(Section):
    """The pretrained network."""

    name: Annotated[str, Field(min_length=1)]


class BackboneSettings(BackboneName):
    """A frozen one, and how many of its tokens are kept."""

    skip_last_blocks: Annotated[int, Field(ge=0)]
    grid: Annotated[int, Field(ge=2, le=32)]
    distinctive: Annotated[int, Field(ge=0, le=1024)]


class ViewSettings(Section):
    """Altered copies of frames that teach the head to ignore the set-up."""

    per_frame: Annotated[float, Field(ge=0, le=8)]
    least_per_file: Annotated[int, Field(ge=0, le=1000)]
    mirror: bool
    zoom: tuple[Annotated[float, Field(ge=0.25, le=1)], Annotated[float, Field(ge=1, le=4)]]
    shift: Annotated[float, Field(ge=0, le=0.5)]
    turn_degrees: Annotated[float, Field(ge=0, le=180)]
    light: Annotated[float, Field(ge=0, le=2)]


class HeadSettings(Section):
    """The part that is trained."""

    attention_heads: Annotated[int, Field(ge=1)]
    whole_block: bool
    neighbors: Annotated[int, Field(ge=1, le=25)]
    least_steps: Annotated[int, Field(ge=1, le=5000)]
    most_steps: Annotated[int, Field(ge=1, le=5000)]
    batch: Annotated[int, Field(ge=2, le=256)]
    learning_rate: Annotated[float, Field(gt=0, le=1)]
    weight_decay: Annotated[float, Field(ge=0, le=100)]
    dropout: Annotated[float, Field(ge=0, lt=1)]
    seed: Annotated[int, Field(ge=0, lt=2**32)]


class _Descent(Section):
    epochs: Annotated[int, Field(ge=1, le=1000)]
    batch: Annotated[int, Field(ge=2, le=4096)]
    learning_rate: Annotated[float, Field(gt=0, le=1)]
    weight_decay: Annotated[float, Field(ge=0, le=100)]
    clip_norm: Annotated[float, Field(gt=0)]
    seed: Annotated[int, Field(ge=0, lt=2**32)]


class TuningSettings(_Descent):
    """How a whole classifier is trained."""

    mirror: bool
    most_frames: Annotated[int, Field(ge=2, le=10**7)]


class ClipSettings(Section):
    """Which frames make a clip, and which part of them is seen."""

    frame_step: Annotated[int, Field(ge=1, le=64)]
    side: Annotated[int, Field(ge=16, le=1024)]
    box: Literal["union", "middle"]
    view: Literal["center", "whole"]


class AugmentSettings(Section):
    """How a clip is altered each time that it is trained on."""

    draws: Annotated[int, Field(ge=0, le=16)]
    magnitude: Annotated[float, Field(ge=0, le=10)]
    least_area: Annotated[float, Field(gt=0, le=1)]
    erase: Annotated[float, Field(ge=0, le=1)]


class ClipTrainingSettings(_Descent):
    """How an attentive classifier is trained on clips."""

    attention_heads: Annotated[int, Field(ge=1)]
    whole_block: bool


class FixedRule(Section):
    """The same `Cut` for every behavior, and the names that a background state may have."""

    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5
    smoothing_s: Annotated[float, Field(ge=0, le=600)] = 0
    vote_s: Annotated[float, Field(ge=0, le=600)] = 0
    peak: Annotated[float, Field(ge=0, le=1)] = 0
    grow_s: Annotated[float, Field(ge=-600, le=600)] = 0
    gap_s: Annotated[float, Field(ge=0)] = 0
    least_s: Annotated[float, Field(ge=0)] = 0
    background: tuple[str, ...] = ()


class BoutSettings(Section):
    """How predicted bouts are compared with scored ones, and a rule to use in place of fitting."""

    tolerance_s: Annotated[float, Field(gt=0, le=600)]
    fixed: FixedRule | None = None


class FixedBoutSettings(BoutSettings):
    """Fitting a rule takes several trainings, which training from pixels cannot afford."""

    fixed: FixedRule


class EvaluationSettings(Section):
    """How many trainings an evaluation takes."""

    alone_up_to: Annotated[int, Field(ge=2)]
    folds: Annotated[int, Field(ge=2)]


class Recipe(Section):
    """One way through the pipeline. `name` is for people; no code looks at it."""

    name: str
    frames: Stride
    tracks: TrackSettings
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


class ClipRecipe(Recipe):
    """An attentive classifier on a frozen video model, trained from pixels."""

    method: Literal["augmented clips"]
    clips: ClipSettings
    augment: AugmentSettings
    training: ClipTrainingSettings
    bouts: FixedBoutSettings


AnyRecipe = Annotated[TokenRecipe | TuningRecipe | ClipRecipe, Field(discriminator="method")]

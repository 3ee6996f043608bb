"""Choosing the settings that a recipe leaves at "auto"."""

import numpy as np

from boutline.core.machine import Machine
from boutline.core.recipe import TokenRecipe
from boutline.models.device import choose_device
from boutline.pipeline.study import Study

# So few choices that editing the labels seldom changes the stride, and with it the cache.
STRIDES_S = (0.133, 0.067, 0.033)
FRAMES_IN_A_BRIEF_BOUT = 4
FRAMES_IN_A_FILE = 16
GPU_PATCHES, CPU_PATCHES, CPU_TRACKED_PATCHES = 256, 196, 64


def settle(recipe: TokenRecipe, study: Study, machine: Machine) -> TokenRecipe:
    """Take the longest stride that resolves the briefer bouts, and the size that the device bears.

    Only lengths are read, of every group alike: nothing of which behavior shows when.
    """
    brief_s = min(study.brief_bouts_s.values(), default=np.inf)
    if study.ethogram.names_of("point"):
        brief_s = min(brief_s, recipe.bouts.tolerance_s)
    file_s = np.median(
        [p.index.duration_s for e in study.labelled if not e.still for p in e.parts] or [np.inf]
    )
    longest_s = min(brief_s / FRAMES_IN_A_BRIEF_BOUT, float(file_s) / FRAMES_IN_A_FILE)
    on_cpu = CPU_TRACKED_PATCHES if study.tracks else CPU_PATCHES
    choices = {
        "stride_s": next((one for one in STRIDES_S if one <= longest_s), STRIDES_S[-1]),
        "patches": on_cpu if choose_device(machine)[0].type == "cpu" else GPU_PATCHES,
    }
    chosen = {name: choices[name] for name in recipe.frames.auto}
    return recipe.model_copy(
        update={"frames": recipe.frames.model_copy(update=chosen | {"auto": ()})}
    )

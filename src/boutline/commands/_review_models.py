"""What a review asks of a model. It is imported, and with it torch, only when first asked."""

import io
import threading

import numpy as np
import torch
from matplotlib import colormaps
from PIL import Image

from boutline.core.machine import Machine
from boutline.core.messages import InputError
from boutline.core.recipe import DEFAULT_RECIPE
from boutline.core.spans import Floats
from boutline.core.tracks import Key
from boutline.footage.recordings import part_at
from boutline.formats.sources import Sources
from boutline.inference.decode import frames_of
from boutline.methods.loading import open_model
from boutline.methods.probe.encoder import TokenEncoder, unpack
from boutline.methods.probe.recipe import FrameSettings, ProbeRecipe
from boutline.methods.table import read_recipe
from boutline.models.backbone import open_backbone
from boutline.models.encoder import FrameBatch
from boutline.models.scorer import Model
from boutline.models.weights import find_weights
from boutline.reviewing.footage import Footage
from boutline.video.sampling import Sample

HEAT = 0.6
PATCHES = 252


class Networks:
    """The model behind the predictions, and a plain backbone to compare windows with."""

    def __init__(self, footage: Footage, machine: Machine, backbone: str | None) -> None:
        self._footage, self._machine, self._backbone = footage, machine, backbone
        self._model: tuple[Sources, Model] | None = None
        self._encoder: TokenEncoder | None = None
        self._lock = threading.Lock()

    def attention(self, sources: Sources, key: Key, time_s: float, behavior: str) -> bytes:
        """Return a PNG of what the model was shown, with where it looked."""
        if not sources.model:
            raise InputError("There is no model yet, so there is no attention to show.")
        part = part_at(self._footage.parts(key), max(time_s, 0))
        with self._lock:
            if not self._model or self._model[0] is not sources:
                files = sources.model, sources.backbone, sources.recipe, self._machine
                self._model = sources, open_model(*files, tracked=bool(sources.tracks))
            model = self._model[1]
            names = model.card.ethogram.names
            column = names.index(behavior) if behavior in names else 0
            saliency = model.scorer.saliency(part, time_s - part.offset_s, column)
        gray, weights = Image.fromarray(saliency.picture).convert("L"), saliency.weights.numpy()
        heat = colormaps["inferno"](weights / max(weights.max(), 1e-12), bytes=True)[..., :3]
        spread = Image.fromarray(heat).resize(gray.size, Image.Resampling.BILINEAR)
        Image.blend(gray.convert("RGB"), spread, HEAT).save(content := io.BytesIO(), "PNG")
        return content.getvalue()

    def describe(self, key: Key, times_s: Floats) -> Floats:
        """Return a unit vector for each frame: of the scene, and of what stands out from it."""
        encoder, batch = self._plain_encoder(), FrameBatch()
        try:
            for part, frame in frames_of(self._footage.parts(key), times_s):
                sample = Sample(frame, frame.time_s, frame.end_s)
                encoder.prepare(batch, part, [sample], views=False)
        except InputError:
            return np.zeros(0)
        with self._lock:
            tokens = unpack(encoder.encode(batch))
        vectors = tokens[:, 0], tokens[:, -encoder.recipe.backbone.distinctive :].mean(1)
        unit = torch.cat([*map(torch.nn.functional.normalize, vectors)], dim=1) / 2**0.5
        return np.asarray(unit.numpy(), np.float64)

    def _plain_encoder(self) -> TokenEncoder:
        if not self._encoder:
            # The other cores are for the clips that the person is waiting for.
            torch.set_num_threads(1)
            recipe = read_recipe(DEFAULT_RECIPE, self._backbone)
            weights = find_weights(recipe.backbone.name)
            backbone = open_backbone(weights, 2, self._machine)
            if backbone.frames > 1 or not isinstance(recipe, ProbeRecipe):
                raise InputError(
                    f"{recipe.backbone.name} is no image model. Give one as --backbone."
                )
            frames = FrameSettings(stride_s=1, patches=PATCHES)
            self._encoder = TokenEncoder(backbone, recipe.model_copy(update={"frames": frames}))
        return self._encoder

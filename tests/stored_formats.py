"""Building what a version of boutline stored, from the text in tests/stored/VERSION.

Those files never change. Weights are listed by their shapes, and filled with a fixed pattern.
"""

import json
import shutil
import zlib
from pathlib import Path

import av
import numpy as np
import torch
from safetensors.torch import save_file

from boutline.core.files import checksum
from boutline.models.weights import find_weights

STORED = Path(__file__).with_name("stored")


def pattern(name, shape):
    waves = torch.sin(
        torch.arange(np.prod(shape, dtype=int)).double() ** 1.5 + zlib.crc32(name.encode())
    )
    # Smaller weights keep the temporal networks' scores away from 0 and 1.
    if name.startswith(("networks.", "whitening")):
        waves *= 0.5
    values = 0.3 * waves + (len(shape) < 2 and "bias" not in name)
    # The video then lies near the limit of "none of these", so that the limit shows in the scores.
    return (values * (78 if name == "novelty.limit" else 1)).float().reshape(shape)


def film(path):
    pictures = np.full((40, 48, 64, 3), 40, np.uint8)
    pictures[20:, :, :32] = 200, 60, 60
    path.parent.mkdir()
    # Without loss, so that no version of an encoder changes the scores.
    with av.open(str(path), "w") as output:
        stream = output.add_stream("ffv1", rate=10, width=64, height=48, pix_fmt="bgr0")
        for picture in pictures:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        output.mux(stream.encode(None))


def build(version, folder):
    """A version's folder holds only what changed, and is laid over the one before."""
    for number in range(1, version + 1):
        for card in (STORED / str(number)).glob("*/model.json"):
            shutil.rmtree(folder / card.parent.name, ignore_errors=True)
        shutil.copytree(STORED / str(number), folder, dirs_exist_ok=True)
    for path in folder.rglob("*.safetensors.json"):
        shapes = json.loads(path.read_bytes())
        tensors = {name: pattern(name, shape) for name, shape in shapes.items()}
        save_file(tensors, path.with_suffix(""), {"format": "pt"})
        path.unlink()
    for path in folder.rglob("*.np[yz].json"):
        arrays = {name: np.array(*stored) for name, stored in json.loads(path.read_bytes()).items()}
        if path.suffixes[0] == ".npz":
            np.savez(path.with_suffix(""), **arrays)
        else:
            np.save(path.with_suffix(""), *arrays.values())
        path.unlink()
    for path in folder.glob("*/model.json"):
        card = json.loads(path.read_bytes())
        if (backbone := folder / card["backbone"]["name"]).is_dir():
            card["backbone"]["fingerprint"] = find_weights(str(backbone)).source.fingerprint
        path.write_text(json.dumps(card))
    for path in folder.glob("*/boutline.json"):
        about = json.loads(path.read_bytes())
        about["files"] = {name: checksum(path.with_name(name)) for name in about["files"]}
        path.write_text(json.dumps(about))
    film(folder / "cards/a.mkv")
    return folder

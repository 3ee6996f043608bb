"""The drawn study and the tiny networks on which the examples in the manual and the API run."""

from contextlib import contextmanager

import pytest

import boutline
import data_sets
import detectors
import scenes
from boutline.formats import settings
from boutline.launch.call import Outcome
from boutline.slurm import queue
from boutline.slurm.plan import outcome_path
from boutline.slurm.preflight import call_from_json

VIDEOS = "site1/0001.mp4", "site2/0007.mp4"
TOKENS = {
    "frames": {"patches": 16, "close_patches": 4},
    "backbone": {"grid": 2, "distinctive": 2},
    "head": {
        "attention_heads": 2,
        "networks": 1,
        "learning_curve": False,
        "least_steps": 20,
        "learning_rate": 0.01,
    },
}
CLIPS = {"clips": {"side": 16}, "training": {"epochs": 1, "attention_heads": 2}}
SMALLER = {
    "quick": TOKENS,
    "motion": TOKENS,
    "turtle-vit": {"frames": {"stride_s": 0.4}, "tuning": {"epochs": 1}},
    "panaf500": CLIPS,
    "chimpact": CLIPS,
    "full": {"snippets": {"side": 32}, "training": {"steps": 2, "batch": 2}},
}


def write_study(folder, footage):
    """Write the inputs that examples name, with the videos in `footage` and `new-footage`.

    Return the rows of the labels.
    """
    rows, boxes, first = [], [], VIDEOS[0]
    for number, name in enumerate(VIDEOS):
        scenes.film(folder / footage / name, bouts := scenes.taking_turns(number), 12, number)
        rows += scenes.rows_of(name, bouts)
        boxes += [f"{name},animal 1,{time_s},0,0,64,48" for time_s in range(13)]
    scenes.film(folder / f"new-{footage}/new.mp4", scenes.taking_turns(2), 12, 2)
    (folder / footage / "recordings.csv").write_text(f"file,site\n{first},a\n{VIDEOS[1]},b")
    (folder / "tracks.csv").write_text("\n".join(["recording,subject,time_s,x1,y1,x2,y2", *boxes]))
    for name in "labels.csv", "mine.csv", "theirs.csv":
        scenes.write_labels(folder / name, rows)
    more = [f"{first},out of sight,7,8", f"{first},browse,11.2,11.8"]
    labels = scenes.write_labels(folder / "more.csv", rows + more)
    boutline.labels(labels, folder / "study.boris", footage=folder / footage, quiet=True)
    data_sets.write_panaf500(folder / "PanAf500")
    return rows


@contextmanager
def stand_ins(folder, backbone, classifiers, vjepa):
    """Replace the hub's networks, the recipes' sizes, the cache, the browser and the cluster."""
    hub = {"vjepa2": vjepa, "dinov2": backbone, "vit-base": classifiers["vit"]}
    hub["grounding"] = detectors.write_detr(folder / "detector")
    (config := hub["grounding"] / "config.json").write_text(
        config.read_text().replace('"cat"', '"deer"')
    )
    read_toml = settings.read_toml
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "boutline.models.weights._from_hub",
            lambda name, *_: next(hub[word] for word in hub if word in name),
        )
        patch.setattr(
            settings, "read_toml",
            lambda path: settings._laid_over(SMALLER.get(path.stem, {}), read_toml(path)),
        )  # fmt: skip
        patch.setattr(
            "platformdirs.user_cache_dir", lambda _: folder.parent / f"{folder.name}-cache"
        )
        patch.setattr("boutline.training.cross_validation.INNER_FOLDS", 1)
        patch.setattr("boutline.commands.demo.SCORED", 2)
        patch.setattr("boutline.commands.demo.LENGTH_S", 5.0)
        patch.setattr("boutline.reviewing.server.Server.wait", lambda _: None)
        patch.setattr(queue, "_slurm", lambda *_: "")
        patch.setattr(queue, "check_slurm", lambda: None)
        patch.setattr(queue, "_submit", at_once)
        yield


def at_once(plan, folder, tasks, after):
    """Stand in for the queue, which has its own tests on a real one."""
    for task in tasks:
        shard = f"{task + 1}/{plan.shards}" if task < plan.shards else None
        call = call_from_json(plan.call).on(shard=shard)
        Outcome.of(lambda call=call: call).write(outcome_path(folder, task))
    return [str(task) for task in tasks]

"""The TurtleCam study's three models beside `quick`, in the layout of its Table 1.

    python benchmarks/turtle_paper.py DATA OUT [--only drawn rats] [--whole]

DATA holds `rats`. The models are fine-tuned from the real weights. To fit two cores they get few
frames, small batches and two folds, unless --whole is given. Run it again to go on after a stop.
"""

import argparse
from pathlib import Path

import pandas as pd

import boutline
from boutline.analysis.bootstrap import ratio
from boutline.commands.demo import draw_study
from boutline.core.diagnostics import Diagnostics

MODELS = {
    "ResNet-50, 3 epochs": 'base = "turtle-resnet"\ntuning.epochs = 3',
    "ResNet-50, 10 epochs": 'base = "turtle-resnet"',
    "ViT, 3 epochs": 'base = "turtle-vit"',
    "`quick`": "",
}
FEWER_FRAMES = "tuning.most_frames = 384\ntuning.batch = 16"
TWO_FOLDS = "evaluation = { alone_up_to = 2, folds = 2 }"
HEADER = (
    "| Model | Accuracy (%) | Precision (%) | Recall (%) | F1 (%) | Exact / over / under "
    "| Miscounted for each true bout |\n|---|---|---|---|---|---|---|"
)


def evaluations(footage, labels, out, whole, **options):
    for number, (title, text) in enumerate(MODELS.items()):
        folder, recipe = out / f"model-{number}", out / f"model-{number}.toml"
        if not (folder / "metrics.json").exists():
            out.mkdir(parents=True, exist_ok=True)
            smaller = [] if whole else [FEWER_FRAMES if text else "", TWO_FOLDS]
            recipe.write_text("\n".join([text, *smaller]), encoding="utf-8")
            boutline.evaluate(footage, labels, folder, recipe=recipe, **options)
        metrics = pd.read_json(folder / "metrics.json", typ="series")
        yield title, pd.read_csv(folder / "by_recording.csv"), metrics["overall"]["count_error"]


def row(title, table, videos, error):
    """With several behaviors, accuracy is top-1, and the rest are means over the behaviors."""
    sums = table.groupby([videos, "behavior"]).sum(numeric_only=True)
    hit, true, found = sums["shared_s"], sums["scored_s"], sums["predicted_s"]
    several = table["behavior"].nunique() > 1
    shares = pd.DataFrame(
        {
            "precision": ratio(hit, found),
            "recall": ratio(hit, true),
            "f1": ratio(2 * hit, true + found),
        },
        sums.index,
    )
    shares = shares.groupby(level=0).mean()
    top1 = hit.groupby(level=0).sum() / true.groupby(level=0).sum()
    shares.insert(0, "accuracy", top1 if several else table.groupby(videos)["accuracy"].mean())
    cells = [f"{s.mean():.1f} [{s.min():.1f}, {s.max():.1f}]" for _, s in (100 * shares).items()]
    excess = sums["predicted_bouts"] - sums["scored_bouts"]
    excess = excess[sums["predicted_bouts"] + sums["scored_bouts"] > 0]
    counts = f"{(excess == 0).sum()} / {(excess > 0).sum()} / {(excess < 0).sum()}"
    interval = "" if several else f" ({error['low']:.2f} to {error['high']:.2f})"
    return f"| {title} | {' | '.join(cells)} | {counts} | {error['value']:.2f}{interval} |"


def drawn(_, out, whole):
    footage = out / "drawn-footage"
    if not (footage / "labels.csv").exists():
        draw_study(footage, range(100, 106), 36, 6, Diagnostics())
    for title, table, error in evaluations(footage, footage / "labels.csv", out / "drawn", whole):
        yield row(title, table, table["recording"], error)


def rats(data, out, whole):
    """A video is one of the recordings that the clips were cut from."""
    footage, labels = data / "rats/recordings.csv", data / "rats/labels.csv"
    sources = pd.read_csv(footage).set_index("file")["group"]
    options = {"group_by": "cage", "stride_s": None if whole else 0.2}
    for title, table, error in evaluations(footage, labels, out / "rats", whole, **options):
        yield row(title, table, table["recording"].map(sources), error)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (drawn, rats)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--whole", action="store_true")
    given = parser.parse_args()
    tables = {name: [*parts[name](given.data, given.out, given.whole)] for name in given.only}
    for name, rows in tables.items():
        print("", name, HEADER, *rows, sep="\n")

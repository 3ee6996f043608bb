"""From field video and some scored minutes to validated bouts, rates and time budgets."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from boutline.core.errors import InputError
    from boutline.core.machine import Machine
    from boutline.core.slurm import Slurm
    from boutline.formats.scores_file import read_scores
    from boutline.pipeline.adapt import Adapted, adapt
    from boutline.pipeline.benchmark import benchmark
    from boutline.pipeline.bouts import bouts
    from boutline.pipeline.cluster.status import Jobs, status
    from boutline.pipeline.cluster.submit import submit
    from boutline.pipeline.compare import Comparison, compare
    from boutline.pipeline.demo import demo
    from boutline.pipeline.evaluate import Evaluation, evaluate
    from boutline.pipeline.explain import Explanation, explain
    from boutline.pipeline.labels import Conversion, labels
    from boutline.pipeline.overlay import Overlay, overlay
    from boutline.pipeline.predict import Prediction, predict
    from boutline.pipeline.protocols import Benchmark
    from boutline.pipeline.review import review
    from boutline.pipeline.review_results import Review
    from boutline.pipeline.run import Run, run
    from boutline.pipeline.scan import scan
    from boutline.pipeline.summarize import Summary, summarize
    from boutline.pipeline.track import Tracking, track
    from boutline.pipeline.train import Training, train

__all__ = [
    "Adapted",
    "Benchmark",
    "Comparison",
    "Conversion",
    "Evaluation",
    "Explanation",
    "InputError",
    "Jobs",
    "Machine",
    "Overlay",
    "Prediction",
    "Review",
    "Run",
    "Slurm",
    "Summary",
    "Tracking",
    "Training",
    "adapt",
    "benchmark",
    "bouts",
    "compare",
    "demo",
    "evaluate",
    "explain",
    "labels",
    "overlay",
    "predict",
    "read_scores",
    "review",
    "run",
    "scan",
    "status",
    "submit",
    "summarize",
    "track",
    "train",
]

_HOMES = {
    "Adapted": "pipeline.adapt",
    "Benchmark": "pipeline.protocols",
    "Overlay": "pipeline.overlay",
    "Tracking": "pipeline.track",
    "Comparison": "pipeline.compare",
    "Conversion": "pipeline.labels",
    "Summary": "pipeline.summarize",
    "Evaluation": "pipeline.evaluate",
    "Explanation": "pipeline.explain",
    "InputError": "core.errors",
    "Jobs": "pipeline.cluster.status",
    "Slurm": "core.slurm",
    "status": "pipeline.cluster.status",
    "submit": "pipeline.cluster.submit",
    "Machine": "core.machine",
    "Prediction": "pipeline.predict",
    "Review": "pipeline.review_results",
    "Run": "pipeline.run",
    "Training": "pipeline.train",
    "read_scores": "formats.scores_file",
}

if not TYPE_CHECKING:
    # Each name is imported when first used, since torch takes seconds to load.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'boutline' has no attribute {name!r}")
        return getattr(import_module(f"boutline.{_HOMES.get(name, f'pipeline.{name}')}"), name)

    def __dir__() -> list[str]:
        return __all__

"""What the methods that train on pixels share: they are slow, so they can stop and go on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import pandas as pd
from torch import Tensor

from boutline.core.machine import Machine
from boutline.core.recipe import ClipRecipe, TuningRecipe
from boutline.core.rule import BoutRule
from boutline.core.spans import Flags, Ints
from boutline.core.survey import Survey
from boutline.core.wording import counted
from boutline.models.device import choose_device
from boutline.models.encoder import Encoder
from boutline.models.judge import Judge
from boutline.models.weights import Weights
from boutline.pipeline.encoding import encode_study
from boutline.pipeline.footage import Problems
from boutline.pipeline.study import Study
from boutline.training.checkpoints import FOLDS, MODEL, Checkpoint, Log
from boutline.training.examples import Examples
from boutline.training.team import Team

Advance = Callable[[float], None]
Network = TypeVar("Network", bound=Judge)


class LongLearner(ABC, Generic[Network]):
    """Keeps checkpoints in `out`, and each fold's scores once it is finished.

    Work is counted in samples judged.
    """

    def __init__(
        self,
        study: Study,
        recipe: TuningRecipe | ClipRecipe,
        weights: Weights,
        machine: Machine,
        problems: Problems,
        out: Path,
    ) -> None:
        self.study: Study = study
        self.machine, self.problems, self.out = machine, problems, out
        self.recipe: TuningRecipe | ClipRecipe = recipe
        self.weights, self.frames_run = weights, 0
        self.survey, self.team = Encoder(recipe), Team(choose_device(machine)[0])
        encoded, _ = encode_study(study, self.survey, machine, problems)
        self.examples: Examples = Examples(encoded, study.ethogram, recipe.frames.stride_s)
        self._logs: dict[str, Log] = {}

    @property
    @abstractmethod
    def runs_on(self) -> str:
        """Name its device and precision."""

    @abstractmethod
    def cost(self, training: Flags) -> float:
        """Return the work of one training."""

    @abstractmethod
    def learn(
        self, training: Flags, checkpoint: Checkpoint, advance: Advance
    ) -> tuple[Network, Log]:
        """Train on some samples."""

    @abstractmethod
    def judge(self, network: Network, samples: Ints, advance: Advance) -> Tensor:
        """Return (samples, behaviors)."""

    def ready_for(self, trainings: Sequence[Flags], work: float) -> AbstractContextManager[None]:
        """Do what several trainings can share."""
        return nullcontext()

    def choose_survey(self, rule: BoutRule) -> Survey | None:
        """Say which samples prediction may pass over."""
        return None

    def test(self, folds: Sequence[Flags]) -> Iterator[tuple[Tensor, BoutRule]]:
        """Yield the scores that each fold's samples get from the others, and the rule."""
        trainings, progress = (
            [self.examples.watched & ~one for one in folds],
            self.problems.progress,
        )
        kept = [self._checkpoint(FOLDS, *pair) for pair in zip(trainings, folds, strict=True)]
        results = [checkpoint.read() for checkpoint in kept]
        left = [at for at, result in enumerate(results) if not result]
        if len(left) < len(folds):
            progress.say(f"{counted(len(folds) - len(left), 'fold')} finished earlier.")
        work = sum(self.cost(trainings[at]) + folds[at].sum() for at in left)
        with (
            self.ready_for([trainings[at] for at in left], work),
            progress.task("Testing on held-out groups", work) as advance,
        ):
            for at in left:
                network, log = self._resumed(FOLDS, trainings[at], advance)
                scores = self.judge(network, np.flatnonzero(folds[at]), advance)
                self.frames_run += len(scores)
                results[at] = {"scores": scores, **log.as_tensors()}
                if self.team.leads:
                    kept[at].write(results[at])
                    self._checkpoint(FOLDS, trainings[at]).path.unlink(missing_ok=True)
        for at, result in enumerate(results):
            self._logs[f"fold {at + 1}"] = Log.from_tensors(result)
            yield (
                result["scores"],
                self.examples.stated_rule(self.recipe.bouts.fixed, trainings[at]),
            )

    def train(self) -> tuple[Network, BoutRule, Survey | None]:
        """Learn from all the labels."""
        training = self.examples.watched
        rule = self.examples.stated_rule(self.recipe.bouts.fixed, training)
        survey = self.choose_survey(rule)
        with (
            self.ready_for([training], work := self.cost(training)),
            self.problems.progress.task("Training on all labels", work) as advance,
        ):
            network, log = self._resumed(MODEL, training, advance)
        self._logs["all labels"] = log
        if log.stalled:
            self.problems.note(
                "The final model's loss hardly fell, so it has learned little, whatever the "
                "held-out figures say. Train for more epochs, or at another learning_rate."
            )
        return network, rule, survey

    def take_losses(self) -> pd.DataFrame | None:
        """Return a row for each step of the trainings since the last call."""
        logs, self._logs = self._logs, {}
        return pd.concat([log.table(name) for name, log in logs.items()], ignore_index=True)

    def _resumed(self, folder: str, training: Flags, advance: Advance) -> tuple[Network, Log]:
        if (checkpoint := self._checkpoint(folder, training)).path.exists():
            self.problems.progress.say(f"Going on from a checkpoint in {checkpoint.path.parent}.")
        return self.learn(training, checkpoint, advance)

    def _checkpoint(self, folder: str, training: Flags, *tested: Flags) -> Checkpoint:
        """Name the state of a training, or the scores that it gave the `tested` samples."""
        examples = self.examples
        settings = (
            self.recipe.model_dump(exclude={"name", "backbone", "bouts", "evaluation"}),
            self.weights.source.fingerprint,
            self.runs_on,
            examples.ethogram,
            [(each.kin, [*map(self.survey.key, each.parts)]) for each in self.study.labelled],
        )
        arrays = training, *tested, examples.times_s, examples.targets.numpy()[training]
        made_from = [repr(settings).encode(), *(array.tobytes() for array in arrays)]
        return Checkpoint.of_this_version(self.out / folder, made_from)

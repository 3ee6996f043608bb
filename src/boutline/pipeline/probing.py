"""Learning by the method "cached tokens": a head is trained on a frozen backbone."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import torch
from pydantic import TypeAdapter
from torch import Tensor

from boutline.analysis.survey_fitting import SurveyFitter
from boutline.core.machine import Machine
from boutline.core.recipe import TokenRecipe
from boutline.core.rule import BoutRule
from boutline.core.spans import Flags
from boutline.core.survey import Survey
from boutline.models.attentive import check_width
from boutline.models.backbone import open_backbone
from boutline.models.clip_encoder import encoder_for
from boutline.models.probe import Probe
from boutline.models.weights import find_weights
from boutline.pipeline.encoding import encode_study
from boutline.pipeline.footage import Problems
from boutline.pipeline.study import Study
from boutline.training.checkpoints import FOLDS, Checkpoint
from boutline.training.fit import fit
from boutline.training.heads import opinions_on
from boutline.training.token_examples import TokenExamples
from boutline.training.validation import fit_survey

RULE = TypeAdapter(BoutRule)


class Prober:
    """The backbone runs once, on whatever is not cached. `recipe` is the one that was used."""

    def __init__(
        self, study: Study, recipe: TokenRecipe, machine: Machine, problems: Problems, out: Path
    ) -> None:
        weights = find_weights(recipe.backbone.name)
        backbone = open_backbone(weights, recipe.backbone.skip_last_blocks, machine)
        check_width(backbone.width, recipe.head.attention_heads)
        encoded, self._encoder = encode_study(
            study, encoder_for(backbone, recipe), machine, problems
        )
        self._progress, self._out = problems.progress, out
        self.recipe, self.weights = self._encoder.recipe, weights
        self.frames_run, self.runs_on = backbone.frames_run, backbone.engine.runs_on
        self.examples = TokenExamples(encoded, study.ethogram, self.recipe)

    def test(self, folds: Sequence[Flags]) -> Iterator[tuple[Tensor, BoutRule]]:
        """Yield the scores that each fold's samples get from the others, and the rule."""
        examples, made_from = self.examples, self._made_from()
        with self._progress.task("Testing on held-out groups", len(folds)) as advance:
            for held_out in folds:
                kept = Checkpoint.of_this_version(
                    self._out / FOLDS, [made_from, held_out.tobytes()]
                )
                if result := kept.read():
                    advance(1)
                else:
                    training = examples.watched & ~held_out
                    head, rule, _ = fit(examples, training, self.recipe, advance)
                    text = torch.tensor([*RULE.dump_json(rule)], dtype=torch.uint8)
                    scores = head.combine(opinions_on(head, examples, held_out))
                    kept.write(result := {"scores": scores, "rule": text})
                yield result["scores"], RULE.validate_json(result["rule"].numpy().tobytes())

    def _made_from(self) -> bytes:
        """The names of the cached blocks stand for the footage and the backbone."""
        examples = self.examples
        footage = [
            (each.kin, each.still, [(path.name, offset_s) for path, offset_s in each.blocks])
            for each in examples.recordings
        ]
        names = examples.ethogram.names
        labels = [[own.tolist() for own in (t.observed, *map(t.of, names))] for t in examples.truth]
        return repr((self.recipe, examples.ethogram, footage, labels)).encode()

    def train(self) -> tuple[Probe, BoutRule, Survey | None]:
        """Learn from all the labels. A video network, which sees whole clips, gets no survey."""
        examples, survey = self.examples, None
        with self._progress.task("Training on all labels", 1) as advance:
            head, rule, unseen = fit(examples, examples.watched, self.recipe, advance)
        if self._encoder.framewise:
            fitter = SurveyFitter(examples.ethogram, rule, self.recipe, head.reach)
            scores, guesses = head.combine(unseen), head.guess(unseen[:, 0])
            survey = fit_survey(fitter, examples, examples.watched, scores, guesses)
        return Probe(self._encoder, head), rule, survey

    def take_losses(self) -> pd.DataFrame | None:
        """A head's parts train for seconds each, and keep no log."""
        return None

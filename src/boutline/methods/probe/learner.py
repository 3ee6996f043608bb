"""Learning by the method "cached tokens": a head is trained on a frozen backbone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor

from boutline.core.files import cache_key
from boutline.core.rule import BoutRule
from boutline.core.spans import Flags
from boutline.core.threads import Job, Result
from boutline.inference.coarse_pass import CoarsePassFitter
from boutline.labelling.study import Labelled
from boutline.methods.probe.encoder import TokenEncoder, encoder_for
from boutline.methods.probe.examples import TokenExamples
from boutline.methods.probe.fitting import fit, train_single
from boutline.methods.probe.head import Head, reach_of
from boutline.methods.probe.recipe import ProbeRecipe
from boutline.methods.probe.scorer import Probe
from boutline.methods.probe.timescale import choose_clip_stride, choose_context, choose_stride
from boutline.models.backbone import open_backbone
from boutline.models.heads import check_width
from boutline.models.weights import find_weights
from boutline.runtime.batching import one_core, one_core_each
from boutline.training.cross_validation import (
    INNER_FOLDS,
    LABEL_SHARES,
    Tested,
    fit_coarse_pass,
    inner_folds,
)
from boutline.training.examples import Examples
from boutline.training.fill_cache import encode_study
from boutline.training.learner import Learner, Trained, TrainingContext, check_stride
from boutline.training.loop import FOLDS, Checkpoint
from boutline.training.unlabelled import fold_sample, sample_unlabelled

RULE = TypeAdapter(BoutRule)
# The patches of a whole picture, and of a tracked animal.
IMAGE_PATCHES, CPU_VIDEO_PATCHES, GPU_VIDEO_PATCHES = (150, 256), (196, 64), (256, 256)
# These trainings are small steps of Python, so more threads would only wait for each other.
MAX_THREADS = 4
QUARTERS = 4


class ProbeLearner(Learner):
    """The backbone runs once, on whatever is not cached."""

    recipe: ProbeRecipe

    def __init__(self, context: TrainingContext, recipe: ProbeRecipe) -> None:
        self.context, study = context, context.study
        self.weights = find_weights(recipe.backbone.name)
        self._backbone = open_backbone(
            self.weights, recipe.backbone.skip_last_blocks, context.machine
        )
        check_width(self._backbone.width, recipe.head.attention_heads)
        self._stated, self.runs_on = recipe, self._backbone.runner.runs_on
        self._threads = min(context.machine.threads, MAX_THREADS)
        self._encoded: dict[ProbeRecipe, tuple[TokenExamples, TokenEncoder]] = {}
        check_stride(context, self._resolve(study.labelled).frames.stride_s)
        self._all, self._encoder = self._encode(study.labelled)
        self.recipe, labelled = self._encoder.recipe, self._all.recordings[: len(study.labelled)]
        self.examples = Examples(labelled, study.ethogram, self.recipe.frames.stride_s)

    def test(self, folds: Sequence[Flags]) -> Iterator[Tested]:
        """Each fold chooses its own stride, from its training groups, so its samples may differ."""
        labelled, jobs = self.context.study.labelled, []
        for fold in folds:
            numbers = np.unique(self.examples.recording[fold])
            examples, _ = self._encode(
                [labelled[n] for n in np.delete(range(len(labelled)), numbers)]
            )
            jobs.append((examples, examples.watched & np.isin(examples.recording, numbers)))
        keys = {examples: self._cache_key(examples) for examples, _ in self._encoded.values()}

        def test_fold(job: tuple[TokenExamples, Flags]) -> Tested:
            examples, held_out = job
            folder = self.context.out / FOLDS
            checkpoint = Checkpoint.of_this_version(folder, keys[examples], held_out.tobytes())
            result = checkpoint.read_or(partial(self._test, examples, held_out))
            advance(1)
            scores, *fewer = (examples.by_recording(held_out, part) for part in result["scores"])
            rule = RULE.validate_json(result["rule"].numpy().tobytes())
            return Tested(
                scores, rule, dict(zip(LABEL_SHARES, fewer, strict=False)), bool(result["saw"])
            )

        with self.context.diagnostics.task("Testing on held-out groups", len(folds)) as advance:
            yield from one_core_each(test_fold, jobs, self._threads)

    def train(self) -> Trained:
        """Learn from all the labels.

        A coarse pass needs estimates from single frames. A video network sees only whole clips,
        and no estimate foresees the answer "none of these".
        """
        examples, coarse_pass = self._all, None
        unlabelled = examples.recording >= len(self.context.study.labelled)

        def side_by_side(work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
            results = []
            for result in one_core_each(work, jobs, self._threads):
                results.append(result)
                advance(1)
            return results

        networks = INNER_FOLDS + self.recipe.head.networks + 2 * bool(unlabelled.any())
        with (
            self.context.diagnostics.task("Training on all labels", networks) as advance,
            one_core(),
        ):
            fitted = fit(examples, examples.watched, unlabelled, side_by_side)
        if self._encoder.framewise and not fitted.head.novelty:
            fitter = CoarsePassFitter(
                examples.ethogram, fitted.rule, self.recipe, reach_of(self.recipe)
            )
            coarse_pass = fit_coarse_pass(
                fitter, examples, examples.watched, fitted.out_of_fold, fitted.estimates
            )
        return Trained(Probe(self._encoder, fitted.head), fitted.rule, coarse_pass)

    def _test(self, examples: TokenExamples, held_out: Flags) -> dict[str, Tensor]:
        """Return a fold's rule, and its scores: in full, and then for the learning curve."""
        training, settings = examples.watched & ~held_out, examples.recipe.head
        unlabelled = fold_sample(self.context.study, examples, held_out, settings.unlabelled_frames)
        fitted = fit(examples, training, unlabelled)
        scores = [fitted.scores]
        if settings.learning_curve:
            scores += [*_with_fewer_labels(fitted.head, examples, held_out), fitted.single]
        return {
            "scores": torch.stack(scores)[:, torch.from_numpy(held_out)],
            "rule": torch.tensor([*RULE.dump_json(fitted.rule)], dtype=torch.uint8),
            "saw": torch.tensor(bool((unlabelled & held_out).any())),
        }

    def _encode(self, labelled: Sequence[Labelled]) -> tuple[TokenExamples, TokenEncoder]:
        """Return all the examples, at the stride and context that some labels call for."""
        if (recipe := self._resolve(labelled)) not in self._encoded:
            study = self.context.study
            encoder = encoder_for(self._backbone, recipe, reach_of(recipe))
            unlabelled = sample_unlabelled(study, encoder, recipe.head.unlabelled_frames)
            encoded, encoder = encode_study(self.context, encoder, unlabelled)
            with one_core():
                examples = TokenExamples(encoded, study.ethogram, encoder.recipe)
            self._encoded[recipe], self.frames_run = (examples, encoder), self._backbone.frames_run
        return self._encoded[recipe]

    def _resolve(self, labelled: Sequence[Labelled]) -> ProbeRecipe:
        """Return the recipe with nothing left at "auto".

        A video network is too slow to run at a second stride, so all the labels choose its one.
        """
        recipe, study, backbone = self._stated, self.context.study, self._backbone
        if backbone.frames > 1:
            stride_s = choose_clip_stride(study.labelled, study.ethogram, recipe)
            patches = CPU_VIDEO_PATCHES if backbone.device.type == "cpu" else GPU_VIDEO_PATCHES
        else:
            stride_s, patches = choose_stride(labelled, study.ethogram, recipe), IMAGE_PATCHES
        choices = {"stride_s": stride_s, "patches": patches[bool(study.tracks)]}
        chosen: dict[str, float] = {name: choices[name] for name in recipe.frames.auto}
        if study.tracks or backbone.frames > 1:
            chosen["close_patches"] = 0
        frames, head = recipe.frames.model_copy(update=chosen | {"auto": ()}), recipe.head
        if head.neighbors == "auto":
            context = choose_context(labelled, study.ethogram, frames.stride_s * backbone.step)
            head = head.model_copy(update={"neighbors": context})
        return recipe.model_copy(update={"frames": frames, "head": head})

    @staticmethod
    def _cache_key(examples: TokenExamples) -> str:
        """The names of the cached blocks stand for the footage and the backbone."""
        names, footage = examples.ethogram.names, []
        for subject in examples.recordings:
            blocks = [(path.name, offset_s) for path, offset_s in subject.blocks]
            footage.append((subject.group_levels, subject.still, blocks))
        bouts = [(truth.observed, *map(truth.of, names)) for truth in examples.truth]
        labels = [[spans_s.tolist() for spans_s in recording] for recording in bouts]
        return cache_key(examples.recipe, examples.ethogram, footage, labels)


def _with_fewer_labels(head: Head, examples: TokenExamples, held_out: Flags) -> Iterator[Tensor]:
    """Yield the scores of heads that weigh their inputs as this one does, but learn from less."""
    quarters = inner_folds(examples, examples.watched & ~held_out, QUARTERS, QUARTERS)
    # The folds start from different quarters, so that the curve rests on all of them.
    in_turn = np.roll(quarters, held_out.argmax(), 0)
    for share in LABEL_SHARES[:-1]:
        fewer = np.logical_or.reduce(in_turn[: round(share * QUARTERS)])
        single, reading = train_single(examples, fewer, head.classes)
        single.frame_shares[:] = head.frame_shares
        logits = single.logits(reading.inputs, reading.frame_logits, examples.runs, head.gains)
        yield head.classes.probabilities(logits)

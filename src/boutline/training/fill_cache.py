"""Bringing the tokens of all labelled footage into the cache, within its budget."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from boutline.core import spans
from boutline.core.bouts import Bouts
from boutline.core.diagnostics import Advance, Diagnostics
from boutline.core.messages import InputError, UnreadableVideoError, format_duration, pluralize
from boutline.footage.recordings import PlacedChapter, loss_of, report_loss
from boutline.inference.decode import SampleBlock, blocks_of, count_chunks, read_blocks
from boutline.labelling.study import Labelled
from boutline.models.cache import TokenCache, has_block, read_block, write_block
from boutline.models.encoder import Encoder, FrameBatch, TokenArray
from boutline.runtime.batching import on_cores
from boutline.training.examples import Encoded
from boutline.training.learner import TrainingContext
from boutline.video.sampling import Sample

FILE_HEADER_BYTES = 512

AnyEncoder = TypeVar("AnyEncoder", bound=Encoder)
# Blocks of one file, each with its place in the cache and the most records that it can hold.
Missing = dict[SampleBlock, tuple[Path, int]]


@dataclass(frozen=True)
class _Need:
    """The blocks wanted of one file, each with the most records that it can hold."""

    part: PlacedChapter
    records: dict[SampleBlock, int]


def encode_study(
    context: TrainingContext, encoder: AnyEncoder, unlabelled: Sequence[Labelled] = ()
) -> tuple[list[Encoded], AnyEncoder]:
    """Encode whatever is not cached. The encoder that comes back may be a coarser one.

    The observed time of the `unlabelled` is encoded too. They come last, and with none observed.
    """
    study, diagnostics = context.study, context.diagnostics
    cache = TokenCache(context.machine)
    needs = [
        [_need(encoder, part, subject.bouts.observed - part.offset_s) for part in subject.parts]
        for subject in study.labelled
    ]
    extra = [
        [_within(encoder, part, subject.bouts.observed - part.offset_s) for part in subject.parts]
        for subject in unlabelled
    ]
    all_needs = [need for subject_needs in needs + extra for need in subject_needs]
    encoder = _within_budget(encoder, all_needs, cache, diagnostics)
    failures = _fill_cache(encoder, all_needs, cache, context)

    encoded = []
    for subject, subject_needs in zip(study.labelled, needs, strict=True):
        labels, blocks = subject.bouts, []
        for need in subject_needs:
            if reason := failures.get(need.part.index.fingerprint):
                diagnostics.fail(f"{need.part.chapter.name}: {reason}")
                continue
            key = encoder.key(need.part)
            paths = [cache.path(key, block.number) for block in need.records]
            readable = spans.union(*(np.array(read_block(path)["span_s"]) for path in paths))
            loss = loss_of(need.part, readable, labels.observed - need.part.offset_s)
            report_loss(need.part.chapter, loss, diagnostics)
            blocks += [(path, need.part.offset_s) for path in paths]
        encoded.append(Encoded(subject.key, subject.group_levels, labels, subject.still, blocks))
    for subject, subject_needs in zip(unlabelled, extra, strict=True):
        blocks = [
            (cache.path(encoder.key(need.part), block.number), need.part.offset_s)
            for need in subject_needs
            if need.part.index.fingerprint not in failures
            for block in need.records
        ]
        levels = (subject.recording.name,) * len(encoded[0].group_levels)
        encoded.append(Encoded(subject.key, levels, Bouts(spans.as_spans(), {}), False, blocks))
    return encoded, encoder


def _need(encoder: Encoder, part: PlacedChapter, watched: spans.Spans) -> _Need:
    index, blocks = part.index, blocks_of(encoder, part, watched)
    spans_s = {block: (block.start_s, min(block.end_s, index.duration_s)) for block in blocks}
    return _Need(part, {block: encoder.max_records(index, *spans_s[block]) for block in blocks})


def _within(encoder: Encoder, part: PlacedChapter, wanted: spans.Spans) -> _Need:
    """The same, without the blocks that only give context."""
    records = _need(encoder, part, wanted).records
    inside = (
        b
        for b in records
        if spans.total(spans.restrict(spans.as_spans([b.start_s, b.end_s]), wanted))
        > 2 * spans.EPSILON_S
    )
    return _Need(part, {block: records[block] for block in inside})


def _bytes(encoder: Encoder, records: int) -> int:
    return records * encoder.record_type.itemsize + FILE_HEADER_BYTES


def _within_budget(
    encoder: AnyEncoder, needs: list[_Need], cache: TokenCache, diagnostics: Diagnostics
) -> AnyEncoder:
    def size(candidate: Encoder) -> int:
        return sum(_bytes(candidate, count) for need in needs for count in need.records.values())

    requested = encoder
    while size(encoder) > cache.budget_bytes:
        if not (smaller := encoder.coarser()):
            raise InputError(
                f"The labelled footage needs {size(requested) / 1e9:.2g} GB of tokens, or "
                f"{size(encoder) / 1e9:.2g} GB at their coarsest, and the cache may hold "
                f"{cache.budget_bytes / 1e9:g} GB. Raise --cache-gb, or give a longer --stride."
            )
        encoder = smaller
    if encoder is not requested:
        fewer, full = (choice.record_type["scales"].shape[0] for choice in (encoder, requested))
        diagnostics.note(
            f"To fit the cache's {cache.budget_bytes / 1e9:g} GB, {fewer} tokens are kept of each "
            f"frame, not {full}. All would need --cache-gb {size(requested) / 1e9 * 1.05:.2g}."
        )
    return encoder


def _fill_cache(
    encoder: Encoder, needs: list[_Need], cache: TokenCache, context: TrainingContext
) -> dict[str, str]:
    """Encode the missing blocks. Return why files could not be read, by fingerprint."""
    machine, diagnostics = context.machine, context.diagnostics
    wanted: set[Path] = set()
    files: dict[Path, Missing] = defaultdict(dict)
    for need in needs:
        key = encoder.key(need.part)
        for block, count in need.records.items():
            if (path := cache.path(key, block.number)) not in wanted and not has_block(path):
                files[need.part.index.path][block] = path, count
            wanted.add(path)
    counts = [count for missing in files.values() for _, count in missing.values()]
    cache.make_room(wanted, sum(_bytes(encoder, count) for count in counts))
    if not counts:
        diagnostics.info("All the labelled footage is in the cache.")
        return {}

    diagnostics.info(
        f"{encoder.doing} a frame every {format_duration(encoder.recipe.frames.stride_s)} of "
        f"{pluralize(len(files), 'file')}. The cache is {cache.folder}."
    )
    diagnostics.forecast("That", encoder.forecast_s(sum(counts)))
    with diagnostics.task("Reading labelled footage", sum(counts)) as advance:
        shard = machine.parsed_shard
        chunks = list(_chunks([*files.values()], machine.threads * shard.count))
        # Every shard needs all the tokens. Each starts elsewhere, and finds the others' done.
        first = len(chunks) * shard.number // shard.count
        chunks = chunks[first:] + chunks[:first]
        reasons = list(on_cores(partial(_encode, encoder, cache, advance), chunks, machine.threads))
    failed = ((chunk, reason) for chunk, reason in zip(chunks, reasons, strict=True) if reason)
    return {next(iter(chunk)).subject_view.index.fingerprint: reason for chunk, reason in failed}


def _chunks(files: list[Missing], cores: int) -> Iterator[Missing]:
    lengths_s = [sum({b.number: b.end_s - b.start_s for b in file}.values()) for file in files]
    later_s = sum(lengths_s) - np.cumsum(lengths_s)
    for missing, length_s, after_s in zip(files, lengths_s, later_s, strict=True):
        numbers = np.unique([block.number for block in missing])
        count = count_chunks(length_s, after_s, cores)
        for run in np.array_split(numbers, min(count, len(numbers))):
            yield {b: target for b, target in missing.items() if run[0] <= b.number <= run[-1]}


def _encode(encoder: Encoder, cache: TokenCache, advance: Advance, missing: Missing) -> str | None:
    """Encode and store some blocks of a file. Return why it could not be read, if so."""
    batch: dict[SampleBlock, FrameBatch] = defaultdict(FrameBatch)
    waiting: dict[SampleBlock, list[Sample]] = defaultdict(list)
    known: dict[SampleBlock, _Reused] = {}
    # Another run that shares the cache may have come first.
    blocks = [block for block, (path, _) in missing.items() if not has_block(path)]
    advance(sum(missing[block][1] for block in missing.keys() - blocks))
    try:
        for block, sample in read_blocks(encoder.selected_frames, blocks):
            if block not in known:
                known[block] = _Reused(encoder, cache, block)
            if sample and known[block].take(sample):
                continue
            waiting[block] += filter(None, [sample])
            if encoder.framewise or not sample:
                encoder.prepare(batch[block], block.subject_view, waiting.pop(block), views=True)
            if not sample:
                path, count = missing[block]
                write_block(path, known.pop(block).joined(encoder.encode(batch.pop(block))))
                advance(count)
    except UnreadableVideoError as error:
        return error.reason
    return None


class _Reused:
    """The records of a block's frames that the cache holds from another stride.

    When an edit of the labels changes the stride, only the frames that are new need the network.
    """

    def __init__(self, encoder: Encoder, cache: TokenCache, block: SampleBlock) -> None:
        self._encoder, self._index = encoder, block.subject_view.index
        self._cached: list[TokenArray] = []
        self._taken: list[TokenArray] = []
        for other in encoder.overlapping():
            key, edges_s = other.key(block.subject_view), other.block_edges(self._index)
            during = (edges_s[:-1] < block.end_s) & (edges_s[1:] > block.start_s)
            paths = (cache.path(key, int(number)) for number in np.flatnonzero(during))
            self._cached += map(read_block, filter(has_block, paths))

    def take(self, sample: Sample) -> bool:
        """Use a sample's frame and its views, if they are all there."""
        count = 1 + self._encoder.view_count(self._index, sample.time_s)
        for cached in self._cached:
            if len(records := cached[cached["time_s"] == sample.time_s][:count]) == count:
                self._taken.append(records.copy())
                self._taken[-1]["span_s"] = sample.start_s, sample.end_s
                return True
        return False

    def joined(self, new: TokenArray) -> TokenArray:
        """Return all the block's records: the frames in time order, and then their views."""
        records = np.concatenate([new, *self._taken], dtype=new.dtype)
        return records[np.lexsort((records["time_s"], records["is_view"]))]

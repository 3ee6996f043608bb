"""Bringing the tokens of all labelled footage into the cache, within its budget."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from boutline.core import spans
from boutline.core.errors import InputError
from boutline.core.machine import Machine
from boutline.core.wording import counted, length
from boutline.models.cache import TokenCache, read_block, try_block, write_block
from boutline.models.encoder import Encoder, Stills
from boutline.pipeline.footage import Part, Problems
from boutline.pipeline.reading import (
    ahead,
    block_numbers,
    decode_blocks,
)
from boutline.pipeline.study import Study
from boutline.training.examples import Encoded

FILE_HEADER_BYTES = 512

Kind = TypeVar("Kind", bound=Encoder)


@dataclass(frozen=True)
class _Need:
    """The blocks wanted of one file, each with the most records that it can hold."""

    part: Part
    records: dict[int, int]


def encode_study(
    study: Study, encoder: Kind, machine: Machine, problems: Problems
) -> tuple[list[Encoded], Kind]:
    """Encode whatever is not cached. The encoder that comes back may be a coarser one."""
    cache = TokenCache(machine)
    needs = [
        [_need(encoder, part, each.bouts.observed - part.offset_s) for part in each.parts]
        for each in study.labelled
    ]
    every = [need for own in needs for need in own]
    encoder = _within_budget(encoder, every, cache, problems)
    _fill_cache(encoder, every, cache, problems)

    encoded = []
    for each, own in zip(study.labelled, needs, strict=True):
        blocks = []
        for need in own:
            key = encoder.key(need.part)
            paths = [cache.path(key, number) for number in need.records]
            readable = spans.union(*(np.array(read_block(path)["span_s"]) for path in paths))
            problems.compare(need.part, readable, each.bouts.observed - need.part.offset_s)
            blocks += [(path, need.part.offset_s) for path in paths]
        encoded.append(Encoded(each.key, each.kin, each.bouts, each.still, blocks))
    return encoded, encoder


def _need(encoder: Encoder, part: Part, watched: spans.Spans) -> _Need:
    edges_s = np.minimum(encoder.block_edges(part.index), part.index.duration_s).tolist()
    blocks = {n: (edges_s[n], edges_s[n + 1]) for n in block_numbers(encoder, part, watched)}
    records = {number: encoder.most_records(part.index, *span) for number, span in blocks.items()}
    return _Need(part, records)


def _bytes(encoder: Encoder, records: int) -> int:
    return records * encoder.record_type.itemsize + FILE_HEADER_BYTES


def _within_budget(
    encoder: Kind, needs: list[_Need], cache: TokenCache, problems: Problems
) -> Kind:
    def size(candidate: Encoder) -> int:
        return sum(_bytes(candidate, count) for need in needs for count in need.records.values())

    asked = encoder
    while size(encoder) > cache.budget_bytes:
        if not (smaller := encoder.coarser()):
            raise InputError(
                f"The labelled footage needs {size(asked) / 1e9:.2g} GB of tokens, or "
                f"{size(encoder) / 1e9:.2g} GB at their coarsest, and the cache may hold "
                f"{cache.budget_bytes / 1e9:g} GB. Raise --cache-gb, or give a longer --stride."
            )
        encoder = smaller
    if encoder is not asked:
        kept, full = (each.record_type["scales"].shape[0] for each in (encoder, asked))
        problems.note(
            f"To fit the cache's {cache.budget_bytes / 1e9:g} GB, {kept} tokens are kept of each "
            f"frame, not {full}. All would need --cache-gb {size(asked) / 1e9 * 1.05:.2g}."
        )
    return encoder


def _fill_cache(
    encoder: Encoder, needs: list[_Need], cache: TokenCache, problems: Problems
) -> None:
    wanted: set[Path] = set()
    missing = []
    for need in needs:
        key = encoder.key(need.part)
        paths = {n: path for n in need.records if (path := cache.path(key, n)) not in wanted}
        wanted.update(paths.values())
        missing.append((need, {n: path for n, path in paths.items() if try_block(path) is None}))
    counts = [need.records[number] for need, paths in missing for number in paths]
    cache.make_room(wanted, sum(_bytes(encoder, count) for count in counts))
    if not counts:
        problems.progress.say("All the labelled footage is in the cache.")
        return

    def decoded() -> Generator[tuple[Path, int, Stills]]:
        for need, paths in missing:
            blocks = decode_blocks(encoder, need.part, list(paths), views=True)
            for (number, path), stills in zip(paths.items(), blocks, strict=True):
                yield path, need.records[number], stills

    problems.progress.say(
        f"{encoder.doing} a frame every {length(encoder.recipe.frames.stride_s)} of "
        f"{counted(sum(bool(paths) for _, paths in missing), 'labelled file')}. The cache is "
        f"{cache.folder}."
    )
    problems.progress.forecast("That", encoder.forecast_s(sum(counts)))
    with (
        problems.progress.task("Reading labelled footage", sum(counts)) as advance,
        closing(ahead(decoded())) as blocks,
    ):
        for path, count, stills in blocks:
            write_block(path, encoder.encode(stills))
            advance(count)

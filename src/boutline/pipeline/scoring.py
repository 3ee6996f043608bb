"""Running a model over footage, as a stream."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby

from boutline.core import spans
from boutline.core.recording import Recording
from boutline.core.scores import Scores
from boutline.core.spans import Spans
from boutline.core.tracks import Key
from boutline.models.cache import TokenCache, try_block
from boutline.models.encoder import Encoder, Stills
from boutline.models.model import Scorer
from boutline.models.tokens import Records, shifted
from boutline.pipeline.footage import Part, Problems, index_parts
from boutline.pipeline.reading import ahead, block_numbers, decode_blocks
from boutline.pipeline.subjects import Tracks, subjects_of
from boutline.video.container import UnreadableVideoError, claims


@dataclass
class Scored:
    """One subject's scores, and the files that they are of."""

    scores: Scores
    duration_s: float
    fingerprints: list[str]


@dataclass(frozen=True)
class _Block:
    key: Key
    duration_s: float
    part: Part
    content: Records | Stills
    work: float


@dataclass
class _Read:
    part: Part
    readable: list[Spans] = field(default_factory=list)


def score_footage(
    recordings: Sequence[Recording],
    tracks: Tracks | None,
    scorer: Scorer,
    cache: TokenCache,
    problems: Problems,
) -> dict[Key, Scored]:
    """Score every recording that can be read, or each animal in it.

    The cache is read but not written: a season of footage would only push the labelled part out.
    """
    encoder, work, records = scorer.encoder, {}, 0.0
    for recording in recordings:
        claimed = [claims(chapter.path) for chapter in recording.chapters]
        seconds = tracks.tracked_s(recording) if tracks else sum(one[0] for one in claimed)
        work[recording.name] = max(seconds, encoder.recipe.frames.stride_s)
        records += encoder.records_in(seconds, claimed[0][1])
    problems.progress.forecast("Without the cache, predicting", encoder.forecast_s(records))

    def blocks() -> Generator[_Block]:
        for recording in recordings:
            subjects = subjects_of(recording, index_parts(recording, problems), tracks)
            feeds = [(s, p, block_numbers(encoder, p)) for s, own in subjects.items() for p in own]
            share = work[recording.name] / max(sum(len(numbers) for *_, numbers in feeds), 1)
            for subject, part, numbers in feeds:
                key, end_s = (recording.name, subject), subjects[subject][-1].end_s
                try:
                    for content in _contents(encoder, part, numbers, cache):
                        yield _Block(key, end_s, part, content, share)
                except UnreadableVideoError as error:
                    problems.fail(f"{part.chapter.name}: {error.reason}")

    scored = {}
    with (
        problems.progress.task("Predicting", sum(work.values())) as advance,
        closing(ahead(blocks())) as stream,
    ):
        for (key, end_s), own in groupby(stream, lambda block: (block.key, block.duration_s)):
            reads: list[_Read] = []
            scores = scorer.score(_records(own, encoder, reads, advance))
            for read in reads:
                problems.compare(read.part, spans.union(*read.readable))
            if len(scores.times_s):
                scored[key] = Scored(scores, end_s, [read.part.index.fingerprint for read in reads])
    return scored


def _contents(
    encoder: Encoder, part: Part, numbers: list[int], cache: TokenCache
) -> Iterator[Records | Stills]:
    key = encoder.key(part)
    cached = {number for number in numbers if cache.path(key, number).exists()}
    decoded = decode_blocks(encoder, part, [n for n in numbers if n not in cached], views=False)
    for number in numbers:
        if number not in cached:
            yield next(decoded)
        elif (records := try_block(cache.path(key, number))) is not None:
            yield records[~records["is_view"]]
        else:
            yield from decode_blocks(encoder, part, [number], views=False)


def _records(
    blocks: Iterable[_Block], encoder: Encoder, reads: list[_Read], advance: Callable[[float], None]
) -> Iterator[Records]:
    for block in blocks:
        content = block.content
        records = encoder.encode(content) if isinstance(content, Stills) else content
        if not reads or reads[-1].part is not block.part:
            reads.append(_Read(block.part))
        reads[-1].readable.append(spans.merge(records["span_s"]))
        yield shifted(records, block.part.offset_s)
        advance(block.work)

"""Running a model over footage, as a stream."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby

from boutline.core import spans
from boutline.core.recording import Recording
from boutline.core.scores import Scores
from boutline.core.spans import Spans
from boutline.models.cache import TokenCache, try_block
from boutline.models.encoder import Encoder, Stills
from boutline.models.model import Scorer
from boutline.models.tokens import Records, shifted
from boutline.pipeline.footage import Part, Problems, index_parts
from boutline.pipeline.reading import ahead, block_numbers, decode_blocks
from boutline.video.container import UnreadableVideoError, claimed_duration_s


@dataclass
class Scored:
    """One recording's scores, and the files that they are of."""

    scores: Scores
    duration_s: float
    fingerprints: list[str]


@dataclass(frozen=True)
class _Block:
    recording: int
    part: Part
    content: Records | Stills
    work: float


@dataclass
class _Read:
    part: Part
    readable: list[Spans] = field(default_factory=list)


def score_footage(
    recordings: Sequence[Recording],
    scorer: Scorer,
    cache: TokenCache,
    problems: Problems,
) -> dict[str, Scored]:
    """Score every recording that can be read.

    The cache is read but not written: a season of footage would only push the labelled part out.
    """
    encoder = scorer.encoder
    work = {
        chapter: max(claimed_duration_s(chapter.path), encoder.recipe.frames.stride_s)
        for recording in recordings
        for chapter in recording.chapters
    }

    def blocks() -> Generator[_Block]:
        for at, recording in enumerate(recordings):
            for part in index_parts(recording, problems):
                numbers = block_numbers(encoder, part.index)
                try:
                    for content in _contents(encoder, part, numbers, cache):
                        yield _Block(at, part, content, work[part.chapter] / len(numbers))
                except UnreadableVideoError as error:
                    problems.fail(f"{part.chapter.name}: {error.reason}")

    scored = {}
    with (
        problems.progress.task("Predicting", sum(work.values())) as advance,
        closing(ahead(blocks())) as stream,
    ):
        for at, own in groupby(stream, lambda block: block.recording):
            reads: list[_Read] = []
            scores = scorer.score(_records(own, encoder, reads, advance))
            for read in reads:
                problems.compare(read.part, spans.union(*read.readable))
            if len(scores.times_s):
                fingerprints = [read.part.index.fingerprint for read in reads]
                scored[recordings[at].name] = Scored(scores, reads[-1].part.end_s, fingerprints)
    return scored


def _contents(
    encoder: Encoder, part: Part, numbers: list[int], cache: TokenCache
) -> Iterator[Records | Stills]:
    key = encoder.key(part.index)
    cached = {number for number in numbers if cache.path(key, number).exists()}
    decoded = decode_blocks(
        encoder, part.index, [n for n in numbers if n not in cached], views=False
    )
    for number in numbers:
        if number not in cached:
            yield next(decoded)
        elif (records := try_block(cache.path(key, number))) is not None:
            yield records[~records["is_view"]]
        else:
            yield from decode_blocks(encoder, part.index, [number], views=False)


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

"""Windows that are worth scoring: unlike those that were, or like the bouts that were marked."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest

import numpy as np

from boutline.core.messages import InputError
from boutline.core.spans import Floats, seconds_in
from boutline.core.tracks import Key
from boutline.reviewing.annotations import Annotations
from boutline.reviewing.audit import tile
from boutline.reviewing.journal import Span

MAX_WINDOWS, MAX_MARKS = 2000, 100
SAMPLES_PER_WINDOW = 5
SLACK_S = 0.02

Window = tuple[Key, Span]
# Gives a unit vector for what a subject looks like at each of some times that can be read.
Describe = Callable[[Key, Floats], Floats]


class Suggester:
    """Looks at windows in the background, from its first use on. Until it has, or if it cannot,
    they are offered in a random order that goes round the recordings."""

    def __init__(self, describe: Describe) -> None:
        self._describe, self.problem = describe, ""
        self._windows: list[Window] = []
        self._marks: list[Window] = []
        self._features: dict[Window, Floats] = {}
        self._worker: threading.Thread | None = None
        self._closed = False

    @property
    def progress(self) -> tuple[int, int]:
        """How many windows have been looked at, and of how many."""
        return sum(window in self._features for window in self._windows), len(self._windows)

    def suggest(
        self, annotated: Mapping[Key, Annotations], finished: set[Window], like: Sequence[str]
    ) -> list[Window]:
        """Rank those that are not yet watched: like some behaviors' marks, if it has any."""
        if not self._windows or any(key not in annotated for key, _ in self._windows):
            self._windows = _dealt(annotated)
        marks = [
            (key, (start_s, end_s))
            for key, annotations in annotated.items()
            for name in like
            if name in annotations.marked
            for start_s, end_s in annotations.marked[name].tolist()
        ]
        self._marks = marks[:: len(marks) // MAX_MARKS + 1]
        if not self.problem and not (self._worker and self._worker.is_alive()):
            self._worker = threading.Thread(target=self._describe_waiting, daemon=True)
            self._worker.start()
        done = {
            (key, span)
            for key, span in self._windows
            if (key, span) in finished or _is_watched(annotated[key], span)
        }
        remaining = [window for window in self._windows if window not in done]
        described = [window for window in remaining if len(self._features.get(window, ()))]
        by_marks = bool(self._centroids(self._marks))
        priorities = self._likeness(described) if by_marks else self._novelty(described, done)
        ranked = [described[index] for index in np.argsort(-priorities, kind="stable")]
        return [*ranked, *(window for window in remaining if window not in self._features)]

    def close(self) -> None:
        """Stop looking."""
        self._closed = True
        if self._worker:
            self._worker.join()

    def _centroids(self, windows: Iterable[Window]) -> list[Floats]:
        """Return a vector for each of the windows that has been described and could be read."""
        features = (self._features.get(window, np.zeros(0)) for window in windows)
        return [vectors.mean(axis=0) for vectors in features if len(vectors)]

    def _likeness(self, windows: Sequence[Window]) -> Floats:
        """What marks share with all the footage, such as the scene, does not count."""
        if not windows:
            return np.zeros(0)
        marks, footage = self._centroids(self._marks), self._centroids(self._windows)
        apart = np.mean(marks, axis=0) - np.mean(footage, axis=0)
        return np.array([(self._features[window] @ apart).max() for window in windows])

    def _novelty(self, windows: Sequence[Window], done: set[Window]) -> Floats:
        if not windows or not (scored := self._centroids(done)):
            return np.zeros(len(windows))
        return np.asarray(-(np.array(self._centroids(windows)) @ np.array(scored).T).max(axis=1))

    def _describe_waiting(self) -> None:
        shares = (np.arange(SAMPLES_PER_WINDOW) + 0.5) / SAMPLES_PER_WINDOW
        while not self._closed:
            windows = *self._marks, *self._windows
            waiting = (window for window in windows if window not in self._features)
            if not (window := next(waiting, None)):
                return
            key, (start_s, end_s) = window
            try:
                self._features[window] = self._describe(key, start_s + shares * (end_s - start_s))
            except (InputError, OSError) as error:
                self.problem = f"Windows are offered at random, as they cannot be compared: {error}"
                return


def _dealt(annotated: Mapping[Key, Annotations]) -> list[Window]:
    """Shuffle each subject's windows, and take one from each subject in turn."""
    random, keys, hands = np.random.default_rng(0), list(annotated), []
    for index in random.permutation(len(keys))[:MAX_WINDOWS]:
        shuffled = random.permutation(tile(annotated[keys[index]].observed)).tolist()
        hands.append([(keys[index], (start_s, end_s)) for start_s, end_s in shuffled])
    return [window for turn in zip_longest(*hands) for window in turn if window][:MAX_WINDOWS]


def _is_watched(annotations: Annotations, span: Span) -> bool:
    if not len(watched := annotations.vouched_for):
        return False
    return bool(seconds_in(watched, np.array([span]))[0] > span[1] - span[0] - SLACK_S)

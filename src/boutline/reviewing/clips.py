"""The clips that the page plays: made when asked for, or ahead of that, and kept in memory."""

import math
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from boutline.core.errors import InputError
from boutline.core.tracks import Key
from boutline.reviewing.journal import Span
from boutline.video.proxy import Files, Proxy, make_proxy

TILE_S = 4
MOST_BYTES = 300e6
TILES_AHEAD_OF_EACH = 3

Tile = tuple[Key, int]


class Clips:
    """A recording is played in tiles, each from a multiple of `TILE_S`."""

    def __init__(self, files_of: Callable[[Key], Files]) -> None:
        self._files_of = files_of
        self._made: OrderedDict[Tile, Proxy] = OrderedDict()
        self._making: set[Tile] = set()
        self._wanted: deque[Tile] = deque()
        self._changed, self._closed = threading.Condition(), False
        self._worker = threading.Thread(target=self._work_ahead, daemon=True)
        self._worker.start()

    def get(self, tile: Tile) -> Proxy:
        """Return a tile, waiting for it if another thread is making it."""
        with self._changed:
            self._changed.wait_for(lambda: tile not in self._making)
            if tile in self._made:
                self._made.move_to_end(tile)
                return self._made[tile]
            self._making.add(tile)
        try:
            key, number = tile
            proxy = make_proxy(self._files_of(key), number * TILE_S, (number + 1) * TILE_S)
            with self._changed:
                self._made[tile] = proxy
                while sum(len(one.video) for one in self._made.values()) > MOST_BYTES:
                    self._made.popitem(last=False)
            return proxy
        finally:
            with self._changed:
                self._making.remove(tile)
                self._changed.notify_all()

    def expect(self, places: Iterable[tuple[Key, Span]]) -> None:
        """Say what will be shown next, in order."""
        tiles: list[Tile] = []
        for key, (start_s, end_s) in places:
            numbers = range(int(max(start_s, 0) // TILE_S), math.ceil(end_s / TILE_S))
            tiles += [(key, number) for number in numbers[:TILES_AHEAD_OF_EACH]]
        with self._changed:
            self._wanted = deque(tiles)
            self._changed.notify_all()

    def close(self) -> None:
        """Stop working ahead."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._worker.join()

    def _work_ahead(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._wanted)
                if self._closed:
                    return
                tile = self._wanted.popleft()
            # The page is told of a fault when it asks for that tile.
            with suppress(InputError, OSError):
                self.get(tile)

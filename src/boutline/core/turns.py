"""Ordering things so that any first few come from as many groups as there are."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def in_turns(items: Iterable[Item], group_of: Callable[[Item], str]) -> list[Item]:
    """Return the first item of each group, then the second of each, and so on."""
    turns, ranked = Counter[str](), []
    for item in items:
        turns[group_of(item)] += 1
        ranked.append((turns[group_of(item)], item))
    return [item for _, item in sorted(ranked, key=lambda pair: pair[0])]

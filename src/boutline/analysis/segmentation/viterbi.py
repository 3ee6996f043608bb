"""Viterbi's algorithm: the likeliest sequence of states, given evidence and costs of changing."""

import math

import numpy as np

from boutline.core.spans import Flags, Floats, Ints

# Sums of whole numbers are exact, so a path does not depend on where the lanes are cut.
STEPS_IN_A_NAT = 2**16


def best_path(evidence: Floats, changes: Floats, starts: Flags) -> Ints:
    """Return the state of each row, on the path with the greatest sum.

    `evidence` is (rows, states), and `changes` is (from, to). Both are logarithms. A path begins
    anew, in any state, at each row that `starts`.

    The rows are cut into lanes that advance side by side, which spares Python a step for each row.
    A lane is run again until it begins with what the lane before it ends with. Paths soon forget
    their beginning, so twice is nearly always enough.
    """
    count, states = evidence.shape
    length = math.isqrt(count) + 1
    lanes, padding = -(-count // length), -count % length
    gains = np.pad(np.rint(evidence * STEPS_IN_A_NAT), [(0, padding), (0, 0)])
    gains, changes = gains.reshape(lanes, length, states), np.rint(changes * STEPS_IN_A_NAT)
    free = np.r_[starts, np.ones(padding, bool)].reshape(lanes, length)
    came_from = np.zeros(gains.shape, np.int32)
    entering, leaving = np.zeros((2, lanes, states))

    stale = np.arange(lanes)
    while len(stale):
        sums, stale_gains, costly = entering[stale], gains[stale], ~free[stale, :, None, None]
        for step in range(length):
            options = sums[:, :, None] + changes * costly[:, step]
            came_from[stale, step] = options.argmax(axis=1)
            sums = options.max(axis=1) + stale_gains[:, step]
        leaving[stale] = sums - sums.max(axis=1, keepdims=True)
        stale = 1 + np.flatnonzero((entering[1:] != leaving[:-1]).any(axis=1))
        entering[1:] = leaving[:-1]

    # Follow each lane back from every state, and then keep the one that the next lane came from.
    paths, state = np.empty_like(came_from), np.tile(np.arange(states), (lanes, 1))
    for step in reversed(range(length)):
        paths[:, step], state = state, came_from[np.arange(lanes)[:, None], step, state]
    last = np.zeros(lanes, np.int64)
    last[-1:] = leaving[-1:].argmax(axis=1)
    for lane in reversed(range(1, lanes)):
        last[lane - 1] = state[lane, last[lane]]
    return paths[np.arange(lanes), :, last].ravel()[:count].astype(np.int64)

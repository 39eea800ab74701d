"""The key from one plain picture and its encryption."""

from collections import Counter, defaultdict

import numpy as np

from ppml_hf.auditing.attacks.guess import Guess, Order
from ppml_hf.public.pictures.pixels import Pixels, to_blocks


def guess_from_pair(plain: Pixels, encrypted: Pixels, patch: int) -> Guess:
    """A block keeps its sorted values. Once blocks are matched, a position keeps its values across them."""
    before, after = to_blocks(plain, patch), to_blocks(encrypted, patch)
    blocks = _match(np.sort(after), np.sort(before))
    contents = [row.tobytes() for row in np.sort(after)]
    counts = Counter(contents)
    sure = np.array([counts[content] == 1 for content in contents])
    values = _match(after[sure].T, before[blocks[sure]].T)
    return Guess(_match(after, before[:, values]), values)


def _match(outputs: np.ndarray, inputs: np.ndarray) -> Order:
    """For each row of `outputs`, an equal row of `inputs`. Among equals, the likeliest is that it did not move."""
    order = np.where((outputs == inputs).all(1), np.arange(len(inputs)), -1)
    waiting = defaultdict(list)
    for place in np.flatnonzero(order < 0):
        waiting[inputs[place].tobytes()].append(place)
    for place in np.flatnonzero(order < 0):
        if equals := waiting[outputs[place].tobytes()]:
            order[place] = equals.pop()
    order[order < 0] = [place for places in waiting.values() for place in places]
    return order

"""The key from a known pair: a picture and its encryption, or a public model and the one adapted from it."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from ppml_hf.auditing.attacks.guess import Guess, Order
from ppml_hf.data.pictures.pixels import Pixels, to_blocks
from ppml_hf.errors import PpmlError, argument

if TYPE_CHECKING:
    from ppml_hf.models.pictures.vit import Vit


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


def guess_from_model(model: "Vit", public: "Vit") -> Guess:
    sizes = {(vit.model.config.hidden_size, vit.model.config.patch_size) for vit in (model, public)}
    if len(sizes) > 1:
        raise PpmlError(
            f"The model did not start from this public one. Name the right one with {argument('base_model')}."
        )
    public.resize(model.image_size)
    ours, theirs = (vit.model.vit.embeddings for vit in (model, public))

    def by_value(embeddings: Any) -> Any:
        return embeddings.patch_embeddings.projection.weight.permute(2, 3, 1, 0).flatten(0, 2)

    blocks = _nearest(ours.position_embeddings[0, 1:], theirs.position_embeddings[0, 1:])
    return Guess(blocks, _nearest(by_value(ours), by_value(theirs)))


def _nearest(moved: Any, public: Any) -> Order:
    return linear_sum_assignment((moved @ public.T).detach().numpy(), maximize=True)[1]

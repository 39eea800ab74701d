"""The key from an adapted model and the public one that it started from."""

from typing import Any

from scipy.optimize import linear_sum_assignment

from ppml_hf.auditing.attacks.guess import Guess, Order
from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.models.vit import Vit


def guess_from_model(model: Vit, public: Vit) -> Guess:
    sizes = {(vit.model.config.hidden_size, vit.model.config.patch_size) for vit in (model, public)}
    if len(sizes) > 1:
        raise PpmlError(
            f"The model did not start from this public one. Name the right one with {argument('base_model')}."
        )
    public.resize(model.image_size)
    ours, theirs = (vit.model.vit.embeddings for vit in (model, public))

    def by_value(embeddings: Any) -> Any:
        return embeddings.patch_embeddings.projection.weight.permute(2, 3, 1, 0).flatten(0, 2)

    blocks = _match(ours.position_embeddings[0, 1:], theirs.position_embeddings[0, 1:])
    return Guess(blocks, _match(by_value(ours), by_value(theirs)))


def _match(moved: Any, public: Any) -> Order:
    return linear_sum_assignment((moved @ public.T).detach().numpy(), maximize=True)[1]

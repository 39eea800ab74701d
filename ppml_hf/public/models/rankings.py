"""A picture model's answer, in the shape that the `pipeline` of transformers gives it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ranking = list[dict[str, Any]]  # {"label", "score"}, best first


def rankings(scores: NDArray[np.floating], classes: Sequence[str], top: int) -> list[Ranking]:
    return [
        [{"label": classes[place], "score": float(row[place])} for place in np.argsort(-row, kind="stable")[:top]]
        for row in scores
    ]

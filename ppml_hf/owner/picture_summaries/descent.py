"""A head fitted at the owner's by noisy gradient descent, and a noisy check of how far to trust it."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ppml_hf.owner.gaussian import Gaussian
from ppml_hf.owner.picture_summaries.bounding import Block, lengths, noisy_sum, on_grid
from ppml_hf.owner.picture_summaries.examples import ROWS_AT_ONCE, Examples, ones
from ppml_hf.public.models.heads import Floats, Head
from ppml_hf.public.picture_summaries.totals import SHARPNESS, Descent, laplacian

CHECK = 0.03  # its share of the budget
# These were chosen on validation cuts of the training pictures of CIFAR-10 and brain MRI.
LOGIT_NOISE = 2.0  # what all steps together add to a logit; it sets the rate where noise is the limit
CURVATURE = 0.03  # sets the rate where the loss is the limit
FULL_RESIDUAL = 0.15  # a residual this large uses all of a person's bound, so pictures near the border count most
BIAS_INPUT = 0.2
OWN_PART = 0.7  # of what a picture adds to its own logits stays there, as later steps undo the rest
LONGEST = 4.0  # radii
FEWEST_STEPS, MOST_STEPS, DRAWS_PER_PERSON = 8, 32, 200  # exact noise is slow, and must stay small beside the backbone


def descend(
    examples: Examples, centre: Floats, radius: float, sizes: Floats, start: Floats, noise: Gaussian
) -> Descent:
    """Full-batch descent on the cross-entropy. `start` is the class means, times the share that they cost.

    Rare classes count as much as common ones: the logits are offset by the log of the class sizes while the head
    learns (Menon and others, 2021), and a common class pushes on a rarer one with the root of their ratio.
    """
    classes, width = start.shape
    steps = int(np.clip(DRAWS_PER_PERSON * sizes.sum() / start.size, FEWEST_STEPS, MOST_STEPS))
    budget = noise.left - CHECK
    share, offsets = budget / steps, np.log(sizes)
    damping = np.sqrt(np.minimum(1, sizes / sizes[:, None]))
    pull = laplacian(np.minimum.outer(sizes, sizes)) / math.sqrt(classes * (classes - 1))
    rate = np.linalg.inv(np.eye(classes) * noise.scale(1, share) * math.sqrt(steps) / LOGIT_NOISE + CURVATURE * pull)

    first = rate @ pull * steps / budget
    first *= min(1.0, 3 * classes / max(float(np.sum(first @ start * start)) / (1 - budget), 1e-12))
    weights = np.hstack([first @ start, np.zeros((classes, 1))])
    # What each picture has added to its own logits, so that the check can leave it out.
    own = np.zeros((len(examples.labels), classes), np.float32)

    def inputs() -> Iterator[tuple[Floats, Floats, Floats, NDArray[np.float32]]]:
        for number, (labels, rows, shares) in enumerate(examples.blocks(centre, radius)):
            with np.errstate(invalid="ignore"):
                rows = rows / np.maximum(lengths(rows) / LONGEST, 1)[:, None]
            # On the grid, a picture's logits are exact, and so cannot depend on its neighbours in the block.
            rows = on_grid(np.hstack([rows, BIAS_INPUT * ones(rows)]))
            yield labels, rows, shares, own[number * ROWS_AT_ONCE :][: len(rows)]

    def gradients() -> Iterator[Block]:
        for labels, rows, shares, added in inputs():
            wrong, size = softmax(rows @ on_grid(weights).T + offsets, axis=1) * (1 - labels), lengths(rows)
            full = np.maximum(np.hypot(lengths(wrong), wrong.sum(1)) * size, FULL_RESIDUAL)
            wrong *= labels @ damping / full[:, None]
            residuals = labels * wrong.sum(1, keepdims=True) - wrong
            added += residuals @ rate * size[:, None] ** 2
            yield residuals, rows, shares

    def checks() -> Iterator[Block]:
        for labels, rows, shares, added in inputs():
            logits = rows @ on_grid(weights).T - OWN_PART * (added + labels @ (first * (1 - budget) / sizes).T)
            right = labels[np.arange(len(rows)), logits.argmax(1)]
            confidences = [softmax(logits * factor, axis=1).max(1) for factor in SHARPNESS]
            yield ones(rows), np.column_stack([right, *confidences]) - 0.5, shares

    for _ in range(steps):
        gradient = noisy_sum(gradients(), noise, share)
        weights += rate @ (gradient - gradient.mean(0))
    accuracy, *confidences = (noisy_sum(checks(), noise, noise.left)[0] / sizes.sum() + 0.5).tolist()
    head = Head(weights[:, :width], weights[:, width] * BIAS_INPUT).uncentred(centre, radius)
    return Descent(head, noise.scale(1, budget), accuracy, tuple(confidences))

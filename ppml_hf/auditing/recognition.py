"""How much of the plain pictures shows in encrypted or rebuilt ones: by SSIM, and to a stock ViT."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image
from scipy.ndimage import uniform_filter

from ppml_hf.auditing.attacks.guess import turns
from ppml_hf.auditing.findings import Table
from ppml_hf.data.pictures.pixels import Pixels, plain_pixels

if TYPE_CHECKING:
    from ppml_hf.models.pictures.vit import Vit

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # the share of red, green and blue in grey (ITU-R BT.601)
WINDOW = 7  # pixels a side
C1, C2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2  # SSIM's constants, which steady it on dark and on flat patches
TOP = 5  # answers that count, as in ImageNet's top-5 accuracy
TURN_SAMPLE = 4  # pictures: enough to tell which way is up
Shares = Mapping[str, Mapping[str, float | None]]


def ssim(first: Pixels, second: Pixels) -> float:
    """The mean grey SSIM of two stacks (Wang, Bovik, Sheikh and Simoncelli, 2004), with a uniform 7×7 window."""
    x, y = first @ LUMA, second @ LUMA
    edge = min(WINDOW, x.shape[1] - 1) // 2

    def local(grey: np.ndarray) -> np.ndarray:
        return uniform_filter(grey, (1, WINDOW, WINDOW))[:, edge : x.shape[1] - edge, edge : x.shape[2] - edge]

    mean_x, mean_y = local(x), local(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    structure = (2 * (local(x * y) - product) + C2) / (local(x * x + y * y) - squares + C2)
    return float(np.clip(np.mean((2 * product + C1) / (squares + C1) * structure), 0, 1))


def upright(rebuilt: Pixels, plain: Pixels) -> Pixels:
    """The one flip or rotation of the whole stack that is closest, which a person would find at a glance."""
    return max(turns(rebuilt, (1, 2)), key=lambda turn: ssim(turn[:TURN_SAMPLE], plain[:TURN_SAMPLE]))


def agreement(truth: Sequence[str], answers: Sequence[Sequence[str]]) -> dict[str, float | None]:
    """How often a picture's label is among its own answers, and among another picture's, which is mere chance."""
    hits = np.array([[label in answer for answer in answers] for label in truth])
    others = hits[~np.eye(len(truth), dtype=bool)]
    return {"recognised": float(hits.diagonal().mean()), "chance": float(others.mean()) if others.size else None}


def load(model: str) -> "Vit":
    from ppml_hf.models.pictures.vit import Vit

    return Vit.load(model).for_inference()


def recognised(vit: "Vit", plain: Pixels, stacks: Mapping[str, Pixels]) -> Shares:
    """The model's answers on the plain pictures are the truth, so no labels are needed."""

    def answers(stack: Pixels) -> list[list[str]]:
        pictures = [plain_pixels(Image.fromarray(pixels), vit.image_size) for pixels in stack]
        return [[entry["label"] for entry in ranking] for ranking in vit.classify(pictures, TOP)]

    truth = [answer[0] for answer in answers(plain)]
    return {name: agreement(truth, answers(stack)) for name, stack in stacks.items()}


def sentence(shares: Shares) -> str:
    encrypted, rebuilt = shares["encrypted"], shares["rebuilt"]
    chance = "" if encrypted["chance"] is None else f" (chance gives {encrypted['chance']:.0%})"
    return (
        f"A stock ViT recognises {encrypted['recognised']:.0%} of the encrypted pictures{chance}, "
        f"and {rebuilt['recognised']:.0%} of the rebuilt ones."
    )


def table(shares: Shares) -> Table:
    rows = [
        (name, *("" if share is None else f"{share:.0%}" for share in figures.values()))
        for name, figures in shares.items()
    ]
    note = (
        f"A picture is recognised if the model's first answer on the plain one is among its first {TOP} here. "
        "Chance is the same count with the answers of other pictures; it is high where the pictures are alike."
    )
    return Table("What a stock ViT recognises", ["pictures", "recognised", "chance"], rows, note)

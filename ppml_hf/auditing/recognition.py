"""What a stock ViT still recognises. Its answers on the plain pictures are the truth, so no labels are needed."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from ppml_hf.auditing.findings import Table
from ppml_hf.public.pictures.pixels import Pixels, plain_pixels

if TYPE_CHECKING:
    from ppml_hf.public.models.vit import Vit

TOP = 5
Shares = Mapping[str, Mapping[str, float | None]]


def agreement(truth: Sequence[str], answers: Sequence[Sequence[str]]) -> dict[str, float | None]:
    """How often a picture's label is among its own answers, and among another picture's, which is mere chance."""
    hits = np.array([[label in answer for answer in answers] for label in truth])
    others = hits[~np.eye(len(truth), dtype=bool)]
    return {"recognised": float(hits.diagonal().mean()), "chance": float(others.mean()) if others.size else None}


def load(model: str) -> "Vit":
    from ppml_hf.public.models.vit import Vit

    return Vit.load(model).for_inference()


def recognised(vit: "Vit", plain: Pixels, stacks: Mapping[str, Pixels]) -> Shares:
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

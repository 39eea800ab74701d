"""Pictures that even a random backbone tells apart."""

import numpy as np
from PIL import Image

COLOURS = ["red", "green", "blue"]


def tinted(colour, generator):
    return Image.fromarray((generator.integers(0, 90, (8, 8, 3)) + 160 * np.eye(3)[colour]).astype(np.uint8))


def colours(root, count, seed, among=(0, 1, 2)):
    generator = np.random.default_rng(seed)
    for row in range(count):
        colour = among[row % len(among)]
        file = root / COLOURS[colour] / f"{row}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        tinted(colour, generator).save(file)
    return root


def patients(visits, seed=0):
    """A Dataset in which person i has `visits[i]` pictures, all of one colour."""
    import datasets

    generator, people = np.random.default_rng(seed), np.repeat(np.arange(len(visits)), visits)
    columns = {
        "image": [tinted(person % 3, generator) for person in people],
        "label": people % 3,
        "patient": [f"Hollis {person}" for person in people],
    }
    features = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=COLOURS),
        "patient": datasets.Value("string"),
    }
    return datasets.Dataset.from_dict(columns, datasets.Features(features))

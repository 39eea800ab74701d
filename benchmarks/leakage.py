"""The audit on 64 pictures at 224 pixels: python -m benchmarks.leakage CIFAR10_DIR_OR_ID"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

from benchmarks.measuring import command_cost
from ppml_hf.data.pictures.sources import open_splits
from ppml_hf.encrypted.owner.export import export_encrypted
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.storage import cards

COUNT = 64
HEADER = (
    "pictures",
    "N_bs, N_ps",
    "SSIM as encrypted",
    "rebuilt from 1",
    "from 4",
    "from 64",
    "key from a pair",
    "seconds",
    "recognised as encrypted (chance)",
    "recognised rebuilt",
)
CASES = [("CIFAR-10", fixed) for fixed in ((120, 500), (196, 0), (0, 768), (60, 350), (0, 0))] + [
    ("photographs", (0, 0)),
    ("noise", (0, 0)),
]


def measure(pictures: list[np.ndarray], fixed: tuple[int, int], scratch: Path) -> list[str]:
    (scratch / "plain").mkdir()
    for row, pixels in enumerate(pictures):
        Image.fromarray(pixels).save(scratch / "plain" / f"{row:02}.bmp")
    key, data, report = Key.generate(*fixed), scratch / "data", scratch / "report"
    key.save(scratch / "key")
    export_encrypted(scratch / "plain", data, key)
    command = "-m", "ppml_hf", "audit", data, "--key", scratch / "key", "--out", report
    seconds, _ = command_cost(*command)
    command_cost(*command, "--recognise", "--overwrite")
    figures = json.loads((report / "report.json").read_bytes())
    alone = figures["ciphertext_only"]
    scores = [alone["ssim_before"], *(step["ssim"] for step in alone["by_count"] if step["pictures"] != 16)]
    stock = figures["stock_model"]
    return [
        *(f"{score:.2f}" for score in scores),
        f"{figures['known_pair']['key_recovered']:.0%}",
        f"{seconds:.0f}",
        "{recognised:.0%} ({chance:.0%})".format_map(stock["encrypted"]),
        f"{stock['rebuilt']['recognised']:.0%}",
    ]


def main() -> None:
    generator, photographs = np.random.default_rng(0), load_sample_images().images
    corners = generator.integers(0, [427 - 224, 640 - 224], (COUNT, 2))
    sets = {
        "CIFAR-10": [np.asarray(row["img"]) for row in open_splits(sys.argv[1])["test"].take(COUNT)],
        "photographs": [photographs[row % 2][y : y + 224, x : x + 224] for row, (y, x) in enumerate(corners)],
        "noise": list(generator.integers(0, 256, (COUNT, 224, 224, 3), np.uint8)),
    }
    rows = []
    for name, fixed in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            rows.append([name, fixed, *measure(sets[name], fixed, Path(scratch))])
    print(cards.table(HEADER, rows))


if __name__ == "__main__":
    main()

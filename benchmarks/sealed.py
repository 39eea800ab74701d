"""Accuracy of sealed pictures against ε and the number of pictures, on CIFAR-10.

python -m benchmarks.sealed CIFAR10_DIR_OR_ID [--draws 10]

Four owners share the training pictures. Every draw seals the same features afresh, with the product's own code.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.special import softmax

from ppml_hf.owner.sealed.mechanism import new_seeds, noised_indices
from ppml_hf.owner.sealed.sealing import codebook_for
from ppml_hf.provider.sealed.head import ClassMeans
from ppml_hf.provider.sealed.training import typical_length
from ppml_hf.public.models.backbone import Backbone
from ppml_hf.public.pictures.pixels import plain_pixels
from ppml_hf.public.pictures.sources import open_splits
from ppml_hf.public.sealed.release import Sealed
from ppml_hf.public.storage import cards
from ppml_hf.public.storage.locations import STOCK_MODEL

OUT = Path("outputs/benchmarks")
EPSILONS, PICTURES, OWNERS = (1.0, 2.0, 4.0, 8.0), (200, 400, 1000, 4000), 4
CLASSES = [str(number) for number in range(10)]


def features(source: str, backbone: Backbone) -> Any:
    cache = OUT / "features.npz"
    if not cache.exists():
        vit = backbone.vit.for_inference()
        arrays: dict[str, Any] = {}
        for name, split in open_splits(source).items():
            batches = split.take(PICTURES[-1] if name == "train" else 1000).iter(64)
            parts = [(vit.features([plain_pixels(p, 224) for p in b["img"]]), b["label"]) for b in batches]
            arrays[name], arrays[f"{name}_labels"] = map(np.concatenate, zip(*parts, strict=True))
        np.savez(cache, **arrays)
    return dict(np.load(cache))


def measure(data: Any, backbone: Backbone, draws: int) -> list[dict[str, Any]]:
    focused, labels, length = data["train"] @ backbone.focus, data["train_labels"], typical_length(backbone)

    def score(means: ClassMeans) -> tuple[float, float]:
        weights, biases = means.head(backbone.focus, length)
        chances = softmax(data["test"] @ weights.T + biases, axis=1)
        answers = np.array(means.classes, int)[chances.argmax(1)]
        return float(np.mean(answers == data["test_labels"])), float(chances.max(1).mean())

    results = []
    for epsilon in EPSILONS:
        codebook, scores = codebook_for(backbone, epsilon), []
        for _ in range(draws):
            seeds = new_seeds(len(focused))
            indices, order = noised_indices(focused, seeds, codebook), np.random.default_rng().permutation(len(seeds))
            for count in PICTURES:
                releases = [
                    Sealed(
                        codebook,
                        "",
                        "",
                        backbone.directions,
                        CLASSES,
                        [seeds[i] for i in own],
                        indices[own],
                        labels[own],
                    )
                    for own in np.array_split(order[:count], OWNERS)
                ]
                scores.append(score(ClassMeans.of(releases)))
        for count, own in zip(PICTURES, np.reshape(scores, (draws, -1, 2)).swapaxes(0, 1), strict=True):
            accuracy, confidence = own.mean(0)
            row = {"epsilon": epsilon, "pictures": count, "evidence": count / len(CLASSES) * codebook.gain**2}
            results.append(row | {"accuracy": accuracy, "spread": own[:, 0].std(ddof=1), "confidence": confidence})
    directions = focused / np.linalg.norm(focused, axis=1, keepdims=True)
    exact = np.array([directions[labels == number].mean(0) for number in range(len(CLASSES))])
    print(f"Without noise: {score(ClassMeans(CLASSES, exact, np.full(len(CLASSES), 1e-12)))[0]:.1%}")
    return results


def draw(results: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    panels = ("epsilon", "pictures"), ("pictures", "epsilon")
    for axes, (x, series) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        for value in sorted({row[series] for row in results}, reverse=True):
            xs, means, spreads = np.array([[r[x], r["accuracy"], r["spread"]] for r in results if r[series] == value]).T
            axes.errorbar(xs, 100 * means, 100 * spreads, marker="o", capsize=3, label=f"{value:g}")
        axes.set(xscale="log", xlabel=x, ylabel="accuracy, %", ylim=(0, 100))
        axes.set_xticks(xs, [f"{value:g}" for value in xs])
        axes.minorticks_off()
        axes.legend(title=series, loc="lower right")
        axes.grid(alpha=0.3)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--draws", type=int, default=10)
    args, backbone = parser.parse_args(), Backbone.load(STOCK_MODEL)
    OUT.mkdir(parents=True, exist_ok=True)
    results = measure(features(args.source, backbone), backbone, args.draws)
    (OUT / "sealed.json").write_text(json.dumps(results, indent=2))
    draw(results).savefig(OUT / "sealed.png", dpi=110)
    cells = [f"{100 * r['accuracy']:.1f} ± {100 * r['spread']:.1f} ({100 * r['confidence']:.0f})" for r in results]
    rows = [
        (f"{epsilon:g}", *row) for epsilon, row in zip(EPSILONS, np.reshape(cells, (len(EPSILONS), -1)), strict=True)
    ]
    print(cards.table(["ε", *(f"{count:,} pictures" for count in PICTURES)], rows))


if __name__ == "__main__":
    main()

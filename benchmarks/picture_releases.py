"""Balanced accuracy of picture summaries and of sealed pictures, on CIFAR-10 and brain MRI.

python -m benchmarks.picture_releases CIFAR10_DIR BRAIN_MRI_DIR [--model ID] [--draws 10] [--pictures N] [--chart]

Each draw deals fresh training pictures to the owners, and runs the product's own code on their features. A summary's
noise is simulated at the scale of the real one. The features are computed once, and kept in outputs/benchmarks.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.special import softmax

from ppml_hf.owner.gaussian import DEFAULT_DELTA, SimulatedGaussian
from ppml_hf.owner.picture_summaries.examples import Examples
from ppml_hf.owner.picture_summaries.measuring import measure
from ppml_hf.owner.pictures.simulation import Simulation
from ppml_hf.owner.sealed.sealing import Sealing
from ppml_hf.provider.sealed.means import ClassMeans
from ppml_hf.public.models.backbone import Backbone
from ppml_hf.public.models.heads import Head, head_of_directions
from ppml_hf.public.models.provenance import Origin
from ppml_hf.public.picture_summaries.pooling import pooled_head
from ppml_hf.public.pictures.columns import image_column
from ppml_hf.public.pictures.sources import open_splits
from ppml_hf.public.sealed.release import from_release
from ppml_hf.public.storage import cards
from ppml_hf.public.storage.locations import STOCK_MODEL

OUT = Path("outputs/benchmarks")
CIFAR, MRI = "CIFAR-10", "brain MRI"
EVEN, APART, RARE = "even", "each class at one owner", "rare classes"


@dataclass(frozen=True)
class Case:
    data: str
    pictures: int
    epsilon: float
    owners: int
    mix: str = EVEN


CASES = [
    Case(CIFAR, 200, 4, 1),
    Case(CIFAR, 1000, 1, 1),
    Case(CIFAR, 1000, 1, 4),
    Case(CIFAR, 1000, 1, 4, APART),
    Case(CIFAR, 4000, 1, 4),
    Case(CIFAR, 4000, 1, 4, APART),
    Case(CIFAR, 4000, 4, 4),
    Case(MRI, 1200, 1, 1),
    Case(MRI, 1200, 4, 1),
    Case(MRI, 1200, 4, 4),
    Case(MRI, 1200, 4, 4, APART),
    Case(MRI, 1200, 4, 1, RARE),
]


def features(source: str, backbone: Backbone, most: int) -> dict[str, Any]:
    kept = OUT / f"features-{Path(source).name}-{backbone.id.digest[:8]}.npz"
    if not kept.exists():
        classifier, arrays = backbone.for_inference().classifier, dict[str, Any]()
        for name, split in open_splits(source).items():
            column = image_column(split.features)
            batches = split.take(most if name == "train" else 1000).iter(64)
            parts = [(backbone.features([classifier.prepare(p) for p in b[column]]), b["label"]) for b in batches]
            arrays[name], arrays[f"{name}_labels"] = map(np.concatenate, zip(*parts, strict=True))
        np.savez(kept, **arrays)
    return dict(np.load(kept))


def dealt(data: dict[str, Any], case: Case, generator: np.random.Generator) -> list[Examples]:
    labels = data["train_labels"]
    rows, count = generator.permutation(len(labels))[: case.pictures], labels.max() + 1
    if case.mix == RARE:  # the classes keep from all of their pictures down to a tenth
        rows = rows[generator.random(len(rows)) < generator.permutation(np.geomspace(1, 0.1, count))[labels[rows]]]
    owners = (labels[rows] if case.mix == APART else np.arange(len(rows))) % case.owners
    shares = [rows[owners == owner] for owner in range(case.owners)]
    return [
        Examples(data["train"][own], labels[own], np.arange(len(own)), list(map(str, range(count)))) for own in shares
    ]


def summarized(owners: list[Examples], epsilon: float, backbone: Backbone, generator: np.random.Generator) -> Head:
    places = np.arange(len(owners[0].classes))
    totals = [
        measure(own, backbone.samples, backbone.directions, SimulatedGaussian(epsilon, seed=generator))
        for own in owners
    ]
    return pooled_head([(own, places) for own in totals], len(places), backbone.directions)


def sealed(owners: list[Examples], epsilon: float, backbone: Backbone) -> Head:
    releases = [Sealing(epsilon).release(own, backbone, Origin(backbone.id)) for own in owners]
    means, focus = ClassMeans.of([from_release(release) for release in releases]), backbone.focus()
    order = np.argsort(np.array(means.classes, int))
    return head_of_directions(means.means[order], means.noise[order], focus, backbone.typical_length(focus))


def score(head: Head, data: dict[str, Any]) -> tuple[float, float]:
    """Balanced accuracy, and the mean confidence with the classes weighted alike, in %."""
    chances, labels = softmax(head.logits(data["test"]), axis=1), data["test_labels"]
    weights = 1 / np.bincount(labels)[labels]
    return 100 * np.average(chances.argmax(1) == labels, weights=weights), 100 * np.average(
        chances.max(1), weights=weights
    )


def run(case: Case, data: dict[str, Any], backbone: Backbone, draws: int) -> Any:
    """Scores by method (summary, sealed), draw and kind; and the balanced accuracy without privacy."""
    generator, scores = np.random.default_rng(0), []
    for _ in range(draws):
        owners = dealt(data, case, generator)
        heads = summarized(owners, case.epsilon, backbone, generator), sealed(owners, case.epsilon, backbone)
        scores.append([score(head, data) for head in heads])
    (everyone,) = dealt(data, Case(case.data, case.pictures, case.epsilon, 1, case.mix), generator)
    return np.swapaxes(scores, 0, 1), score(Simulation(backbone, DEFAULT_DELTA, generator).plain(everyone), data)[0]


def chart(sets: dict[str, Any], backbone: Backbone, draws: int) -> Figure:
    figure, epsilons = Figure(figsize=(10, 3.8), layout="constrained"), (0.5, 1, 2, 4)
    for axes, (name, count) in zip(figure.subplots(1, 2, sharey=True), ((CIFAR, 1000), (MRI, 1200)), strict=True):
        scores, plain = zip(
            *(run(Case(name, count, own, 1), sets[name], backbone, draws) for own in epsilons), strict=True
        )
        axes.axhline(np.mean(plain), color="grey", linestyle="--", label="no privacy")
        for method, own in zip(("summary", "sealed"), np.array(scores)[..., 0].swapaxes(0, 1), strict=True):
            axes.errorbar(epsilons, own.mean(1), own.std(1), marker="o", capsize=3, label=method)
        axes.set(xscale="log", xlabel="ε", ylim=(0, 100), title=f"{name}: one owner, {count:,} pictures")
        axes.set_xticks(epsilons, [f"{own:g}" for own in epsilons])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("balanced accuracy, %")
    figure.axes[0].legend(loc="lower right")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs=2)
    parser.add_argument("--model", default=STOCK_MODEL)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--pictures", type=int, default=4000, help="leave out the cases that need more")
    parser.add_argument("--chart", action="store_true", help="draw sealed.png in place of the table")
    args = parser.parse_args()
    OUT.mkdir(parents=True, exist_ok=True)
    backbone, rows = Backbone.load(args.model), []
    sets = {
        name: features(source, backbone, args.pictures) for name, source in zip((CIFAR, MRI), args.sources, strict=True)
    }
    if args.chart:
        chart(sets, backbone, args.draws).savefig(OUT / "sealed.png", dpi=110)
        return
    for case in (case for case in CASES if case.pictures <= args.pictures):
        scores, plain = run(case, sets[case.data], backbone, args.draws)
        cells = [f"{own[:, 0].mean():.1f} ± {own[:, 0].std():.1f} ({own[:, 1].mean():.0f})" for own in scores]
        rows.append(
            [f"{case.data}, {case.pictures:,}", f"{case.epsilon:g}", case.owners, case.mix, *cells, f"{plain:.1f}"]
        )
    print(cards.table(["pictures", "ε", "owners", "classes", "summary", "sealed", "no privacy"], rows), flush=True)


if __name__ == "__main__":
    main()

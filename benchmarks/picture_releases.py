"""Balanced accuracy and calibration of picture summaries and studies, on brain MRI, chest X-rays and CIFAR-10.

python -m benchmarks.picture_releases BRAIN_MRI_DIR CHEST_XRAY_DIR CIFAR10_DIR [--model ID] [--draws 10]

Each draw deals the training pictures to the sites, and runs the product's own planner and sites on their features, with
simulated noise of the real scale. The features are computed once, and kept in outputs/benchmarks.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from PIL.Image import Image

from ppml_hf.analyses.head.owner.features import is_monochrome
from ppml_hf.analyses.head.planner import plan_pictures
from ppml_hf.analyses.head.pooling import HeadFit, pooled_fit
from ppml_hf.analyses.head.questions import Task
from ppml_hf.analyses.head.site import Examples, PictureSite
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.data.pictures.sources import open_splits
from ppml_hf.models.pictures.backbone import Backbone, Extractor
from ppml_hf.models.pictures.classifier import BATCH
from ppml_hf.models.pictures.heads import FINAL
from ppml_hf.models.scores import auc, calibration_error, expected_gap
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian
from ppml_hf.storage import cards
from ppml_hf.storage.locations import STOCK_MODEL
from ppml_hf.storage.records import Floats, Integers
from ppml_hf.workflows.forecast.dry_run import class_recalls
from ppml_hf.workflows.forecast.pictures import plain_answers, simulated_fit

OUT = Path("outputs/benchmarks")
SETS = {"brain MRI": (1200, 300), "chest X-rays": (874, 250), "CIFAR-10": (700, 500)}  # training and test pictures
SITES, FEW = 10, 36


@dataclass(frozen=True)
class Data:
    task: Task
    train: Examples
    test: Examples

    def chances(self, fit: HeadFit) -> Floats:
        return PictureSite(self.task, self.test).probabilities(fit)

    def balanced(self, answers: Integers) -> float:
        return 100 * float(class_recalls(self.test.labels, answers, len(self.task.classes)).mean())


def examples(
    source: str, split: str, most: int | None, backbone: Backbone, layers: Sequence[int], folder: Path = OUT
) -> Examples:
    found = {}
    for layer in layers:
        kept = folder / f"{Path(source).name}-{split}-{backbone.id.digest[:8]}-{layer}.npz"
        if not kept.exists():
            rows = list(islice(open_splits(source)[split], most))
            column = next(name for name, cell in rows[0].items() if isinstance(cell, Image))
            images = [backbone.fitted(row[column].convert("RGB")) for row in rows]
            extract = Extractor(backbone, layer)
            features = np.concatenate([extract(images[at : at + BATCH]) for at in range(0, len(images), BATCH)])
            labels, monochrome = [row["label"] for row in rows], [*map(is_monochrome, images)]
            folder.mkdir(parents=True, exist_ok=True)
            np.savez(kept, allow_pickle=False, features=features, labels=labels, monochrome=monochrome)
        found[layer] = dict(np.load(kept))
    labels, marks = found[layers[0]]["labels"], found[layers[0]]["monochrome"]
    return Examples(lambda layer: found[layer]["features"], np.array(labels), np.arange(len(labels)), marks, marks)


def study(data: Data, parts: Sequence[Integers], epsilon: float, seed: int) -> HeadFit:
    task, noise = data.task, SimulatedGaussian(epsilon, seed=seed, sites=len(parts), colluders=1)
    sites = [PictureSite(task, data.train, part) for part in parts]
    summary = answer_at_home(plan_pictures(task, noise.scale(1, 1), sites=len(sites)), sites, noise)
    return pooled_fit([(summary, np.arange(len(task.classes)))], len(task.classes), task.space(summary.layer))


def summaries(data: Data, parts: Sequence[Integers], epsilon: float, seed: int) -> HeadFit:
    releases = [([part], SimulatedGaussian(epsilon, seed=[seed, place])) for place, part in enumerate(parts)]
    return simulated_fit(data.task, data.train, releases, by_person=False)


def dealt(data: Data, seed: int, sites: int = SITES) -> list[Integers]:
    return np.array_split(np.random.default_rng(seed).permutation(data.train.used), sites)


def cell(data: Data, fits: Sequence[HeadFit]) -> str:
    """Balanced accuracy with its deviation, and in brackets the calibration error."""
    found = [data.chances(fit) for fit in fits]
    scores = [data.balanced(fit.decide(chances)) for fit, chances in zip(fits, found, strict=True)]
    error = 100 * np.mean([calibration_error(chances, data.test.labels) for chances in found])
    return f"{np.mean(scores):.1f} ± {np.std(scores):.1f} ({error:.0f})"


def main_row(data: Data, epsilon: float, draws: range) -> list[str]:
    apart = np.array_split(np.argsort(data.train.labels, kind="stable"), SITES)
    studies = [study(data, dealt(data, seed), epsilon, seed) for seed in draws]
    other = replace(data, task=replace(data.task, layers=tuple({*data.task.layers} - {studies[0].layer} or {FINAL})))
    features = (split.features(studies[0].layer).astype(float) for split in (data.train, data.test))
    return [
        *(cell(data, [summaries(data, dealt(data, seed, n), epsilon, seed) for seed in draws]) for n in (SITES, 1)),
        cell(data, studies),
        cell(data, [study(data, apart, epsilon, len(draws) + seed) for seed in draws]),
        cell(other, [study(other, dealt(data, seed), epsilon, seed) for seed in draws]),
        f"{np.mean([data.balanced(data.chances(fit).argmax(1)) for fit in studies]):.1f}",
        f"{data.balanced(plain_answers(next(features), data.train.labels, next(features))):.1f}",
    ]


def small_rows(data: Data, epsilon: float, draws: range) -> list[str]:
    """A study in which every class has FEW people, and one in which only the rarest has, and that class's own error."""
    labels, truth = data.train.labels, data.test.labels
    sizes, row = np.bincount(labels), []
    for kept in (np.full(len(sizes), FEW), np.where(sizes == sizes.min(), FEW, sizes)):
        weights, found = (kept / np.bincount(truth))[truth], []  # the test pictures, as common as those in training
        for seed in draws:
            generator = np.random.default_rng(seed)
            rows = [generator.choice(np.flatnonzero(labels == label), size, False) for label, size in enumerate(kept)]
            fit = study(data, np.array_split(generator.permutation(np.concatenate(rows)), SITES), epsilon, seed)
            chances, rarest = data.chances(fit), sizes.argmin()
            gaps = (
                calibration_error(chances, truth, weights),
                expected_gap(chances[:, rarest], truth == rarest, weights),
            )
            found.append([data.balanced(fit.decide(chances)), *(100 * gap for gap in gaps)])
        row.append("{:.0f} ({:.0f}, {:.0f})".format(*np.mean(found, axis=0)))
    return row


def findings_cell(data: Data, epsilon: float, draws: range) -> str:
    """With each class as a finding of its own: the mean AUC, and the calibration error."""
    train, test = (
        replace(split, labels=np.eye(len(data.task.classes), dtype=int)[split.labels])
        for split in (data.train, data.test)
    )
    data, scores = Data(replace(data.task, findings=True), train, test), []
    for seed in draws:
        pairs = zip(test.labels.T, data.chances(study(data, dealt(data, seed), epsilon, seed)).T, strict=True)
        scores += [(auc(truth, risks), 100 * expected_gap(risks, truth)) for truth, risks in pairs]
    return "{:.2f} ({:.0f})".format(*np.mean(scores, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs=3)
    parser.add_argument("--model", default=STOCK_MODEL)
    parser.add_argument("--draws", type=int, default=10)
    args = parser.parse_args()
    backbone, draws, first, second = Backbone.load(args.model), range(args.draws), [], []
    for (name, sizes), source in zip(SETS.items(), args.sources, strict=True):
        splits = zip(("train", "test"), sizes, strict=True)
        train, test = (examples(source, split, size, backbone, backbone.layers()) for split, size in splits)
        classes = list(map(str, range(train.labels.max() + 1)))
        data = Data(Task(classes, False, backbone.layers(), backbone.space), train, test)
        for epsilon in (1, 4):
            first.append([name, epsilon, *main_row(data, epsilon, draws)])
            if name != "CIFAR-10":
                second.append([name, epsilon, *small_rows(data, epsilon, draws), findings_cell(data, epsilon, draws)])
    header = ["ten summaries", "one summary", "study", "classes apart", "other layer", "likeliest class", "no privacy"]
    print(cards.table(["pictures", "ε", *header], first), end="\n\n")
    print(cards.table(["pictures", "ε", f"{FEW} of each class", f"{FEW} of the rarest", "findings: AUC"], second))


if __name__ == "__main__":
    main()

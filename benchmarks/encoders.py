"""Pretrained encoders as the backbone of a study on scans.

python -m benchmarks.encoders BRAIN_MRI_DIR CHEST_XRAY_DIR [--encoders ID[:FEATURES] ...] [--kept DIR]

An encoder is chosen by cross-validation on the training pictures. The test pictures only report.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.picture_releases import OUT, SITES, Data, examples, study
from ppml_hf.analyses.head.questions import Task
from ppml_hf.analyses.head.site import PictureSite
from ppml_hf.models.pictures.backbone import Backbone
from ppml_hf.storage import cards
from ppml_hf.workflows.forecast.dry_run import class_recalls

ENCODERS = [
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
    "microsoft/resnet-50",
    "timm/resnet18.a1_in1k",
    "timm/resnet50.a1_in1k",
]
EPSILONS = (1, 4)
FOLDS, DRAWS = 5, 10


def cross_validated(data: Data, epsilon: float) -> float:
    """Balanced accuracy over DRAWS studies, each of which leaves one fold of the training pictures out."""
    truth, answers = [], []
    for seed in range(DRAWS):
        order = np.random.default_rng(seed // FOLDS).permutation(data.train.used)
        left_out = np.sort(order[seed % FOLDS :: FOLDS])
        fit = study(data, np.array_split(order[~np.isin(order, left_out)], SITES), epsilon, seed)
        truth.append(data.train.labels[left_out])
        answers.append(fit.decide(PictureSite(data.task, data.train, left_out).probabilities(fit)))
    return 100 * float(class_recalls(np.concatenate(truth), np.concatenate(answers), len(data.task.classes)).mean())


def tested(data: Data, epsilon: float) -> str:
    fits = [study(data, np.array_split(data.train.used, SITES), epsilon, seed) for seed in range(DRAWS)]
    scores = [data.balanced(fit.decide(data.chances(fit))) for fit in fits]
    return f"{np.mean(scores):.1f} ± {np.std(scores):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--encoders", nargs="+", default=ENCODERS)
    parser.add_argument("--kept", type=Path, default=OUT, help="The folder in which features are kept.")
    args = parser.parse_args()
    rows = []
    for encoder in args.encoders:
        name, _, features = encoder.partition(":")
        backbone = Backbone.load(name)
        layers = backbone.layers(features or "middle")
        for source in args.sources:
            train, test = (examples(source, split, None, backbone, layers, args.kept) for split in ("train", "test"))
            task = Task(list(map(str, range(train.labels.max() + 1))), False, layers, backbone.space)
            data = Data(task, train, test)
            validated = [f"{cross_validated(data, epsilon):.1f}" for epsilon in EPSILONS]
            scores = [tested(data, epsilon) for epsilon in EPSILONS]
            rows.append([name, layers[0] or "final", Path(source).name, *validated, *scores])
    titles = [f"{kind}, ε = {epsilon}" for kind in ("cross-validated", "test") for epsilon in EPSILONS]
    print(cards.table(["encoder", "layer", "pictures", *titles], rows))


if __name__ == "__main__":
    main()

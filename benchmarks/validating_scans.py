"""A real study of separate processes that compares two models on chest X-rays, beside `evaluate`; and a site's time.

python -m benchmarks.validating_scans DATASET FOLDER [--epsilon 4]

The models are linear heads, fitted with scikit-learn on 300 training pictures, and keep their encoders' processors.
Three sites share the test pictures. The time is the CPU's, of one site with all test pictures, after its imports.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import datasets
import numpy as np
import torch
import yaml
from sklearn.linear_model import LogisticRegression

import ppml_hf
from ppml_hf.models.pictures.classifier import PictureClassifier
from ppml_hf.models.pictures.saving import save_model
from ppml_hf.models.scored import written
from ppml_hf.validation.owner import pictures  # noqa: F401 (imported before the clock starts)
from ppml_hf.validation.predicting import PictureRunner
from ppml_hf.validation.results import Validation

ENCODERS = {"dinov2": "facebook/dinov2-small", "resnet": "microsoft/resnet-50"}
TRAINING, SITES = 300, ("east", "north", "south")


def fit_head(encoder: str, training: datasets.Dataset, out: Path) -> None:
    classifier = PictureClassifier.load(encoder, needs_head=False)
    batches = (
        torch.stack([classifier.inputs(own.convert("RGB")) for own in rows["image"]]) for rows in training.iter(8)
    )
    fit = LogisticRegression(max_iter=1000).fit(np.concatenate([*map(classifier.features, batches)]), training["label"])
    classifier.set_head(training.features["label"].names, fit.coef_, fit.intercept_)
    save_model(classifier.model, classifier.processor, out)


def study_file(folder: Path, name: str, sites: tuple[str, ...], classes: list[str], epsilon: float) -> Path:
    keys = {site: ppml_hf.study_keygen(folder / f"{name}.{site}.key") for site in sites}
    terms = {"classes": classes, "validate": {model: model for model in ENCODERS}}
    fields = {"version": 1, "name": name, "epsilon": epsilon, "sites": keys, "pictures": terms}
    (folder / f"{name}.yaml").write_text(yaml.safe_dump(fields))
    return folder / f"{name}.yaml"


def started(study: Path, party: str, command: str, *words: object) -> subprocess.Popen[bytes]:
    line = [sys.executable, "-m", "ppml_hf", "study", command, study, *words, "--exchange", study.parent / "exchange"]
    home = study.with_suffix(f".{party}")
    with study.with_suffix(f".{party}.log").open("w") as log:
        return subprocess.Popen(list(map(str, line)), env=os.environ | {"PPML_HF_HOME": str(home)}, stdout=log)


def compare(folder: Path, test: datasets.Dataset, epsilon: float) -> None:
    study = study_file(folder, "scans", SITES, test.features["label"].names, epsilon)
    parties = [started(study, "provider", "run", "--out", folder / "result")]
    for place, site in enumerate(SITES):
        test.shard(len(SITES), place, contiguous=False).save_to_disk(folder / site)
        parties.append(started(study, site, "join", folder / site, "--key", study.with_suffix(f".{site}.key")))
    if any(party.wait() for party in parties):
        sys.exit("A party has failed.")
    print("| model | score | evaluate | the study |\n| --- | --- | --- | --- |")
    for model in ENCODERS:
        found = Validation.from_json((folder / f"result/models/{model}/validation.json").read_bytes())
        exact = ppml_hf.evaluate_pictures(folder / model, test).scores
        for name, score in found.scores.items():
            print(f"| {model} | {name} | {written(name, exact[name])} | {score.cell(name)} |")
    print((folder / "result/tables/ranking.csv").read_text("utf-8-sig"))


def time_a_site(folder: Path, test: datasets.Dataset, epsilon: float) -> None:
    study = study_file(folder, "timed", ("alone",), test.features["label"].names, epsilon)
    provider, passes = started(study, "provider", "run", "--out", folder / "timed"), []
    run = PictureRunner.probabilities

    def timed(runner: PictureRunner, inputs: list[torch.Tensor]) -> object:
        start, found = time.process_time(), run(runner, inputs)
        passes.append((time.process_time() - start) * len(inputs) / runner.classifier.batch_size)
        return found

    os.environ["PPML_HF_HOME"], start = str(folder / "timed.alone"), time.process_time()
    with patch.object(PictureRunner, "probabilities", timed):
        ppml_hf.join_study(study, test, study.with_suffix(".alone.key"), folder / "exchange")
    whole = time.process_time() - start
    provider.wait()
    print(f"A site took {whole:.1f} s, and its forward passes {sum(passes):.1f} s: {whole / sum(passes):.2f} times.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epsilon", type=float, default=4)
    args = parser.parse_args()
    splits, folder = datasets.load_dataset(args.dataset), args.folder.absolute()
    for model, encoder in ENCODERS.items():
        if not (folder / model).exists():
            fit_head(encoder, splits["train"].shuffle(0).take(TRAINING), folder / model)
    compare(folder, splits["test"], args.epsilon)
    time_a_site(folder, splits["test"], args.epsilon)


if __name__ == "__main__":
    main()

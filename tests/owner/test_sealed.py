import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from datasets import load_dataset

from ppml_hf import save_release, seal_dataset
from ppml_hf.owner.ledger import Ledger
from ppml_hf.owner.noised_rows import noise
from ppml_hf.owner.sealed.mechanism import new_seeds, noised_indices
from ppml_hf.provider.sealed.means import ClassMeans
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.provenance import BackboneId, Origin
from ppml_hf.public.pictures.sources import open_splits
from ppml_hf.public.releases.release import Release
from ppml_hf.public.sealed.codebook import Codebook, codebook_size
from ppml_hf.public.sealed.release import Sealed, from_release
from tests.support.colours import colours, patients
from tests.support.samples import STORED, all_bytes, class_folders, tiny_vit
from tests.support.statistics import loss_at_least

FEATURE = np.random.default_rng(0).normal(size=64)
ORIGIN = Origin(BackboneId("0" * 64))


def codebook(epsilon):
    return Codebook(epsilon, codebook_size(epsilon), len(FEATURE))


def measured_loss(rows=8000):
    seeds = [bytes(16)] * rows
    return loss_at_least(*(Counter(noised_indices([f] * rows, seeds, codebook(1.0))) for f in (FEATURE, -FEATURE)))


def test_two_opposite_pictures_under_one_seed_stay_within_e_to_the_epsilon():
    assert 0.6 < measured_loss() <= 1


def test_the_same_test_fails_for_a_weakened_mechanism(monkeypatch):
    real = noise.randomized_response
    monkeypatch.setattr(noise, "randomized_response", lambda truth, size, epsilon: real(truth, size, 1.5 * epsilon))
    assert measured_loss() > 1


def sealed(epsilon, classes, features, labels):
    seeds = new_seeds(len(labels))
    indices = noised_indices(features, seeds, codebook(epsilon))
    return Sealed(codebook(epsilon), ORIGIN, len(FEATURE), classes, seeds, indices, np.array(labels), epsilon)


def test_decoded_vectors_average_to_the_feature_whatever_the_epsilon_and_class_order():
    features, unit = [FEATURE, -FEATURE] * 3000, FEATURE / np.linalg.norm(FEATURE)
    means = ClassMeans.of(
        [sealed(3.0, ["a", "b"], features, [0, 1] * 3000), sealed(0.5, ["B", "A"], features, [1, 0] * 3000)]
    )
    assert means.classes == ["a", "b"] and means.means @ unit == pytest.approx([1, -1], abs=0.1)
    assert np.linalg.norm(means.means[0] - unit) < 0.25


@pytest.mark.parametrize("vector", json.loads((STORED / "codebook_vectors.json").read_text()))
def test_frozen_vectors_hold(vector):
    (signs,) = Codebook(4.0, 82, vector["dimension"]).vectors([(bytes.fromhex(vector["seed"]), vector["index"])])
    assert "".join("+" if sign == 1 else "-" for sign in signs) == vector["signs"]


def test_a_release_holds_seeds_indices_and_labels_in_a_new_order(world):
    source = open_splits(class_folders(Path("scans"), 200))["train"]
    save_release(release := seal_dataset(source, 2, model=world / "tiny"), "out")
    loaded = load_dataset("out", cache_dir="cache")["train"]
    assert loaded.column_names == ["seed", "index", "label"] and loaded.features["label"].names == ["flower", "temple"]
    assert loaded.to_dict() == release.to_dict() and len(set(loaded["seed"])) == 200
    assert abs(np.corrcoef(loaded.to_dict()["label"], range(200))[0, 1]) < 0.36  # the source is sorted by class
    record = json.loads(Path("out/release.json").read_text())
    assert record.keys() == {
        "version",
        "kind",
        "id",
        "rows",
        "epsilon",
        "unit",
        "size",
        "dimension",
        "backbone",
        "classes",
    }
    assert record["backbone"]["name"] is None and world.name.encode() not in all_bytes(Path("out"))
    assert b"Hollis" not in all_bytes(Path("out")) and Ledger().account().total == 2


def test_a_person_with_many_pictures_gives_only_a_few_and_they_share_epsilon(world, monkeypatch):
    draws, real = [], noise.randomized_response
    monkeypatch.setattr(noise, "randomized_response", lambda t, size, e: draws.extend([e] * len(t)) or real(t, size, e))
    pictures = patients([40, 2, 1])  # a person's pictures have one colour
    dataset = seal_dataset(pictures, 3, person="patient", rows_per_person=2, model=world / "tiny", out="out")
    assert sorted(dataset["label"]) == [0, 0, 1, 1, 2] and draws == [1.5] * 5
    read = from_release(Release.open("out"))
    assert (read.epsilon, read.codebook.epsilon, read.origin.unit) == (3, 1.5, "person")
    assert [(charge.epsilon, charge.unit) for charge in Ledger().account().charges] == [(3, "person")]
    assert b"Hollis" not in all_bytes(Path("out"))
    with pytest.raises(PpmlError, match="needs person="):
        seal_dataset(pictures, 3, rows_per_person=2, model=world / "tiny")


def test_owners_pool_into_an_ordinary_model(run, world, hub):
    from transformers import pipeline

    for owner, epsilon in ((0, 4), (1, 6)):
        pictures = colours(Path(f"own{owner}"), 600, owner)  # so many that the real, unseeded noise decides nothing
        run("seal", pictures, f"r{owner}", "--epsilon", epsilon, "--model", world / "tiny")
    run("push", "r1", "owner/sealed")
    run("train_sealed", "r0", "owner/sealed", "--output_dir", "out", "--test_dataset", colours(Path("test"), 30, 9))
    assert json.loads(Path("out/eval_results.json").read_text())["eval_accuracy"] > 0.9
    best = pipeline("image-classification", "out")("test/green/1.png")[0]
    assert best["label"] == "green" and best["score"] > 0.6
    assert json.loads(run("predict", "test/blue/2.png", "--model", "out", "--json").out)[0][0]["label"] == "blue"
    assert "sealed at ε = 4" in run("audit", "r0", "--out", "report").out and Ledger().account().total == 10

    run("seal", "test", "other", "--epsilon", 1, "--model", tiny_vit(Path("wider"), size=48))
    run("train_sealed", "r0", "other", "--output_dir", "mixed", fails="another backbone")


def test_what_cannot_be_sealed_is_refused_and_spends_nothing(run, world):
    flags = "out", "--model", world / "tiny", "--epsilon"
    run("seal", world / "plain", *flags, 20, fails="limit of ε = 12")
    run("seal", world / "encrypted", *flags, 4, fails="already encrypted")
    run("seal", world / "plain/train/temple", *flags, 4, fails="needs labels")
    run("seal", world / "plain", *flags, 4, "--budget", 3, fails="budget")
    run("seal", world / "plain", *flags, 2, "--dry-run")
    assert not Ledger().account().charges and not Path("out").exists()

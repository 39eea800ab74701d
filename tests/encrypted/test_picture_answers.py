"""`predict`, `pipeline` and `evaluate` give one picture one answer, whichever way it comes."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image

from ppml_hf import Key, PpmlError
from ppml_hf.data.pictures.sources import open_splits
from ppml_hf.encrypted.owner.adapting import adapt
from ppml_hf.encrypted.owner.pipelines import pipeline
from ppml_hf.models.owner.evaluating import evaluate_pictures
from ppml_hf.models.pictures.vit import Vit
from tests.support.guides import stand_in
from tests.support.patients import pacs_export
from tests.support.samples import STORED, photos
from tests.support.training import config, results

pytestmark = pytest.mark.slow


def scores(ranking):
    return {entry["label"]: entry["score"] for entry in ranking}


def with_config(source, folder, **entries):
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("checkpoint-*"))
    Path(folder, "config.json").write_text(json.dumps(config(folder) | entries))
    return folder


def test_predict_takes_folders_goes_past_a_bad_file_and_names_each_in_a_csv(run, world):
    shutil.copytree(world / "plain/test", "new")
    shutil.copy("new/flower/Hollis_001.png", "=1+1.png")
    Path("new/flower/Hollis_002.png").write_bytes(b"cut")
    query = "predict", "new", "=1+1.png", "--model", world / "model", "--key", world / "owner.key"
    run(*query, "--out", "a.csv", fails="--skip-bad")
    assert not Path("a.csv").exists()
    answers = json.loads(run(*query, "--out", "a.csv", "--skip-bad", "--json", "--top", 1).out)
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert [row["file"] for row in rows] == [*sorted(map(str, Path("new").glob("*/*"))), "'=1+1.png"]
    assert [len(ranking) for ranking in answers] == [1, 0, *[1] * 24]
    assert rows[1]["prediction"] == rows[1]["probability_flower"] == ""
    classify = pipeline(world / "model", world / "owner.key")
    for row, (best,) in list(zip(rows, answers, strict=True))[2:-1]:
        assert row["prediction"] == best["label"]
        assert float(row["probability_temple"]) == pytest.approx(scores(classify(row["file"]))["temple"], abs=0.01)
    run(*query, "--out", "a.csv", "--skip-bad", fails="--overwrite")
    run(*query, "--out", "a.csv", "--skip-bad", "--overwrite")


def test_the_pipeline_encrypts_any_form_of_a_picture_and_checks_the_key(run, world):
    key, large = Key.load(world / "owner.key"), photos(1, 90)[0]
    Image.fromarray(large).save("large.png")
    run("encrypt", "large.png", "query.png", "--key", world / "owner.key")
    expected = scores(transformers.pipeline("image-classification", str(world / "model"))("query.png"))
    classify = pipeline(world / "model", key=key)
    forms = ["large.png", Path("large.png"), Image.open("large.png"), large, "query.png", Image.open("query.png")]
    answers = [*map(classify, forms), *classify(forms, batch_size=4)]
    assert isinstance(classify, transformers.Pipeline) and len(answers) == 12
    assert all(scores(answer) == pytest.approx(expected, abs=0.01) for answer in answers)
    assert len({json.dumps(answer) for answer in answers[:6]}) == 1
    for model, wrong in (("model", None), ("model", Key.generate(image_size=32)), ("tiny", key)):
        with pytest.raises(PpmlError, match="key"):
            pipeline(world / model, key=wrong)


def test_plain_and_encrypted_pictures_score_as_in_training(world):
    plain = evaluate_pictures(world / "model", world / "plain", world / "owner.key")
    encrypted = evaluate_pictures(world / "model", world / "encrypted")
    assert np.array_equal(plain.probabilities, encrypted.probabilities)
    assert plain.accuracy == pytest.approx(results(world / "model")["eval_accuracy"], abs=0.05)
    assert [of_class["count"] for of_class in plain.per_class.values()] == [12, 12]
    for model, source, cause in (("model", "plain", "Pass it with"), ("tiny", "plain", "does not know: flower")):
        with pytest.raises(PpmlError, match=cause):
            evaluate_pictures(world / model, world / source)


def test_an_evaluation_matches_classes_by_name_and_counts_what_it_left_out(world):
    shutil.copytree(world / "plain/test/temple", "one/Temple")
    Path("one/Temple/cut.png").write_bytes(b"cut")
    with pytest.raises(PpmlError, match=r"cut\.png"):
        evaluate_pictures(world / "model", "one", world / "owner.key")
    with pytest.warns(match=r"cut\.png"):
        result = evaluate_pictures(world / "model", "one", world / "owner.key", skip_bad=True)
    assert result.labels.tolist() == [1] * 12 and "1 more could not be read." in result.notes


def test_a_multi_label_model_gets_the_scores_that_transformers_gives_it(run, world):
    model, picture = with_config(world / "tiny", "m", problem_type="multi_label_classification"), "p.png"
    Image.fromarray(photos(1)[0]).save(picture)
    expected = scores(transformers.pipeline("image-classification", model)(picture))
    (answer,) = json.loads(run("predict", picture, "--model", model, "--json").out)
    assert scores(answer) == pytest.approx(expected, abs=0.01) and sum(expected.values()) > 2


@pytest.mark.filterwarnings("ignore::ppml_hf.errors.PpmlWarning")
def test_a_query_gets_the_window_that_the_model_records(world):
    levels, key = photos(1)[0][..., 0], Key.generate(0, 0, 32)
    Image.fromarray(levels.astype(np.uint16) * 4).save("deep.png")
    Image.fromarray(levels).save("shallow.png")
    model = with_config(world / "tiny", "m", ppml_window="0:1020")
    for classify in (pipeline(model), pipeline(adapt(model, key), key)):
        assert classify("deep.png") == classify("shallow.png")
    with pytest.raises(PpmlError, match="0:1020"):
        pipeline(model, window="auto")


def test_a_model_of_another_architecture_runs_with_its_own_processor(run):
    sizes = {"hidden_sizes": [8, 8], "depths": [1, 1], "num_stages": 2, "initializer_range": 0.5}
    transformers.ConvNextForImageClassification(transformers.ConvNextConfig(**sizes)).save_pretrained("m")
    transformers.ConvNextImageProcessorPil(size={"shortest_edge": 32}).save_pretrained("m")
    Image.fromarray(photos(1, 80)[0]).save("p.png")
    expected = scores(transformers.pipeline("image-classification", "m")("p.png"))
    (answer,) = json.loads(run("predict", "p.png", "--model", "m", "--json").out)
    assert scores(answer) == pytest.approx(scores(pipeline("m")("p.png")), abs=1e-6)
    assert scores(answer) == pytest.approx(expected, abs=0.05)


def test_a_repository_with_only_pickled_weights_is_refused_and_not_sent_for_conversion(run, world, hub, monkeypatch):
    folder = Path(shutil.copytree(world / "tiny", "old"))
    (folder / "model.safetensors").unlink()
    torch.save({}, folder / "pytorch_model.bin")
    stand_in(hub, "owner/pickled", folder)
    asked = []
    monkeypatch.setattr("transformers.modeling_utils.auto_conversion", lambda *given, **_: asked.append(given))
    run("adapt", "owner/pickled", "out", "--key", world / "owner.key", fails="no safetensors")
    assert not asked


def test_a_stored_model_keeps_its_reading_of_scans_and_takes_no_dataset_of_another(run):
    model, key = STORED / "v1/adapted", STORED / "v1/owner.key"
    trained = with_config(model, "old", ppml=config(model)["ppml"] | {"adapted": False})
    assert [pipeline(one, key)._local.rendering.edition for one in (trained, model)] == [1, 0]
    for row, levels in enumerate(photos(8)[..., 0]):
        Path(f"scans/{'ab'[row % 2]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(levels.astype(np.uint16) * 257).save(f"scans/{'ab'[row % 2]}/{row}.png")
    onward = "train_vit", "--model_name_or_path", trained, "--max_steps", 1, "--dataset"
    run("encrypt", "scans", "deep", "--key", key)
    run(*onward, "deep", fails="reads CT and 12-bit")
    run("encrypt", STORED / "v1/plain", "photographs", "--key", key)
    run(*onward, "photographs")
    assert Vit.load("outputs/model").rendering.edition == 1


def test_a_query_gets_the_mask_that_the_model_was_trained_under(run, world):
    key, picture = world / "owner.key", photos(1)[0]
    run("encrypt", world / "plain", "masked", "--key", key, "--mask", "top:25")
    run("train_vit", "--dataset", "masked", "--model_name_or_path", world / "tiny", "--max_steps", 1)
    named, (masking, unmasked) = picture.copy(), (pipeline(model, key) for model in ("outputs/model", world / "model"))
    named[:8] = 255 - named[:8]
    assert masking(named) == masking(picture) and unmasked(named) != unmasked(picture)


def test_predict_gives_one_answer_for_a_person_a_series_or_a_picture(run, world, tmp_path):
    query = "predict", pacs_export(tmp_path / "pacs"), "--model", world / "model", "--key", world / "owner.key"

    def answers(*flags):
        run(*query, *flags, "--out", "a.csv", "--overwrite")
        return pd.read_csv("a.csv")

    people, frames = answers(), answers("--per-row")
    assert list(people["person"]) == [f"MRN{number}" for number in range(8)] and set(people["pictures"]) == {3}
    assert np.allclose(people["probability_flower"], frames["probability_flower"].to_numpy().reshape(8, 3).mean(1))
    series = answers("--series", "SeriesInstanceUID", "--frames", "middle")
    assert series.loc[0, ["series", "pictures"]].tolist() == ["1.2.826.0", 1]
    assert json.loads(run(*query, "--json").out)[3][0]["person"] == "MRN3"


def test_a_picture_out_of_an_encrypted_dataset_is_not_encrypted_again(world):
    classify = pipeline(world / "model", world / "owner.key")
    with pytest.raises(PpmlError, match="encrypted already"):
        classify(next(iter(open_splits(world / "encrypted")["test"]))["image"])


def test_a_pooled_model_of_a_few_layers_answers_as_stock_transformers_does(run, world):
    listed = "--classes", "flower,temple", "--features", 1, "--epsilon", 400, "--budget", 1000
    run("summarize", world / "plain", "summary", "--model", world / "tiny", *listed)
    run("pool", "summary", "--out", "pooled", "--model", world / "tiny")
    picture, stock = (
        str(world / "plain/test/flower/Hollis_001.png"),
        transformers.pipeline("image-classification", "pooled"),
    )
    (answer,) = json.loads(run("predict", picture, "--model", "pooled", "--json").out)
    assert stock.model.config.num_hidden_layers == 1
    for ours in (answer, pipeline("pooled")(picture)):
        assert scores(ours) == pytest.approx(scores(stock(picture)), abs=0.02)
    run("train_vit", "--dataset", world / "encrypted", "--model_name_or_path", "pooled", fails="no whole, plain ViT")

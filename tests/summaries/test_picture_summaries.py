"""Picture summaries and studies, from the owner's pictures to the model."""

import json
import shutil
import stat
import time
from functools import partial
from pathlib import Path
from typing import get_type_hints

import numpy as np
import pytest
from datasets import List, Value, concatenate_datasets, load_dataset
from PIL import Image, ImageDraw, ImageOps

import ppml_hf
from ppml_hf.analyses.head.owner.cohort import open_cohort
from ppml_hf.analyses.head.owner.features import CACHE_NAME, is_monochrome
from ppml_hf.data.pictures.options import PictureOptions
from ppml_hf.data.pictures.owner.labelled import TrainingPictures
from ppml_hf.data.pictures.pixels import sample_photographs
from ppml_hf.errors import PpmlError
from ppml_hf.models.pictures.backbone import Extractor
from ppml_hf.privacy.owner import gaussian
from ppml_hf.privacy.owner.ledger import Ledger, home
from ppml_hf.studies.owner.cohort import Seat, holding_out
from ppml_hf.studies.study import Study
from ppml_hf.summaries.entry import pool
from ppml_hf.summaries.owner import pictures as summarizing
from ppml_hf.summaries.sealed import vector
from ppml_hf.workflows.forecast.pictures import forecast_pictures
from tests.support.colours import COLOURS, colours, patients
from tests.support.guides import follow, stand_in
from tests.support.samples import STORED, all_bytes, tiny_vit

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ppml_hf.errors.PpmlWarning")]
LISTED = "--classes", ",".join(COLOURS)


def record(folder):
    return json.loads(Path(folder, "release.json").read_text())


def scans(count, seed=0):
    """Grey pictures, whose brightness tells their class."""
    return patients([1] * count, seed).map(lambda row: {"image": row["image"].convert("L")})


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_vit(tmp_path_factory.mktemp("backbone") / "tiny")


@pytest.fixture
def summarize(tiny):
    return partial(summarizing.summarize_pictures, classes=COLOURS, model=tiny, budget=1e9)


@pytest.fixture(autouse=True)
def seeded_noise(monkeypatch):
    generator = np.random.default_rng(0)

    def noised(self, totals, scale):
        return totals + np.rint(generator.normal(0, scale, totals.shape)).astype(np.int64)

    monkeypatch.setattr(gaussian.ExactGaussian, "_noised", noised)


@pytest.fixture
def passes(monkeypatch):
    """For each picture that went through the backbone, how many of its layers ran."""
    layers, real = [], Extractor.__call__

    def counted(self, images):
        layers.extend([self.classifier.model.config.num_hidden_layers] * len(images))
        return real(self, images)

    monkeypatch.setattr(Extractor, "__call__", counted)
    return layers


def test_owners_with_different_classes_pool_into_an_ordinary_model(run, tiny, hub):
    from transformers import pipeline

    flags = "--model", tiny, "--epsilon", 4, "--classes"
    run("summarize", colours(Path("a"), 120, 0, (0, 1)), "r0", *flags, "Red, green,blue", "--site", "a")
    run("summarize", colours(Path("b"), 120, 1, (1, 2)), "r1", *flags, "green,blue", "--site", "b")
    run("push", "r1", "owner/summary")
    run("pool", "r0", "owner/summary", "--out", "out", "--test", colours(Path("test"), 30, 9))
    assert json.loads(Path("out/eval_results.json").read_text())["eval_balanced_accuracy"] > 0.9
    card = Path("out/README.md").read_text()
    assert "On 30 plain test" in card and "16-bit" in card
    assert card.partition("## Use")[2].lstrip().startswith("```python\nimport ppml_hf")
    assert Path("out/model.safetensors").stat().st_mode == Path("out/config.json").stat().st_mode
    assert pipeline("image-classification", "out")("test/blue/2.png")[0]["label"] == "blue"
    assert not any(tiny.parent.name.encode() in all_bytes(Path(name)) for name in ("r0", "out"))
    run("audit", "r1", "--out", "report")
    assert json.loads(Path("report/report.json").read_text())["noisy_counts"].keys() == {"green", "blue"}
    assert "PLAIN" not in run("push", "out", "owner/pooled").err


def test_a_summary_counts_people_and_holds_neither_their_names_nor_an_unlisted_class(summarize):
    summarize(patients([30, 20, 3, 2]), 400, classes=COLOURS[:2], skip_unlisted=True, out="out")
    rows = load_dataset("out", cache_dir="cache")["train"]
    assert list(rows["count"]) == pytest.approx([2, 1], abs=1) and rows["count"][0] != 2
    assert record("out")["unit"] == Ledger().account().charges[0].unit == "person" and record("out")["rows"] == 2
    assert b"Hollis" not in all_bytes(Path("out")) and b"blue" not in all_bytes(Path("out"))


def test_scans_run_only_the_first_layers_and_give_a_model_that_stock_pipeline_loads(summarize, passes):
    from transformers import pipeline

    pictures = scans(150)
    pool([summarize(pictures.to_iterable_dataset(), 8).shuffle()]).save_pretrained("m")
    assert passes == [1] * 150
    classify = pipeline("image-classification", "m")
    assert [classify(pictures[row]["image"])[0]["label"] for row in range(3)] == COLOURS
    assert classify.model.config.num_hidden_layers == 1 and Path("m/README.md").exists()


def test_photographs_read_the_final_layer_unless_a_flag_says_otherwise(summarize, passes):
    summarize(patients([1] * 30), 8, out="auto")
    summarize(patients([1] * 30), 8, features="middle", out="told")
    assert [record(name)["layer"] for name in ("auto", "told")] == [0, 1] and passes == [2] * 30 + [1] * 30
    with pytest.raises(PpmlError, match="auto, final, middle or a layer from 1 to 2"):
        summarize(patients([1] * 30), 8, features=3)


def test_a_tint_or_a_note_in_colour_leaves_a_scan_a_scan():
    photographs = list(sample_photographs().values())
    grey = photographs[0].convert("L")
    ImageDraw.Draw(noted := grey.convert("RGB")).rectangle((0, 0, 200, 60), "yellow")
    assert all(map(is_monochrome, [noted, ImageOps.colorize(grey, "black", "white", "steelblue")]))
    assert not any(map(is_monochrome, photographs))


def test_summaries_of_other_layers_or_windows_do_not_pool_unless_one_is_slight(summarize):
    first = summarize(scans(90), 8, site="a")
    with pytest.raises(PpmlError, match="another layer"):
        pool([first, summarize(scans(90), 8, features="final", site="b")])
    with pytest.raises(PpmlError, match="window"):
        pool([first, summarize(scans(90), 8, window=(0, 4095), site="b")])
    assert pool([summarize(scans(6), 1, features="final", site="b"), first]).config.ppml_summaries["layer"] == 1


@pytest.mark.parametrize("grey", [8, 15, 22])
def test_a_mix_of_grey_and_colour_is_not_left_to_choose_a_layer(summarize, grey):
    mixed = concatenate_datasets([scans(grey), patients([1] * (30 - grey), 1)])
    with pytest.raises(PpmlError, match=r"both grey and colour.*features='middle'"):
        summarize(mixed, 1)
    assert not Ledger().account().charges
    summarize(mixed, 1, features="middle")


def test_a_dry_run_names_the_label_column_and_counts_each_class(run, tiny):
    patients([2, 1, 1, 1]).rename_column("label", "finding").save_to_disk("scans")
    shown = run("summarize", "scans", "out", "--model", tiny, "--epsilon", 1, *LISTED, "--dry-run").out
    assert "the column 'finding'. The pictures of each: red 3, green 1, blue 1." in " ".join(shown.split())


@pytest.mark.parametrize("names", [("label", "second_read"), ("first_read", "second_read")])
def test_two_columns_that_could_be_the_labels_are_refused(summarize, names):
    colours(Path("scans"), 3, 0)
    rows = [f"{colour}/{row}.png,{colour},{COLOURS[row - 1]}" for row, colour in enumerate(COLOURS)]
    Path("scans/metadata.csv").write_text("\n".join([",".join(["file_name", *names]), *rows]))
    with pytest.raises(PpmlError, match=f"label_column='{names[0]}' or label_column='second_read'"):
        summarize("scans", 1)
    summarize("scans", 1, label_column="second_read")


@pytest.mark.parametrize("text", ["Rot: red\ncrimson: red", "values: {label: {rot: red, Crimson: red}}"])
def test_a_site_translates_its_labels_with_a_map(run, tiny, text):
    colours(Path("scans"), 9, 0)
    Path("scans/red").rename("scans/Rot")
    Path("scans/crimson").mkdir()
    Path("scans/Rot/0.png").rename("scans/crimson/0.png")
    terms = {"classes": COLOURS, "backbone": str(tiny)}
    sites = {"a": ppml_hf.study_keygen("a.key")}
    Path("study.yaml").write_text(
        json.dumps({"version": 1, "name": "s", "epsilon": 1, "sites": sites, "pictures": terms})
    )
    line = "study", "join", "study.yaml", "scans", "--key", "a.key", "--exchange", ".", "--dry-run"
    assert "--classes" not in run(*line, fails="--map").err
    Path("map.yaml").write_text(text)
    assert "red 3, green 3, blue 3" in " ".join(run(*line, "--map", "map.yaml").out.split())
    Path("map.yaml").write_text("red: Rot")
    run(*line, "--map", "map.yaml", fails="own label first")


def test_a_map_translates_declared_classes_and_findings():
    def labels(pictures, classes, renaming):
        return TrainingPictures.of(pictures, ppml_hf.PictureReading(classes=classes, renaming=renaming)).labels.tolist()

    pictures = patients([1] * 3)
    assert labels(pictures, ["cold", "warm"], {"red": "warm", "green": "cold", "blue": "cold"}) == [1, 0, 0]
    assert labels(with_findings(pictures), ["warm", "green"], {"red": "warm"}) == [[1, 0], [1, 1], [0, 0]]
    each = pictures.remove_columns("label").add_column("Rot", [1, 1, 0]).add_column("green", [0, 1, 0])
    assert labels(each, ["red", "green"], {"Rot": "red"}) == [[1, 0], [1, 1], [0, 0]]


@pytest.mark.parametrize("name", ["a.nii", "a.NII.gz"])
def test_a_folder_of_volumes_is_refused_by_their_format(summarize, name):
    Path("scans/red").mkdir(parents=True)
    Path("scans/red", name).write_bytes(bytes(400))
    with pytest.raises(PpmlError, match="NIfTI"):
        summarize("scans", 1)


def test_the_typed_keywords_are_the_options_of_reading():
    assert get_type_hints(PictureOptions) == get_type_hints(ppml_hf.PictureReading)


def with_findings(pictures):
    findings = [[["red"], ["red", "green"], []][label] for label in pictures["label"]]
    return pictures.remove_columns("label").add_column("labels", findings, feature=List(Value("string")))


def test_findings_are_summarized_pooled_and_scored_each_with_its_auc(summarize):
    parts = [
        summarize(with_findings(patients([2] * 150, seed)), 8, classes=COLOURS[:2], site="ab"[seed]) for seed in (0, 1)
    ]
    ppml_hf.save_release(parts[0], "first")
    ppml_hf.audit("first", out="audit")
    model = pool(["first", parts[1]], "model", test=with_findings(patients([1] * 30, 9)))
    scores = json.loads(Path("model/eval_results.json").read_text())
    assert min(scores["eval_auc_red"], scores["eval_auc_green"]) > 0.95 and scores["eval_calibration_error"] < 0.15
    assert model.config.problem_type == "multi_label_classification"
    assert model.config.ppml_prevalence == pytest.approx([2 / 3, 1 / 3], abs=0.08)


def test_a_real_run_after_a_dry_run_computes_only_new_pictures_and_deletes_the_features(run, tiny, passes):
    line = "summarize", colours(Path("scans"), 30, 0), "out", "--epsilon", 3, "--model", tiny, *LISTED
    shown = run(*line, "--dry-run").out
    assert "features: middle" in shown and "features: final" in shown and sorted(passes) == [1] * 30 + [2] * 30
    assert stat.S_IMODE((home() / CACHE_NAME).stat().st_mode) == 0o600
    assert not Ledger().account().charges and not Path("out").exists()
    colours(Path("scans"), 2, 5)  # changes two pictures
    run(*line)
    assert len(passes) == 62
    run(*line, "--overwrite")
    assert len(passes) == 92


def test_kept_features_are_used_up_expire_and_can_be_declined(summarize, tiny, monkeypatch):
    pictures, cache = patients([1] * 6), home() / CACHE_NAME
    forecast_pictures(pictures, [1], model=tiny, keep_features=False)
    assert not cache.exists()
    forecast_pictures(pictures, [1], model=tiny)
    summarize(pictures, 1)
    assert not cache.exists()
    forecast_pictures(pictures, [1], model=tiny)
    later = time.time() + 8 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    summarize(patients([1] * 6, seed=1), 1)
    assert not cache.exists()


def test_the_forecast_comes_from_the_owners_own_pictures(tiny):
    forecast = partial(forecast_pictures, model=tiny, repeats=3, features="final")
    pictures = patients([1] * 150)
    scores = forecast(pictures, [0.02, 8]).scores["summary"]
    assert scores[0.02].mean < 0.6 < 0.95 < scores[8].mean
    assert forecast(with_findings(pictures), [8]).scores["summary"][8].mean > 0.9
    muddled = pictures.remove_columns("label").add_column("label", np.arange(150) // 50)
    assert forecast(muddled, [8]).to_frame()["balanced_accuracy"].max() < 0.55


def test_held_out_people_stay_whole_and_out_of_the_summary(summarize, passes):
    summarize(patients([3] * 40), 4, features="final", holdout=0.5, out="out")
    held = load_dataset("out-holdout", cache_dir="cache")["test"]
    assert 0 < len(held) == 120 - len(passes) and not (np.bincount(held["label"]) % 3).any()
    assert stat.S_IMODE(Path("out-holdout").stat().st_mode) == 0o700


def test_what_cannot_be_summarized_is_refused_and_spends_nothing(run, tiny):
    patients([2, 2, 2]).save_to_disk("scans")
    line = "summarize", "scans", "out", "--model", tiny, "--epsilon", 1
    run(*line, fails="--classes")
    run(*line, "--classes", "red,grean,blue", fails="grean")
    run(*line, *LISTED, "--features", "last", fails="--features takes")
    run(*line, *LISTED, "--delta", 0.5, fails="δ must")
    run(*line, *LISTED, "--holdout", 1, fails="between 0 and 1")
    run(*line, *LISTED, "--budget", 0.5, fails="budget")
    assert not Ledger().account().charges and not Path("out").exists()


def study_of(tiny, names, **pictures):
    sites = {name: ppml_hf.study_keygen(f"{name}.key") for name in names}
    terms = {"classes": COLOURS, "backbone": str(tiny)} | pictures
    return Study.of({"version": 1, "name": "eyes", "epsilon": 8, "sites": sites, "pictures": terms})


@pytest.mark.usefixtures("seeded")
@pytest.mark.parametrize("findings", [False, True])
def test_a_study_gives_a_validated_model_and_no_restart_repeats_the_backbones_pass(tiny, passes, monkeypatch, findings):
    study = study_of(tiny, "ab", classes=COLOURS[: 3 - findings], findings=findings)
    held = {name: (with_findings if findings else lambda same: same)(scans(90, ord(name))) for name in "ab"}
    for _ in range(30):
        ppml_hf.run_study(study, "exchange", "model", once=True)
        if Path("model").exists():
            break
        for name in "ab":
            monkeypatch.setenv("PPML_HF_HOME", f"home-{name}")
            ppml_hf.join_study(study, held[name], f"{name}.key", "exchange", once=True)
    assert passes == [1] * 180 and "eyes" in Path("model/README.md").read_text()
    auc = json.loads(Path("model/validation.json").read_text())["auc"]  # of some 36 people, with noise
    assert auc["estimate"] > 0.6 and auc["high"] > 0.9
    assert ppml_hf.evaluate("model", held["a"]).scores["auc"] > 0.9


def test_a_site_of_a_study_runs_no_layer_that_its_own_pictures_chose(tiny, passes):
    with open_cohort(study_of(tiny, "a"), scans(6), Seat(0, holding_out(0.2, b"secret"))):
        assert not passes


@pytest.mark.parametrize("named", [False, True])
def test_a_sites_fingerprint_does_not_depend_on_the_order_of_its_pictures(tiny, named):
    study, seat, fingerprints = study_of(tiny, "a"), Seat(0, holding_out(0.2, b"secret")), set()
    pictures = patients([2] * 6) if named else patients([1] * 12).remove_columns("patient")
    for rows in (pictures, pictures.shuffle(seed=1)):
        with open_cohort(study, rows, seat) as cohort:
            fingerprints.add(cohort.fingerprint)
    assert len(fingerprints) == 1


def test_a_sites_fingerprint_shows_a_changed_picture_label_or_person(tiny):
    study, seat, pictures = study_of(tiny, "a"), Seat(0, holding_out(0.2, b"secret")), patients([2] * 6)

    def fingerprint(**change):
        with open_cohort(study, pictures.map(lambda _, row: {} if row else change, with_indices=True), seat) as cohort:
            return cohort.fingerprint

    changes = [{}, {}, {"label": 1}, {"patient": "Ames"}, {"image": Image.new("RGB", (8, 8))}]
    assert len({fingerprint(**change) for change in changes}) == 4
    with pytest.raises(PpmlError, match="settles"), open_cohort(study, pictures, seat, window="lung"):
        pass


@pytest.mark.parametrize(
    "damage",
    [{}, {"radius": 0}, {"centre": [0.0]}, {"classes": ["a"]}, {"unit": "ward"}, {"noise": 1}, {"pictures": 9}],
)
def test_a_stored_summary_pools_unless_it_is_damaged(run, damage):
    shutil.copytree(STORED / "v2" / "picture_summary", "summary")
    Path("summary/release.json").write_text(json.dumps(record("summary") | damage))
    run("pool", "summary", "--out", "out", "--model", STORED / "v1" / "backbone", fails="damaged" if damage else None)


@pytest.mark.parametrize("name", ["picture_summary", "findings_summary"])
def test_a_stored_summary_of_scans_or_of_findings_gives_the_model_that_it_did(name):
    model = pool([STORED / "v3" / name], model=STORED / "v1" / "backbone")
    pictures = scans(30, 9) if name == "picture_summary" else with_findings(patients([1] * 30, 9))
    assert ppml_hf.evaluate(model, pictures).scores["auc"] > 0.9


def test_a_stored_summary_pools_with_a_new_one_of_ordinary_pictures(summarize):
    backbone, pictures = STORED / "v1" / "backbone", patients([1] * 90)
    model = pool([STORED / "v2" / "picture_summary", summarize(pictures, 8, model=backbone)], model=backbone)
    assert ppml_hf.evaluate(model, pictures).balanced_accuracy > 0.9


def test_a_stored_summary_whose_classes_were_read_off_pictures_is_not_pushed(run, hub):
    shutil.copytree(STORED / "v2" / "picture_summary", "summary")
    Path("summary/release.json").write_text(json.dumps(record("summary") | {"classes_from_data": True}))
    run("push", "summary", "owner/summary", fails="private")


@pytest.mark.parametrize("frozen", json.loads((STORED / "codebook_vectors.json").read_text()))
def test_a_sealed_releases_vectors_are_those_that_were_frozen(frozen):
    signs = vector(bytes.fromhex(frozen["seed"]), frozen["index"], frozen["dimension"])
    assert "".join("+" if sign == 1 else "-" for sign in signs) == frozen["signs"]


def test_the_guide_runs_as_written(run, tiny, hub):
    for name in ("google/vit-base-patch16-224", "facebook/dinov2-small"):
        stand_in(hub, name, tiny)
    for seed, clinic in enumerate("ab"):
        pictures = patients([2] * 60, seed).rename_column("patient", "patient_id")
        names = ["glioma", "meningioma", "no_tumor"]
        pictures.cast_column("label", type(pictures.features["label"])(names=names)).save_to_disk(f"{clinic}/scans")
        pictures[0]["image"].save(f"{clinic}/new.png")
    follow("docs/picture-summaries.md", run, {"clinic A": "a", "clinic B": "b", "the provider": "provider"})
    assert json.loads(Path("a/report/report.json").read_text())["classes"].keys() >= set(names)

"""A PACS export as it comes: a table of labels beside it, tags that name people, and files of several frames."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from datasets import Dataset
from datasets import Image as ImageFeature
from PIL import Image
from pydicom import Dataset as Tags
from pydicom import uid

from ppml_hf import PpmlError
from ppml_hf.data.pictures.dataset import open_pictures
from ppml_hf.data.pictures.files import name_of
from ppml_hf.data.pictures.options import PictureReading
from ppml_hf.data.pictures.pixels import plain_image
from tests.support.samples import write_csv
from tests.support.scans import CT, pacs_export, write_dicom

DIAGNOSES = ["ill", "well", "well", "ill"]
BY_PICTURE = np.repeat([0, 1, 1, 0], 4).tolist()


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return pacs_export(tmp_path_factory.mktemp("export"))


def opened(source, **reading):
    return open_pictures(source, PictureReading(**reading))


def table(column, ids, labels=DIAGNOSES):
    return write_csv(Path("labels.csv"), [[column, "diagnosis"], *zip(ids, labels, strict=True)])


def greys(pictures):
    """The first pixel of each picture."""

    def first(cell, _, name):
        return plain_image(cell, name, pictures.reading.rendering).getpixel((0, 0))[0]

    return [grey for batch in pictures.batches(first, "") for grey in batch.results]


@pytest.mark.parametrize(
    ("on", "spelling"),
    [("PatientID", "MRN0000{}"), ("MRN", "MRN0000{}"), ("Accession Number", "A7{}"), ("export", "DOE_MRN0000{}")],
)
def test_labels_join_by_a_tag_or_a_folder_level(export, on, spelling):
    pictures = opened(export, labels=table(on, map(spelling.format, range(4))), on=on)
    pictures.require_people()
    assert pictures.classes.names == ["ill", "well"]
    assert pictures.targets("train").tolist() == BY_PICTURE
    assert pictures.people("train").tolist() == np.repeat(range(4), 4).tolist()
    assert len(set(pictures.names("train", pictures.series))) == 8


@pytest.mark.parametrize("spelling", ["{}.png", "{}", "a\\{}.png", "scans/a/{}.PNG"])
def test_labels_join_by_a_file_name_however_it_is_written(spelling):
    Path("scans/a").mkdir(parents=True)
    for name in "wxyz":
        Image.new("L", (4, 4)).save(f"scans/a/{name}.png")
    pictures = opened("scans", labels=table("picture", map(spelling.format, "wxyz")), on="picture")
    assert pictures.targets("train").tolist() == [0, 1, 1, 0]


def test_a_workbook_inside_the_export_joins_and_what_did_not_match_is_told(tmp_path, caplog):
    root = pacs_export(tmp_path / "export")
    report = Tags()
    report.SOPClassUID, report.SOPInstanceUID, report.PatientID = uid.BasicTextSRStorage, "1.2", "MRN00000"
    report.save_as(root / "DOE_MRN00000/SR0001", implicit_vr=True, enforce_file_format=True)
    write_dicom(root / "DOE_MRN00000/DOSE", PatientID="MRN00000", ImageType=["DERIVED", "SECONDARY", "SCREEN SAVE"])
    ids = ["MRN00000", "MRN00001", "MRN00002", "MRN00077"]
    pd.DataFrame({"PatientID": ids, "diagnosis": DIAGNOSES}).to_excel(root / "labels.xlsx", index=False)
    with caplog.at_level(logging.INFO, "ppml_hf"):
        pictures = opened(root, labels=root / "labels.xlsx", on="PatientID")
    assert pictures.targets("train").tolist() == BY_PICTURE[:12]
    assert all(text in caplog.text for text in ("12 of 16", "DOE_MRN00003", "MRN00077", "2 DICOM files"))


@pytest.mark.parametrize(
    ("ids", "labels", "reason"),
    [
        (["X1", "X2", "X3", "X4"], DIAGNOSES, "No id in the column"),
        (["MRN00000", "X2", "X3", "X4"], DIAGNOSES, "Most pictures have no row"),
        (["MRN0", "MRN1", "MRN2", "MRN3"], DIAGNOSES, "nearly match"),
        (["MRN00000", "MRN00001", "MRN00002", "MRN00000"], ["ill", "well", "well", "well"], "several labels"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(export, ids, labels, reason):
    with pytest.raises(PpmlError, match=reason):
        opened(export, labels=table("PatientID", ids, labels), on="PatientID").targets("train")


def test_ids_that_lost_their_zeros_join_once_the_owner_says_so(export):
    labels = table("PatientID", ["MRN0", "MRN1", "MRN2", "MRN3"])
    assert opened(export, labels=labels, on="PatientID", near_ids="same").targets("train").tolist() == BY_PICTURE


def test_ids_that_match_two_levels_need_one_named():
    for place in ("1/2", "2/1"):
        Path("scans", place).mkdir(parents=True)
        Image.new("L", (4, 4)).save(f"scans/{place}/a.png")
    labels = table("id", ["1", "2"], ["ill", "well"])
    with pytest.raises(PpmlError, match="id=folder1"):
        opened("scans", labels=labels, on="id")
    assert opened("scans", labels=labels, on="id=folder2").targets("train").tolist() == [1, 0]


def test_a_tag_can_name_the_split(export):
    labels = table("PatientID", [f"MRN0000{person}" for person in range(4)])
    pictures = opened(export, labels=labels, on="PatientID", split_by="InstitutionName=south")
    assert {name: len(split) for name, split in pictures.splits.items()} == {"train": 12, "test": 4}


@pytest.mark.parametrize(
    "reading",
    [
        {},
        {"label_column": "folder1"},
        {"label_column": "folder2"},
        {"label_column": "folder1", "per_row": True},
        {"label_column": "PatientName"},
        {"classes": ["DOE_MRN00000", "DOE_MRN00001"]},
    ],
)
def test_patients_never_become_classes(export, reading):
    with pytest.raises(PpmlError, match=r"patients|No DICOM tag"):
        opened(export, **reading).targets("train")


@pytest.mark.parametrize(
    "names", [["DOE_MRN1", "ROE_MRN2"], ["P001", "P002"], ["patient 1", "ill"], ["44710", "44711"]]
)
def test_folders_with_the_names_of_patients_are_no_classes_without_tags_either(names):
    for name in names:
        Path("scans", name).mkdir(parents=True)
        Image.new("L", (4, 4)).save(f"scans/{name}/a.png")
    with pytest.raises(PpmlError, match="seem to be patients"):
        opened("scans").targets("train")


@pytest.mark.slow
def test_patient_ids_are_found_inside_a_dataset_too(export):
    files = sorted(export.rglob("IM*"))
    rows = Dataset.from_dict({"image": [file.read_bytes() for file in files], "label": BY_PICTURE})
    rows = rows.cast_column("image", ImageFeature())
    rows.to_parquet("rows.parquet")
    for source in (rows, rows.to_iterable_dataset(), "rows.parquet"):
        assert opened(source).people("train").tolist() == np.repeat(range(4), 4).tolist()


@pytest.mark.parametrize(("patient", "reason"), [("Anonymous", "same PatientID"), ("", "may be one person's")])
def test_an_export_without_usable_ids_is_refused_until_people_are_named(tmp_path, patient, reason):
    root = pacs_export(tmp_path / "export", people=2, PatientID=patient)
    with pytest.raises(PpmlError, match=reason):
        opened(root, label_column="none").require_people()
    pictures = opened(root, label_column="none", person="folder1")
    pictures.require_people()
    assert pictures.people("train").tolist() == [0] * 4 + [1] * 4


def test_a_damaged_file_is_skipped_and_names_nobody_in_vain(tmp_path):
    root = pacs_export(tmp_path / "export", people=2, slices=1)
    (root / "torn.dcm").write_bytes(b"torn")
    (root / "short.dcm").write_bytes(next(root.rglob("IM*")).read_bytes()[:400])
    with pytest.raises(PpmlError, match="skip_bad"):
        opened(root, label_column="none")
    pictures = opened(root, label_column="none", skip_bad=True)
    pictures.require_people()
    assert (len(greys(pictures)), len(pictures.skipped)) == (4, 2)


def stack(path, count=5):
    frames = np.arange(count, dtype=np.uint8)[:, None, None] * np.full((8, 8), 40, np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".dcm":
        return write_dicom(path, frames)
    if path.suffix == ".tiff":  # in a type that Pillow lacks
        tifffile.imwrite(path, frames / 255, photometric="minisblack")
        return path
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, lossless=True)
    return path


@pytest.mark.parametrize("suffix", ["dcm", "tif", "tiff", "gif", "png", "webp"])
def test_the_frames_of_a_file_are_pictures_of_one_person(suffix):
    file = stack(Path(f"scans/ill/loop.{suffix}"))
    inline = Dataset.from_dict({"image": [file.read_bytes()]}).cast_column("image", ImageFeature())
    for pictures in (opened("scans"), opened(inline), opened([file])):
        assert greys(pictures) == [0, 40, 80, 120, 160]
        assert not pictures.people("train").any()


@pytest.mark.parametrize(
    ("frames", "taken"),
    [("first", [1]), ("middle", [3]), ("last", [5]), (2, [2, 4]), ("4-9", [4, 5]), (9, range(1, 6))],
)
def test_a_flag_takes_only_some_frames(frames, taken):
    stack(Path("scans/ill/loop.dcm"))
    pictures = opened("scans", frames=frames)
    assert [name_of(row["image"]) for row in pictures.splits["train"]] == [f"scans/ill/loop.dcm#{n}" for n in taken]


def test_each_frame_of_an_enhanced_file_has_its_own_rescale():
    def group(intercept):
        transform, frame = Tags(), Tags()
        transform.RescaleSlope, transform.RescaleIntercept = 1, intercept
        frame.PixelValueTransformationSequence = [transform]
        return frame

    write_dicom(Path("scans/ill/a"), np.stack([CT, CT]), PerFrameFunctionalGroupsSequence=[group(0), group(1000)])
    assert greys(opened("scans", window="0:2550")) == [13, 113]

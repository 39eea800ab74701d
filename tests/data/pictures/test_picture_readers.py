"""One person's cells never change how another's pictures are read. The privacy proofs start from this."""

import io
import random
import tempfile
from pathlib import Path

import datasets
import numpy as np
import pytest
from datasets import Dataset, IterableDataset
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from PIL import Image

from ppml_hf import PpmlError
from ppml_hf.data.pictures.dataset import open_pictures
from ppml_hf.data.pictures.options import PictureReading
from ppml_hf.data.pictures.owner.labelled import TrainingPictures
from ppml_hf.data.pictures.pixels import plain_image
from ppml_hf.summaries.owner import kept_back
from tests.support.samples import write_csv
from tests.support.scans import write_dicom

CLASSES = ["-1", "1"]
LAYOUTS = ["folders", "nested", "metadata", "table", "dicom", "dataset"]


def picture(mark):
    """Its grey tells it from the others."""
    file = io.BytesIO()
    Image.new("L", (2, 2), mark).save(file, "PNG")
    return file.getvalue()


def read(source, **reading):
    """By each training picture's mark, its label and its person's pictures. None if the source is refused."""
    try:
        found = TrainingPictures.of(source, PictureReading(**{"classes": CLASSES} | reading))
        batches = found.pictures.batches(lambda cell, *_: plain_image(cell).getpixel((0, 0))[0], "")
        marks = np.array([mark for batch in batches for mark in batch.results])
    except PpmlError:
        return None
    rows = zip(marks, found.labels, found.people, found.labelled, strict=True)
    return {int(mark): (label.tolist(), set(marks[found.people == who])) for mark, label, who, used in rows if used}


def read_as(layout, records, multi_label):
    """A record is a picture's split folder, label and person, and its place among the records is its mark."""
    with tempfile.TemporaryDirectory() as folder:
        root, rows, reading = Path(folder, "scans"), [], {"multi_label": multi_label}
        for mark, (split, label, person) in enumerate(records):
            within = {"folders": [label], "nested": [label, person], "dicom": [label], "table": [person]}
            file = root.joinpath(*(str(part or "") for part in [split, *within.get(layout, [])]), f"{mark}.png")
            file.parent.mkdir(parents=True, exist_ok=True)
            if layout == "dicom":
                write_dicom(file.with_suffix(""), np.full((2, 2), mark, np.uint8), PatientID=person)
            else:
                file.write_bytes(picture(mark))
            rows.append([str(file.relative_to(root)), label or "", person or ""])
        if layout == "dataset":
            cells = {"image": list(map(picture, range(len(rows)))), "patient": [row[2] for row in rows]}
            cells["label"] = [float(row[1]) if row[1] in ("-1", "0", "1") else None for row in rows]
            return read(Dataset.from_dict(cells).cast_column("image", datasets.Image()), **reading)
        if layout == "metadata":
            write_csv(root / "metadata.csv", [["file_name", "label", "patient_id"], *rows])
        if layout == "table":
            labels = write_csv(Path(folder, "labels.csv"), [["label", "MRN"], *(row[1:] for row in rows)])
            reading |= {"labels": labels, "on": "MRN"}
        return read(root, **reading, **({"person": "folder2"} if layout == "nested" else {}))


@st.composite
def sources(draw):
    """Records that mostly can be read, and those of one more person, whose cells may be anything."""
    splits = draw(st.sampled_from([[""], ["train", "train", "test"]]))
    people = draw(st.lists(st.sampled_from(["P001", "P002", "aB7", "12"]), min_size=2, max_size=4, unique=True))
    placed = [(draw(st.sampled_from(splits)), draw(st.sampled_from(CLASSES)), person) for person in people]
    others = [record for record in placed for _ in range(draw(st.integers(1, 2)))]
    person = draw(st.sampled_from(["Q9", "Q9", "Q9", "P1", "P 001", "Ab7", "012", "12.0", "1", "test", None]))
    places = st.sampled_from([*splits, *splits, "new", "test", "val", "train/new", ""])
    labels = st.sampled_from(["1", "-1", "0", "-2", "1.0", "1|-1", "other", "train", "1/-1", None])
    return others, [(*pair, person) for pair in draw(st.lists(st.tuples(places, labels), min_size=1, max_size=2))]


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_with_any_added_person_everyone_else_is_read_the_same_or_the_source_is_refused(layout):
    compared = []

    @settings(max_examples=25, phases=[Phase.explicit, Phase.generate])
    @given(sources(), st.booleans())
    @example(([("", "-1", "P001"), ("", "1", "P002")], [("", "0", "Q9")]), False)
    @example(([("train", "1", "P001"), ("train", "-1", "12"), ("test", "1", "P002")], [("new", "1", "Q9")]), False)
    def check(records, multi_label):
        others, added = records
        before, after = (read_as(layout, pictures, multi_label) for pictures in (others, others + added))
        if before is not None and after is not None:
            compared.append(before)
            assert {mark: found for mark, found in after.items() if mark < len(others)} == before

    check()
    assert len(compared) >= 3


@pytest.mark.parametrize("typed", [True, False])
def test_a_stream_that_shuffles_is_read_in_one_pass(typed):
    def rows():
        with Path("passes").open("a") as passes:
            passes.write(".")
        for mark in random.sample(range(100), 100):
            yield {"image": Image.new("L", (2, 2), mark), "label": CLASSES[mark % 2], "patient": f"P{mark % 10}"}

    features = datasets.Features(
        image=datasets.Image(), label=datasets.Value("string"), patient=datasets.Value("string")
    )
    found = read(IterableDataset.from_generator(rows, features=features if typed else None))
    assert found == {mark: (mark % 2, set(range(mark % 10, 100, 10))) for mark in range(100)}
    assert Path("passes").read_text() == "."


def rows_of(**cells):
    count = len(next(iter(cells.values())))
    return Dataset.from_dict({"image": list(map(picture, range(count))), **cells}).cast_column(
        "image", datasets.Image()
    )


def training(source, **reading):
    return TrainingPictures.of(source, PictureReading(**{"classes": ["a", "b"]} | reading))


def test_a_person_column_is_used_unasked_and_per_row_gives_it_up():
    rows = rows_of(label=list("abab"), patient_age=[7, 7, 7, 9], patient_id=[5, 5, 6, 7])
    assert (training(rows).people.tolist(), training(rows).unit) == ([0, 0, 1, 2], "person")
    assert training(rows, per_row=True).people.tolist() == [0, 1, 2, 3]
    assert training(rows.remove_columns("patient_id")).unit == "picture"


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"patient": ["P001", "P 001", "P2", "P3"]}, "nearly match"),
        ({"patient": ["P1", None, "P2", "P3"]}, "name nobody"),
        ({"patient": ["P1", "P2", "P3", "P4"], "MRN": [7, 7, 8, 9]}, "disagree"),
        ({"lesion_id": [1, 1, 2, 3]}, "per_row"),
    ],
)
def test_a_doubt_about_who_is_who_is_refused(cells, reason):
    with pytest.raises(PpmlError, match=reason):
        training(rows_of(label=list("abab"), **cells))


def test_a_release_needs_its_classes_and_a_misspelt_one_is_refused():
    rows = rows_of(label=["glioma", "healthy", "other"])
    for classes, reason in [(None, "Name the classes"), ("glioma,healhty", "misspelt"), ("glioma,normal", "misspelt")]:
        with pytest.raises(PpmlError, match=reason):
            training(rows, classes=classes)
    assert training(rows, classes="Healthy,glioma").labels.tolist() == [1, 0, -1]
    assert training(rows, classes="glioma,normal", skip_unlisted=True).labels.tolist() == [0, -1, -1]
    assert training(rows, classes="glioma,healthy,other,rare").labels.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("cells", "reading"),
    [
        ({"label": ["a|b", "B", "No Finding"]}, {"multi_label": True}),
        ({"label": ["b, a", "b", None]}, {"multi_label": True}),
        ({"label": ["['a', 'b']", '["b"]', "[]"]}, {"multi_label": True}),
        ({"label": [["a", "b"], ["b"], []]}, {}),
        ({"label": [[1.0, 1.0], [0.0, 1.0], [0.0, 0.0]]}, {}),
        ({"A": [1, 0, 0], "B": ["yes", "Yes", "no"]}, {}),
        ({"a": ["x", None, None], "b": [True, True, False]}, {"label_column": "a,b"}),
    ],
)
def test_findings_are_read_in_each_of_their_forms(cells, reading):
    assert training(rows_of(**cells), **reading).labels.tolist() == [[1, 1], [0, 1], [0, 0]]


@pytest.mark.parametrize(
    ("cells", "reading", "reason"),
    [
        ({"label": ["a|b", "b", "a"]}, {}, "multi_label"),
        ({"label": ["a|b", None, "No Finding"]}, {"multi_label": True}, "others are empty"),
        ({"a": [1, -1, 0], "b": [0, 1, 0]}, {}, "neither 1 nor 0"),
        ({"a": [1, None, 0], "b": [0, 1, 0]}, {}, "empty while others say 0"),
    ],
)
def test_findings_that_could_be_read_in_two_ways_are_refused(cells, reading, reason):
    with pytest.raises(PpmlError, match=reason):
        training(rows_of(**cells), **reading)


def test_held_out_pictures_keep_their_findings_and_people_but_no_name():
    found = training(rows_of(label=[["a"], ["a", "b"], [], ["b"]], patient=["Hollis", "Hollis", "Okoro", "Ng"]))
    kept_back.write(found, np.array([True, True, True, False]), Path("held"))
    held = open_pictures("held", PictureReading())
    assert held.targets("test").tolist() == [[1, 0], [1, 1], [0, 0]]
    assert held.names("test", held.person) == ["0", "0", "1"]

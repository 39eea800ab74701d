"""Pictures that stay out of a release, so that the owner can score the pooled model on them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from datasets import Features, Image, Value
from numpy.typing import NDArray

from ppml_hf.data.pictures.decoding import head_of, plain_image
from ppml_hf.data.pictures.dicom import is_dicom
from ppml_hf.data.pictures.files import Picture, frame_of, name_of, naming_failures, open_file
from ppml_hf.data.pictures.owner.labelled import TrainingPictures
from ppml_hf.data.pictures.pixels import Encoding, encode
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.noised_rows.owner import noise
from ppml_hf.reporting import say
from ppml_hf.storage import cards
from ppml_hf.storage.layouts import CARD, SHARDS, Layout
from ppml_hf.storage.marks import says
from ppml_hf.storage.shards import ShardWriter

LAYOUT = Layout("held-out pictures", (SHARDS, CARD), mark=says(r"^- held-out-pictures\s*$", CARD))


def place_beside(out: Path) -> Path:
    out = out.resolve() if out.name in ("", "..") else out
    return out.with_name(f"{out.name}-holdout")


def draw(pictures: TrainingPictures, share: float) -> NDArray[np.bool_]:
    """A coin for each person. An exact or stratified share would let one person move others across the line."""
    held = (noise.uniform(2**32, int(pictures.people.max()) + 1) < share * 2**32)[pictures.people]
    labelled = pictures.labelled
    if not (held & labelled).any() or held[labelled].all():
        raise PpmlError(f"There are too few people for {argument('holdout', share)}: one side came out empty.")
    has = pictures.labels == 1 if pictures.multi_label else pictures.labels[:, None] == np.arange(len(pictures.classes))
    if absent := np.flatnonzero(has.any(axis=0) & ~has[held].any(axis=0)).tolist():
        say(f"No held-out picture is of {listing(pictures.classes[number] for number in absent)}.")
    return held & labelled


def write(pictures: TrainingPictures, held: NDArray[np.bool_], folder: Path) -> None:
    """As the test split of a dataset in a folder that only this user can open. People are numbered, and not named."""
    source = pictures.pictures
    assert source.classes is not None
    schema = Features(image=Image(), label=source.classes.feature, person=Value("int64")).arrow_schema
    folder.mkdir(mode=0o700)
    writer = ShardWriter(folder, "test", schema)

    def read(cell: Picture, _: object, name: str) -> bytes:
        image = plain_image(cell, name, source.reading.rendering)  # so that an unreadable one is skipped here too
        if frame_of(cell) or is_dicom(head_of(cell)):  # whose file holds other frames, or names
            return encode(np.asarray(image), Encoding.PNG)
        with naming_failures(name_of(cell, name)), open_file(cell) as file:
            return file.read()

    for batch in replace(source, skipped=[]).batches(read, "Holding out", columns=[pictures.label], wanted=held):
        cells = [{"bytes": data, "path": None} for data in batch.results]
        labels = source.classes.encode(batch.cells[pictures.label])
        writer.write(pa.table([cells, labels, pictures.people[batch.rows]], schema=schema))
    writer.finish()
    cards.write_card(
        folder,
        {"tags": ["held-out-pictures"], **cards.data_files(["test"])},
        "# Held-out pictures",
        "These are PLAIN pictures that were kept out of a release, for `ppml-hf evaluate`. Keep them at home.",
    )

"""Pictures that stay out of a release, so that the owner can score the pooled model on them."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from datasets import ClassLabel, Features, Image
from numpy.typing import NDArray

from ppml_hf.owner.noised_rows import noise
from ppml_hf.owner.pictures.labelled import Labelled
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.pictures.files import Picture, name_of, naming_failures, open_file
from ppml_hf.public.reporting import warn
from ppml_hf.public.storage import cards
from ppml_hf.public.storage.layouts import CARD, SHARDS, Layout
from ppml_hf.public.storage.marks import says
from ppml_hf.public.storage.shards import ShardWriter

LAYOUT = Layout("held-out pictures", (SHARDS, CARD), mark=says(r"^- held-out-pictures\s*$", CARD))


def place_beside(out: Path) -> Path:
    out = out.resolve() if out.name in ("", "..") else out
    return out.with_name(f"{out.name}-holdout")


def draw(pictures: Labelled, share: float) -> NDArray[np.bool_]:
    """A coin for each person. An exact or stratified share would let one person move others across the line."""
    held = (noise.uniform(2**32, int(pictures.people.max()) + 1) < share * 2**32)[pictures.people]
    labelled = pictures.labels >= 0
    if not (held & labelled).any() or held[labelled].all():
        raise PpmlError(f"There are too few people for {argument('holdout', share)}: one side came out empty.")
    if absent := np.setdiff1d(pictures.labels[labelled], pictures.labels[held]).tolist():
        warn(f"No held-out picture is of {listing(pictures.classes[number] for number in absent)}.")
    return held & labelled


def write(pictures: Labelled, held: NDArray[np.bool_], folder: Path) -> None:
    """The files as they are, as the test split of a dataset in a folder that only this user can open."""
    schema = Features(image=Image(), label=ClassLabel(names=pictures.classes)).arrow_schema
    folder.mkdir(mode=0o700)
    writer = ShardWriter(folder, "test", schema)

    def read(cell: Picture, _: object, name: str) -> bytes:
        with naming_failures(name_of(cell, name)), open_file(cell) as file:
            return file.read()

    for batch in pictures.reader.batches(read, "Holding out"):
        rows = [
            {"image": {"bytes": data, "path": None}, "label": int(pictures.labels[row])}
            for row, data in zip(batch.rows, batch.results, strict=True)
            if held[row]
        ]
        writer.write(pa.Table.from_pylist(rows, schema))
    writer.finish()
    cards.write_card(
        folder,
        {"tags": ["held-out-pictures"], **cards.data_files(["test"])},
        "# Held-out pictures",
        "These are PLAIN pictures that were kept out of a release, for `ppml-hf evaluate`. Keep them at home.",
    )

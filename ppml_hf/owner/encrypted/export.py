"""Encrypting or decrypting a source on disk or on the Hub into a folder, or one picture into a PNG."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from datasets import Dataset
from numpy.typing import NDArray

from ppml_hf.owner.encrypted.transforms import Decrypt, Encrypt
from ppml_hf.owner.pictures.reader import PictureReader
from ppml_hf.owner.pictures.selection import Selection
from ppml_hf.public.encrypted.cards import write_dataset_card
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.models import holdout as holdouts
from ppml_hf.public.pictures import columns
from ppml_hf.public.pictures import pixels as pictures
from ppml_hf.public.pictures.sheets import sheet
from ppml_hf.public.pictures.sources import Splits, open_splits
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.column_names import folded, named_column
from ppml_hf.public.storage.outputs import check_free, check_outside, staged
from ppml_hf.public.storage.shards import ShardWriter

SHEET_PICTURES = 8


@dataclass(frozen=True)
class Export:
    """What was written, for the owner's eyes."""

    rows: dict[str, int]
    selection: Selection
    skipped: list[str]
    size: int
    sheet: Path | None


def export_picture(source: Path, out: Path, transform: Encrypt | Decrypt, overwrite: bool = False) -> None:
    if out.suffix.lower() != ".png":
        raise PpmlError(f"One picture is written as a PNG, which loses nothing. End {out} in .png.")
    descriptor = transform.key.descriptor if isinstance(transform, Encrypt) else None
    with staged(out, layouts.PICTURE, overwrite, [source]) as file:
        file.write_bytes(pictures.encode(transform.pixels(source, None), pictures.Encoding.PNG, descriptor))


def export_dataset(
    source: str | Path,
    out: Path,
    transform: Encrypt | Decrypt,
    *,
    label_column: str | None = None,
    keep: Sequence[str] = (),
    holdout: float | None = None,
    group: str | None = None,
    shuffle: bool = False,
    workers: int = 1,
    skip_bad: bool = False,
    overwrite: bool = False,
) -> Export:
    """Stream the source through the transform. No copy of it is left in any cache."""
    encrypting = isinstance(transform, Encrypt)
    layout = layouts.ENCRYPTED_DATASET if encrypting else layouts.DECRYPTED_DATASET
    check_free(out, layout, overwrite, [source])
    check_outside(out, source)
    splits = _shuffled(open_splits(source)) if shuffle else open_splits(source)
    if not encrypting:  # the owner gets every column back
        features = columns.features_of(next(iter(splits.values())))
        keep, label_column = list(features), columns.NO_LABEL
    selection = Selection.of(splits, transform.image_column, label_column, keep)
    doubtful = [name for name in selection.dropped if name.casefold() != (group or "").casefold()]
    if selection.label is None and label_column is None and doubtful:
        raise PpmlError(
            f"Is one of these columns the label: {listing(doubtful)}? "
            f"Pass {argument('label_column')}, or {argument('label_column', columns.NO_LABEL)}."
        )
    held_out = _held_out(splits, selection, holdout, group)
    sheet_path = out.with_name(f"{out.name}.sheet.png") if encrypting else None
    reader = PictureReader(source, splits, selection, workers, skip_bad)
    with staged(out, layout, overwrite, [source]) as folder:
        rows, samples = _write(reader, transform, held_out, folder)
        write_dataset_card(folder, transform.key.descriptor if encrypting else None, rows, selection.kept)
        size = sum(file.stat().st_size for file in (folder / "data").iterdir())
        if sheet_path:
            with staged(sheet_path, layouts.SHEET, overwrite=True) as file:
                sheet({"What the provider will see": samples}).save(file)
    return Export(rows, selection, reader.skipped, size, sheet_path)


def _shuffled(splits: Splits) -> Splits:
    if not all(isinstance(split, Dataset) for split in splits.values()):
        raise PpmlError(
            f"{argument('shuffle', True)} is for folders of picture files. "
            "Other sources are streamed, and keep their order."
        )
    return {name: split.shuffle() for name, split in splits.items()}


def _held_out(splits: Splits, selection: Selection, share: float | None, group: str | None) -> NDArray[np.bool_] | None:
    """Which rows of the training split go to the test split."""
    if share is None:
        if group is not None:
            raise PpmlError(
                f"{argument('group')} says how {argument('holdout')} divides the pictures. "
                f"Pass {argument('holdout')} too, such as 0.2."
            )
        return None
    if not 0 < share < 1:
        raise PpmlError(f"{argument('holdout')} is a share between 0 and 1, such as 0.2, not {share}.")
    if "test" in splits or "train" not in splits:
        raise PpmlError(
            f"{argument('holdout')} cuts a test split from `train`, but the source has {listing(splits)}. Leave it out."
        )
    train = splits["train"]
    if selection.label is None:
        labels = [0] * sum(len(batch) for batch in selection.narrow(train).with_format("arrow").iter(64))
    else:
        labels = columns.column_values(train, selection.label)
        labels = selection.classes.encode(labels) if selection.classes else labels
    groups = None
    if group is not None:
        cells = columns.column_values(train, named_column(group, columns.features_of(train), argument("group")))
        groups = ["" if cell is None else folded(str(cell)) for cell in cells]
        if "" in groups:
            raise PpmlError(f"Row {groups.index('') + 1} has no value in the column {group!r}. Fill it in.")
    mask = holdouts.held_out(list(map(str, labels)), share, groups=groups)
    if not mask.any():
        raise PpmlError(f"There are too few {'groups' if group else 'pictures'} to hold any out.")
    return mask


def _write(
    reader: PictureReader, transform: Encrypt | Decrypt, held_out: NDArray[np.bool_] | None, folder: Path
) -> tuple[dict[str, int], list[pictures.Pixels]]:
    encrypting, key = isinstance(transform, Encrypt), transform.key
    schema = reader.selection.features(encrypting).arrow_schema
    names = [*reader.splits, *([] if held_out is None else ["test"])]
    writers = {name: ShardWriter(folder, name, schema) for name in names}
    samples: list[pictures.Pixels] = []
    for batch in reader.batches(transform.stored, "Encrypting" if encrypting else "Decrypting"):
        records = [[key.descriptor.to_json()] * len(batch.rows)] if encrypting else []
        cells = dict(zip(schema.names, [batch.results, *batch.passed.values(), *records], strict=True))
        table = pa.table(cells, schema=schema)
        if held_out is not None and batch.split == "train":
            writers["test"].write(table.filter(held_out[batch.rows]))
            table = table.filter(~held_out[batch.rows])
        writers[batch.split].write(table)
        shown = batch.results[: SHEET_PICTURES - len(samples)]
        samples += [pictures.encrypted_pixels(cell, key.geometry.image_size) for cell in shown]
    for writer in writers.values():
        writer.finish()
    if not samples:
        raise PpmlError(f"{reader.source} holds no picture that can be read. {' '.join(reader.skipped[:1])}")
    return {name: writer.rows for name, writer in writers.items() if writer.rows}, samples

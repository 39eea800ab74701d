"""Encrypting or decrypting a source on disk or on the Hub into a folder, or one picture into a PNG."""

import itertools
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset

from ppml_hf.owner.encrypted.splitting import Holdout, point_out_missing_classes
from ppml_hf.owner.encrypted.transforms import Decrypt, Encrypt
from ppml_hf.owner.pictures.reader import PictureReader
from ppml_hf.owner.pictures.selection import Selection
from ppml_hf.public.encrypted.cards import write_dataset_card
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.pictures import columns
from ppml_hf.public.pictures import pixels as pictures
from ppml_hf.public.pictures.sheets import sheet
from ppml_hf.public.pictures.sources import Splits, open_splits
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.column_names import folded
from ppml_hf.public.storage.outputs import check_free, staged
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
    descriptor = transform.descriptor
    with staged(
        out, layouts.ENCRYPTED_PICTURE if descriptor else layouts.DECRYPTED_PICTURE, overwrite, [source]
    ) as file:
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
    revision: str | None = None,
) -> Export:
    """Stream the source through the transform. No copy of it is left in any cache."""
    encrypting = isinstance(transform, Encrypt)
    layout = layouts.ENCRYPTED_DATASET if encrypting else layouts.DECRYPTED_DATASET
    check_free(out, layout, overwrite, [source])
    splits = open_splits(source, revision=revision)
    if not splits:
        raise PpmlError(f"{source} has no rows.")
    splits = _shuffled(splits) if shuffle else splits
    if not encrypting:  # the owner gets every column back
        features = columns.features_of(next(iter(splits.values())))
        keep, label_column = list(features), columns.NO_LABEL
    selection = Selection.of(splits, transform.image_column, label_column, keep)
    doubtful = [name for name in selection.dropped if folded(name) not in ("split", folded(group or ""))]
    if selection.label is None and label_column is None and doubtful:
        raise PpmlError(
            f"Is one of these columns the label: {listing(doubtful)}? "
            f"Pass {argument('label_column')}, or {argument('label_column', columns.NO_LABEL)}."
        )
    cut = Holdout.of(splits, transform.key, holdout, group)
    reader = PictureReader(source, splits, selection, workers, skip_bad)
    with staged(out, layout, overwrite, [source]) as folder:
        rows, samples = _write(reader, transform, cut, folder)
        write_dataset_card(folder, transform.descriptor, rows, selection.kept)
        size = sum(file.stat().st_size for file in (folder / "data").iterdir())
        sheet_path = _write_sheet(out, samples, overwrite) if encrypting else None
    return Export(rows, selection, reader.skipped, size, sheet_path)


def _shuffled(splits: Splits) -> Splits:
    if not all(isinstance(split, Dataset) for split in splits.values()):
        raise PpmlError(
            f"{argument('shuffle', True)} is for folders of picture files. "
            "Other sources are streamed, and keep their order."
        )
    return {name: split.shuffle() for name, split in splits.items()}


def _write_sheet(out: Path, samples: list[pictures.Pixels], overwrite: bool) -> Path:
    """Beside the output, under the first name that is free or, with `overwrite`, holds an earlier sheet."""
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    names = (out.with_name(f"{out.name}.sheet{suffix}.png") for suffix in suffixes)
    path = next(name for name in names if not os.path.lexists(name) or (overwrite and layouts.SHEET.recognises(name)))
    with staged(path, layouts.SHEET, overwrite) as file:
        sheet({"What the provider will see": samples}).save(file)
    return path


def _write(
    reader: PictureReader, transform: Encrypt | Decrypt, holdout: Holdout | None, folder: Path
) -> tuple[dict[str, int], list[pictures.Pixels]]:
    selection, descriptor = reader.selection, transform.descriptor
    schema = selection.features(descriptor is not None).arrow_schema
    writers = {name: ShardWriter(folder, name, schema) for name in [*reader.splits, *(["test"] if holdout else [])]}
    labels: dict[str, Counter[Any]] = {name: Counter() for name in writers}
    groups = columns.column_values(reader.splits["train"], holdout.group) if holdout and holdout.group else None
    samples: list[pictures.Pixels] = []
    for batch in reader.batches(transform.stored, "Encrypting" if descriptor else "Decrypting"):
        records = [[replace(descriptor, kept=selection.named).to_json()] * len(batch.rows)] if descriptor else []
        cells = dict(zip(schema.names, [batch.results, *batch.passed.values(), *records], strict=True))
        parts = {batch.split: (table := pa.table(cells, schema=schema))}
        if holdout and batch.split == "train":
            pairs = zip(batch.results, batch.rows, strict=True)
            taken = np.array([holdout.takes(cell, groups and groups[row]) for cell, row in pairs], bool)
            parts = {"train": table.filter(~taken), "test": table.filter(taken)}
        for name, part in parts.items():
            writers[name].write(part)
            labels[name].update(part[selection.label].to_pylist() if selection.label else ())
        shown = batch.results[: SHEET_PICTURES - len(samples)]
        samples += [pictures.encrypted_pixels(cell, transform.key.geometry.image_size) for cell in shown]
    for writer in writers.values():
        writer.finish()
    if not samples:
        raise PpmlError(f"{reader.source} holds no picture that can be read. {' '.join(reader.skipped[:1])}")
    if holdout:
        holdout.check(writers["train"].rows, writers["test"].rows)
    point_out_missing_classes(labels, selection.classes.names if selection.classes else None)
    return {name: writer.rows for name, writer in writers.items() if writer.rows}, samples

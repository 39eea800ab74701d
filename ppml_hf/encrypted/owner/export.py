"""Encrypting or decrypting a source on disk or on the Hub into a folder, or one picture into a PNG."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

import pyarrow as pa
from datasets import Dataset, Features, Image

from ppml_hf.data.pictures import columns, pixels
from ppml_hf.data.pictures.dataset import Pictures, open_pictures
from ppml_hf.data.pictures.files import frame_of
from ppml_hf.data.pictures.options import PictureOptions, PictureReading
from ppml_hf.data.pictures.sheets import sheet
from ppml_hf.data.pictures.sources import Splits
from ppml_hf.encrypted.cards import write_dataset_card
from ppml_hf.encrypted.descriptor import COLUMN, single_descriptor
from ppml_hf.encrypted.owner.encrypting import Columns, Outgoing
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.encrypted.owner.transforms import Decrypt, Encrypt
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.storage import layouts
from ppml_hf.storage.column_names import folded
from ppml_hf.storage.outputs import check_free, staged
from ppml_hf.storage.shards import ShardWriter

SHEET_PICTURES = 8


@dataclass(frozen=True)
class Export:
    """What was written, for the owner's eyes."""

    rows: dict[str, int]
    size: int
    clear: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    sheet: Path | None = None


def export_picture(
    source: Path, out: Path, transform: Encrypt | Decrypt, overwrite: bool = False, frames: str | None = None
) -> None:
    if out.suffix.lower() != ".png":
        raise PpmlError(f"One picture is written as a PNG, which loses nothing. End {out} in .png.")
    layout = layouts.ENCRYPTED_PICTURE if isinstance(transform, Encrypt) else layouts.DECRYPTED_PICTURE
    opened = open_pictures([source], PictureReading(frames=frames), labelled=False)
    if len(taken := columns.column_values(opened.splits["train"], opened.image)) != 1:
        raise PpmlError(
            f"{source} gives {len(taken):,} pictures. Pass {argument('frames', 'middle')}, or write to a folder."
        )
    picture = taken[0] if frame_of(taken[0]) else source
    with staged(out, layout, overwrite, [source]) as file:
        done = transform.pixels(picture, None)
        file.write_bytes(pixels.encode(done, pixels.Encoding.PNG, transform.descriptor_of(picture)))


def export_encrypted(
    source: str | Path,
    out: Path,
    key: Key,
    *,
    keep: Sequence[str] = (),
    encoding: str = pixels.Encoding.BMP,
    holdout: float | None = None,
    group: str | None = None,
    shuffle: bool = False,
    overwrite: bool = False,
    **reading: Unpack[PictureOptions],
) -> Export:
    """Stream the source through the cipher. No copy of it is left in any cache."""
    inputs = [source, *filter(None, [reading.get("labels"), reading.get("renaming")])]
    check_free(out, layouts.ENCRYPTED_DATASET, overwrite, inputs)
    pictures = open_pictures(source, PictureReading(**reading))
    pictures = replace(pictures, splits=_shuffled(pictures.splits)) if shuffle else pictures
    outgoing = Outgoing.of(pictures, key, encoding, keep, holdout, group)
    dropped = columns.other_columns(pictures.features, pictures.image, *outgoing.passed, *pictures.tags)
    doubtful = [name for name in dropped if folded(name) != "split" and name not in (*outgoing.needed, pictures.person)]
    if pictures.label is None and pictures.reading.label_column is None and doubtful:
        raise PpmlError(
            f"Is one of these columns the label: {listing(doubtful)}? "
            f"Pass {argument('label_column')}, or {argument('label_column', columns.NO_LABEL)}."
        )
    labels, records, samples = defaultdict[str, list[Any]](list), set[str](), list[dict[str, Any]]()

    def parts() -> Iterator[tuple[str, Columns]]:
        for side, part in outgoing.parts(pictures):
            records.update(part[COLUMN])
            samples.extend(part[pictures.image][: SHEET_PICTURES - len(samples)])
            labels[side] += part.get(pictures.label or "", [])
            yield side, part

    with staged(out, layouts.ENCRYPTED_DATASET, overwrite, inputs) as folder:
        export = _write(parts(), outgoing.features, pictures, folder)
        outgoing.check(export.rows, labels)
        write_dataset_card(
            folder, single_descriptor(records), export.rows, columns.other_columns(outgoing.passed, pictures.label)
        )
        sheet_path = _write_sheet(
            out, [pixels.encrypted_pixels(cell, key.geometry.image_size) for cell in samples], overwrite
        )
    classes = pictures.classes.names if pictures.classes else []
    return replace(export, clear=list(outgoing.passed), dropped=dropped, classes=classes, sheet=sheet_path)


def export_decrypted(
    source: str | Path, out: Path, transform: Decrypt, overwrite: bool = False, **reading: Unpack[PictureOptions]
) -> Export:
    """The owner gets every column back."""
    check_free(out, layouts.DECRYPTED_DATASET, overwrite, [source])
    reading |= {"image_column": transform.image_column, "label_column": columns.NO_LABEL}
    pictures = open_pictures(source, PictureReading(**reading))
    others = columns.other_columns(pictures.features, pictures.image)
    features = Features({pictures.image: Image(), **{name: pictures.features[name] for name in others}})
    batches = pictures.batches(transform.stored, "Decrypting", columns=others)
    with staged(out, layouts.DECRYPTED_DATASET, overwrite, [source]) as folder:
        parts = ((batch.split, {pictures.image: batch.results, **batch.cells}) for batch in batches)
        export = _write(parts, features, pictures, folder)
        write_dataset_card(folder, None, export.rows, [])
    return export


def _write(parts: Iterable[tuple[str, Columns]], features: Features, source: Pictures, folder: Path) -> Export:
    schema, writers = features.arrow_schema, dict[str, ShardWriter]()
    for split, cells in parts:
        if split not in writers:
            writers[split] = ShardWriter(folder, split, schema)
        writers[split].write(pa.table(cells, schema=schema))
    for writer in writers.values():
        writer.finish()
    if not (rows := {split: writer.rows for split, writer in writers.items() if writer.rows}):
        raise PpmlError(f"{source.name} holds no picture that can be read. {' '.join(source.skipped[:1])}")
    return Export(rows, sum(file.stat().st_size for file in (folder / "data").iterdir()))


def _shuffled(splits: Splits) -> Splits:
    if not all(isinstance(split, Dataset) for split in splits.values()):
        raise PpmlError(
            f"{argument('shuffle', True)} is for folders of picture files. "
            "Other sources are streamed, and keep their order."
        )
    return {name: split.shuffle() for name, split in splits.items()}


def _write_sheet(out: Path, samples: list[pixels.Pixels], overwrite: bool) -> Path:
    """Beside the output, under the first name that is free or, with `overwrite`, holds an earlier sheet."""
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    names = (out.with_name(f"{out.name}.sheet{suffix}.png") for suffix in suffixes)
    path = next(name for name in names if not os.path.lexists(name) or (overwrite and layouts.SHEET.recognises(name)))
    with staged(path, layouts.SHEET, overwrite) as file:
        sheet({"What the provider will see": samples}).save(file)
    return path

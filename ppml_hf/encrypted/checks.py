"""What an encrypted dataset keeps to: only named columns, no patient on two sides, and no plain picture."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from datasets import Features

from ppml_hf.data.people import person_ids
from ppml_hf.data.pictures import columns
from ppml_hf.data.pictures import pixels as pictures
from ppml_hf.data.pictures.dataset import Pictures
from ppml_hf.data.pictures.files import opened
from ppml_hf.data.pictures.labels import refuse_people
from ppml_hf.encrypted.descriptor import COLUMN, Descriptor, Geometry, single_descriptor
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.reporting import progress
from ppml_hf.storage.column_names import named_column
from ppml_hf.storage.locations import opening
from ppml_hf.storage.shards import sound_batches, whole_shards

MOSTLY_FIXED, LEAST_PATCH = 0.7, 16  # with more values in place, or in a smaller block, ciphertext can be smooth
FLAT = 2  # grey levels. A picture that varies less says nothing either way
SMOOTHER = 4  # a plain picture's neighbours are at least so many times more alike than its far values


def unnamed_columns(features: Mapping[str, Any], image: str, named: Iterable[str] = ()) -> list[str]:
    """The columns that stay at home: all but the picture, its record, the evident label and the `named` ones."""
    try:
        label = columns.label_column(features)
    except PpmlError:  # of several that could be the label, none goes unasked
        label = None
    if label and label not in named:  # `imagefolder` makes classes of patients' folders
        refuse_people(getattr(getattr(features[label], "feature", features[label]), "names", ()), label)
    return columns.other_columns(features, image, label, *named)


def named_columns(features: Mapping[str, Any], records: Iterable[str], keep: Sequence[str]) -> list[str]:
    """Those that the owner named when encrypting every one of the rows, or names now."""
    kept = [Descriptor.from_json(record).kept for record in records]
    now = [named_column(name, features, argument("keep")) for name in ([keep] if isinstance(keep, str) else keep)]
    return [name for name in features if name in now or (kept and all(name in columns for columns in kept))]


def require_people_apart(source: Pictures, sides: Mapping[str, Iterable[Any]] | None = None) -> None:
    """A model recognises a patient whom it was trained on, so scores on that patient's other pictures flatter it.

    `sides` has the people's ids of each split, where these are not the source's own splits.
    """
    if source.person is None or len(sides or source.splits) < 2:
        return
    sides = sides or {name: columns.column_values(split, source.person) for name, split in source.splits.items()}
    people = {name: set(person_ids(ids, source.reading.near_ids).to_pylist()) for name, ids in sides.items()}
    trained = people.pop("train", set()) - {None}
    for name, scored in people.items():
        if shared := len(trained & scored):
            raise PpmlError(
                f"{shared:,} of the people in {source.person!r} would be in both the train and the {name} split, "
                f"which flatters every score. Pass the pictures as one split, with {argument('holdout')} alone. "
                f"To accept that, pass {argument('per_row', True)}."
            )


def check_shards(folder: Path, keep: Sequence[str] = ()) -> None:
    shards = whole_shards(folder)
    if not shards:
        raise PpmlError(f"{folder} is no protected dataset or model. Protect it with `encrypt` or `summarize` first.")
    records: set[str] = set()
    with opening(folder):
        files = {name: pq.ParquetFile(folder / name) for name in shards}
        with progress("Checking", sum(file.metadata.num_rows for file in files.values())) as advance:
            for name, file in files.items():
                features = Features.from_arrow_schema(file.schema_arrow)
                if COLUMN not in features:
                    raise PpmlError(f"{folder / name} is plain: it has no `ppml` column. Encrypt it first.")
                image = columns.image_column(features)
                if risky := [c for c in columns.other_columns(features, image) if columns.holds_files(features[c])]:
                    raise PpmlError(f"{folder / name} holds plain files in {listing(risky)}. Encrypt it again.")
                for batch in sound_batches(folder / name):
                    cells = batch[COLUMN].to_pylist()
                    if None in cells:
                        raise PpmlError(f"{folder / name} has plain rows among the encrypted ones. Encrypt it again.")
                    records.update(cells)
                    _check_pictures(batch[image].to_pylist(), single_descriptor(records), folder / name)
                    advance(len(batch))
                if unnamed := unnamed_columns(features, image, named_columns(features, records, keep)):
                    raise PpmlError(
                        f"{folder / name} holds {listing(unnamed)} in the clear; nothing was sent. Encrypt the source "
                        f"again without them, or name each one that the provider may read with {argument('keep')}."
                    )
    if not records:
        raise PpmlError(f"{folder} holds no rows.")


def _check_pictures(cells: list[Any], descriptor: Descriptor, shard: Path) -> None:
    geometry, name = descriptor.geometry, f"A picture of {shard}"
    if geometry.moves_nothing:
        raise PpmlError(f"{shard} is under a key that moves nothing, so its pictures are plain. Use another key.")
    for cell in cells:
        with opened(cell and cell["bytes"], name) as image:
            pixels = pictures.encrypted_pixels(image, geometry.image_size, name)
            if cell["path"] or pictures.has_metadata(image):
                raise PpmlError(f"{name} carries a file name or metadata. Encrypt the source again.")
        if looks_plain(pixels, geometry):
            raise PpmlError(f"{name} is plain, though its row says otherwise. Encrypt the source again.")


def looks_plain(pixels: pictures.Pixels, geometry: Geometry) -> bool:
    """Whether neighbours inside a block are far more alike than values half a block apart, as no permuted ones are.

    Without the key this is a test of smoothness, which catches a mix-up and cannot prove encryption.
    """
    patch = geometry.patch_size
    if geometry.fixed_pixels > MOSTLY_FIXED * geometry.values or patch < LEAST_PATCH:
        return False  # a key that moves this little can leave a block smooth
    lines = pixels.reshape(-1, patch, 3).astype(np.int16)
    near, far = (np.abs(lines[:, step:] - lines[:, :-step]).mean() for step in (1, patch // 2))
    return bool(far > FLAT and near < far / SMOOTHER)

"""`encrypt_dataset`: the transform, with everything else that could name or show the source taken away."""

from collections.abc import Sequence
from typing import Any

from datasets import Dataset, Image, IterableDataset

from ppml_hf.owner.encrypted.key import Key
from ppml_hf.owner.encrypted.transforms import Encrypt
from ppml_hf.owner.pictures.selection import Selection
from ppml_hf.public import internals
from ppml_hf.public.encrypted.descriptor import COLUMN
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.pictures.columns import features_of
from ppml_hf.public.pictures.pixels import Encoding

BATCH = 64


def encrypt_dataset(
    dataset: Any,
    key: Key,
    *,
    image_column: str | None = None,
    label_column: str | None = None,
    keep: Sequence[str] = (),
    encoding: Encoding | str = Encoding.BMP,
    num_proc: int | None = None,
) -> Any:
    """Encrypt a `Dataset`, a `DatasetDict` or a streaming one of either, and return the same kind.

    Only the pictures, the label and the columns in `keep` remain. The result is obfuscated, not confidential.
    """
    if not isinstance(dataset, Dataset | IterableDataset | dict):
        raise PpmlError("encrypt_dataset takes a Dataset, a DatasetDict, or a streaming one of either.")
    splits = dataset if isinstance(dataset, dict) else {"train": dataset}
    selection = Selection.of(splits, image_column, label_column, keep)
    transform = Encrypt(key, selection.image, encoding)
    encrypted = {name: _encrypt_split(split, transform, selection, num_proc) for name, split in splits.items()}
    return type(dataset)(encrypted) if isinstance(dataset, dict) else encrypted["train"]


def _encrypt_split(split: Any, transform: Encrypt, selection: Selection, num_proc: int | None) -> Any:
    if COLUMN in features_of(split):
        raise PpmlError("The dataset is already encrypted: it has a `ppml` column. Use the plain source.")
    features = selection.features(encrypted=True)

    def encrypt(rows: Any) -> dict[str, Any]:
        cells = {**transform(rows), **selection.pass_on(rows)}
        if isinstance(split, IterableDataset):  # which does not decode what `map` returns
            cells[selection.image] = [Image().decode_example(cell) for cell in cells[selection.image]]
        return cells

    narrowed = selection.narrow(split)
    options = {"num_proc": num_proc, "writer_batch_size": BATCH, "desc": "Encrypting"}
    result = narrowed.map(
        encrypt, batched=True, batch_size=BATCH, features=features, **(options if isinstance(split, Dataset) else {})
    )
    internals.forget_origin(result, features)
    return result

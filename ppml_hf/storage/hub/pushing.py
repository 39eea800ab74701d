"""The checked upload, of a folder or of what the library returns."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ppml_hf.encrypted.descriptor import COLUMN, single_descriptor
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.reporting import warn
from ppml_hf.storage.hub.upload import push_folder
from ppml_hf.storage.room import writing
from ppml_hf.storage.shards import ShardWriter
from ppml_hf.summaries.kinds import as_release, kind_of
from ppml_hf.summaries.release import Release, holds_release

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict


ROW_GROUP = 64  # pictures, which a reader holds in memory at once
SAVED_TO_DISK = ("state.json", "dataset_dict.json")  # the Hub cannot read these, so they are written anew


class Saveable(Protocol):
    def save_pretrained(self, folder: str, /) -> object: ...


def push(
    source: "str | os.PathLike[str] | Dataset | DatasetDict | Saveable",
    repo_id: str,
    *,
    public: bool = False,
    keep: Sequence[str] = (),
    allow_adapted: bool = False,
    allow_plain: bool = False,
    overwrite: bool = False,
    token: str | None = None,
) -> str:
    """Check that data or a model is protected and whole, and upload it to the Hugging Face Hub with its card.

    Unlike `push_to_hub`, it makes a private repository, and refuses plain data, keys and damaged files before the
    first byte leaves. Repeating an upload sends nothing.

    Args:
        source: A folder that ppml-hf wrote, a release, an encrypted dataset, or a model that `pool`,
            `fine_tune` or `adapt` returned.
        repo_id: The repository, such as `clinic/summary`. It is created where it is missing.
        public: Let anyone see it. A repository that exists keeps its visibility.
        keep: Columns of encrypted pictures to send in the clear. Without it, only the label goes, and the columns
            that were kept by name when the pictures were encrypted.
        allow_adapted: Upload an adapted model, although its weights reveal the key.
        allow_plain: Upload a model that was trained on plain pictures, although it can have memorised them.
        overwrite: Replace what the repository holds. Replaced files remain in its history.
        token: A Hub token with write access. By default, the one that `hf auth login` stored.

    Returns:
        The repository's URL.

    Example:
        >>> encrypted = pictures.map(ppml_hf.Encrypt(key), batched=True)
        >>> ppml_hf.push(encrypted, "owner/scans").endswith("/datasets/owner/scans")
        True
    """
    send = partial(
        push_folder,
        repo_id=repo_id,
        public=public,
        keep=keep,
        allow_adapted=allow_adapted,
        allow_plain=allow_plain,
        overwrite=overwrite,
        token=token,
    )
    if isinstance(source, str | os.PathLike) and not any(Path(source, name).is_file() for name in SAVED_TO_DISK):
        return send(folder=Path(source))
    with (
        writing(f"a copy for the upload in {tempfile.gettempdir()}"),
        tempfile.TemporaryDirectory(prefix="ppml-hf-") as scratch,
    ):
        folder = Path(scratch, "upload")
        _write(source, folder, keep)
        return send(folder=folder)


def _write(source: Any, folder: Path, keep: Sequence[str]) -> None:
    from datasets import Dataset

    from ppml_hf.data.pictures.sources import open_splits

    if isinstance(source, str | os.PathLike):
        source = Release.open(Path(source)) if holds_release(Path(source)) else open_splits(Path(source), False)
    splits = source if isinstance(source, Mapping) else {"train": source}
    if splits and all(isinstance(split, Dataset) and COLUMN in split.column_names for split in splits.values()):
        _write_encrypted(splits, folder, keep)
    elif isinstance(source, Dataset | Release):
        release = as_release(source)
        kind_of(release).write(release, folder)
    elif hasattr(type(source), "save_pretrained"):
        source.save_pretrained(str(folder))
    else:
        raise PpmlError(
            "This is neither protected data nor a model; nothing was sent. Pass a folder that "
            "ppml-hf wrote, a release, an encrypted Dataset (not a stream) or a trained model."
        )


def _write_encrypted(splits: Mapping[str, Any], folder: Path, keep: Sequence[str]) -> None:
    from ppml_hf.data.pictures import columns
    from ppml_hf.encrypted.cards import write_dataset_card
    from ppml_hf.encrypted.checks import named_columns, unnamed_columns

    if not (splits := {name: split.with_format("arrow") for name, split in splits.items() if len(split)}):
        raise PpmlError("The dataset holds no rows.")
    records = {record for split in splits.values() for record in columns.column_values(split, COLUMN)}
    sent, held = dict[str, None](), dict[str, None]()
    for name, split in splits.items():
        image = columns.image_column(split.features)
        unnamed = unnamed_columns(split.features, image, named_columns(split.features, records, keep))
        split = split.remove_columns(unnamed)
        writer = ShardWriter(folder, name, split.features.arrow_schema)
        for batch in split.iter(ROW_GROUP):
            writer.write(batch)
        writer.finish()
        sent |= dict.fromkeys(columns.other_columns(split.features, image))
        held |= dict.fromkeys(unnamed)
    write_dataset_card(
        folder, single_descriptor(records), {name: len(split) for name, split in splits.items()}, [*sent]
    )
    if held:
        warn(f"These columns stay at home: {listing(held)}. To send one in the clear, name it with {argument('keep')}.")

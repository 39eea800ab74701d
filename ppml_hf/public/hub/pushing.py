"""The checked upload, of a folder or of what the library returns."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ppml_hf.public.encrypted.descriptor import COLUMN, single_descriptor
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.hub.upload import push_folder
from ppml_hf.public.releases.kinds import as_release, kind_of
from ppml_hf.public.releases.release import Release, holds_release
from ppml_hf.public.storage.shards import ShardWriter

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict


SAVED_TO_DISK = ("state.json", "dataset_dict.json")  # the Hub cannot read these, so they are written anew


class Saveable(Protocol):
    def save_pretrained(self, folder: str, /) -> object: ...


def push(
    source: "str | os.PathLike[str] | Dataset | DatasetDict | Saveable",
    repo_id: str,
    *,
    public: bool = False,
    allow_adapted: bool = False,
    overwrite: bool = False,
    token: str | None = None,
) -> str:
    """Check that data or a model is protected and whole, and upload it to the Hugging Face Hub with its card.

    Unlike `push_to_hub`, it makes a private repository, and refuses plain data, keys and damaged files before the
    first byte leaves. Repeating an upload sends nothing.

    Args:
        source: A folder that ppml-hf wrote, a release, the result of `encrypt_dataset`, or a model that `pool`,
            `fine_tune` or `adapt` returned.
        repo_id: The repository, such as `clinic/summary`. It is created where it is missing.
        public: Let anyone see it. A repository that exists keeps its visibility.
        allow_adapted: Upload an adapted model, although its weights reveal the key.
        overwrite: Replace what the repository holds. Replaced files remain in its history.
        token: A Hub token with write access. By default, the one that `hf auth login` stored.

    Returns:
        The repository's URL.

    Example:
        >>> release = ppml_hf.sanitize_dataset(frame, schema, epsilon=4)
        >>> ppml_hf.push(release, "owner/clinic-a").endswith("/datasets/owner/clinic-a")
        True
    """
    if isinstance(source, str | os.PathLike) and not any(Path(source, name).is_file() for name in SAVED_TO_DISK):
        return push_folder(Path(source), repo_id, public, allow_adapted, overwrite, token)
    with tempfile.TemporaryDirectory(prefix="ppml-hf-") as scratch:
        folder = Path(scratch, "upload")
        _write(source, folder)
        return push_folder(folder, repo_id, public, allow_adapted, overwrite, token)


def _write(source: Any, folder: Path) -> None:
    from datasets import Dataset

    from ppml_hf.public.pictures.sources import open_splits

    if isinstance(source, str | os.PathLike):
        source = Release.open(Path(source)) if holds_release(Path(source)) else open_splits(Path(source), False)
    splits = source if isinstance(source, Mapping) else {"train": source}
    if splits and all(isinstance(split, Dataset) and COLUMN in split.column_names for split in splits.values()):
        _write_encrypted(splits, folder)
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


def _write_encrypted(splits: Mapping[str, Any], folder: Path) -> None:
    from ppml_hf.public.encrypted.cards import write_dataset_card
    from ppml_hf.public.pictures import columns

    for name, split in splits.items():
        writer = ShardWriter(folder, name, split.features.arrow_schema)
        for batch in split.with_format("arrow").iter(64):
            writer.write(batch)
        writer.finish()
    rows = {name: len(split) for name, split in splits.items() if len(split)}
    if not rows:
        raise PpmlError("The dataset holds no rows.")
    descriptor = single_descriptor({record for name in rows for record in splits[name].unique(COLUMN)})
    features = splits[next(iter(rows))].features
    kept = [name for name in features if name not in (COLUMN, columns.image_column(features))]
    write_dataset_card(folder, descriptor, rows, kept)

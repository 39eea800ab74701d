"""Opening a picture dataset wherever it lies: on the Hub, in a folder, or in memory."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import datasets
from datasets import Dataset, IterableDataset

from ppml_hf.public.pictures import stored
from ppml_hf.public.pictures.folders import read_folder
from ppml_hf.public.pictures.metadata import metadata_files
from ppml_hf.public.pictures.objects import object_splits
from ppml_hf.public.pictures.splits import Splits, by_split_column
from ppml_hf.public.pictures.walking import SUFFIXES, walk
from ppml_hf.public.storage.locations import is_hub_id, opening
from ppml_hf.public.storage.shards import check_complete

Source: TypeAlias = str | Path | Dataset | IterableDataset | Mapping[str, Dataset | IterableDataset]


def source_name(source: Source) -> str:
    return str(source) if isinstance(source, str | Path) else "The dataset"


def open_splits(
    source: Source, streaming: bool = True, *, revision: str | None = None, token: str | bool | None = None
) -> Splits:
    """A stream leaves no copy in the `datasets` cache, which is what plain data needs.

    A dataset in memory keeps its kind, and has its transform applied. A `split` column divides a single split.
    """
    if not isinstance(source, str | Path):
        return by_split_column(object_splits(source), "the dataset")
    with opening(source):
        if is_hub_id(source):
            splits = _from_hub(str(source), streaming, revision, token)
        else:
            splits = _from_disk(Path(source), streaming)
        return by_split_column(splits, str(source))


def _from_hub(repo_id: str, streaming: bool, revision: str | None, token: str | bool | None) -> Splits:
    from pyarrow.dataset import ParquetFragmentScanOptions

    builder = datasets.load_dataset_builder(repo_id, revision=revision, token=token)
    check_complete((file for files in builder.config.data_files.values() for file in files), repo_id)
    if builder.name == "parquet":
        builder.config.fragment_scan_options = ParquetFragmentScanOptions(page_checksum_verification=True)
    # A stream of loose files holds only their addresses, which would be fetched later, without the token.
    if streaming and not (token and builder.name == "imagefolder"):
        return dict(builder.as_streaming_dataset())
    builder.download_and_prepare()
    return dict(builder.as_dataset())


def _from_disk(path: Path, streaming: bool) -> Splits:
    if not path.is_dir():
        return stored.read_parquet(path, [path], streaming)
    if (path / stored.SAVED_DICT).exists() or (path / stored.SAVED_STATE).exists():
        return stored.read_saved(path, streaming)
    files = walk(path)
    tables = metadata_files(files)
    shards = [file for file in files if file.suffix == ".parquet" and file not in tables]
    pictures = sum(file.suffix.lower() in SUFFIXES for file in files)
    if shards and (len(shards) >= pictures or any(file.parent == path / "data" for file in shards)):
        return stored.read_parquet(path, shards, streaming)
    return dict(read_folder(path, files))


def row_count(splits: Splits) -> int | None:
    """The number of rows, where it is known without reading them."""

    def count(name: str, split: Any) -> int | None:
        if isinstance(split, Dataset):
            return len(split)
        return split.info.splits[name].num_examples if name in (split.info.splits or {}) else None

    counts = [count(name, split) for name, split in splits.items()]
    return sum(filter(None, counts)) if all(counts) else None

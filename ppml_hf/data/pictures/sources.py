"""Opening a picture dataset wherever it lies: on the Hub, in a folder, or in memory."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import datasets
from datasets import Dataset, IterableDataset

from ppml_hf.data.pictures import stored
from ppml_hf.data.pictures.columns import features_of, level_column
from ppml_hf.data.pictures.folders import read_folder
from ppml_hf.data.pictures.metadata import metadata_files
from ppml_hf.data.pictures.objects import object_splits
from ppml_hf.data.pictures.splits import Splits, by_split_column
from ppml_hf.data.pictures.walking import is_picture, walk
from ppml_hf.storage.locations import is_hub_id, opening
from ppml_hf.storage.shards import check_complete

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
        splits = stored_splits(source, streaming, revision, token)
        if isinstance(splits, list):
            splits = read_folder(Path(source), splits)
            if all(list(features_of(split)) == ["image", level_column(1)] for split in splits.values()):
                splits = {name: split.rename_column(level_column(1), "label") for name, split in splits.items()}
        return by_split_column(splits, str(source))


def stored_splits(
    source: str | Path, streaming: bool, revision: str | None, token: str | bool | None
) -> Splits | list[Path]:
    """The splits of a dataset on the Hub or on disk. For a folder of pictures, its files."""
    return (
        _from_hub(str(source), streaming, revision, token) if is_hub_id(source) else _from_disk(Path(source), streaming)
    )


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


def _from_disk(path: Path, streaming: bool) -> Splits | list[Path]:
    if not path.is_dir():
        return stored.read_parquet(path, [path], streaming)
    if (path / stored.SAVED_DICT).exists() or (path / stored.SAVED_STATE).exists():
        return stored.read_saved(path, streaming)
    files = walk(path)
    tables = metadata_files(files)
    shards = [file for file in files if file.suffix == ".parquet" and file not in tables]
    # A Parquet file beside pictures may be their labels.
    if shards and (any(map(stored.holds_pictures, shards)) or not any(map(is_picture, files))):
        return stored.read_parquet(path, shards, streaming)
    return files


def row_count(splits: Splits) -> int | None:
    """The number of rows, where it is known without reading them."""

    def count(name: str, split: Any) -> int | None:
        if isinstance(split, Dataset):
            return len(split)
        return split.info.splits[name].num_examples if name in (split.info.splits or {}) else None

    counts = [count(name, split) for name, split in splits.items()]
    return sum(filter(None, counts)) if all(counts) else None

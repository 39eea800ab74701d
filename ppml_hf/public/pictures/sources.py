"""Opening a dataset wherever it lies: on the Hub, in Parquet or `save_to_disk` folders, or as loose pictures."""

from pathlib import Path
from typing import Any

import datasets
from datasets import Dataset, IterableDataset

from ppml_hf.public.pictures.folders import read_folder
from ppml_hf.public.storage.locations import is_hub_id, opening

Splits = dict[str, Dataset | IterableDataset]


def open_splits(source: str | Path, streaming: bool = True) -> Splits:
    """A stream leaves no copy in the `datasets` cache, which is what plain data needs."""
    path = Path(source)
    with opening(source):
        if is_hub_id(source):
            return dict(datasets.load_dataset(str(source), streaming=streaming))
        if path.is_file():
            return dict(datasets.load_dataset("parquet", data_files=str(path), streaming=streaming))
        if (path / "dataset_dict.json").exists() or (path / "state.json").exists():
            return _saved(path, streaming)
        if any(path.rglob("*.parquet")):
            return _parquet_folder(path, streaming)
        return dict(read_folder(path))


def _parquet_folder(path: Path, streaming: bool) -> Splits:
    """`load_dataset(folder)` caches by the folder's name and card, and so can answer with another folder's rows."""
    builder = datasets.load_dataset_builder(str(path.resolve()))
    files = {str(split): list(paths) for split, paths in builder.config.data_files.items()}
    return dict(datasets.load_dataset("parquet", data_files=files, features=builder.info.features, streaming=streaming))


def _saved(path: Path, streaming: bool) -> Splits:
    saved = datasets.load_from_disk(str(path))
    splits = {"train": saved} if isinstance(saved, Dataset) else dict(saved)
    if not streaming:
        return splits
    # Reading a memory-mapped file leaves all of it resident.
    files = {name: [file["filename"] for file in split.cache_files] for name, split in splits.items() if len(split)}
    return {
        name: datasets.load_dataset("arrow", data_files=paths, features=splits[name].features, streaming=True)["train"]
        for name, paths in files.items()
    }


def row_count(splits: Splits) -> int | None:
    """The number of rows, where it is known without reading them."""

    def count(name: str, split: Any) -> int | None:
        if isinstance(split, Dataset):
            return len(split)
        return split.info.splits[name].num_examples if name in (split.info.splits or {}) else None

    counts = [count(name, split) for name, split in splits.items()]
    return sum(filter(None, counts)) if all(counts) else None

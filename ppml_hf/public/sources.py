"""Opening a dataset wherever it lies: on the Hub, in Parquet or `save_to_disk` folders, or as loose pictures."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import datasets
from datasets import Dataset, IterableDataset

from ppml_hf.public.errors import PpmlError, first_line
from ppml_hf.public.picture_folders import read_folder

Splits = dict[str, Dataset | IterableDataset]


def is_hub_id(source: str | Path) -> bool:
    return not Path(source).exists() and re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", str(source)) is not None


@contextmanager
def opening(source: str | Path) -> Iterator[None]:
    """Name the source in whatever a loader raises."""
    if not Path(source).exists() and not is_hub_id(source):
        raise PpmlError(f"{source} does not exist.")
    try:
        yield
    except PpmlError:
        raise
    except Exception as error:  # file systems, Arrow and the Hub's client each have their own
        if is_hub_id(source):
            raise PpmlError(
                f"{source} is no local folder, and the Hub did not give it: {first_line(error)}\n"
                "Check the name and the network. A private repository needs `hf auth login`."
            ) from None
        raise PpmlError(f"{source} cannot be read: {first_line(error.__cause__ or error)}") from None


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
            return dict(datasets.load_dataset(str(path.resolve()), streaming=streaming))
        return dict(read_folder(path))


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

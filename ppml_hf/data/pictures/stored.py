"""Parquet and `save_to_disk` datasets on this machine, read by their exact paths and with no connection.

`load_dataset` takes a path for a pattern, sends a download count, overlooks a missing shard, and gives every file
the class numbers of the first.
"""

import hashlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
from datasets import ClassLabel, Dataset, Features
from datasets.builder import Key
from datasets.table import table_cast

from ppml_hf.data.pictures.columns import holds_files
from ppml_hf.data.pictures.labels import UNLABELLED, class_key
from ppml_hf.data.pictures.splits import Splits
from ppml_hf.data.pictures.walking import below
from ppml_hf.errors import PpmlError, first_line
from ppml_hf.reporting import say
from ppml_hf.storage import layouts
from ppml_hf.storage.locations import opening, read_json
from ppml_hf.storage.shards import check_complete, sound_batches

SAVED_DICT, SAVED_STATE = "dataset_dict.json", "state.json"


class _Shards(datasets.ArrowBasedBuilder):
    """The files of each split. Its cache, which only a dataset that is not streamed has, is named by their states."""

    def __init__(self, shards: dict[str, list[Path]], features: Features, by_name: bool = False) -> None:
        self.shards, self.by_name = shards, by_name
        states = [
            (split, file.resolve(), file.stat().st_size, file.stat().st_ctime_ns)
            for split, files in shards.items()
            for file in files
        ]
        name = hashlib.sha256(ascii((states, features)).encode()).hexdigest()[:32]
        super().__init__(dataset_name="pictures", config_name=name, info=datasets.DatasetInfo(features=features))

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(split, {"files": files}) for split, files in self.shards.items()]

    def _generate_tables(self, files: list[Path]) -> Iterator[tuple[Key, pa.Table]]:
        for place, file in enumerate(files):
            in_file = _features_of(file) if self.by_name else None
            for number, batch in enumerate(_batches(file)):
                table = pa.Table.from_batches([batch])
                table = _renumbered(table, in_file, self.info.features) if in_file else table
                yield Key(place, number), table_cast(table, self.info.features.arrow_schema)


def _batches(file: Path) -> Iterator[pa.RecordBatch]:
    if file.suffix != ".arrow":
        yield from sound_batches(file)
        return
    with opening(file), file.open("rb") as stream:  # not mapped into memory, which would leave all of it resident
        yield from pa.ipc.open_stream(stream)


def _features_of(file: Path) -> Features:
    if not file.is_file():
        raise PpmlError(f"{file} is not a regular file.")
    with opening(file), file.open("rb") as stream:
        return Features.from_arrow_schema(pq.read_schema(stream))


def holds_pictures(file: Path) -> bool:
    return any(map(holds_files, _features_of(file).values()))


def _renumbered(table: pa.Table, in_file: Features, merged: Features) -> pa.Table:
    for column, feature in in_file.items():
        if isinstance(feature, ClassLabel) and feature != merged[column]:
            place = {class_key(name): number for number, name in enumerate(merged[column].names)}
            numbers = {number: place[class_key(name)] for number, name in enumerate(feature.names)}
            cells = pa.array([numbers.get(cell, UNLABELLED) for cell in table[column].to_pylist()], pa.int64())
            table = table.set_column(table.column_names.index(column), column, cells)
    return table


def _merged(files: list[Path], declared: Features | None) -> tuple[Features, bool]:
    """The features that all files share, and whether their classes had to be matched by name."""
    first, *others = of_files = [_features_of(file) for file in files]
    merged = first.copy()
    for file, features in zip(files[1:], others, strict=True):
        if features.keys() != first.keys() or any(
            isinstance(features[column], ClassLabel) != isinstance(first[column], ClassLabel) for column in first
        ):
            raise PpmlError(
                f"{files[0]} and {file} belong to different datasets: their columns or kinds of label differ. "
                "Keep each dataset in a folder of its own, and pass that folder."
            )
    for column, feature in first.items():
        if isinstance(feature, ClassLabel) and any(features[column] != feature for features in others):
            names = {class_key(name): name for features in reversed(of_files) for name in features[column].names}
            merged[column] = ClassLabel(names=[names[key] for key in sorted(names)])
            say(f"The files declare different classes for {column!r}, which are matched by name.")
    return (declared or first, False) if merged == first else (merged, True)


def _opened(builder: _Shards, streaming: bool) -> Splits:
    if streaming:
        return {str(split): rows for split, rows in builder.as_streaming_dataset().items()}
    try:
        builder.download_and_prepare()
    except datasets.exceptions.DatasetGenerationError as error:
        raise (error.__cause__ or error) from None
    return {str(split): rows for split, rows in builder.as_dataset().items()}


def _plan(root: Path, files: list[Path]) -> tuple[dict[str, list[Path]], Features | None]:
    """The files of each split and the card's features, as `datasets` sees them in empty copies under a plain name."""
    with tempfile.TemporaryDirectory() as scratch:
        mirror = Path(scratch, "dataset").resolve()
        originals = {mirror.joinpath(*map(_plain, file.relative_to(root).parts)): file for file in files}
        if len(originals) < len(files):
            raise PpmlError(f"Some Parquet files in {root} have names that differ only in brackets or colons.")
        for copy in originals:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.touch()
        if (root / layouts.CARD).is_file():
            (mirror / layouts.CARD).write_bytes((root / layouts.CARD).read_bytes())
        try:
            builder = datasets.load_dataset_builder(str(mirror), cache_dir=scratch)
        except FileNotFoundError as error:
            reason = first_line(error).replace(str(mirror), str(root))
            raise PpmlError(f"In {root}, shards that its card lists are missing. {reason}") from None
        except ValueError as error:
            if "(None, {})" not in str(error):  # the format that `datasets` gives a split without files
                raise
            raise PpmlError(
                f"In {root}, the shards of a split that its card lists are missing. Copy it again."
            ) from None
        splits = builder.config.data_files.items()
        return {
            str(split): [originals[Path(copy)] for copy in copies] for split, copies in splits
        }, builder.info.features


def _plain(name: str) -> str:
    return re.sub(r"[][*?:\udc80-\udcff]", "_", name)


def read_parquet(root: Path, files: list[Path], streaming: bool) -> Splits:
    """One Parquet file, or those of a folder."""
    shards, declared = ({"train": files}, None) if files == [root] else _plan(root, files)
    used = [file for split in shards.values() for file in split]
    if left_out := sorted(set(files) - set(used)):
        say(f"Left out, as neither the card nor their names put them in a split: {below(root, left_out)}")
    if files != [root]:
        check_complete(used, root)
    return _opened(_Shards(shards, *_merged(used, declared)), streaming)


def read_saved(root: Path, streaming: bool) -> Splits:
    """What `save_to_disk` wrote, for one dataset or several splits."""
    is_dict = (root / SAVED_DICT).exists()
    folders = {name: root / name for name in read_json(root / SAVED_DICT)["splits"]} if is_dict else {"train": root}
    splits: Splits = {}
    for name, folder in folders.items():
        files = [folder / entry["filename"] for entry in read_json(folder / SAVED_STATE)["_data_files"]]
        if missing := [file for file in files if not file.is_file()]:
            raise PpmlError(f"In {root}, these shards are missing: {below(root, missing)}. Copy or write it again.")
        if not files:
            continue
        features = Features.from_dict(read_json(folder / "dataset_info.json")["features"])
        if streaming:
            splits[name] = _opened(_Shards({"train": files}, features), streaming)["train"]
        else:
            info = datasets.DatasetInfo(features=features)
            splits[name] = datasets.concatenate_datasets([Dataset.from_file(str(file), info) for file in files])
    return splits

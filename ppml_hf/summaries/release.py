"""A release on disk: Parquet shards in the Hub's layout, and a record that says how they were made."""

import hashlib
import json
import secrets
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from ppml_hf.errors import PpmlError
from ppml_hf.storage.layouts import RELEASE, RELEASE_RECORD
from ppml_hf.storage.locations import local_folder, opening, read_json
from ppml_hf.storage.marks import says
from ppml_hf.storage.records import checked
from ppml_hf.storage.shards import ShardWriter, sound_batches, whole_shards

VERSION = 2  # version 1 has no checksum of its record
STAMP = b"ppml-release"  # in each shard's metadata: the release that it belongs to
CONTENTS = "contents"  # in a dataset's description alone: its columns, and a checksum of its rows
SAVED_INFO = "dataset_info.json"
ROWS_AT_ONCE = 100_000


def new_id() -> str:
    """Random. A digest of the plain rows would let the provider test guesses about them."""
    return secrets.token_hex(8)


def _checksum(table: pa.Table) -> str:
    """The same for the same rows in any order. It finds mistakes, and is computed from released values alone."""
    from pandas.util import hash_pandas_object

    flat = [
        pa.array(map(repr, column.to_pylist()), pa.string()) if pa.types.is_nested(column.type) else column
        for column in table.columns
    ]
    return f"{hash_pandas_object(pa.table(flat, table.column_names).to_pandas(), index=False).to_numpy().sum():016x}"


class _Head(msgspec.Struct):
    """What every record has. Its kind checks the rest."""

    version: int
    id: str
    rows: int
    site: str | None = None
    period: str | None = None
    account_id: str | None = None
    made: str = ""


def _with_checksum(record: dict[str, Any]) -> dict[str, Any]:
    """It shows an edit by hand. It is no signature: whoever means to can work out another."""
    return record | {"checksum": hashlib.sha256(json.dumps(record, separators=(",", ":")).encode()).hexdigest()}


def _unedited(stored: dict[str, Any], name: object) -> dict[str, Any]:
    """The record without its checksum."""
    if stored.get("version") not in (1, VERSION):
        raise PpmlError(f"{name} is damaged, or of a later format version. Restore it, or upgrade ppml-hf.")
    checked(stored, _Head, name)
    record = {key: value for key, value in stored.items() if key != "checksum"}
    if stored != _with_checksum(record) and (stored["version"] != 1 or "checksum" in stored):
        raise PpmlError(
            f"{name} is damaged: its record was edited after the release was made, so its ε, classes or columns may "
            "not be those of its numbers. Use the release as it was written."
        )
    return record


def holds_release(folder: Path) -> bool:
    """Whether a folder holds a release, as `Release.write` or a dataset's `save_to_disk` stores one."""
    return (folder / RELEASE_RECORD).is_file() or says(r'"description": "\{\\"version\\".*\\"kind\\"', SAVED_INFO)(
        folder
    )


def _saved_dataset(folder: Path) -> Any:
    """`load_from_disk` would take a `::` in the path for a chain of file systems."""
    from datasets import Dataset, DatasetInfo

    parts = [pa.ipc.open_stream(file.read_bytes()).read_all() for file in sorted(folder.glob("data-*.arrow"))]
    return Dataset(pa.concat_tables(parts), DatasetInfo(description=read_json(folder / SAVED_INFO)["description"]))


@dataclass(frozen=True)
class Release:
    table: pa.Table
    record: dict[str, Any]
    name: str = "The release"  # for messages

    @classmethod
    def new(cls, kind: str, table: pa.Table, parameters: dict[str, Any]) -> "Release":
        head = {"version": VERSION, "kind": kind, "id": new_id(), "rows": table.num_rows}
        return cls(table, head | parameters)

    def write(self, folder: Path) -> None:
        metadata = {**(self.table.schema.metadata or {}), STAMP: self.record["id"]}
        writer = ShardWriter(folder, "train", self.table.schema.with_metadata(metadata), "zstd")
        for start in range(0, self.table.num_rows, ROWS_AT_ONCE):
            writer.write(self.table.slice(start, ROWS_AT_ONCE))
        writer.finish()
        text = json.dumps(_with_checksum(self.record), indent=2, ensure_ascii=False)
        (folder / RELEASE_RECORD).write_text(text, encoding="utf-8")

    def to_dataset(self) -> Any:
        """In memory, under a random fingerprint. The record travels as the description."""
        from datasets import Dataset, DatasetInfo

        dataset = Dataset(self.table, DatasetInfo(), fingerprint=self.record["id"])
        contents = {"columns": dataset.column_names, "checksum": _checksum(dataset.data.table)}
        dataset.info.description = json.dumps(_with_checksum(self.record) | {CONTENTS: contents})
        return dataset

    @classmethod
    def from_dataset(cls, dataset: Any) -> "Release":
        """The rows may have been reordered, reformatted or stored since `to_dataset`, but not changed."""
        try:
            record = json.loads(dataset.info.description)
            known = "version" in record and isinstance(record["id"], str) and len(dataset) >= 0
        except (AttributeError, KeyError, TypeError, ValueError):
            known = False
        if not known:
            raise PpmlError(
                "This is no release. Pass the Dataset that a function such as summarize_table or "
                "sanitize_dataset returned, unchanged."
            )
        table = dataset.with_format("arrow")[:].replace_schema_metadata()
        # A dataset that version 0.1.0 stored has no checksum, and is checked by its kind and its length alone.
        contents = record.pop(CONTENTS, None) or {"columns": table.column_names, "checksum": _checksum(table)}
        record = _unedited(record, "This release")
        if sorted(table.column_names) == sorted(contents["columns"]) and table.num_rows == record.get("rows"):
            table = table.select(contents["columns"]).combine_chunks()
            if _checksum(table) == contents["checksum"]:
                return cls(table, record)
        raise PpmlError(
            "The rows or columns of this release have changed since it was made, so its record no longer describes "
            "it. Pass the original Dataset unchanged, which costs no more ε. Shuffling, formatting and saving it "
            "are fine."
        )

    @classmethod
    def open(cls, source: str | Path, revision: str | None = None, token: str | None = None) -> "Release":
        """Reads JSON, Parquet and Arrow alone, so a stranger's release runs no code."""
        folder = local_folder(source, "dataset", RELEASE.patterns, revision, token)
        if not holds_release(folder):
            raise PpmlError(
                f"{source} is no release: it has no {RELEASE_RECORD}. Pass what `table summarize`, `table sanitize` "
                "or `summarize` wrote."
            )
        if not (folder / RELEASE_RECORD).is_file():
            with opening(source):
                return replace(cls.from_dataset(_saved_dataset(folder)), name=str(source))
        record = _unedited(read_json(folder / RELEASE_RECORD), source)
        with opening(source):
            shards = [folder / name for name in whole_shards(folder)]
            batches = [batch for shard in shards for batch in sound_batches(shard, ROWS_AT_ONCE)]
            stamps = {(pq.read_schema(shard).metadata or {}).get(STAMP, b"").decode() for shard in shards}
            if stamps != {record.get("id")} or sum(map(len, batches)) != record.get("rows"):
                raise PpmlError(
                    f"The shards of {source} are not those that its {RELEASE_RECORD} describes. Copy it again."
                )
            return cls(pa.Table.from_batches(batches).replace_schema_metadata(), record, str(source))

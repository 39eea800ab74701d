"""A release on disk: Parquet shards in the Hub's layout, and a record that says how they were made."""

import json
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ppml_hf.public import internals
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.storage.layouts import RELEASE, RELEASE_RECORD, SHARDS
from ppml_hf.public.storage.locations import local_folder, opening, read_record
from ppml_hf.public.storage.shards import ShardWriter

VERSION = 1
STAMP = b"ppml-release"  # in each shard's metadata: the release that it belongs to
ROWS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Release:
    table: pa.Table
    record: dict[str, Any]
    name: str = "The release"  # for messages

    @classmethod
    def new(cls, kind: str, table: pa.Table, parameters: dict[str, Any]) -> "Release":
        """The id is random. A digest of the rows would let the provider test guesses about them."""
        head = {"version": VERSION, "kind": kind, "id": secrets.token_hex(8), "rows": table.num_rows}
        return cls(table, head | parameters)

    def write(self, folder: Path) -> None:
        metadata = {**(self.table.schema.metadata or {}), STAMP: self.record["id"]}
        writer = ShardWriter(folder, "train", self.table.schema.with_metadata(metadata), "zstd")
        for start in range(0, self.table.num_rows, ROWS_AT_ONCE):
            writer.write(self.table.slice(start, ROWS_AT_ONCE))
        writer.finish()
        (folder / RELEASE_RECORD).write_text(json.dumps(self.record, indent=2, ensure_ascii=False), encoding="utf-8")

    def to_dataset(self) -> Any:
        """In memory, under a random fingerprint. The record travels as the description."""
        from datasets import Dataset, DatasetInfo

        return Dataset(self.table, DatasetInfo(description=json.dumps(self.record)), fingerprint=self.record["id"])

    @classmethod
    def from_dataset(cls, dataset: Any) -> "Release":
        try:
            record = json.loads(dataset.info.description)
            fits = record["version"] == VERSION and record["id"] == internals.fingerprint_of(dataset)
        except (AttributeError, KeyError, TypeError, ValueError):
            fits = False
        if not fits:
            raise PpmlError("Pass the result of sanitize_dataset or seal_dataset, unchanged.")
        return cls(dataset.data.table.replace_schema_metadata(), record)

    @classmethod
    def open(cls, source: str | Path) -> "Release":
        """Reads JSON and Parquet alone, so a stranger's release runs no code."""
        folder = local_folder(source, "dataset", RELEASE.patterns)
        if not (folder / RELEASE_RECORD).is_file():
            raise PpmlError(
                f"{source} is no release: it has no {RELEASE_RECORD}. Pass what `table sanitize` or `seal` wrote."
            )
        record = read_record(folder / RELEASE_RECORD, VERSION)
        with opening(source):
            shards = [pq.ParquetFile(shard) for shard in sorted(folder.glob(SHARDS))]
            stamps = {(shard.schema_arrow.metadata or {}).get(STAMP, b"").decode() for shard in shards}
            if stamps != {record.get("id")} or sum(s.metadata.num_rows for s in shards) != record.get("rows"):
                raise PpmlError(
                    f"The shards of {source} are not those that its {RELEASE_RECORD} describes. Copy it again."
                )
            return cls(
                pa.concat_tables(shard.read() for shard in shards).replace_schema_metadata(), record, str(source)
            )

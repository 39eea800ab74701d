"""Datasets in the Hub's layout: `data/<split>-NNNNN-of-NNNNN.parquet`."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ppml_hf.public.errors import PpmlError, listing

MAX_SHARD_BYTES = 450_000_000
SHARD_NAME = re.compile(r"data/(\w+)-\d{5}-of-(\d{5})\.parquet")


def whole_shards(folder: Path) -> list[str]:
    """The names of a folder's shards, of which none may be missing or foreign."""
    names = sorted(file.relative_to(folder).as_posix() for file in folder.glob("data/*.parquet"))
    splits = {match.groups() for name in names if (match := SHARD_NAME.fullmatch(name))}
    expected = {f"data/{split}-{n:05}-of-{count}.parquet" for split, count in splits for n in range(int(count))}
    if odd := sorted(expected.symmetric_difference(names)):
        raise PpmlError(f"In {folder}, these shards are missing or do not belong: {listing(odd, 3)}. Write it again.")
    return names


class ShardWriter:
    """Writes one split, a row group at a time, so that memory does not grow with it."""

    def __init__(self, folder: Path, split: str, schema: pa.Schema, compression: str = "none") -> None:
        if not re.fullmatch(r"\w+", split):
            raise PpmlError(f"A split cannot be called {split!r}. Use letters, digits and underscores.")
        self.folder, self.split, self.schema, self.compression = folder / "data", split, schema, compression
        self.rows = 0
        self._parts: list[Path] = []
        self._writer: pq.ParquetWriter | None = None
        self._bytes = 0
        self.folder.mkdir(parents=True, exist_ok=True)

    def write(self, table: pa.Table) -> None:
        if not table.num_rows:
            return
        if self._writer is None or self._bytes + table.nbytes > MAX_SHARD_BYTES:
            self._open_next()
        assert self._writer is not None
        self._writer.write_table(table.cast(self.schema))
        self._bytes += table.nbytes
        self.rows += table.num_rows

    def _open_next(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._parts.append(self.folder / f".{self.split}-{len(self._parts)}.unfinished")
        flat = [field.name for field in self.schema if not pa.types.is_nested(field.type)]
        self._writer = pq.ParquetWriter(
            self._parts[-1], self.schema, compression=self.compression, use_dictionary=flat, write_statistics=flat
        )
        self._bytes = 0

    def finish(self) -> None:
        if self._writer is not None:
            self._writer.close()
        for number, part in enumerate(self._parts):
            part.rename(self.folder / f"{self.split}-{number:05}-of-{len(self._parts):05}.parquet")

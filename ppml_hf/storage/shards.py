"""Datasets in the Hub's layout: `data/<split>-NNNNN-of-NNNNN.parquet`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ppml_hf.errors import PpmlError, listing
from ppml_hf.storage.layouts import CARD, LITTER, SHARDS

MAX_SHARD_BYTES = 450_000_000  # below the 500 MB at which `datasets` cuts its own
SHARD_NAME = re.compile(r"data/(\w+)-\d{5}-of-(\d{5})\.parquet")
NUMBERED = re.compile(r"(.*)-(\d{5})-of-(\d{5})(?:-\w+)?\.(?:parquet|arrow)")


def check_complete(names: Iterable[str | Path], source: str | Path) -> None:
    """Refuse anyone's numbered shards, local or on the Hub, where their own names show that some are missing."""
    found: dict[str, list[int]] = defaultdict(list)
    for match in filter(None, (NUMBERED.fullmatch(Path(name).as_posix()) for name in names)):
        found[match[1]].append(int(match[3]))
    for stem, counts in found.items():
        if len(set(counts)) > 1:
            raise PpmlError(f"{source} mixes the {Path(stem).name} shards of two datasets. Keep those of one.")
        if len(counts) != counts[0]:
            raise PpmlError(
                f"{source} has {len(counts)} of its {counts[0]} {Path(stem).name} shards, so rows are missing or "
                "repeated. Copy it again."
            )


def whole_shards(folder: Path) -> list[str]:
    """The names of the shards in a folder that ppml-hf wrote, of which none may be missing or foreign."""
    names = sorted(file.relative_to(folder).as_posix() for file in folder.glob(SHARDS))
    names = [name for name in names if not LITTER.search(name)]
    splits = {match.groups() for name in names if (match := SHARD_NAME.fullmatch(name))}
    expected = {f"data/{split}-{n:05}-of-{count}.parquet" for split, count in splits for n in range(int(count))}
    card = (folder / CARD).read_text("utf-8", "replace") if (folder / CARD).is_file() else ""
    lost = set(re.findall(r"path: data/(\w+)-\*", card)) - {split for split, _ in splits}
    if odd := sorted(expected.symmetric_difference(names) | {f"data/{split}-*" for split in lost}):
        raise PpmlError(f"In {folder}, these shards are missing or do not belong: {listing(odd, 3)}. Copy it again.")
    check_complete(names, folder)
    return names


def sound_batches(shard: Path, rows: int = 64) -> Iterator[pa.RecordBatch]:
    """A shard's rows, with each page compared to its checksum. Shards of version 0.1.0 have no checksums."""
    try:
        with pq.ParquetFile(shard, page_checksum_verification=True) as file:
            left = file.metadata.num_rows
            for group in range(file.num_row_groups):  # asked for all at once, Arrow keeps what it has read
                for batch in file.iter_batches(rows, [group], use_threads=False):
                    left -= batch.num_rows
                    yield batch
    except (OSError, pa.ArrowInvalid) as error:
        if getattr(error, "errno", None):
            raise
        raise _damaged(shard) from None
    if left:
        raise _damaged(shard)


def _damaged(shard: Path) -> PpmlError:
    return PpmlError(f"{shard} is damaged: it is cut short, or some of its bytes have changed. Copy it again.")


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
            self._parts[-1],
            self.schema,
            compression=self.compression,
            use_dictionary=flat,
            write_statistics=flat,
            write_page_checksum=True,
        )
        self._bytes = 0

    def finish(self) -> None:
        if self._writer is not None:
            self._writer.close()
        for number, part in enumerate(self._parts):
            part.rename(self.folder / f"{self.split}-{number:05}-of-{len(self._parts):05}.parquet")

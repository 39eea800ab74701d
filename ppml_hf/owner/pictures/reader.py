"""Going through a source's pictures in order, with several workers and bounded memory."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ppml_hf.owner.pictures.selection import Selection
from ppml_hf.public.encrypted.descriptor import COLUMN
from ppml_hf.public.errors import BadPictureError, PpmlError, argument
from ppml_hf.public.pictures.pixels import Picture
from ppml_hf.public.pictures.sources import Splits, row_count
from ppml_hf.public.reporting import progress
from ppml_hf.public.storage.locations import opening

BATCH = 64
Work = Callable[[Picture, str | None, str], Any]  # a picture, its `ppml` record and its name for errors


@dataclass(frozen=True)
class Batch:
    split: str
    rows: list[int]  # the places in the split of the pictures that could be read
    results: list[Any]
    passed: dict[str, list[Any]]


@dataclass
class PictureReader:
    source: str | Path
    splits: Splits
    selection: Selection
    workers: int = 1
    skip_bad: bool = False
    in_memory: bool = False  # the source is an object, and its name no path
    skipped: list[str] = field(default_factory=list)

    def batches(self, work: Work, title: str) -> Iterator[Batch]:
        # Threads suffice, as decoding, resizing and the gather release the GIL; and a kill leaves no orphans.
        with ThreadPoolExecutor(self.workers) as pool, progress(title, row_count(self.splits)) as advance:
            for name in self.splits:
                start = 0
                for rows in self._read(name):
                    cells = rows[self.selection.image]
                    records = rows.get(COLUMN) or [None] * len(cells)
                    titles = [f"Row {start + i} of the {name} split" for i in range(len(cells))]
                    run = pool.map if self.workers > 1 else map
                    results = list(run(lambda *job: self._attempt(work, *job), cells, records, titles))
                    good = [i for i, result in enumerate(results) if not isinstance(result, BadPictureError)]
                    self.skipped += [str(result) for result in results if isinstance(result, BadPictureError)]
                    passed = {column: list(values) for column, values in self.selection.pass_on(rows).items()}
                    yield Batch(
                        name,
                        [start + i for i in good],
                        [results[i] for i in good],
                        {column: [values[i] for i in good] for column, values in passed.items()},
                    )
                    start += len(cells)
                    advance(len(cells))

    def _read(self, split: str) -> Iterator[dict[str, list[Any]]]:
        with nullcontext() if self.in_memory else opening(self.source):
            for table in self.selection.narrow(self.splits[split]).with_format("arrow").iter(BATCH):
                yield table.to_pydict()

    def _attempt(self, work: Work, picture: Picture, record: str | None, name: str) -> Any:
        try:
            return work(picture, record, name)
        except BadPictureError as error:
            if self.skip_bad:
                return error
            raise PpmlError(f"{error} Repair or remove it, or pass {argument('skip_bad', True)}.") from None

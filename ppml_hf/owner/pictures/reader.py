"""Going through a source's pictures in order, with several workers and bounded memory."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ppml_hf.owner.pictures.selection import Selection
from ppml_hf.public.encrypted.descriptor import COLUMN
from ppml_hf.public.errors import BadPictureError, PpmlError, argument
from ppml_hf.public.pictures import notices
from ppml_hf.public.pictures.files import Picture, name_of
from ppml_hf.public.pictures.sources import Splits, row_count
from ppml_hf.public.reporting import progress, warn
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
    findings: Counter[str] = field(default_factory=Counter)

    def batches(self, work: Work, title: str) -> Iterator[Batch]:
        # Threads suffice, as decoding, resizing and the gather release the GIL; and a kill leaves no orphans.
        with ThreadPoolExecutor(self.workers) as pool, progress(title, row_count(self.splits)) as advance:
            for name in self.splits:
                start = 0
                for rows in self._read(name):
                    cells = rows[self.selection.image]
                    records = rows.get(COLUMN) or [None] * len(cells)
                    titles = [row_name(start + i, name) for i in range(len(cells))]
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
        notices.report(self.findings)

    def _read(self, split: str) -> Iterator[dict[str, list[Any]]]:
        with nullcontext() if self.in_memory else opening(self.source):
            for table in self.selection.narrow(self.splits[split]).with_format("arrow").iter(BATCH):
                yield table.to_pydict()

    def _attempt(self, work: Work, picture: Any, record: str | None, name: str) -> Any:
        if not self.in_memory and picture and picture.get("bytes") is None:  # a file, whose path says all
            name = name_of(picture, name)
        with notices.counting(self.findings):
            return attempt(work, picture, record, name, self.skip_bad)


def row_name(number: int, split: str) -> str:
    """Counted from 0, as `dataset[number]` does."""
    return f"Row {number} of the {split} split"


def attempt(work: Work, picture: Picture, record: str | None, name: str, skip_bad: bool) -> Any:
    """The work's result or, where bad pictures are skipped, the `BadPictureError`."""
    try:
        return work(picture, record, name)
    except BadPictureError as error:
        reason = str(error) if str(error).startswith(name) else f"{name}: {error}"
        if skip_bad:
            return BadPictureError(reason)
        raise PpmlError(f"{reason} To go on without such pictures, pass {argument('skip_bad', True)}.") from None


def point_out_skipped(reasons: list[str]) -> None:
    if reasons:
        warn("\n  ".join([f"Skipped {len(reasons)}:", *reasons]))

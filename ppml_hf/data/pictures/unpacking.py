"""What files hold beside one picture: further frames, which become rows, and DICOM tags, which become columns."""

import hashlib
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, Features, Image, Value

from ppml_hf.data.pictures import dicom
from ppml_hf.data.pictures.columns import FILE, TAG, features_of
from ppml_hf.data.pictures.decoding import count_frames, head_of
from ppml_hf.data.pictures.files import (
    MAX_FRAMES,
    frame_index,
    frame_of,
    name_of,
    naming_failures,
    open_file,
    path_as_cell,
    path_of,
)
from ppml_hf.data.pictures.objects import gathered, private_path, tables_of
from ppml_hf.data.pictures.options import PictureReading
from ppml_hf.data.pictures.splits import Splits
from ppml_hf.errors import BadPictureError, PpmlError, argument
from ppml_hf.reporting import progress, say

IDS = ("PatientID", "PatientName", "StudyInstanceUID", "SeriesInstanceUID")
JOINED_BY = ("PatientID", "AccessionNumber", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
ONE_FRAME = re.compile(rb"\xff\xd8\xff|BM|P[1-6]\s|\x89PNG(?!.*acTL)|RIFF....WEBPVP8[ L]", re.DOTALL)
Cell = dict[str, Any] | None


def unpacked(splits: Splits, image: str, reading: PictureReading, skipped: list[str] | None) -> Splits:
    """With a row for each chosen frame, and the tags that `reading` may need. Splits with neither stay as they are.

    An unreadable file is left out and noted in `skipped`. Without that list it stays, to fail when it is decoded.
    """
    undecoded = {name: split.cast_column(image, Image(decode=False)) for name, split in splits.items()}
    named = [reading.person, reading.series, reading.label_column, *(reading.on or "").split("=")]
    named += [(reading.split_by or "").partition("=")[0], *(JOINED_BY if reading.labels else ())]
    features = features_of(next(iter(splits.values())))
    asked = reading.frames is not None or (reading.person == "PatientID" and reading.person not in features)
    if not asked and not any(_holds_more(split, image) for split in undecoded.values()):
        return splits
    job = _Unpacking(image, reading, [*IDS, *filter(None, named)], skipped)
    parts = {name: job.rows_of(split) for name, split in undecoded.items()}
    if job.reports:
        say(f"Left out {job.reports:,} DICOM files that are no scans, such as reports and saved screens.")
    if job.stacks:
        say(f"{job.stacks:,} files hold several frames, and each frame that is taken counts as a picture.")
    filled = dict.fromkeys(column for _, tags in parts.values() for row in tags for column, cell in row.items() if cell)
    for column in filled:
        if column != FILE or job.stacks:
            parts = {
                name: (rows.add_column(column, [row.get(column) for row in tags], feature=Value("string")), tags)
                for name, (rows, tags) in parts.items()
            }
    return {name: rows for name, (rows, _) in parts.items() if len(rows)}


def _holds_more(split: Any, image: str) -> bool:
    """Of a stream, only the first rows are looked at. `Pictures.batches` refuses what comes later."""
    for table in islice(tables_of(split.select_columns([image])), None if isinstance(split, Dataset) else 1):
        heads = pc.binary_slice(pc.struct_field(table[image], "bytes"), 0, dicom.HEAD_BYTES).to_pylist()
        doubtful = [
            row for row, head in enumerate(heads) if not head or dicom.is_dicom(head) or not ONE_FRAME.match(head)
        ]
        for row, cell in zip(doubtful, table[image].take(pa.array(doubtful, pa.int64())).to_pylist(), strict=True):
            if heads[row] or path_of(cell) or name_of(cell).endswith(".dcm"):  # others would be fetched twice
                with suppress(BadPictureError):
                    if dicom.is_dicom(head := head_of(cell)) or (not ONE_FRAME.match(head) and _count(cell) > 1):
                        return True
    return False


def _count(cell: Cell) -> int:
    with naming_failures(name := name_of(cell)), open_file(cell) as file:
        return count_frames(file, name)


@dataclass
class _Unpacking:
    image: str
    reading: PictureReading
    wanted: list[str]  # names, some of which are DICOM keywords
    skipped: list[str] | None
    reports: int = 0
    stacks: int = 0

    def rows_of(self, split: Any) -> tuple[Dataset, list[dict[str, str | None]]]:
        features = Features({**features_of(split), self.image: Image(decode=False)})
        tags: list[dict[str, str | None]] = []

        def tables() -> Iterator[pa.Table]:
            with progress("Reading headers", len(split) if isinstance(split, Dataset) else None) as advance:
                for table in tables_of(split):
                    found = [
                        (row, *one) for row, cell in enumerate(table[self.image].to_pylist()) for one in self._of(cell)
                    ]
                    tags.extend(of_frame for *_, of_frame in found)
                    cells = pa.array([cell for _, cell, _ in found], Image.pa_type)
                    kept = table.take(pa.array([row for row, *_ in found], pa.int64()))
                    yield kept.set_column(kept.column_names.index(self.image), self.image, cells)
                    advance(len(table))

        return gathered(tables(), features, on_disk=not isinstance(split, Dataset) or bool(split.cache_files)), tags

    def _of(self, cell: Cell) -> list[tuple[Cell, dict[str, str | None]]]:
        """The cell and the tags of each frame that is taken."""
        name = name_of(cell, "A picture")
        try:
            with naming_failures(name), open_file(cell) as file:
                is_dicom = dicom.is_dicom(file.read(dicom.HEAD_BYTES))
                file.seek(0)
                count, found = dicom.header(file, self.wanted, name) if is_dicom else (count_frames(file, name), {})
                tags = {TAG + keyword: text for keyword, text in found.items()}
                self.reports += not count
                # Stored bytes keep only a base name, such as IM0001, which other files share.
                tags[FILE] = hashlib.sha256(file.getbuffer()).hexdigest() if isinstance(file, io.BytesIO) else name
                if count < 2 or frame_of(cell):
                    return [(cell, tags)] if count else []
                frame_index(MAX_FRAMES, count, name)
                if (path := path_of(cell)) is None:  # so that its frames need not each hold all of its bytes
                    assert isinstance(file, io.BytesIO)
                    (path := private_path()).write_bytes(file.getbuffer())
        except BadPictureError as error:
            if self.skipped is None:
                return [(cell, {FILE: name})]
            if not self.reading.skip_bad:
                raise stopped_by(error) from None
            self.skipped.append(str(error))
            return []
        self.stacks += 1
        frames = self.reading.frames_of(count)
        return [({"bytes": None, "path": path_as_cell(path, frame)}, tags) for frame in frames]


def stopped_by(reason: object) -> PpmlError:
    return BadPictureError(f"{reason} To go on without such pictures, pass {argument('skip_bad', True)}.")

"""A source's pictures with their labels, people and series, and the one loop that goes through them.

How a picture is read follows from its own cells, the columns' names and the options. Where other pictures leave a
doubt, the source is refused.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from datasets import ClassLabel, Dataset, Features, Image, List, Value
from numpy.typing import NDArray

from ppml_hf.data.people import person_numbers
from ppml_hf.data.pictures import columns, identities, labels
from ppml_hf.data.pictures.columns import FILE, TAG, column_values, features_of, is_level, person_columns, title_of
from ppml_hf.data.pictures.dicom import HEAD_BYTES, is_dicom
from ppml_hf.data.pictures.files import Picture, name_of
from ppml_hf.data.pictures.folders import read_files, read_folder
from ppml_hf.data.pictures.joining import joined
from ppml_hf.data.pictures.labels import PictureClasses, class_key, label_text
from ppml_hf.data.pictures.metadata import metadata_files
from ppml_hf.data.pictures.objects import gathered, object_splits, tables_of
from ppml_hf.data.pictures.options import PictureReading
from ppml_hf.data.pictures.sources import Source, row_count, source_name, stored_splits
from ppml_hf.data.pictures.splits import Splits, by_split_column, split_column
from ppml_hf.data.pictures.translating import label_translations
from ppml_hf.data.pictures.unpacking import stopped_by, unpacked
from ppml_hf.encrypted.descriptor import COLUMN
from ppml_hf.errors import BadPictureError, PpmlError, argument, listing
from ppml_hf.reporting import progress, say, warn
from ppml_hf.storage.column_names import find_column, folded, named_column
from ppml_hf.storage.locations import opening

Work = Callable[[Picture, str | None, str], Any]  # of a picture, its `ppml` record and its name for errors
NUMBERED_FOLDER = re.compile(r"^(?!n\d{8}$).*\d{4}|^\d{3}$|\^")  # but not ImageNet's
SERIES_NAMES = ("series", "series_id", "seriesid", "series_uid", "seriesinstanceuid", f"{TAG}seriesinstanceuid")


@dataclass(frozen=True)
class Batch:
    split: str
    rows: list[int]  # the places in the split of the pictures that could be read
    results: list[Any]
    cells: dict[str, list[Any]]


@dataclass(frozen=True)
class Pictures:
    name: str
    splits: Splits
    reading: PictureReading
    image: str
    label: str | None = None
    person: str | None = None
    series: str | None = None
    label_is_folder: bool = False
    is_stored: bool = False  # so that `name` is a path or a Hub id
    skipped: list[str] = field(default_factory=list)  # why, for each picture that could not be read

    @property
    def features(self) -> Features:
        return features_of(next(iter(self.splits.values())))

    @property
    def tags(self) -> list[str]:
        """The columns that were read out of the files. They never leave."""
        return [column for column in self.features if column.startswith(TAG) or column == FILE]

    def only(self, split: str) -> "Pictures":
        return replace(self, splits={split: self.splits[split]})

    @cached_property
    def classes(self) -> PictureClasses | None:
        if self.label is None:
            return None
        reading = self.reading
        with self._opening():
            if COLUMN not in self.features:
                identities.refuse_people_as_classes(self, self.label)
            found = PictureClasses.of(
                self.splits.values(),
                self.label,
                reading.classes,
                reading.multi_label,
                reading.skip_unlisted,
                label_translations(reading),
            )
        if self.label_is_folder and reading.classes is None:
            labels.refuse_people(found.names, self.label, NUMBERED_FOLDER)
        return found

    def targets(self, split: str) -> NDArray[np.int64]:
        if self.label is None or self.classes is None:
            others = columns.other_columns(self.features, self.image, *self.tags)
            raise PpmlError(
                f"{self.name} has no labels. Name their column ({listing(others)}) with {argument('label_column')}, "
                f"or join a table with {argument('labels')} and {argument('on')}."
            )
        return self.classes.targets(self.cells(self.label, split))

    def cells(self, column: str, split: str | None = None) -> list[Any]:
        with self._opening():
            return [
                cell
                for name in ([split] if split else self.splits)
                for cell in column_values(self.splits[name], column)
            ]

    def names(self, split: str, column: str) -> list[str]:
        return list(map(label_text, self.cells(column, split)))

    @cached_property
    def person_numbers(self) -> dict[str, NDArray[np.int64]]:
        """Numbered across the splits, with −1 for nobody."""
        cells = [self.cells(self.person or "", split) for split in self.splits]
        where = f"{title_of(self.person or '')!r} of {self.name}"
        near_ids = "different" if self.person == FILE else self.reading.near_ids
        numbers = person_numbers([cell for of_split in cells for cell in of_split], where, near_ids)
        return dict(zip(self.splits, np.split(numbers, np.cumsum([*map(len, cells)])[:-1]), strict=True))

    def people(self, split: str) -> NDArray[np.int64]:
        """Each row's person, from 0. A row that names nobody is a person of its own."""
        if self.person is None:
            rows = self.splits[split]
            return np.arange(
                len(rows) if isinstance(rows, Dataset) else len(self.cells(self.label or self.image, split))
            )
        numbers = self.person_numbers[split]
        return np.unique(np.where(numbers < 0, -1 - np.arange(len(numbers)), numbers), return_inverse=True)[1]

    def require_people(self) -> None:
        """Refuse unless it is clear which pictures are one person's."""
        if not self.reading.per_row:
            identities.require_people(self)

    def batches(
        self,
        work: Work,
        title: str,
        splits: Iterable[str] | None = None,
        columns: Sequence[str] = (),
        wanted: NDArray[np.bool_] | None = None,
    ) -> Iterator[Batch]:
        """The work's results in order, a few at a time, with the cells of `columns`. `wanted` marks a split's rows."""
        chosen, workers = {name: self.splits[name] for name in splits or self.splits}, self.reading.num_proc
        # Threads suffice, as decoding and resizing release the GIL; and a kill leaves no orphans.
        with ThreadPoolExecutor(workers) as pool, progress(title, row_count(chosen)) as advance:
            for split in chosen:
                start = 0
                for rows in self._read(split, columns):
                    pictures = rows[self.image]
                    records = rows.get(COLUMN) or [None] * len(pictures)
                    taken = [i for i in range(len(pictures)) if wanted is None or wanted[start + i]]
                    jobs = [(work, pictures[i], records[i], row_name(start + i, split)) for i in taken]
                    results = dict(zip(taken, (pool.map if workers > 1 else map)(self._attempt, jobs), strict=True))
                    self.skipped.extend(str(found) for found in results.values() if isinstance(found, BadPictureError))
                    good = [i for i, found in results.items() if not isinstance(found, BadPictureError)]
                    cells = {column: [rows[column][i] for i in good] for column in columns}
                    yield Batch(split, [start + i for i in good], [results[i] for i in good], cells)
                    start += len(pictures)
                    advance(len(pictures))
        point_out_skipped(self.skipped)

    def _opening(self) -> Any:
        return opening(self.name) if self.is_stored else nullcontext()

    def _read(self, split: str, also: Sequence[str]) -> Iterator[dict[str, list[Any]]]:
        rows = self.splits[split]
        kept = [column for column in features_of(rows) if column in (self.image, COLUMN, *also)]
        is_stream = not isinstance(rows, Dataset)
        may_hide_people = is_stream and not (self.person or self.reading.per_row)
        with self._opening():
            for table in tables_of(rows.select_columns(kept).cast_column(self.image, Image(decode=False))):
                batch = table.to_pydict()
                heads = (((cell or {}).get("bytes") or b"")[:HEAD_BYTES] for cell in batch[self.image])
                if may_hide_people and any(map(is_dicom, heads)):
                    raise PpmlError(
                        f"Some later pictures of {self.name} are DICOM files, which may name their patients. "
                        f"Pass {argument('person', 'PatientID')} or {argument('per_row', True)}."
                    )
                yield batch

    def _attempt(self, job: tuple[Work, Any, str | None, str]) -> Any:
        work, picture, record, name = job
        if self.name != source_name({}) and picture and picture.get("bytes") is None:  # a file, whose path says all
            name = name_of(picture, name)
        return attempt(work, picture, record, name, self.reading.skip_bad)


def open_pictures(
    source: Source | Sequence[Path],
    reading: PictureReading,
    labelled: bool = True,
    lazy: bool = False,
    streaming: bool = True,
) -> Pictures:
    """A stream that is handed over in Python is read once, into a private file, unless `lazy`.

    Unless `labelled`, no label is looked for, and no split in folders or columns. `streaming` is as in `open_splits`.
    """
    is_stored, files = isinstance(source, str | Path), None
    if isinstance(source, str | Path):
        name = str(source)
        with opening(source):
            is_picture = Path(source).is_file() and Path(source).suffix.lower() != ".parquet"
            found = [Path(source)] if is_picture else stored_splits(source, streaming, reading.revision, reading.token)
            if isinstance(found, dict):
                splits = found
            elif labelled and not is_picture:
                splits, files = read_folder(Path(source), _without(found, reading.labels), _spellings(reading)), found
            else:
                splits = {"train": read_files([Path(source)])}
    elif isinstance(source, list | tuple) and all(isinstance(path, str | Path) for path in source):
        name, splits = "The list of pictures", {"train": read_files(list(map(Path, source)))}
    else:
        name, splits = source_name({}), object_splits(source, lazy)
    with opening(name) if is_stored else nullcontext():
        pictures = Pictures(name, _with_rows(splits, name), reading, "", is_stored=is_stored)
        pictures = replace(pictures, image=columns.image_column(pictures.features, reading.image_column))
        if COLUMN not in pictures.features:  # another party may have written it, so its paths are never followed
            splits = unpacked(splits, pictures.image, reading, pictures.skipped if labelled else None)
            pictures = replace(pictures, splits=_with_rows(splits, name, *pictures.skipped[:1]))
        offered = [column for column in pictures.features if is_level(column)] if files else []
        if files and metadata_files(_without(files, reading.labels)):
            offered = [] if reading.classes is None else [c for c in pictures.features if c not in offered]
        if reading.labels is not None:
            splits, offered = joined(_in_place(pictures.splits), pictures.image, reading)
            pictures, offered = replace(pictures, splits=splits), offered[1:]
        pictures = _with_people(pictures)
        return _divided(_with_label(pictures, offered)) if labelled else pictures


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
        raise stopped_by(reason) from None


def point_out_skipped(reasons: list[str]) -> None:
    if reasons:
        warn("\n  ".join([f"Skipped {len(reasons)}:", *reasons]))


def _spellings(reading: PictureReading) -> list[str]:
    """What the source may call its classes."""
    return [*(reading.classes or ()), *label_translations(reading)]


def _without(files: list[Path], table: str | Path | None) -> list[Path]:
    same = [
        file for file in files if table and file.name == Path(table).name and file.resolve() == Path(table).resolve()
    ]
    return [file for file in files if file not in same]


def _with_rows(splits: Splits, name: str, *reasons: str) -> Splits:
    if not splits:
        raise PpmlError(" ".join([f"{name} has no rows, or no picture that can be read.", *reasons]))
    return splits


def _in_place(splits: Splits) -> dict[str, Dataset]:
    """The same rows as datasets that a column can be added to, without a copy in a cache."""
    return {
        name: gathered(tables_of(split), features_of(split), not isinstance(split, Dataset) or bool(split.cache_files))
        for name, split in splits.items()
    }


def _column(name: str, features: Features, purpose: str) -> str:
    """The column, folder level or DICOM tag of that name."""
    tags = {title_of(column).casefold(): column for column in features if column.startswith(TAG)}
    found = find_column(name, features) or tags.get(re.sub(r"[\W_]", "", name).casefold())
    return found or named_column(name, dict.fromkeys(map(title_of, features)), purpose)


def _with_people(pictures: Pictures) -> Pictures:
    reading, features = pictures.reading, pictures.features
    found = [column for column in person_columns(features) if not columns.holds_files(features[column])]
    if FILE in features:
        found.append(FILE)
    person = _column(reading.person, features, argument("person")) if reading.person else next(iter(found), None)
    usual = next((column for column in features if folded(column) in SERIES_NAMES), None)
    series = _column(reading.series, features, argument("series")) if reading.series else usual
    if pictures.image in (person, series):
        raise PpmlError(f"{pictures.image!r} holds the pictures. Name another column with {argument('person')}.")
    return replace(pictures, person=None if reading.per_row else person, series=series)


def _with_label(pictures: Pictures, offered: list[str]) -> Pictures:
    """Where no column is named or has a label's usual name, one of those `offered` may hold the labels."""
    reading, features, named = pictures.reading, pictures.features, pictures.reading.label_column
    each = _finding_columns(reading, features)
    if named:
        each = [] if find_column(named, features) else named.split(",")
    if len(each) > 1:
        return _with_findings(pictures, {name.strip(): named_column(name, features, "a finding") for name in each})
    if named == "label" and not find_column(named, features) and any(map(is_level, offered)):
        named = None
    if named:
        label = None if named == columns.NO_LABEL and named not in features else _column(named, features, "the labels")
    elif reading.labels is not None:  # whose columns come before the source's own
        label = columns.label_column(Features({column: features[column] for column in offered}))
        label = label or _offered_label(pictures, offered) or columns.label_column(features)
    elif (label := columns.label_column(features) or _offered_label(pictures, offered)) and is_level(label):
        splits = {name: split.rename_column(label, "label") for name, split in pictures.splits.items()}
        return replace(pictures, splits=splits, label="label", label_is_folder=True)
    if label and not named:
        _refuse_a_second_candidate(pictures, label)
    if label and label == pictures.person and reading.person:
        raise PpmlError(f"{label!r} holds the pictures or their labels. Name another column with {argument('person')}.")
    if label in pictures.tags and reading.classes is None:
        raise PpmlError(f"No DICOM tag's value leaves, so a tag is a label only with a public {argument('classes')}.")
    return replace(pictures, label=label, label_is_folder=is_level(label or ""))


def _finding_columns(reading: PictureReading, features: Features) -> list[str]:
    """The names of the columns, under the shared name or the owner's, where each listed class has one."""
    translations = label_translations(reading)
    names = [name for name in _spellings(reading) if find_column(name, features)]
    covered = {class_key(translations.get(class_key(name), name)) for name in names}
    return list(dict.fromkeys(names)) if reading.classes and covered >= set(map(class_key, reading.classes)) else []


def _refuse_a_second_candidate(pictures: Pictures, label: str) -> None:
    """A column is taken for its name or type. Another that holds the classes too, and differs, leaves a doubt."""
    listed = set(map(class_key, _spellings(pictures.reading)))
    translations = label_translations(pictures.reading)

    def classes_in(column: str) -> list[str]:
        feature, cells = pictures.features[column], pictures.cells(column)
        if isinstance(feature, ClassLabel):
            cells = [feature.names[cell] if cell in range(feature.num_classes) else None for cell in cells]
        keys = (class_key(label_text(cell)) for cell in cells)
        return [class_key(translations.get(key, key)) for key in keys]

    # A stream that is made in Python would decode its pictures again for each column.
    is_cheap = pictures.is_stored or all(isinstance(split, Dataset) for split in pictures.splits.values())
    if not (listed and is_cheap):
        return
    taken = classes_in(label)
    for column in columns.other_columns(pictures.features, label, pictures.image, pictures.person, *pictures.tags):
        feature = pictures.features[column]
        if is_level(column) or not (isinstance(feature, ClassLabel) or "string" in getattr(feature, "dtype", "")):
            continue
        found = classes_in(column)
        named = {name for name in listed.intersection(found) if not name.isdecimal()}
        if len(named) > 1 and found != taken:
            raise _two_candidates([label, column])


def _two_candidates(names: list[str]) -> PpmlError:
    choices = " or ".join(argument("label_column", name) for name in names)
    return PpmlError(f"Each of the columns {listing(names)} could hold the labels. Pass {choices}.")


def _offered_label(pictures: Pictures, offered: list[str]) -> str | None:
    reading, features = pictures.reading, pictures.features
    taken = [pictures.image, pictures.person, pictures.series, *person_columns(features), *pictures.tags]
    taken += [split_column(features), find_column((reading.split_by or "").partition("=")[0], features)]
    free = [column for column in offered if column not in taken]

    def texts(column: str) -> list[str]:
        return list(dict.fromkeys(text for split in pictures.splits for text in pictures.names(split, column) if text))

    if reading.classes is not None:
        listed = set(map(class_key, _spellings(reading)))
        parts = {
            column: {class_key(part) for text in texts(column) for part in [text, *re.split("[|;,]", text)]}
            for column in free
        }
        holding = [column for column in free if listed & parts[column]]
        if len(holding) > 1 and not all(map(is_level, holding)):
            raise _two_candidates(holding)
        free = holding or free
    if len(free) > 1 and all(map(is_level, free)):
        for level in free:
            say(f"The column {level} holds the folders {listing(texts(level), 5)}.")
        raise PpmlError(
            f"The pictures lie in nested folders, and any level could be the classes. Pass "
            f"{' or '.join(argument('label_column', level) for level in free)}. If the folders are patients, join a "
            f"table of labels with {argument('labels')} and {argument('on')}."
        )
    return free[0] if len(free) == 1 else None


def _with_findings(pictures: Pictures, each: dict[str, str]) -> Pictures:
    """The same rows, with one column of lists in place of a column for each finding."""
    reading, splits = pictures.reading, {}
    for side, split in _in_place(pictures.splits).items():
        cells = {name: column_values(split, column) for name, column in each.items()}
        split = split.remove_columns(list({*each.values(), "labels"} & set(split.features)))
        found = labels.findings_of_columns(cells, reading.skip_unlisted)
        splits[side] = split.add_column("labels", found, feature=List(Value("string")))
    translations = label_translations(reading)
    shared = list(dict.fromkeys(filter(None, (translations.get(class_key(name), name) for name in each))))
    return replace(
        pictures, splits=dict(splits), label="labels", reading=replace(reading, classes=reading.classes or shared)
    )


def _divided(pictures: Pictures) -> Pictures:
    named, _, test = (pictures.reading.split_by or "").partition("=")
    column = _column(named, pictures.features, argument("split_by")) if named else None
    return replace(
        pictures, splits=by_split_column(pictures.splits, pictures.name, column, test.split(",") if test else ())
    )

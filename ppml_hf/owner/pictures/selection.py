"""Which of a source's columns leave the owner's machine, and in what form."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from datasets import ClassLabel, Features, Image, Value

from ppml_hf.public.encrypted.checks import unnamed_columns
from ppml_hf.public.encrypted.descriptor import COLUMN
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.pictures import columns
from ppml_hf.public.pictures.columns import Classes
from ppml_hf.public.pictures.sources import Splits
from ppml_hf.public.storage.column_names import named_column


@dataclass(frozen=True)
class Selection:
    image: str
    label: str | None
    classes: Classes | None  # set where text labels become class numbers
    passed: Features  # the label and the kept columns, as they will be stored
    dropped: list[str]

    @classmethod
    def of(
        cls, splits: Splits, image_column: str | None, label_column: str | None, keep: Sequence[str] = ()
    ) -> "Selection":
        if not splits:
            raise PpmlError("The source has no rows.")
        features, *others = (columns.features_of(split) for split in splits.values())
        image = columns.image_column(features, image_column)
        label = columns.label_column(features, label_column)
        kept = [named_column(name, features, argument("keep")) for name in ([keep] if isinstance(keep, str) else keep)]
        names = [name for name in features if name in (label, *kept) and name not in (image, COLUMN)]
        if risky := [name for name in names if columns.holds_files(features[name])]:
            raise PpmlError(f"{listing(risky)} would carry plain files to the provider, and cannot be kept.")
        if any(name not in other for other in others for name in (image, *names)):
            raise PpmlError(f"Not every split has the columns {listing([image, *names])}. Give them the same ones.")
        passed = Features({name: features[name] for name in names})
        classes = None
        if label is not None and not columns.is_integer(features[label]):
            classes = Classes.of(splits.values(), label)
            passed[label] = ClassLabel(names=classes.names)
        return cls(image, label, classes, passed, columns.other_columns(features, image, *names))

    @property
    def kept(self) -> list[str]:
        return [name for name in self.passed if name != self.label]

    @property
    def named(self) -> tuple[str, ...]:
        """The columns that would stay at home, had the owner not named them."""
        return tuple(unnamed_columns(self.passed, self.image))

    def features(self, encrypted: bool) -> Features:
        return Features({self.image: Image(), **self.passed, **({COLUMN: Value("string")} if encrypted else {})})

    def narrow(self, split: Any, also: str | None = None) -> Any:
        """The split without the dropped columns, `also` aside, and with its pictures as undecoded cells."""
        features = columns.features_of(split)
        wanted = [name for name in features if name in (self.image, COLUMN, also, *self.passed)]
        return split.with_format(None).select_columns(wanted).cast_column(self.image, Image(decode=False))

    def pass_on(self, rows: Any) -> dict[str, Iterable[Any]]:
        """The cells of a batch that go out beside its pictures."""
        cells = {name: rows[name] for name in self.passed}
        if self.label is not None and self.classes is not None:
            cells[self.label] = self.classes.encode(cells[self.label])
        return cells

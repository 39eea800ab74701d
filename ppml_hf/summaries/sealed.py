"""Reading the sealed releases that version 0.2 wrote (docs/formats.md), so that they still pool."""

import hashlib
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
from msgspec import Meta
from scipy.special import log_ndtr

from ppml_hf.models.pictures.provenance import CONDITION, Provenance
from ppml_hf.privacy import protection
from ppml_hf.privacy.epsilon import epsilon_in_words, redraw_chance
from ppml_hf.storage import cards
from ppml_hf.storage.records import Floats, Integers, checked
from ppml_hf.summaries.kinds import Kind
from ppml_hf.summaries.picture_release import matching_its_record, with_class_names
from ppml_hf.summaries.release import Release

CONFIG_ENTRY = "ppml_sealed"  # in the config of a model that was pooled from them
DIRECTIONS = 128  # of the backbone's leading ones, along which pictures were sealed
COLUMNS = pa.schema({"seed": pa.binary(), "index": pa.int64(), "label": pa.int64()})


class SealedRecord(Provenance, frozen=True, kw_only=True):
    epsilon: Annotated[float, Meta(gt=0, lt=1e6)]
    size: Annotated[int, Meta(ge=2, le=250_000)]  # M, the vectors of a codebook
    dimension: Annotated[int, Meta(ge=1, le=8192)]
    classes: list[str]
    rows_per_person: Annotated[int, Meta(ge=1)] = 1


@dataclass(frozen=True)
class Sealed:
    """Each picture is a seed, and a noised index into the ±1 vectors that the seed expands to."""

    record: SealedRecord
    seeds: list[bytes]
    indices: Integers
    labels: Integers

    @property
    def counts(self) -> Integers:
        return np.bincount(self.labels, minlength=len(self.record.classes))

    @property
    def caveats(self) -> list[str]:
        return [*epsilon_in_words(self.record.epsilon, self.record.unit, condition="with the same labels"), CONDITION]

    @property
    def gain(self) -> float:
        """c, where a vector has the expectation c·f/|f|: the mean of the largest of M normal values, unless redrawn."""
        x, record = np.linspace(-9, 9, 3601), self.record
        highest = np.diff(np.exp(record.size * log_ndtr(x))) @ (x[1:] + x[:-1]) / 2
        return float((1 - redraw_chance(record.size, record.epsilon / record.rows_per_person)) * highest)

    def sums(self) -> Floats:
        """The sum of each class's vectors."""
        sums = np.zeros((len(self.record.classes), self.record.dimension))
        for seed, index, label in zip(self.seeds, self.indices.tolist(), self.labels, strict=True):
            sums[label] += vector(seed, index, self.record.dimension)
        return sums


def vector(seed: bytes, index: int, dimension: int) -> Floats:
    data = hashlib.shake_256(b"ppml-hf:sealed:1:" + seed + index.to_bytes(4)).digest(math.ceil(dimension / 8))
    return 2.0 * np.unpackbits(np.frombuffer(data, np.uint8), count=dimension) - 1


def read_sealed(release: Release) -> Sealed:
    record, table = checked(release.record, SealedRecord, release.name), release.table
    with matching_its_record(release):
        seeds, indices, labels = table["seed"].to_pylist(), table["index"].to_numpy(), table["label"].to_numpy()
        in_range = (indices >= 0) & (indices < record.size) & (labels >= 0) & (labels < len(record.classes))
        if table.schema != COLUMNS or set(map(len, seeds)) != {16} or not in_range.all():
            raise ValueError
    return Sealed(record, seeds, indices, labels)


def _write(release: Release, folder: Path) -> None:
    sealed = read_sealed(release)
    replace(release, table=with_class_names(release.table, sealed.record.classes)).write(folder)
    tags = ["ppml-hf", "sealed-pictures", "differential-privacy"]
    cards.write_card(folder, {"tags": tags, **cards.data_files(["train"])}, "# Sealed pictures", protection.SEALED)


KIND = Kind("sealed", protection.SEALED, read_sealed, _write)

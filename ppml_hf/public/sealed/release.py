"""A sealed release: its columns, its card, and the checks on one that arrives."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ppml_hf.public import protection
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.models.provenance import CONDITION, Origin
from ppml_hf.public.privacy import epsilon_in_words
from ppml_hf.public.releases.kinds import Kind
from ppml_hf.public.releases.release import Release
from ppml_hf.public.sealed.codebook import SEED_BYTES, Codebook
from ppml_hf.public.storage import cards

CONFIG_ENTRY = "ppml_sealed"  # in the config of a model that was trained on sealed pictures
COLUMNS = pa.schema({"seed": pa.binary(), "index": pa.int64(), "label": pa.int64()})


@dataclass(frozen=True)
class Sealed:
    codebook: Codebook
    origin: Origin
    directions: int
    classes: list[str]
    seeds: list[bytes]
    indices: NDArray[np.int64]
    labels: NDArray[np.int64]
    epsilon: float  # for one unit. The codebook has that of one picture
    rows_per_person: int = 1

    @property
    def caveats(self) -> list[str]:
        words = epsilon_in_words(self.epsilon, self.origin.unit, condition="with the same labels")
        each = f"Each person has at most {self.rows_per_person} picture(s) here, at ε = {self.codebook.epsilon:g} each."
        return [*words, *[each] * (self.origin.unit == "person")]


def to_release(sealed: Sealed) -> Release:
    from datasets import ClassLabel, Features, Value

    features = Features(seed=Value("binary"), index=Value("int64"), label=ClassLabel(names=sealed.classes))
    table = pa.table([sealed.seeds, sealed.indices, sealed.labels], schema=features.arrow_schema)
    record: dict[str, Any] = (
        asdict(sealed.codebook) | sealed.origin.to_dict() | {"epsilon": sealed.epsilon, "classes": sealed.classes}
    )
    record["backbone"]["directions"] = sealed.directions
    if sealed.origin.unit == "person":
        record["rows_per_person"] = sealed.rows_per_person
    return Release.new(KIND.name, table, record)


def from_release(release: Release) -> Sealed:
    record, table = release.record, release.table
    try:
        epsilon, most, directions = (
            record["epsilon"],
            int(record.get("rows_per_person", 1)),
            int(record["backbone"]["directions"]),
        )
        codebook = Codebook(epsilon / most, record["size"], record["dimension"])
        seeds, classes = table["seed"].to_pylist(), [str(name) for name in record["classes"]]
        indices, labels = table["index"].to_numpy(), table["label"].to_numpy()
        in_range = (indices >= 0) & (indices < codebook.size) & (labels >= 0) & (labels < len(classes))
        sound = table.schema == COLUMNS and set(map(len, seeds)) == {SEED_BYTES} and in_range.all()
        if sound and 0 < directions <= codebook.dimension:
            return Sealed(
                codebook, Origin.from_dict(record), directions, classes, seeds, indices, labels, epsilon, most
            )
    except (KeyError, TypeError, ValueError, ArithmeticError):
        pass
    raise PpmlError(
        f"{release.name} is damaged: it holds other things than seeds, indices and labels that fit its record."
    )


def write_release(release: Release, folder: Path) -> None:
    sealed = from_release(release)
    replace(release, table=to_release(sealed).table).write(folder)  # with the class names in the shards
    counts = np.bincount(sealed.labels, minlength=len(sealed.classes))
    tags = ["ppml-hf", "sealed-pictures", "differential-privacy"]
    cards.write_card(
        folder,
        {"task_categories": ["image-classification"], "tags": tags, **cards.data_files(["train"])},
        "# Sealed pictures",
        f"{len(sealed.seeds):,} pictures at ε = {sealed.epsilon:g} per {sealed.origin.unit}, shuffled. A row is a "
        "random seed, a "
        f"label, and a noised index into the {sealed.codebook.size:,} vectors that the seed expands to.",
        f"The features are those of {cards.text(sealed.origin.backbone)}.",
        cards.table(["label", "pictures"], zip(map(cards.text, sealed.classes), counts, strict=True)),
        "## What is and is not protected",
        protection.SEALED,
        *sealed.caveats,
        CONDITION,
        "## Use",
        cards.loading_lines(),
        f"```sh\nppml-hf pool {cards.THIS_REPO} --out model\n```",
    )


KIND = Kind("sealed", "pictures", protection.SEALED, from_release, write_release)

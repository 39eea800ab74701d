"""A sealed release: its columns, its card, and the checks on one that arrives."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ppml_hf.public import protection
from ppml_hf.public.errors import PpmlError
from ppml_hf.public.releases.kinds import Kind
from ppml_hf.public.releases.release import Release
from ppml_hf.public.sealed.codebook import SEED_BYTES, Codebook
from ppml_hf.public.storage import cards

CONFIG_ENTRY = "ppml_sealed"  # in the config of a model that was trained on sealed pictures
COLUMNS = pa.schema({"seed": pa.binary(), "index": pa.int64(), "label": pa.int64()})


@dataclass(frozen=True)
class Sealed:
    codebook: Codebook
    backbone: str
    digest: str
    directions: int
    classes: list[str]
    seeds: list[bytes]
    indices: NDArray[np.int64]
    labels: NDArray[np.int64]


def to_release(sealed: Sealed) -> Release:
    from datasets import ClassLabel, Features, Value

    features = Features(seed=Value("binary"), index=Value("int64"), label=ClassLabel(names=sealed.classes))
    table = pa.table([sealed.seeds, sealed.indices, sealed.labels], schema=features.arrow_schema)
    backbone = {"name": sealed.backbone, "sha256": sealed.digest, "directions": sealed.directions}
    return Release.new(KIND.name, table, {**asdict(sealed.codebook), "backbone": backbone, "classes": sealed.classes})


def from_release(release: Release) -> Sealed:
    record, table = release.record, release.table
    try:
        codebook, backbone = Codebook(record["epsilon"], record["size"], record["dimension"]), record["backbone"]
        seeds, classes = table["seed"].to_pylist(), [str(name) for name in record["classes"]]
        indices, labels = table["index"].to_numpy(), table["label"].to_numpy()
        in_range = (indices >= 0) & (indices < codebook.size) & (labels >= 0) & (labels < len(classes))
        sound = table.schema == COLUMNS and set(map(len, seeds)) == {SEED_BYTES} and in_range.all()
        if sound and 0 < int(backbone["directions"]) <= codebook.dimension:
            names = str(backbone["name"]), str(backbone["sha256"])
            return Sealed(codebook, *names, int(backbone["directions"]), classes, seeds, indices, labels)
    except (KeyError, TypeError, ValueError):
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
        f"{len(sealed.seeds):,} pictures at ε = {sealed.codebook.epsilon:g} each, shuffled. A row is a random seed, a "
        f"label, and a noised index into the {sealed.codebook.size:,} vectors that the seed expands to.",
        f"The backbone is {cards.text(sealed.backbone)}, with the digest `{sealed.digest}`.",
        cards.table(["label", "pictures"], zip(map(cards.text, sealed.classes), counts, strict=True)),
        "## What is and is not protected",
        protection.SEALED,
        "## Use",
        cards.loading_lines(),
        f"```sh\npython -m ppml_hf.cli.train_sealed {cards.THIS_REPO} --output_dir model\n```",
    )


KIND = Kind("sealed", "pictures", protection.SEALED, from_release, write_release)

"""Cards of picture datasets and picture models."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ppml_hf.encrypted.descriptor import Descriptor, is_plain
from ppml_hf.privacy import protection
from ppml_hf.storage import cards
from ppml_hf.storage.locations import is_hub_id


def write_dataset_card(folder: Path, descriptor: Descriptor | None, rows: Mapping[str, int], kept: list[str]) -> None:
    protected = not is_plain(descriptor)
    tags = ["ppml-hf", "encrypted-pictures"] if protected else ["ppml-hf"]
    cards.write_card(
        folder,
        {"task_categories": ["image-classification"], "tags": tags, **cards.data_files(rows)},
        "# Encrypted pictures" if protected else "# Plain pictures",
        f"Blocks and values are permuted under {descriptor}." if descriptor else "",
        cards.table(["split", "pictures"], [(cards.text(split), count) for split, count in rows.items()]),
        "## What is and is not protected",
        protection.PICTURES if protected else protection.PLAIN,
        f"These columns are in the clear too: {cards.text(', '.join(kept))}." if kept else "",
        "## Use",
        cards.loading_lines(),
        "Do not resize, crop, flip or recompress the pictures. Training needs no key:" if protected else "",
        f"```sh\naccelerate launch -m ppml_hf.cli.train_vit --dataset {cards.THIS_REPO} --output_dir model\n```",
    )


def hub_name(model: object) -> str | None:
    """A model's id on the Hub. A local folder's name stays on this machine."""
    return model if isinstance(model, str) and is_hub_id(model) else None


def base_model(name: str | None, tags: list[str]) -> dict[str, Any]:
    """A model card's metadata."""
    metadata = {"library_name": "transformers", "pipeline_tag": "image-classification", "tags": ["ppml-hf", *tags]}
    return metadata | ({"base_model": name} if hub_name(name) else {})


def usage(encrypted: bool, stock: bool = True) -> list[str]:
    """`stock` says that transformers has a class for the model."""
    flag, keyword = (" --key KEY", ', key=ppml_hf.Key.load("KEY")') if encrypted else ("", "")
    if encrypted:
        caveat = (
            "Both check the key, then resize and encrypt the picture. The `pipeline` of transformers also loads this "
            "model, but it answers a plain picture, or one under another key, wrongly and without a warning."
        )
    elif stock:
        caveat = (
            "Both read a picture as training did. The `pipeline` of transformers also loads this model, but is right "
            "only for ordinary 8-bit pictures. It cannot read DICOM, applies no window or mask, and answers a 16-bit "
            "PNG or TIFF wrongly and without a warning."
        )
    else:
        caveat = (
            "Both read a picture as training did. The `pipeline` of transformers does not load this model, as "
            "transformers has no class for a head on these features."
        )
    return [
        "## Use",
        f'```python\nimport ppml_hf\n\nclassify = ppml_hf.pipeline("{cards.THIS_REPO}"{keyword})\n'
        'classify("picture.jpg")\n```',
        f"```sh\nppml-hf predict picture.jpg{flag} --model {cards.THIS_REPO}\n```",
        caveat,
    ]


def write_model_card(
    folder: Path, start: str | None, descriptor: Descriptor | None, adapted: bool, details: Sequence[str] = ()
) -> None:
    protected = not is_plain(descriptor)
    tags = {"encrypted-pictures": protected, "adapted": adapted}
    cards.write_card(
        folder,
        base_model(start, [tag for tag, applies in tags.items() if applies]),
        "# ViT for encrypted pictures" if protected else "# ViT for plain pictures",
        f"It classifies pictures encrypted under {descriptor}, and no others." if descriptor else "",
        "## What is and is not protected",
        f"**{protection.ADAPTED}**" if adapted else "",
        protection.PICTURES if protected else protection.PLAIN,
        "A model can memorise the pictures that it was trained on.",
        *usage(encrypted=descriptor is not None),
        *details,
    )

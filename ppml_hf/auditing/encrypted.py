"""Attacks on encrypted pictures, scored for the owner. The key goes to the scoring alone."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Image

from ppml_hf.auditing import recognition
from ppml_hf.auditing.attacks.ciphertext import guess_from_ciphertext, roughness
from ppml_hf.auditing.attacks.guess import Guess
from ppml_hf.auditing.attacks.known_pair import guess_from_model, guess_from_pair
from ppml_hf.auditing.findings import PROVES_NOTHING, Findings, Overview, Table
from ppml_hf.auditing.recognition import ssim, upright
from ppml_hf.data.pictures import columns
from ppml_hf.data.pictures.pixels import Pixels, encrypted_pixels
from ppml_hf.data.pictures.sources import Source, open_splits, source_name
from ppml_hf.encrypted.descriptor import COLUMN, Descriptor, single_descriptor
from ppml_hf.encrypted.owner.cipher import decrypt_pixels
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.privacy import protection
from ppml_hf.reporting import progress
from ppml_hf.storage.locations import opening

COUNTS = (1, 4, 16, 64, 256)  # the attack runs on so many pictures, to show how few it needs
MOST_VALUES = 256 * 224 * 224 * 3  # larger pictures are taken in smaller numbers, in the same memory
MOST_BLOCKS, LARGEST_PATCH = 1024, 32  # the attack compares every pair of blocks, and of a block's values
SCORED, SHOWN = 64, 6  # pictures that are rebuilt and scored, and those of them that the report shows
READABLE, NOISE_LIKE = 0.6, 0.8  # an SSIM from which a picture is plain to see; a roughness from which it is noise
HOLDINGS = {"known_pair": "one plain picture and its encryption", "model": "the model"}

TRUST_THE_PROVIDER = (
    "Send permuted pictures only to a provider whom you would trust with the plain ones under a contract. They hide "
    "only part of a picture from a glance, or in a careless copy."
)
SUMMARIZE_INSTEAD = "For protection with a proof, release a summary of the pictures with `ppml-hf summarize`."
ADVICE = [
    TRUST_THE_PROVIDER,
    "If the pictures are personal data, treat the encrypted ones as personal data too.",
    SUMMARIZE_INSTEAD,
    "Fewer fixed positions hide more from a glance, and cost accuracy. They do not stop these attacks.",
    "Never let the provider hold a plain picture along with its encryption, or an adapted model.",
]


def sample(source: Source, revision: str | None, token: str | None) -> tuple[Pixels, Descriptor, list[str]]:
    """The first pictures of the training split, so that time and memory stay bounded; its key; its other columns."""
    splits = open_splits(source, revision=revision, token=token)
    split = splits.get("train", next(iter(splits.values())))
    features = columns.features_of(split)
    if COLUMN not in features:
        raise PpmlError(
            f"{source_name(source)} is neither encrypted pictures nor a release. Audit what `encrypt` wrote."
        )
    image, stack, records = columns.image_column(features), [], set()
    with opening(source) if isinstance(source, str | Path) else nullcontext():
        for row in split.with_format(None).cast_column(image, Image(decode=False)):
            records.add(row[COLUMN])
            geometry = single_descriptor(records).geometry
            if geometry.blocks > MOST_BLOCKS or not 2 <= geometry.patch_size <= LARGEST_PATCH:
                raise PpmlError(f"The audit takes up to {MOST_BLOCKS} blocks, of 2 to {LARGEST_PATCH} pixels a side.")
            stack.append(encrypted_pixels(row[image], geometry.image_size))
            if len(stack) == COUNTS[-1] or len(stack) * stack[0].size >= MOST_VALUES:
                break
    if not stack:
        raise PpmlError(f"{source_name(source)} holds no rows.")
    return np.stack(stack), single_descriptor(records), columns.other_columns(features, image)


def key_share(guess: Guess, key: Key) -> float:
    """The share of the entries of l and u that are right."""
    return float(np.mean(np.r_[guess.block_order == key.block_order(), guess.value_order == key.value_order()]))


def audit_pictures(
    source: Source,
    key: Key | None,
    model: str | Path | None = None,
    base_model: str = "",
    recognise: bool = False,
    revision: str | None = None,
    token: str | None = None,
) -> Findings:
    everything, descriptor, clear = sample(source, revision, token)
    if key:
        key.require(descriptor, f"{source_name(source)} was encrypted")
    stock = recognition.load(base_model) if recognise else None  # a wrong name fails before the long attack
    encrypted, geometry = everything[:SCORED], descriptor.geometry
    plain = decrypt_pixels(encrypted, key) if key else None
    guesses = {"model": _from_model(model, base_model, descriptor)} if model else {}
    if plain is not None:
        guesses["known_pair"] = guess_from_pair(plain[0], encrypted[0], geometry.patch_size)

    def rebuild(guess: Guess) -> tuple[Pixels, float | None]:
        pictures = guess.decrypt(encrypted)
        if plain is None:
            return pictures, None
        turned = upright(pictures, plain)
        return turned, ssim(turned, plain)

    counts, curve = sorted({min(count, len(everything)) for count in COUNTS}), []
    with progress("Rebuilding", len(counts)) as advance:
        for count in counts:
            rebuilt, score = rebuild(guess_from_ciphertext(everything[:count], geometry))
            curve.append({"pictures": count, "ssim": score, "roughness": roughness(rebuilt)})
            advance(1)
    before = None if plain is None else ssim(encrypted, plain)
    alone: dict[str, Any] = {**curve[-1], "ssim_before": before, "by_count": curve}
    alone["rebuilt"] = alone["roughness"] < NOISE_LIKE and (score is None or score >= READABLE)
    figures: dict[str, Any] = {"kind": "pictures", "key": descriptor.to_dict(), "ciphertext_only": alone}
    figures["known_pair"] = {"key_recovered": None, "ssim": None}
    if stock and plain is not None:
        figures["stock_model"] = recognition.recognised(stock, plain, {"encrypted": encrypted, "rebuilt": rebuilt})
    decrypted = {}
    for name, guess in guesses.items():
        decrypted[name], likeness = rebuild(guess)
        figures[name] = {"key_recovered": key and key_share(guess, key), "ssim": likeness}
    from_model = decrypted.get("model")
    stacks = {"plain": plain, "encrypted": encrypted, "rebuilt without the key": rebuilt, "from the model": from_model}
    gallery = {caption: stack[:SHOWN] for caption, stack in stacks.items() if stack is not None}
    headline, verdict = _verdict(figures, descriptor)
    overview = _overview(descriptor, clear)
    return Findings(headline, verdict, _tables(figures, descriptor), ADVICE, figures, gallery, list(rebuilt), overview)


def _overview(descriptor: Descriptor, clear: list[str]) -> Overview:
    state = "as it is" if descriptor.geometry.moves_nothing else "with its blocks and pixels rearranged by the key"
    return Overview(
        leaves=[f"Every picture, {state}.", *([f"These columns, as they are: {listing(clear, 40)}."] if clear else [])],
        stays=[
            "The key file, and the columns that are not named here.",
            "File names and metadata, if `encrypt` wrote this.",
        ],
        guarantee=["Nothing: this mode has no proof and no ε.", protection.PICTURES],
        spent=["Nothing is charged, as there is no guarantee to account for."],
        changes=[TRUST_THE_PROVIDER, SUMMARIZE_INSTEAD],
    )


def _from_model(model: str | Path, base_model: str, descriptor: Descriptor) -> Guess:
    from ppml_hf.models.pictures.vit import Vit

    vit = Vit.load(model, needs_head=False)
    if vit.descriptor != descriptor:
        raise PpmlError(f"{model} is for {vit.descriptor or 'plain pictures'}, but the data is under {descriptor}.")
    return guess_from_model(vit, Vit.load(base_model, needs_head=False))


def _verdict(figures: dict[str, Any], descriptor: Descriptor) -> tuple[str, list[str]]:
    alone = figures["ciphertext_only"]
    basis = f"From {alone['pictures']} encrypted picture(s) and nothing else, the attack"
    if descriptor.geometry.moves_nothing:
        headline, verdict = "These pictures are plain: the key moves nothing.", [protection.PLAIN]
    elif alone["ssim"] is None and alone["rebuilt"]:
        headline = "The attack found picture-like structure without the key. Look at what it rebuilt."
        verdict = [
            f"{basis} made the pictures below. Pass {argument('key')} to have them scored against the plain ones."
        ]
    elif alone["rebuilt"]:
        headline = "A provider can rebuild these pictures without the key."
        verdict = [
            f"{basis} reached a similarity of {alone['ssim']:.2f} to the plain ones, where 1 is identical. "
            f"As encrypted, they have {alone['ssim_before']:.2f}."
        ]
    elif alone["roughness"] < NOISE_LIKE:
        headline = "The attack rebuilt these pictures only in part, and that proves nothing."
        verdict = [f"{basis} reached a similarity of {alone['ssim']:.2f}, where 1 is identical.", PROVES_NOTHING]
    else:
        headline = "The attack rebuilt nothing, and that proves nothing."
        verdict = [f"{basis} found no picture-like structure.", PROVES_NOTHING]
    for name, means in HOLDINGS.items():
        if (share := figures.get(name, {}).get("key_recovered")) is not None:
            likeness = figures[name]["ssim"]  # can be 1 with less of the key: a grey pixel's channels are equal
            verdict.append(f"Whoever holds {means} gets {share:.1%} of the key, and a similarity of {likeness:.2f}.")
    if "stock_model" in figures:
        verdict.append(recognition.sentence(figures["stock_model"]))
    return headline, [
        *verdict,
        "Labels, colour histograms, duplicates and the fixed blocks show with no attack at all.",
    ]


def _tables(figures: dict[str, Any], descriptor: Descriptor) -> list[Table]:
    alone, geometry = figures["ciphertext_only"], descriptor.geometry
    if alone["ssim"] is None:
        return []
    rows = [("none: the pictures as encrypted", f"{alone['ssim_before']:.2f}")]
    rows += [(step["pictures"], f"{step['ssim']:.2f}") for step in alone["by_count"]]
    keys = [
        (title, f"{figures[name]['key_recovered']:.1%}", f"{figures[name]['ssim']:.2f}")
        for name, title in HOLDINGS.items()
        if name in figures
    ]
    unmoved = (geometry.fixed_blocks + geometry.fixed_pixels) / (geometry.blocks + geometry.values)
    measure = "Similarity is grey SSIM, from 0 to 1, up to one flip or rotation of all pictures."
    guessing = f"Under {descriptor}, guessing that nothing moved already gets {unmoved:.0%} of the key."
    return [
        Table("From encrypted pictures alone", ["pictures that the attack used", "similarity"], rows, measure),
        Table("From more", ["the provider holds", "key recovered", "similarity"], keys, guessing),
        *([recognition.table(figures["stock_model"])] if "stock_model" in figures else []),
    ]

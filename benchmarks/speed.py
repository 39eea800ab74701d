"""Each speed beside its baseline, in one run. Use a quiet machine.

python -m benchmarks.speed [GROUP...]
"""

import io
import itertools
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import torch
from PIL import Image
from threadpoolctl import threadpool_limits
from transformers import ViTImageProcessorPil

from benchmarks.measuring import (
    Row,
    class_folders,
    cost,
    in_turns,
    keep_apart,
    machine,
    python,
    saved,
    small_pngs,
    speedup,
)
from ppml_hf.data.pictures.pixels import (
    Encoding,
    encode,
    plain_pixels,
    resized_image,
    sample_photographs,
    to_blocks,
)
from ppml_hf.data.pictures.rendering import DEFAULT
from ppml_hf.encrypted.owner.cipher import encrypt_pixels
from ppml_hf.encrypted.owner.export import export_encrypted
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.encrypted.owner.queries import ServedModel
from ppml_hf.encrypted.owner.transforms import Encrypt
from ppml_hf.encrypted.provider.batches import Collator
from ppml_hf.models.pictures.vit import Normalizer, Vit
from ppml_hf.serving.owner.remote import Remote
from ppml_hf.storage.locations import STOCK_MODEL
from ppml_hf.workflows.space.demo_key import DEMO_KEY_TEXT
from tests.support.app import serving

KEY = Key.generate()


class NoCipher(Encrypt):
    """The picture's pixels, stored as they are."""

    def stored(self, picture: Any, record: str | None, name: str = "") -> dict[str, Any]:
        return {"bytes": encode(plain_pixels(picture, 224)), "path": None}


class ResizeOnly(Encrypt):
    """The quickest way to the same BMP files unencrypted: Pillow saves the resized picture, with no array between."""

    def stored(self, picture: Any, record: str | None, name: str = "") -> dict[str, Any]:
        return {"bytes": saved(resized_image(picture, 224), "BMP"), "path": None}


def encrypting(scratch: Path) -> Iterator[Row]:
    count, blocks, values = 600, torch.tensor(KEY.block_order()), torch.tensor(KEY.value_order())
    source = datasets.Dataset.from_dict({"image": list(small_pngs(count))}).cast_column("image", datasets.Image())

    def usual(batch: dict[str, Any]) -> dict[str, Any]:
        stack = torch.from_numpy(np.stack([np.asarray(image.resize((224, 224), 2)) for image in batch["image"]]))
        cut = stack.view(-1, 14, 16, 14, 48).transpose(2, 3).reshape(-1, 196, 768)[:, blocks][:, :, values]
        stack = cut.view(-1, 14, 14, 16, 48).transpose(2, 3).reshape(-1, 224, 224, 3)
        return {"image": [Image.fromarray(pixels) for pixels in stack.numpy()]}

    def mapping(function: Any) -> Any:
        return lambda: source.map(function, batched=True, batch_size=64)

    pixels = np.stack([plain_pixels(data, 224) for data in small_pngs(64)])
    left, right = np.eye(196, dtype=np.float32)[blocks], np.eye(768, dtype=np.float32)[:, values]
    with threadpool_limits(1):
        ours, theirs = in_turns(mapping(Encrypt(KEY)), mapping(usual), rounds=3)
        again, bare, least = in_turns(*(mapping(kind(KEY)) for kind in (Encrypt, NoCipher, ResizeOnly)), rounds=21)
        gather, products = in_turns(
            lambda: sum(encrypt_pixels(picture, KEY).size for picture in pixels),
            lambda: sum((left @ to_blocks(picture, 16).astype(np.float32) @ right).size for picture in pixels),
        )
    yield speedup("encrypting in `map`, one core", "two torch gathers and default PNG", ours, theirs, count)
    yield speedup("the same", "the same `map` with no cipher", again, bare, count)
    yield speedup("the same", "a `map` in which Pillow only resizes and saves", again, least, count)
    yield speedup("the cipher alone", "permutation matrices, multiplied", gather, products, len(pixels))


def workers(scratch: Path) -> Iterator[Row]:
    count, large = 48, saved(sample_photographs()["a temple"].resize((4000, 3000)), "JPEG")
    (scratch / "large").mkdir()
    for row in range(count):
        (scratch / "large" / f"{row}.jpg").write_bytes(large)

    def job(number: int) -> Any:
        return lambda: export_encrypted(scratch / "large", scratch / "out", KEY, num_proc=number, overwrite=True)

    two, one = in_turns(job(2), job(1), rounds=3)
    yield speedup("`--num-proc 2`, 12-megapixel JPEGs", "one worker", two, one, count)


def loader(scratch: Path) -> Iterator[Row]:
    pixels = [encrypt_pixels(plain_pixels(data, 224), KEY) for data in small_pngs(256)]
    processor = ViTImageProcessorPil()

    def stored(encoding: Encoding) -> Any:
        rows = [{"pixel_values": {"bytes": encode(p, encoding), "path": None}, "labels": 0} for p in pixels]
        return datasets.Dataset.from_list(rows)

    def stock(rows: list[dict[str, Any]]) -> Any:
        images = (Image.open(io.BytesIO(row["pixel_values"]["bytes"])) for row in rows)
        return torch.cat([processor(image, return_tensors="pt")["pixel_values"] for image in images])

    collate = Collator(KEY.descriptor, 224, Normalizer.of(processor), DEFAULT)
    pairs = (stored(Encoding.BMP), collate), (stored(Encoding.PNG), stock)
    ours, theirs = (torch.utils.data.DataLoader(rows, 16, shuffle=True, collate_fn=batch) for rows, batch in pairs)
    with threadpool_limits(1):
        fast, slow = in_turns(lambda: sum(1 for _ in ours), lambda: sum(1 for _ in theirs))
    yield speedup("the training loader", "PNG and the stock processor", fast, slow, len(pixels))


def training(scratch: Path) -> Iterator[Row]:
    plain, encrypted = class_folders(scratch / "plain", 400), scratch / "encrypted"
    export_encrypted(plain, encrypted, Key.generate(image_size=112))

    def step_seconds(*arguments: object) -> list[float]:
        return json.loads(python("-m", "benchmarks.training_steps", *arguments, scratch / "model").splitlines()[-1])

    runs = [step_seconds("recipe", source) for source in (encrypted, plain, plain, encrypted)]
    ours, baseline, stock = map(np.median, (runs[0] + runs[3], runs[1] + runs[2], step_seconds("stock", encrypted)))
    yield speedup("training on encrypted pictures, 112 pixels", "the same recipe on plain ones", ours, baseline, 16)
    yield speedup("the same", "Trainer's defaults, in fp32", ours, stock, 16)


def start(scratch: Path) -> Iterator[Row]:
    numbers = itertools.count()
    helping, keygen, theirs = in_turns(
        lambda: python("-m", "ppml_hf", "--help"),
        lambda: python("-m", "ppml_hf", "keygen", scratch / f"{next(numbers)}.key"),
        lambda: python("-c", "import datasets"),
    )
    yield cost("time of `--help`", "`import datasets`", helping, theirs)
    yield cost("time of `keygen`", "`import datasets`", keygen, theirs)


def query(scratch: Path) -> Iterator[Row]:
    vit, picture = Vit.load(STOCK_MODEL).for_inference(), scratch / "query.png"
    sample_photographs()["a flower"].resize((224, 224)).save(picture)
    inputs = vit.inputs([plain_pixels(picture, 224)])
    with serving("-m", "ppml_hf", "serve") as url, Remote.connect(url) as remote, torch.inference_mode():
        served = ServedModel.of(remote, Key.parse(DEMO_KEY_TEXT))
        ours, bare = in_turns(lambda: served.ranking(served.prepare(picture), 5), lambda: vit.model(inputs), rounds=40)
    yield cost("time of one remote query", "the bare forward pass", ours, bare)


GROUPS = {group.__name__: group for group in (encrypting, workers, loader, training, start, query)}


def main() -> None:
    datasets.disable_progress_bars()
    print(f"On {machine()}:\n")
    print("| what | baseline | ratio | measured |\n| --- | --- | --- | --- |")
    for name in sys.argv[1:] or GROUPS:
        with tempfile.TemporaryDirectory() as scratch:
            keep_apart(Path(scratch))
            for what, baseline, ratio, measured in GROUPS[name](Path(scratch)):
                print(f"| {what} | {baseline} | {ratio:.2f} | {measured} |", flush=True)


if __name__ == "__main__":
    main()

"""What a release of pictures costs beside the backbone's bare forward pass, and what int8 saves on that pass.

python -m benchmarks.backbone_speed LABELLED_PICTURES [--pictures 600] [--model ID]

To measure int8 as on a CPU with AVX2 alone, put ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2
MKL_ENABLE_INSTRUCTIONS=AVX2 before the command, and add --int8-only.
"""

import argparse
import tempfile
import time
import warnings
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset, Image

from benchmarks.measuring import Row, cost, in_turns, keep_apart, speedup
from ppml_hf.owner.picture_summaries.summarizing import summarize_pictures
from ppml_hf.owner.pictures.dry_run import forecast_pictures
from ppml_hf.owner.sealed.sealing import seal_dataset
from ppml_hf.public.errors import PpmlWarning
from ppml_hf.public.models.backbone import Backbone
from ppml_hf.public.models.int8 import use_int8
from ppml_hf.public.pictures.columns import image_column
from ppml_hf.public.pictures.sources import open_splits
from ppml_hf.public.storage import cards
from ppml_hf.public.storage.locations import STOCK_MODEL


def int8(model: str, pictures: list[Any]) -> Row:
    exact = Backbone.load(model).classifier
    quick, batch = deepcopy(exact), torch.stack([exact.prepare(picture) for picture in pictures])
    if not use_int8(quick.model.base_model, lambda: quick.features(batch[:1])):
        raise SystemExit(f"{model} does not run in int8 here.")
    times = in_turns(lambda: quick.features(batch), lambda: exact.features(batch))
    return speedup("speed of the pass in int8", "fp32", times[0], times[1], len(batch))


def releases(model: str, dataset: Dataset) -> list[Row]:
    """The bare pass is timed inside each run, around the model's own call, so both meet the machine in one mood."""
    inside = [0.0]

    def clock(module: Any, sign: int) -> None:
        if type(module).__name__.endswith("ForImageClassification"):
            inside[0] += sign * time.perf_counter()

    def timed(job: Any, *arguments: Any) -> tuple[float, float]:
        inside[0], start = 0.0, time.perf_counter()
        job(dataset, *arguments, model=model)
        return time.perf_counter() - start, inside[0]

    hooks = torch.nn.modules.module
    with (
        hooks.register_module_forward_pre_hook(lambda module, *_: clock(module, -1)),
        hooks.register_module_forward_hook(lambda module, *_: clock(module, 1)),
    ):
        summary, sealing = timed(summarize_pictures, 4), timed(seal_dataset, 4)
        dry, after = timed(forecast_pictures), timed(summarize_pictures, 4)
    count, bare = f"{len(dataset):,} pictures", "the bare forward pass"
    return [
        cost(f"time of a summary of {count} at ε = 4, with loading the model", bare, *summary),
        cost(f"time of sealing {count} at ε = 4, with loading the model", bare, *sealing),
        cost("time of a dry run", bare, *dry),
        cost("time of a summary after a dry run", bare, after[0], dry[1]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--pictures", type=int, default=600)
    parser.add_argument("--model", default=STOCK_MODEL)
    parser.add_argument("--int8-only", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore", PpmlWarning)
    split = open_splits(args.source)["train"]
    column = image_column(split.features)
    dataset = Dataset.from_list(
        list(split.cast_column(column, Image(decode=False)).take(args.pictures)), split.features
    )
    rows = [int8(args.model, dataset[:8][column])]
    with tempfile.TemporaryDirectory() as scratch:
        keep_apart(Path(scratch))
        rows += [] if args.int8_only else releases(args.model, dataset)
    print(cards.table(["what", "baseline", "ratio", "measured"], [(a, b, f"{c:.2f}", d) for a, b, c, d in rows]))


if __name__ == "__main__":
    main()

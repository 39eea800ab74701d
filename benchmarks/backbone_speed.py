"""What reading a middle layer saves in a summary and in `predict`, and what int8 saves on the backbone's pass.

python -m benchmarks.backbone_speed LABELLED_SCANS [--pictures 200] [--model ID]

Times are CPU seconds on one thread, and include loading the model. To measure int8 as on a CPU with AVX2 alone, put
ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2 before the command, and add --int8-only.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset, Image

from benchmarks.measuring import Row, in_turns, keep_apart, speedup
from ppml_hf import pipeline, pool, summarize_pictures
from ppml_hf.data.pictures.columns import image_column
from ppml_hf.data.pictures.sources import open_splits
from ppml_hf.models.pictures.backbone import Backbone
from ppml_hf.models.pictures.hardware import use_int8
from ppml_hf.storage import cards
from ppml_hf.storage.locations import STOCK_MODEL


def int8(model: str, pictures: list[Any]) -> Row:
    exact = Backbone.load(model).classifier
    quick, batch = deepcopy(exact), torch.stack([exact.prepare(picture) for picture in pictures])
    if not use_int8(quick.model.base_model, lambda: quick.features(batch[:1])):
        raise SystemExit(f"{model} does not run in int8 here.")
    times = in_turns(lambda: quick.features(batch), lambda: exact.features(batch), rounds=3)
    return speedup("speed of the pass in int8", "fp32", times[0], times[1], len(batch))


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = job()
    return time.process_time() - start, result


def layers(model: str, dataset: Dataset, queries: list[Any], scratch: Path) -> list[Row]:
    summarize = partial(summarize_pictures, epsilon=4, classes=dataset.features["label"].names, model=model, budget=99)
    summarize(dataset.select(range(1)), features=1, skip_unlisted=True)  # imports all that it needs

    def seconds(features: str) -> tuple[float, float]:
        summarizing, summary = timed(lambda: summarize(dataset, features=features))
        pool([summary], scratch / features)
        return summarizing, timed(lambda: pipeline(scratch / features)(queries))[0]

    ours, theirs, baseline = seconds("auto"), seconds("final"), "all layers, as for photographs"
    return [
        speedup(f"speed of a summary of {len(dataset):,} scans at ε = 4", baseline, ours[0], theirs[0], len(dataset)),
        speedup(f"speed of predicting {len(queries):,} scans", baseline, ours[1], theirs[1], len(queries)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--pictures", type=int, default=200)
    parser.add_argument("--model", default=STOCK_MODEL)
    parser.add_argument("--int8-only", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    split = open_splits(args.source)["train"]
    column = image_column(split.features)
    rows = list(split.cast_column(column, Image(decode=False)).take(args.pictures))
    dataset = Dataset.from_list(rows, split.features)
    found = [int8(args.model, dataset[:4][column])]
    with tempfile.TemporaryDirectory() as scratch:
        keep_apart(Path(scratch))
        found += [] if args.int8_only else layers(args.model, dataset, dataset[:32][column], Path(scratch))
    print(cards.table(["what", "baseline", "ratio", "measured"], [(a, b, f"{c:.2f}", d) for a, b, c, d in found]))


if __name__ == "__main__":
    main()

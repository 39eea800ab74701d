"""Seconds between training steps, for speed.py: python -m benchmarks.training_steps recipe|stock DATA OUT"""

import json
import sys
import time
from typing import Any

import numpy as np
from transformers import Trainer, TrainingArguments

from ppml_hf.cli.startup import keep_freed_memory
from ppml_hf.encrypted.provider.parts import trainer_parts
from ppml_hf.encrypted.provider.training import train

WARM_UP = 2


def main() -> None:
    (kind, dataset, out), starts, real = sys.argv[1:], [], Trainer.training_step

    def step(*arguments: Any, **options: Any) -> Any:
        starts.append(time.perf_counter())
        return real(*arguments, **options)

    Trainer.training_step = step
    common = {"output_dir": out, "save_strategy": "no", "eval_strategy": "no", "per_device_train_batch_size": 16}
    if kind == "recipe":
        keep_freed_memory()
        train(
            common | {"dataset": dataset, "image_size": 112, "max_steps": 16, "max_eval_samples": 2, "overwrite": True}
        )
    else:
        parts = trainer_parts(dataset, image_size=112, attn_implementation="sdpa")
        Trainer(args=TrainingArguments(**common, max_steps=10), **parts).train()
    print(json.dumps(np.diff(starts[WARM_UP:]).tolist()))


if __name__ == "__main__":
    main()

"""Every use of another library's private names. Each has a test, which shows when a new version moves it."""

import argparse
from collections.abc import Callable
from typing import Any


def fingerprint_as(kind: type, stand_in: Callable[[Any], str]) -> None:
    """Have the pickler that names the caches of `datasets` see a text in place of each object of this type."""
    from datasets.utils._dill import pklregister

    pklregister(kind)(lambda pickler, value: pickler.save_reduce(str, (stand_in(value),), obj=value))


def forget_origin(dataset: Any, features: Any) -> None:
    """A dataset's info holds its source's folder name and the paths of its files."""
    from datasets import DatasetInfo

    dataset._info = DatasetInfo(features=features)


def cpu_has_bf16() -> bool:
    import torch

    return torch.cpu._is_avx512_bf16_supported()


def attention_of(model: Any) -> str:
    return model.config._attn_implementation


def setting_names(parser: argparse.ArgumentParser) -> list[str]:
    return [action.dest for action in parser._actions]

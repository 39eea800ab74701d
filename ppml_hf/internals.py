"""Every use of another library's private names. Each has a test, which shows when a new version moves it."""

import argparse
import functools
import inspect
from collections.abc import Callable, Iterator
from itertools import islice
from types import FrameType
from typing import Any

MOST_BATCH_BYTES = 2**30  # half of what one Arrow array holds
MAP_FRAMES = 4  # the calls between a transform and the `map` that runs it


def fingerprint_as(kind: type, stand_in: Callable[[Any], str]) -> None:
    """Have the pickler that names the caches of `datasets` see a text in place of each object of this type."""
    from datasets.utils._dill import pklregister

    pklregister(kind)(lambda pickler, value: pickler.save_reduce(str, (stand_in(value),), obj=value))


def runs_on_the_fly() -> bool:
    """Whether the caller runs a transform that `with_transform` set. That keeps only the columns that it returns."""
    from datasets.formatting.formatting import CustomFormatter

    return any(isinstance(frame.f_locals.get("self"), CustomFormatter) for frame in islice(_datasets_calls(), 1))


def is_being_set_as_transform() -> bool:
    return any(frame.f_code.co_name in ("with_transform", "set_transform") for frame in _datasets_calls())


def columns_that_map_removes() -> list[str]:
    """The `remove_columns` of the `map` that runs the caller."""
    for frame in islice(_datasets_calls(), MAP_FRAMES):
        scope = frame.f_locals
        if isinstance(asked := scope.get("remove_columns") or getattr(scope.get("self"), "remove_columns", None), list):
            return asked
    return []


def _datasets_calls() -> Iterator[FrameType]:
    """The calls of `datasets` that led here, innermost first. It tells a transform nothing of how it is used."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith("datasets."):
            yield frame


@functools.cache
def write_large_batches_in_parts() -> None:
    """`map` makes one Arrow array of 1,000 results, which overflows from 846 pixels, and a transform has no say in it.

    From this call on, its writer takes a batch of so many bytes of pictures in parts. It stores the same rows.
    """
    from datasets.arrow_writer import ArrowWriter

    write = ArrowWriter._write_batch

    def write_in_parts(writer: Any, batch_examples: dict[str, Any], *arguments: Any, **keywords: Any) -> None:
        lists = [cells for cells in batch_examples.values() if isinstance(cells, list) and cells]
        largest = max((_picture_bytes(cells[0]) for cells in lists), default=0)
        if not largest or largest * len(lists[0]) <= MOST_BATCH_BYTES:
            return write(writer, batch_examples, *arguments, **keywords)
        rows = max(MOST_BATCH_BYTES // largest, 1)
        for start in range(0, len(lists[0]), rows):
            part = {name: cells[start : start + rows] for name, cells in batch_examples.items()}
            write(writer, part, *arguments, **keywords)

    ArrowWriter._write_batch = write_in_parts


def _picture_bytes(cell: object) -> int:
    from PIL.Image import Image

    if isinstance(cell, Image):
        return cell.width * cell.height * len(cell.getbands())
    return len(cell["bytes"]) if isinstance(cell, dict) and isinstance(cell.get("bytes"), bytes) else 0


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

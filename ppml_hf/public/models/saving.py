"""Saving a transformers model with its processor and its card."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers.utils.logging import set_tqdm_hook


@contextmanager
def without_bars() -> Iterator[None]:
    """Reading or writing a model takes a moment. Downloads keep their bars, which are the Hub client's."""
    before = set_tqdm_hook(lambda bar, arguments, options: bar(*arguments, **options | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(before)


@dataclass
class _Saving:
    """Not a closure, so that a deep copy of the model saves the copy."""

    model: Any
    write_card: Callable[[Path], None]

    def __call__(self, save_directory: str | Path, **options: Any) -> None:
        with without_bars():
            type(self.model).save_pretrained(self.model, save_directory, **options)
        self.model.processor.save_pretrained(save_directory)
        self.write_card(Path(save_directory))


def carrying(model: Any, processor: Any, write_card: Callable[[Path], None]) -> Any:
    """The same model, whose `save_pretrained` now writes all that `pipeline` and `push` need."""
    model.processor, model.save_pretrained = processor, _Saving(model, write_card)
    return model

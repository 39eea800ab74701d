"""Saving a transformers model with its processor and its card, and loading it back."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers.core_model_loading import revert_weight_conversion
from transformers.utils.logging import set_tqdm_hook


@contextmanager
def without_bars() -> Iterator[None]:
    """Reading or writing a model takes a moment. Downloads keep their bars, which are the Hub client's."""
    before = set_tqdm_hook(lambda bar, arguments, options: bar(*arguments, **options | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(before)


def save_model(model: Any, processor: Any, folder: Path, **options: Any) -> None:
    with without_bars():
        type(model).save_pretrained(model, folder, **options)
    processor.save_pretrained(folder)
    open_weights_like_config(folder)


def open_weights_like_config(folder: Path) -> None:
    """safetensors writes files that only their owner can read, so a server's account could not load the model."""
    for weights in folder.glob("*.safetensors"):
        shutil.copymode(folder / "config.json", weights)


@dataclass
class _Saving:
    """Not a closure, so that a deep copy of the model saves the copy."""

    model: Any
    write_card: Callable[[Path], None]

    def __call__(self, save_directory: str | Path, **options: Any) -> None:
        save_model(self.model, self.model.processor, Path(save_directory), **options)
        self.write_card(Path(save_directory))


def carrying(model: Any, processor: Any, write_card: Callable[[Path], None]) -> Any:
    """The same model, whose `save_pretrained` now writes all that `pipeline` and `push` need."""
    model.processor, model.save_pretrained = processor, _Saving(model, write_card)
    return model


def accept_saved_names(model: Any, state: dict[str, torch.Tensor], prefix: str, *_: Any) -> None:
    """A hook for `register_load_state_dict_pre_hook`.

    transformers saves a ViT's encoder under its older names. `from_pretrained` translates them, but Trainer resumes
    through `load_state_dict(strict=False)`, which skips them without an error (transformers issue 48805).
    """
    weights = model.state_dict(keep_vars=True)
    names = {tensor.data_ptr(): name for name, tensor in weights.items()}
    for saved, tensor in revert_weight_conversion(model, weights).items():
        if prefix + saved in state:
            state[prefix + names[tensor.data_ptr()]] = state.pop(prefix + saved)

"""Loading a checkpoint whose tensors have the names that `save_pretrained` gave them.

transformers saves a ViT's encoder under its older names. `from_pretrained` translates them, but Trainer resumes
through `load_state_dict(strict=False)`, which skips them without an error (transformers issue 48805).
"""

from typing import Any

import torch
from transformers.core_model_loading import revert_weight_conversion


def accept_saved_names(model: Any, state: dict[str, torch.Tensor], prefix: str, *_: Any) -> None:
    """A hook for `register_load_state_dict_pre_hook`."""
    own = model.state_dict(keep_vars=True)
    names = {tensor.data_ptr(): name for name, tensor in own.items()}
    for saved, tensor in revert_weight_conversion(model, own).items():
        if prefix + saved in state:
            state[prefix + names[tensor.data_ptr()]] = state.pop(prefix + saved)

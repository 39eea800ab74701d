"""Trainer, with checkpoints that resume whole and a training accuracy for the learning curves."""

from typing import Any

import torch
from transformers import Trainer


class VitTrainer(Trainer):
    def __init__(self, *, decay_all_parameters: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.decay_all_parameters = decay_all_parameters
        self._right_and_seen = torch.zeros(2, device=self.args.device)

    def get_decay_parameter_names(self, model: torch.nn.Module) -> list[str]:
        if self.decay_all_parameters:
            return [name for name, _ in model.named_parameters()]
        return super().get_decay_parameter_names(model)

    def compute_loss(self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, **options: Any) -> Any:
        labels = inputs["labels"]
        loss, outputs = super().compute_loss(model, inputs, return_outputs=True, **options)
        if model.training:
            self._right_and_seen[0] += (outputs["logits"].argmax(-1) == labels).sum()
            self._right_and_seen[1] += len(labels)
        return (loss, outputs) if return_outputs else loss

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            right, seen = self.accelerator.reduce(self._right_and_seen, "sum").tolist()
            logs["accuracy"] = right / max(seen, 1)
            self._right_and_seen.zero_()
        super().log(logs, start_time)

    def _save(self, output_dir: str | None = None, state_dict: dict[str, Any] | None = None) -> None:
        """Trainer's own differs twice, both times for the worse.

        It saves the encoder under its old names, which resuming drops without an error (transformers issue 48805),
        and it pickles the arguments, `hub_token` included.
        """
        if self.args.should_save:
            folder = output_dir or self.args.output_dir
            model = self.accelerator.unwrap_model(self.model, keep_torch_compile=False)
            model.save_pretrained(folder, state_dict=state_dict, save_original_format=False)
            self.processing_class.save_pretrained(folder)

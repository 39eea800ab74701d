"""Trainer, with checkpoints that resume whole and a training accuracy for the learning curves."""

import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Unpack

import torch
from transformers import PrinterCallback, ProgressCallback, Trainer, TrainerCallback, TrainingArguments

from ppml_hf.encrypted.provider.parts import TrainerParts
from ppml_hf.models.pictures.saving import open_weights_like_config, without_bars
from ppml_hf.reporting import progress, say

CHECKPOINTS_OF_A_STREAM = 10


class _SaveStream(TrainerCallback):
    """A stream's epoch ends only with the stream, which may be never."""

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step % min(state.save_steps, math.ceil(state.max_steps / CHECKPOINTS_OF_A_STREAM)) == 0:
            control.should_save = True


class _Reporting(TrainerCallback):
    """Reports progress in place of Trainer's own bar and log, which print."""

    def __init__(self) -> None:
        self.following = ExitStack()

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.advance = self.following.enter_context(progress("Training", state.max_steps - state.global_step))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.advance(1)

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: dict[str, float], **_: Any) -> None:
        if "eval_accuracy" in metrics:
            score = (
                f"AUC {metrics['eval_auc']:.3f}"
                if "eval_auc" in metrics
                else f"accuracy {metrics['eval_accuracy']:.1%}"
            )
            say(f"Step {state.global_step}: loss {metrics['eval_loss']:.3f}, {score}.")


class VitTrainer(Trainer):
    def __init__(
        self,
        *,
        args: TrainingArguments,
        decay_all_parameters: bool = False,
        printing: bool = True,
        **parts: Unpack[TrainerParts],
    ) -> None:
        super().__init__(args=args, **parts)
        self.evaluated = False  # in this process, and not only in the log of a checkpoint
        self._reporting = _Reporting()
        if not printing:
            for callback in list(self.callback_handler.callbacks):
                if isinstance(callback, PrinterCallback | ProgressCallback) or "Notebook" in type(callback).__name__:
                    self.remove_callback(callback)
            self.add_callback(self._reporting)
        if isinstance(self.train_dataset, torch.utils.data.IterableDataset) and self.args.save_strategy == "epoch":
            self.add_callback(_SaveStream)
        self.decay_all_parameters = decay_all_parameters
        self._right_and_seen = torch.zeros(2, device=self.args.device)

    def train(self, resume_from_checkpoint: str | bool | None = None) -> Any:
        with self._reporting.following:
            return super().train(resume_from_checkpoint=resume_from_checkpoint)

    def get_decay_parameter_names(self, model: torch.nn.Module) -> list[str]:
        if self.decay_all_parameters:
            return [name for name, _ in model.named_parameters()]
        return super().get_decay_parameter_names(model)

    def compute_loss(
        self,
        model: Any,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: torch.Tensor | None = None,
    ) -> Any:
        labels = inputs["labels"]
        loss, outputs = super().compute_loss(model, inputs, return_outputs=True, num_items_in_batch=num_items_in_batch)
        if model.training:
            answers = outputs["logits"].argmax(-1) if labels.ndim == 1 else outputs["logits"] > 0
            self._right_and_seen[0] += (answers == labels).sum()
            self._right_and_seen[1] += (labels >= 0).sum()
        return (loss, outputs) if return_outputs else loss

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        self.evaluated |= "eval_accuracy" in logs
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
            with without_bars():
                model.save_pretrained(folder, state_dict=state_dict, save_original_format=False)
            self.processing_class.save_pretrained(folder)
            open_weights_like_config(Path(folder))

"""Reading a training folder, and stopping a run part way."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from transformers import Trainer


def results(folder="out"):
    return json.loads(Path(folder, "eval_results.json").read_text())


def record(folder="out"):
    return json.loads(Path(folder, "run.json").read_text())


def config(folder="out"):
    return json.loads(Path(folder, "config.json").read_text())


@contextmanager
def watching(stop_at=None):
    """Yield each step's number and the weights that it began with. Ctrl-C comes at step `stop_at`."""
    real, steps = Trainer.training_step, []

    def step(self, model, *arguments, **options):
        steps.append((self.state.global_step, {name: part.clone() for name, part in model.state_dict().items()}))
        if self.state.global_step == stop_at:
            raise KeyboardInterrupt
        return real(self, model, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "training_step", step)
        yield steps


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def without_curves(monkeypatch):
    """Drawing them is half of a tiny run's time. The `world` fixture's model has real ones."""
    monkeypatch.setattr("ppml_hf.encrypted.provider.outcome._draw_curves", lambda _, path: path.touch())

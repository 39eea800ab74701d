"""The fastest device, precision and attention that this machine has."""

import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch

from ppml_hf import internals

# Seven bits: without VNNI, the CPU adds pairs of products in 16 bits, and eight would saturate them.
WEIGHT_STEPS = 63
NARROWEST = 256  # in a narrower layer, rounding the inputs costs more time than the integers save
MOST_ERROR = 0.12  # of a feature's length


def best_device() -> str:
    accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    return accelerator.type if accelerator else "cpu"


def best_dtype(device: str | None = None) -> torch.dtype:
    """bf16 only where it is native: emulated, it is slower than fp32."""
    device = device or best_device()
    if device == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device == "cpu" and internals.cpu_has_bf16():
        return torch.bfloat16
    return torch.float32


def best_attention(device: str | None = None, dtype: torch.dtype | None = None) -> str:
    """On a CPU in bf16, plain matrix products beat the fused kernel at ViT's sequence lengths."""
    device = device or best_device()
    return "eager" if device == "cpu" and (dtype or best_dtype(device)) == torch.bfloat16 else "sdpa"


@contextmanager
def using_cores(threads: int | None = None) -> Iterator[None]:
    """`accelerate launch` gives each process one thread, which suits a GPU and idles the other cores of a CPU."""
    before = torch.get_num_threads()
    if threads is None and "ACCELERATE_MIXED_PRECISION" in os.environ and before == 1:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        threads = max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    torch.set_num_threads(threads or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Int8Linear(torch.nn.Module):
    """For x86 CPUs without bf16. Each token has its own scale.

    torch's dynamic quantization shares one over the batch, which costs five times the error, and lets one person's
    picture move the features of the others, past the bound that a privacy proof rests on.
    """

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach()
        self.scales = weight.abs().amax(1).clamp_min(1e-12) / WEIGHT_STEPS
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.scales[:, None]).round().to(torch.int8), None)
        self.bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        step = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_min_(1e-12) / 127
        whole = torch.addcdiv(torch.tensor(128.5), rows, step).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, 128, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, products, step, out=products).view(*inputs.shape[:-1], -1)


def use_int8(model: torch.nn.Module, probe: Callable[[], Any]) -> bool:
    """Swap the wide linear layers, unless that moves what `probe` computes too far. Say whether they were swapped."""
    layers = {
        name: layer
        for name, layer in model.named_modules()
        if type(layer) is torch.nn.Linear and min(layer.weight.shape) >= NARROWEST
    }
    if not layers or platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    exact = probe()
    # Some builds of torch lack the kernel, and some architectures read a layer's weight instead of calling it.
    with suppress(AttributeError, RuntimeError):
        for name, layer in layers.items():
            model.set_submodule(name, Int8Linear(layer))
        if np.linalg.norm(probe() - exact) <= MOST_ERROR * np.linalg.norm(exact):
            return True
    for name, layer in layers.items():
        model.set_submodule(name, layer)
    return False

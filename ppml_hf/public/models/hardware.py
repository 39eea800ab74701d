"""The fastest device, precision and attention that this machine has."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ppml_hf.public import internals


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

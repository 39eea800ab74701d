"""The fastest device, precision and attention that this machine has."""

import ctypes
import os
import platform

import torch

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # glibc's malloc.h


def best_device() -> str:
    accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    return accelerator.type if accelerator else "cpu"


def best_dtype(device: str | None = None) -> torch.dtype:
    """bf16 only where it is native: emulated, it is slower than fp32."""
    device = device or best_device()
    if device == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32


def best_attention(device: str | None = None, dtype: torch.dtype | None = None) -> str:
    """On a CPU in bf16, plain matrix products beat the fused kernel at ViT's sequence lengths."""
    device = device or best_device()
    return "eager" if device == "cpu" and (dtype or best_dtype(device)) == torch.bfloat16 else "sdpa"


def use_cores(threads: int | None = None) -> None:
    """`accelerate launch` gives each process one thread, which suits a GPU and idles the other cores of a CPU."""
    if threads is None and "ACCELERATE_MIXED_PRECISION" in os.environ and torch.get_num_threads() == 1:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        threads = max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    if threads is not None:
        torch.set_num_threads(threads)


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and the next training step faults all of it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)

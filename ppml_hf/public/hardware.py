"""The fastest device, precision and attention that this machine has."""

import torch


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

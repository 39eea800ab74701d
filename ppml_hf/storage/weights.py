"""Checking a model's weights without loading them."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from ppml_hf.errors import PpmlError


def check_weights(path: Path) -> None:
    """Opening a safetensors file checks that its tensors fill it exactly, so a cut one is found at once."""
    try:
        with safe_open(path, "numpy") as file:
            sound = bool(file.keys())
    except SafetensorError:
        sound = False
    if not sound:
        raise PpmlError(f"{path} is cut short or damaged. Copy it again, or write the model again.")

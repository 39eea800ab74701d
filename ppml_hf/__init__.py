"""Train and query Hugging Face models at a provider you do not trust with your data."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that importing the package costs nothing.
_HOMES = {
    "Key": "owner.encrypted.key",
    "Encrypt": "owner.encrypted.transforms",
    "Decrypt": "owner.encrypted.transforms",
    "encrypt_dataset": "owner.encrypted.encrypting",
    "Schema": "public.tables.schema",
    "sanitize_dataset": "owner.tables.releasing",
    "seal_dataset": "owner.sealed.sealing",
    "save_release": "owner.saving",
    "PpmlError": "public.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

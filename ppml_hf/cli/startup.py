"""Keeping an owner's commands quick to start."""

import importlib
import sys

# Each library loads torch through this module wherever it is installed, which costs seconds and serves nothing here.
_WAYS_TO_TORCH = {"datasets": "torch", "skops.io": "sklearn.externals.array_api_compat.torch"}


def import_without_torch(library: str) -> None:
    if (module := _WAYS_TO_TORCH[library]) not in sys.modules:
        sys.modules[module] = None  # type: ignore[assignment]
        try:
            importlib.import_module(library)
        finally:
            del sys.modules[module]

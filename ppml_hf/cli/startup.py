"""Settings of the whole process, which a program may change and a library may not."""

import ctypes
import importlib
import platform
import sys

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # glibc's malloc.h


def import_without_torch(library: str) -> None:
    """`datasets` loads torch wherever it is installed, which costs seconds and serves nothing in an owner's command."""
    if "torch" not in sys.modules:
        sys.modules["torch"] = None  # type: ignore[assignment]
        try:
            importlib.import_module(library)
        finally:
            del sys.modules["torch"]


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and the next training step faults all of it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)

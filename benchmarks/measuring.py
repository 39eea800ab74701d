"""Timing a job beside its baseline, and the inputs that the benchmarks share."""

import io
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from ppml_hf.data.pictures.pixels import sample_photographs

Row = tuple[str, str, float, str]  # what, baseline, ratio, the two measurements


def in_turns(*jobs: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each job's median seconds. They take turns, so that the machine's mood touches all alike."""
    seconds = np.zeros((rounds, len(jobs)))
    for turn, place in np.ndindex(seconds.shape):
        start = time.perf_counter()
        jobs[place]()
        seconds[turn, place] = time.perf_counter() - start
    return np.median(seconds, axis=0).tolist()


def machine() -> str:
    """Ratios differ between processors, so each table names its own."""
    details = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    return f"{name[1] if name else platform.processor()}, {os.cpu_count()} cores"


def speedup(what: str, baseline: str, ours: float, theirs: float, count: int) -> Row:
    return what, baseline, theirs / ours, f"{count / ours:,.1f} and {count / theirs:,.1f} a second"


def cost(what: str, baseline: str, ours: float, theirs: float) -> Row:
    return what, baseline, ours / theirs, f"{ours:.3f} s and {theirs:.3f} s"


def small_pngs(count: int) -> Iterator[bytes]:
    """32-pixel crops of two photographs, as CIFAR-10 stores its pictures."""
    photographs = [image.resize((128, 128)) for image in sample_photographs().values()]
    for row, (x, y) in enumerate(np.random.default_rng(0).integers(0, 96, (count, 2))):
        yield saved(photographs[row % 2].crop((x, y, x + 32, y + 32)), "PNG")


def saved(image: Image.Image, kind: str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind)
    return buffer.getvalue()


def class_folders(root: Path, count: int) -> Path:
    for row, data in enumerate(small_pngs(count)):
        (root / str(row % 2)).mkdir(parents=True, exist_ok=True)
        (root / str(row % 2) / f"{row}.png").write_bytes(data)
    return root


def python(*arguments: object) -> str:
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr[-3000:])
    return done.stdout


def command_cost(*arguments: object) -> tuple[float, float]:
    """Seconds and peak megabytes of `python *arguments`. A small parent measures it, as a child inherits its peak."""
    script = (
        "import resource, subprocess, sys, time; start = time.perf_counter()\n"
        "subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)\n"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)"
    )
    seconds, megabytes = map(float, python("-c", script, *arguments).split())
    return seconds, megabytes


def keep_apart(scratch: Path) -> None:
    """Charge no real ledger."""
    os.environ["PPML_HF_HOME"] = str(scratch / "home")

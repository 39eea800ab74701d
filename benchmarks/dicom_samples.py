"""Which of pydicom's sample files are shown as DCMTK shows them, which differ, and which are refused.

python -m benchmarks.dicom_samples

It needs DCMTK on the path (Debian's `dcmtk`), and takes the files that pydicom and pydicom-data install.
"""

import subprocess
import tempfile
import warnings
from collections import defaultdict
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import Image

from ppml_hf.data.pictures.files import path_as_cell
from ppml_hf.data.pictures.pixels import plain_image
from ppml_hf.data.pictures.rendering import HEADER, Rendering
from ppml_hf.errors import PpmlError

AS_A_VIEWER = Rendering.of(HEADER, "none")
LEVELS = 2  # that a pixel may differ by, for rounding


def samples() -> list[tuple[Path, Any]]:
    """Those that hold pixels."""
    folders = Path(str(files("pydicom"))) / "data/test_files", Path(str(files("data_store"))) / "data"
    scans = [(file, pydicom.dcmread(file, force=True)) for folder in folders for file in sorted(folder.glob("*.dcm"))]
    return [(file, scan) for file, scan in scans if any(tag.group == 0x7FE0 for tag in scan.keys())]  # noqa: SIM118


def by_dcmtk(file: Path, scan: Any, frame: int) -> NDArray[np.uint8] | None:
    """With the file's first table or window, or else from its darkest to its brightest value, and with no overlay."""
    plain = scan.get("BitsAllocated") == 8 or scan.get("PhotometricInterpretation", "")[:4] != "MONO"
    with tempfile.TemporaryDirectory() as folder:
        for window in (["+Wl", "1"], ["+Wi", "1"], ["-W" if plain else "+Wm"]):
            for program in ("dcmj2pnm", "dcml2pnm"):
                out = Path(folder, "frame.pnm")
                if not subprocess.run(
                    [program, "-O", "+F", str(frame), *window, file, out], capture_output=True
                ).returncode:
                    return np.asarray(Image.open(out).convert("RGB"))
    return None


def verdict(file: Path, scan: Any) -> tuple[str, str]:
    """On its first and last frames."""
    count = str(scan.get("NumberOfFrames") or 1)
    worst, share = 0, 0.0
    for frame in {1, int(count) if count.isdecimal() else 1}:
        theirs = by_dcmtk(file, scan, frame)
        try:
            ours = np.asarray(plain_image({"path": path_as_cell(file, frame)}, rendering=AS_A_VIEWER), int)
        except PpmlError as error:
            return "refused by both" if theirs is None else "refused", str(error).partition("#")[2][2:120]
        if theirs is None and scan.file_meta.TransferSyntaxUID in pydicom.uid.JPEG2000TransferSyntaxes:
            with tempfile.TemporaryDirectory() as folder:  # DCMTK has no JPEG 2000, but can still show its pixels
                scan.decompress()
                scan.save_as(copy := Path(folder, file.name))
                outcome, detail = verdict(copy, scan)
            return f"{outcome} once decompressed", detail
        if theirs is None:
            return "read, but not by DCMTK", ""
        apart = np.abs(ours - theirs)
        worst, share = max(worst, apart.max()), max(share, (apart > LEVELS).mean())
    return ("agree", "") if worst <= LEVELS else ("differ", f"by up to {worst} levels, in {share:.1%} of the pixels")


def main() -> None:
    warnings.simplefilter("ignore")
    groups = defaultdict(list)
    for file, scan in samples():
        outcome, detail = verdict(file, scan)
        groups[outcome].append(f"  {file.name} {detail}")
    for outcome, lines in sorted(groups.items()):
        print(f"{outcome}: {len(lines)}", *(lines if not outcome.startswith("agree") else ()), sep="\n")


if __name__ == "__main__":
    main()

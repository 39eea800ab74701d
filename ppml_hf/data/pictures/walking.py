"""The files below a folder: each once, without clutter, and without what ppml-hf itself wrote there."""

from collections import deque
from fnmatch import fnmatch
from pathlib import Path

from ppml_hf.data.pictures.dicom import HEAD_BYTES, is_dicom
from ppml_hf.data.pictures.files import readable
from ppml_hf.errors import PpmlError, listing
from ppml_hf.reporting import say
from ppml_hf.storage import layouts

# The last line cannot be decoded. Such files are listed all the same, so that they are refused by name.
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".jp2"),
    *(".ppm", ".pgm", ".pbm", ".heic", ".heif", ".hif", ".dcm", ".dicom", ".ima"),
    *(".dng", ".cr2", ".nef", ".arw", ".jxl"),
}
VOLUMES = {
    "NIfTI": (".nii", ".nii.gz"),
    "NRRD": (".nrrd", ".nhdr"),
    "MetaImage": (".mha", ".mhd"),
    "MINC": (".mnc",),
    "FreeSurfer": (".mgh", ".mgz"),
}
CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "dicomdir"}
SHEETS = ("*.sheet.png", "*.sheet-[0-9]*.png")
# The files that mark a report, a model and a release. Their charts would otherwise become a class.
OUTPUTS = (("report.html", "report.json"), (layouts.MODEL_CONFIG, "model.safetensors"), ("metrics.json", layouts.CARD))


def is_picture(file: Path) -> bool:
    """By its suffix. Scanners often give DICOM files none, so any other file's start is looked at."""
    if file.suffix.lower() in SUFFIXES:
        return True
    if not file.is_file():
        return False
    with file.open("rb") as start:
        head = start.read(HEAD_BYTES)
    return head[128:] == b"DICM" or (is_dicom(head) and not file.suffix[1:].isalpha())


def refuse_volumes(source: Path, files: list[Path]) -> None:
    for name, suffixes in VOLUMES.items():
        if any(file.name.lower().endswith(suffixes) for file in files):
            raise PpmlError(
                f"{source} holds volumes in the {name} format, which is not read. Pass the DICOM files that they were "
                "made from, or save the slices that you want as PNG or TIFF files."
            )


def below(root: Path, files: list[Path]) -> str:
    return listing(readable(file.relative_to(root)) for file in files)


def walk(root: Path) -> list[Path]:
    """Sorted. A link to a folder is followed last, and only if it leads somewhere new that is not above it."""
    files: list[Path] = []
    repeats: list[Path] = []
    outputs: list[Path] = []
    seen, waiting = set(root.resolve().parents), deque([root])
    while waiting:
        folder = waiting.popleft()
        if (real := folder.resolve()) in seen or (folder != root and real in folder.parent.resolve().parents):
            repeats.append(folder)
            continue
        seen.add(real)
        for entry in sorted(folder.iterdir()):
            if entry.name.startswith(".") or entry.name.casefold() in CLUTTER:
                continue
            if not entry.is_dir():
                if not any(fnmatch(entry.name, pattern) for pattern in SHEETS):
                    files.append(entry)
            elif any(all((entry / name).is_file() for name in marks) for marks in OUTPUTS):
                outputs.append(entry)
            else:
                (waiting.append if entry.is_symlink() else waiting.appendleft)(entry)
    if repeats:
        say(f"Not followed, as these links lead to a folder above them or to one already read: {below(root, repeats)}")
    if outputs:
        say(f"Left out, as these folders hold a report or a model: {below(root, outputs)}")
    return sorted(files)

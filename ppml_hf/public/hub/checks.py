"""What of a folder may leave the machine. Every check here runs before the first byte does."""

from dataclasses import dataclass
from pathlib import Path

from ppml_hf.public import protection
from ppml_hf.public.encrypted.checks import checked_shards
from ppml_hf.public.encrypted.descriptor import COLUMN, Descriptor, is_plain
from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.releases import release as releases
from ppml_hf.public.sealed import release as sealed
from ppml_hf.public.storage.key_files import KEY_PREFIX, key_files
from ppml_hf.public.storage.locations import read_json
from ppml_hf.public.storage.shards import whole_shards
from ppml_hf.public.tables import models
from ppml_hf.public.tables import release as tables

CARD = "README.md"
AUDIT_FILES = ("report.html", "report.json")
VIT_FILES = ("config.json", "model.safetensors", "preprocessor_config.json", CARD)
VIT_REPORTS = ("eval_results.json", "learning_curves.png")


@dataclass(frozen=True)
class Upload:
    folder: Path
    repo_type: str
    files: list[str]
    caveat: str

    @property
    def left_behind(self) -> list[str]:
        sent = {Path(name).parts[0] for name in self.files}
        inside = [f"data/{file.name}" for file in self.folder.glob("data/*") if "data" in sent]
        return sorted({entry.name for entry in self.folder.iterdir()} - sent | set(inside) - set(self.files))


def check_folder(folder: Path, allow_adapted: bool = False) -> Upload:
    if not folder.is_dir():
        raise PpmlError(f"{folder} is not a folder. Pass what `encrypt`, `seal`, `table sanitize` or a recipe wrote.")
    if keys := key_files(folder):
        raise PpmlError(f"The key {keys[0]} lies in the folder. Move it out; nothing was sent.")
    if reports := [file for name in AUDIT_FILES for file in folder.rglob(name)]:
        raise PpmlError(f"{reports[0]} is an audit report, which holds plain data. Move it out; nothing was sent.")
    if (folder / releases.RECORD).exists():
        upload = _release(folder)
    elif (folder / models.RECORD).exists():
        upload = _table_model(folder)
    elif (folder / "config.json").exists():
        upload = _vit(folder, allow_adapted)
    else:
        upload = Upload(folder, "dataset", [*checked_shards(folder), CARD], protection.PICTURES)
    if missing := [name for name in upload.files if not (folder / name).is_file()]:
        raise PpmlError(f"{folder} is incomplete: it lacks {listing(missing)}. Write it again.")
    for name in upload.files:
        if name.endswith((".md", ".json")) and KEY_PREFIX.encode() in (folder / name).read_bytes():
            raise PpmlError(f"{folder / name} holds a key. Take it out; nothing was sent.")
    return upload


def _release(folder: Path) -> Upload:
    release = releases.Release.open(folder)
    files = [*whole_shards(folder), releases.RECORD, CARD]
    if release.record.get("kind") == sealed.KIND:
        sealed.from_release(release, folder)
        return Upload(folder, "dataset", files, protection.SEALED)
    mechanism = tables.from_release(release, folder).mechanism
    if mechanism is None or not mechanism.schema.sensitive:
        raise PpmlError(f"{folder} has no sensitive column, so its rows are plain. Mark some in the schema.")
    return Upload(folder, "dataset", files, protection.TABLES)


def _table_model(folder: Path) -> Upload:
    if not models.TableModel.load(folder, everything=True).schema.sensitive:
        raise PpmlError(f"{folder} was trained with no sensitive column, and its models embed those plain rows.")
    return Upload(folder, "model", list(models.FILES), f"knn and svm embed released rows. {protection.TABLES}")


def check_vit(descriptor: Descriptor | None, adapted: bool, allow_adapted: bool) -> str:
    """What to say of a ViT that may go up."""
    if adapted and not allow_adapted:
        raise PpmlError(f"{protection.ADAPTED} To upload it all the same, pass --allow-adapted.")
    if adapted:
        return protection.ADAPTED
    if is_plain(descriptor):
        return "This model was trained on PLAIN pictures, and can have memorised them."
    return protection.PICTURES


def _vit(folder: Path, allow_adapted: bool) -> Upload:
    config = read_json(folder / "config.json")
    record = config.get(COLUMN)
    descriptor = None if record is None else Descriptor.from_dict(record)
    caveat = check_vit(descriptor, bool(record and record.get("adapted")), allow_adapted)
    files = [*VIT_FILES, *(name for name in VIT_REPORTS if (folder / name).exists())]
    return Upload(folder, "model", files, protection.SEALED if sealed.CONFIG_ENTRY in config else caveat)

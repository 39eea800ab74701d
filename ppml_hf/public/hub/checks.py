"""What of a folder may leave the machine. Every check here runs before the first byte does."""

from dataclasses import dataclass
from pathlib import Path

from ppml_hf.public import protection
from ppml_hf.public.encrypted.checks import check_shards
from ppml_hf.public.encrypted.descriptor import COLUMN, Descriptor, is_plain
from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.releases.kinds import kind_of
from ppml_hf.public.releases.release import Release
from ppml_hf.public.sealed import release as sealed
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.key_files import KEY_PREFIX, key_files
from ppml_hf.public.storage.layouts import Layout
from ppml_hf.public.storage.locations import read_json
from ppml_hf.public.storage.shards import whole_shards
from ppml_hf.public.tables import models


@dataclass(frozen=True)
class Upload:
    folder: Path
    repo_type: str
    layout: Layout
    caveat: str

    @property
    def files(self) -> list[str]:
        return self.layout.files(self.folder)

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
    if reports := [file for name in layouts.AUDIT_REPORT.needed for file in folder.rglob(name)]:
        raise PpmlError(f"{reports[0]} is an audit report, which holds plain data. Move it out; nothing was sent.")
    if (folder / layouts.RELEASE_RECORD).exists():
        upload = _release(folder)
    elif (folder / models.RECORD).exists():
        upload = _table_model(folder)
    elif (folder / layouts.MODEL_CONFIG).exists():
        upload = _vit(folder, allow_adapted)
    else:
        check_shards(folder)
        upload = Upload(folder, "dataset", layouts.ENCRYPTED_DATASET, protection.PICTURES)
    if missing := upload.layout.missing(folder):
        raise PpmlError(f"{folder} is incomplete: it lacks {listing(missing)}. Write it again.")
    for name in upload.files:
        if name.endswith((".md", ".json")) and KEY_PREFIX.encode() in (folder / name).read_bytes():
            raise PpmlError(f"{folder / name} holds a key. Take it out; nothing was sent.")
    return upload


def _release(folder: Path) -> Upload:
    release = Release.open(folder)
    kind = kind_of(release)
    whole_shards(folder)
    kind.check(release)
    kind.check_upload(release)
    return Upload(folder, "dataset", layouts.RELEASE, kind.protection)


def _table_model(folder: Path) -> Upload:
    if not models.TableModel.load(folder, everything=True).schema.sensitive:
        raise PpmlError(f"{folder} was trained with no sensitive column, and its models embed those plain rows.")
    return Upload(folder, "model", models.LAYOUT, f"knn and svm embed released rows. {protection.TABLES}")


def check_vit(descriptor: Descriptor | None, adapted: bool, allow_adapted: bool) -> str:
    """What to say of a ViT that may go up."""
    if adapted and not allow_adapted:
        raise PpmlError(f"{protection.ADAPTED} To upload it all the same, pass {argument('allow_adapted', True)}.")
    if adapted:
        return protection.ADAPTED
    if is_plain(descriptor):
        return "This model was trained on PLAIN pictures, and can have memorised them."
    return protection.PICTURES


def _vit(folder: Path, allow_adapted: bool) -> Upload:
    config = read_json(folder / layouts.MODEL_CONFIG)
    record = config.get(COLUMN)
    descriptor = None if record is None else Descriptor.from_dict(record)
    caveat = check_vit(descriptor, bool(record and record.get("adapted")), allow_adapted)
    return Upload(
        folder, "model", layouts.PICTURE_MODEL, protection.SEALED if sealed.CONFIG_ENTRY in config else caveat
    )

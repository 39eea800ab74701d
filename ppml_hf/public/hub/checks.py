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
from ppml_hf.public.storage.key_files import holds_key, key_files
from ppml_hf.public.storage.layouts import Layout
from ppml_hf.public.storage.locations import read_json, real_path
from ppml_hf.public.storage.marks import says
from ppml_hf.public.storage.weights import check_weights
from ppml_hf.public.table_models import model as table_model

# By the entry in a pooled model's config.
POOLED_FROM = {sealed.CONFIG_ENTRY: protection.SEALED, "ppml_summaries": protection.SUMMARY}
SPACE_MODELS = ("model", "table_model")
SPACE_CAVEAT = (
    "Whoever can read the Space's files can download its models: the app's login guards only the app. Before you "
    "let others reach the app, set the Space's secret PPML_HF_AUTH to user:password."
)
_is_evaluation = says(r'"kind":\s*"evaluation"', "report.json")  # scores alone, and never sent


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
    if not real_path(folder).is_dir():
        raise PpmlError(f"{folder} is not a folder. Pass encrypted pictures, a release, a model or an assembled Space.")
    if keys := key_files(folder):
        raise PpmlError(f"The key {keys[0]} lies in the folder. Move it out; nothing was sent.")
    if layouts.AUDIT_REPORT.recognises(folder):
        raise PpmlError(f"{folder} is an audit report, which holds plain data. Keep it at home; nothing was sent.")
    upload = _upload(folder, allow_adapted)
    if missing := upload.layout.missing(folder):
        raise PpmlError(f"{folder} is incomplete: it lacks {listing(missing)}. Write it again.")
    files = [folder / name for name in upload.files]
    reports = [file for name in layouts.AUDIT_REPORT.needed for file in folder.rglob(name) if file not in files]
    if audits := [file for file in reports if not _is_evaluation(file.parent)]:
        raise PpmlError(f"{audits[0]} is an audit report, which holds plain data. Move it out; nothing was sent.")
    for file in files:
        _check_file(file)
    return upload


def _upload(folder: Path, allow_adapted: bool) -> Upload:
    if (folder / layouts.RELEASE_RECORD).exists():
        return _release(folder)
    if (folder / table_model.RECORD).exists():
        return _table_model(folder)
    if (folder / layouts.MODEL_CONFIG).exists():
        return _picture_model(folder, allow_adapted)
    if layouts.SPACE.recognises(folder):
        inside = [check_folder(folder / name, allow_adapted) for name in SPACE_MODELS if (folder / name).exists()]
        unchecked = set(layouts.SPACE.files(folder)).difference(f"{u.folder.name}/{n}" for u in inside for n in u.files)
        if strays := sorted(name for name in unchecked if name.partition("/")[0] in SPACE_MODELS):
            raise PpmlError(f"{folder} holds {listing(strays, 3)}, which is no part of a model. Move it out.")
        return Upload(folder, "space", layouts.SPACE, " ".join([*(model.caveat for model in inside), SPACE_CAVEAT]))
    check_shards(folder)
    return Upload(folder, "dataset", layouts.ENCRYPTED_DATASET, protection.PICTURES)


def _check_file(file: Path) -> None:
    if (file.suffix in (".md", ".json", ".txt") or file.name == "app.py") and holds_key(file.read_bytes()):
        raise PpmlError(f"{file} holds a key. Take it out; nothing was sent.")
    if file.suffix == ".json":
        read_json(file)
    if file.suffix == ".safetensors":
        check_weights(file)


def _release(folder: Path) -> Upload:
    release = Release.open(folder)
    kind = kind_of(release)
    kind.check(release)
    kind.check_upload(release)
    return Upload(folder, "dataset", layouts.RELEASE, kind.protection)


def _table_model(folder: Path) -> Upload:
    model = table_model.TableModel.load(folder, everything=True)
    if model.holds_rows and not model.schema.sensitive:
        raise PpmlError(f"{folder} was trained with no sensitive column, and its models embed those plain rows.")
    return Upload(folder, "model", table_model.LAYOUT, model.protection)


def check_vit(descriptor: Descriptor | None, adapted: bool, allow_adapted: bool) -> str:
    """What to say of a ViT that may go up."""
    if adapted and not allow_adapted:
        raise PpmlError(f"{protection.ADAPTED} To upload it all the same, pass {argument('allow_adapted', True)}.")
    if adapted:
        return protection.ADAPTED
    if is_plain(descriptor):
        return "This model was trained on PLAIN pictures, and can have memorised them."
    return protection.PICTURES


def _picture_model(folder: Path, allow_adapted: bool) -> Upload:
    config = read_json(folder / layouts.MODEL_CONFIG)
    record = config.get(COLUMN)
    descriptor = None if record is None else Descriptor.from_dict(record)
    caveat = check_vit(descriptor, bool(record and record.get("adapted")), allow_adapted)
    pooled = [words for entry, words in POOLED_FROM.items() if entry in config and record is None]
    return Upload(folder, "model", layouts.PICTURE_MODEL, " ".join(pooled) or caveat)

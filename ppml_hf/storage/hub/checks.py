"""What of a folder may leave the machine. Every check here runs before the first byte does."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppml_hf.encrypted.descriptor import COLUMN, RENDERING_ENTRIES, TRAINED, Descriptor, is_plain
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.models.tables import model as table_model
from ppml_hf.privacy import protection
from ppml_hf.storage import layouts
from ppml_hf.storage.key_files import holds_key, key_files
from ppml_hf.storage.layouts import Layout
from ppml_hf.storage.locations import read_json, real_path
from ppml_hf.storage.marks import says
from ppml_hf.storage.weights import check_weights
from ppml_hf.summaries.kinds import kind_of
from ppml_hf.summaries.release import Release

TEXT_SUFFIXES = (".md", ".json", ".txt", ".html", ".csv")  # of the files that a key could be pasted into
SPACE_MODELS = ("model", "table_model")
SPACE_CAVEAT = (
    "Whoever can read the Space's files can download its models: the app's login guards only the app. Before you "
    "let others reach the app, set the Space's secret PPML_HF_AUTH to user:password."
)
PLAIN_MODEL = "This model was trained on PLAIN pictures, and can have memorised them."
POOLED_MODEL = "This model was made from noised releases or totals alone. Its card gives their ε."
STUDY_RESULT = "These figures were made from noisy totals alone. The card gives their ε."
_is_evaluation = says(r'"kind":\s*"evaluation"', "report.json")
_is_audit_page = says("<title>Privacy audit")


@dataclass(frozen=True)
class Upload:
    folder: Path
    repo_type: str
    layout: Layout
    caveat: str
    plain: bool = False  # it is, or holds, a model that nothing protects

    @property
    def files(self) -> list[str]:
        return self.layout.files(self.folder)

    @property
    def left_behind(self) -> list[str]:
        sent = {Path(name).parts[0] for name in self.files}
        left = {entry.name for entry in self.folder.iterdir()} - sent
        if "data" in sent:
            left |= {f"data/{file.name}" for file in self.folder.glob("data/*")} - set(self.files)
        return sorted(left)


def check_folder(folder: Path, allow_adapted: bool = False, keep: Sequence[str] = ()) -> Upload:
    if not real_path(folder).is_dir():
        raise PpmlError(f"{folder} is not a folder. Pass encrypted pictures, a release, a model or an assembled Space.")
    if keys := key_files(folder):
        raise PpmlError(f"The key {keys[0]} lies in the folder. Move it out; nothing was sent.")
    _refuse_reports(folder)
    upload = _upload(folder, allow_adapted, keep)
    if missing := upload.layout.missing(folder):
        raise PpmlError(f"{folder} is incomplete: it lacks {listing(missing)}. Write it again.")
    for name in upload.files:
        _check_file(folder / name)
    return upload


def _refuse_reports(folder: Path) -> None:
    """An audit holds plain data. An evaluation holds exact scores, and would pass for a study's report.html."""
    for file in folder.rglob("report.*"):
        if layouts.AUDIT_REPORT.recognises(file.parent) or _is_audit_page(file):
            raise PpmlError(f"{file.parent} holds an audit report, which shows plain data. Move it out.")
    if _is_evaluation(folder):
        raise PpmlError(f"{folder} holds an evaluation's report, which no noise protects. Move it out.")


def _upload(folder: Path, allow_adapted: bool, keep: Sequence[str]) -> Upload:
    if (folder / layouts.RELEASE_RECORD).exists():
        return _release(folder)
    if (folder / table_model.RECORD).exists():
        return _table_model(folder)
    if (folder / layouts.MODEL_CONFIG).exists():
        return _picture_model(folder, allow_adapted)
    if layouts.STUDY_RESULT.recognises(folder):
        return Upload(folder, "model", layouts.STUDY_RESULT, STUDY_RESULT)
    if layouts.SPACE.recognises(folder):
        inside = [check_folder(folder / name, allow_adapted) for name in SPACE_MODELS if (folder / name).exists()]
        checked = {f"{model.folder.name}/{name}" for model in inside for name in model.files}
        unchecked = set(layouts.SPACE.files(folder)) - checked
        if strays := sorted(name for name in unchecked if name.partition("/")[0] in SPACE_MODELS):
            raise PpmlError(f"{folder} holds {listing(strays, 3)}, which is no part of a model. Move it out.")
        caveat = " ".join([*(model.caveat for model in inside), SPACE_CAVEAT])
        return Upload(folder, "space", layouts.SPACE, caveat, any(model.plain for model in inside))
    from ppml_hf.encrypted.checks import check_shards  # which loads `datasets`

    check_shards(folder, keep)
    return Upload(folder, "dataset", layouts.ENCRYPTED_DATASET, protection.PICTURES)


def _check_file(file: Path) -> None:
    is_text = file.suffix in TEXT_SUFFIXES or file.name == "app.py"
    if is_text and holds_key(file.read_bytes()):
        raise PpmlError(f"{file} holds a key. Take it out; nothing was sent.")
    if file.suffix == ".json" and _is_marked(read_json(file)):
        raise PpmlError(
            f"{file} holds ranges, lists or class names that were read off private data (`from_data`), which ε does "
            "not cover; nothing was sent. Make the release again under a public schema or list of classes."
        )
    if file.suffix == ".safetensors":
        check_weights(file)


def _is_mark(name: str, value: Any) -> bool:
    return name.endswith("from_data") and value is True


def _is_marked(record: Any) -> bool:
    if isinstance(record, dict):
        return any(_is_mark(name, value) or _is_marked(value) for name, value in record.items())
    return isinstance(record, list) and any(map(_is_marked, record))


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


def require_allowed_adapted(adapted: bool, allowed: bool) -> None:
    if adapted and not allowed:
        raise PpmlError(f"{protection.ADAPTED} To upload it all the same, pass {argument('allow_adapted', True)}.")


def require_allowed_plain(plain: bool, allowed: bool) -> None:
    if plain and not allowed:
        raise PpmlError(f"{PLAIN_MODEL} To upload it all the same, pass {argument('allow_plain', True)}.")


def _picture_model(folder: Path, allow_adapted: bool) -> Upload:
    config = read_json(folder / layouts.MODEL_CONFIG)
    record = config.get(COLUMN)
    descriptor = None if record is None else Descriptor.from_dict(record)
    adapted = bool(record and record.get("adapted"))
    require_allowed_adapted(adapted, allow_adapted)
    # Pooling and studies leave a record in the config, and fine-tuning removes it.
    if not adapted and any(name.startswith(f"{COLUMN}_") for name in config.keys() - {TRAINED, *RENDERING_ENTRIES}):
        return Upload(folder, "model", layouts.PICTURE_MODEL, POOLED_MODEL)
    plain = is_plain(descriptor)
    if adapted:
        caveat = protection.ADAPTED
    elif plain:
        caveat = PLAIN_MODEL
    else:
        caveat = protection.PICTURES
    return Upload(folder, "model", layouts.PICTURE_MODEL, caveat, plain)

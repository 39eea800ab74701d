"""The files that make up each kind of output. Uploads send these alone, and overwriting deletes these alone."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from ppml_hf.storage import marks
from ppml_hf.storage.marks import Mark, says

CARD = "README.md"
SHARDS = "data/*.parquet"
RELEASE_RECORD = "release.json"
MODEL_CONFIG = "config.json"
EVAL_RESULTS = "eval_results.json"
STUDY_RECORD = "study.json"
VALIDATION = "validation.json"
COMPARISON = "comparison.json"
REPORT = "report.html"
STUDY_FILES = (STUDY_RECORD, VALIDATION, REPORT)  # beside the model of a study
TABLE_1, SURVIVAL, FLOW = "table1.csv", "kaplan_meier.csv", "flow.csv"
PAPER_FILES = (TABLE_1, SURVIVAL, FLOW, "analyses/*/*.json", "analyses/*/effects.csv")  # of a study's `analyses`
STUDY_RESULT_TAG = "study-result"  # on the card of a study that trains no model
LOCK = ".ppml-hf.lock"
# What file browsers and Python leave in any folder that they open, and our own lock.
LITTER = re.compile(rf"(^|/)({re.escape(LOCK)}|\.DS_Store|Thumbs\.db|desktop\.ini|\._[^/]*|__pycache__/[^/]*\.pyc)$")


def _matching(folder: Path, patterns: Iterable[str]) -> list[str]:
    found = (file for pattern in patterns for file in sorted(folder.glob(pattern)) if file.is_file())
    names = dict.fromkeys(file.relative_to(folder).as_posix() for file in found)
    return [name for name in names if not LITTER.search(name)]


@dataclass(frozen=True)
class Layout:
    """The tuples hold names or glob patterns below the output's folder. A single file has none."""

    name: str  # for messages, such as "a release"
    needed: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    beside: tuple[str, ...] = ()  # also ours, but never uploaded: checkpoints, or the files of an older format
    mark: Mark | None = None  # knows an output of this kind. Without one, a folder is known by its needed files

    @property
    def patterns(self) -> list[str]:
        return [*self.needed, *self.optional]

    def files(self, folder: Path) -> list[str]:
        return _matching(folder, self.patterns)

    def missing(self, folder: Path) -> list[str]:
        return [pattern for pattern in self.needed if not _matching(folder, [pattern])]

    def recognises(self, path: Path) -> bool:
        """Whether an output of this kind lies at `path`, if only a damaged one."""
        if not (path.is_dir() if self.needed else path.is_file()):
            return False
        if self.mark:
            return self.mark(path)
        return bool(self.needed) and not self.missing(path)

    def foreign(self, folder: Path) -> list[str]:
        """The files and links in the folder that no output of this kind has."""
        ours = set(_matching(folder, [*self.patterns, *self.beside]))
        found = (entry for entry in folder.rglob("*") if entry.is_symlink() or not entry.is_dir())
        names = sorted(entry.relative_to(folder).as_posix() for entry in found)
        return [name for name in names if name not in ours and not LITTER.search(name)]


ENCRYPTED_DATASET = Layout("an encrypted dataset", (SHARDS, CARD), mark=marks.is_encrypted_dataset)
DECRYPTED_DATASET = Layout("a decrypted dataset", (SHARDS, CARD), mark=marks.is_decrypted_dataset)
RELEASE = Layout("a release", (SHARDS, RELEASE_RECORD, CARD), mark=says('"kind":', RELEASE_RECORD))
PICTURE_MODEL = Layout(
    "a picture model from ppml-hf",
    ("model.safetensors", "preprocessor_config.json", CARD, MODEL_CONFIG),
    ("learning_curves.png", EVAL_RESULTS, *STUDY_FILES, "figures/*.svg", "tables/*.csv"),
    ("run.json", "trainer_state.json", "checkpoint-*/**/*"),
    lambda folder: marks.has_our_card(folder) and (folder / MODEL_CONFIG).is_file(),
)
STUDY_RESULT = Layout(
    "the result of a study",  # that trains no model
    (STUDY_RECORD, REPORT, CARD),
    (COMPARISON, f"models/*/{VALIDATION}", f"models/*/{CARD}", *PAPER_FILES, "figures/*.svg", "tables/*.csv"),
    mark=says(rf"^- {STUDY_RESULT_TAG}\s*$", CARD),
)
AUDIT_REPORT = Layout(
    "an audit report", ("report.html", "report.json"), ("rebuilt/*.png",), mark=says('"verdict":', "report.json")
)
SPACE = Layout(
    "an assembled Space",
    ("app.py", "requirements.txt", CARD),
    ("ppml_hf/**/*", "model/*", "table_model/**/*"),
    mark=says(r'\A"""The ppml-hf app\.', "app.py"),
)
DEMO_PICTURES = Layout("the demo's pictures", ("train/*/*.png", "test/*/*.png"))
SCHEMA = Layout("a schema", mark=says(r"\A(?=.*^label:)(?=.*^classes:).*^columns:"))
ENCRYPTED_PICTURE = Layout("an encrypted picture", mark=marks.is_encrypted_picture)
DECRYPTED_PICTURE = Layout("a decrypted picture", mark=marks.is_decrypted_picture)
SHEET = Layout("a sheet of encrypted pictures", mark=marks.is_sheet)
JSON_RESULT = Layout("a result file", mark=Path.is_file)  # inside a folder that its command has already claimed


def release_of(kind: str) -> Layout:
    """A release cost its owner ε, so one of another kind never replaces it."""
    mark = says(rf'"kind":\s*"{re.escape(kind)}"', RELEASE_RECORD)
    return replace(RELEASE, name=f"a {kind.replace('_', ' ')} release", mark=mark)

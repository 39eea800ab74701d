"""The files that make up each kind of output. Uploads send these alone."""

from dataclasses import dataclass
from pathlib import Path

CARD = "README.md"
SHARDS = "data/*.parquet"
RELEASE_RECORD = "release.json"
MODEL_CONFIG = "config.json"
EVAL_RESULTS = "eval_results.json"


@dataclass(frozen=True)
class Layout:
    """`needed` and `optional` are names or glob patterns below the output's folder. A single file has neither."""

    name: str  # for messages, such as "a release"
    needed: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()

    @property
    def patterns(self) -> list[str]:
        return [*self.needed, *self.optional]

    def files(self, folder: Path) -> list[str]:
        found = (file for pattern in self.patterns for file in sorted(folder.glob(pattern)) if file.is_file())
        return list(dict.fromkeys(file.relative_to(folder).as_posix() for file in found))

    def missing(self, folder: Path) -> list[str]:
        return [pattern for pattern in self.needed if not any(map(Path.is_file, folder.glob(pattern)))]


ENCRYPTED_DATASET = Layout("an encrypted dataset", (SHARDS, CARD))
DECRYPTED_DATASET = Layout("a decrypted dataset", (SHARDS, CARD))
RELEASE = Layout("a release", (SHARDS, RELEASE_RECORD, CARD))
PICTURE_MODEL = Layout(
    "a picture model",
    ("model.safetensors", "preprocessor_config.json", CARD, MODEL_CONFIG),
    ("learning_curves.png", EVAL_RESULTS),
)
AUDIT_REPORT = Layout("an audit report", ("report.html", "report.json"), ("rebuilt/*.png",))
SPACE = Layout("an assembled Space", ("app.py", "requirements.txt", CARD), ("ppml_hf/**/*", "model/*", "table_model/*"))
DEMO_PICTURES = Layout("the demo's pictures", ("train/*/*.png", "test/*/*.png"))
SCHEMA = Layout("a schema")
PICTURE = Layout("a picture")
SHEET = Layout("a sheet of encrypted pictures")
JSON_RESULT = Layout("a result file")

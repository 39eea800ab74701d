"""The rows of the table, and the training and scoring of one."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ppml_hf.auditing.encrypted import audit_pictures
from ppml_hf.encrypted.geometry import Geometry
from ppml_hf.encrypted.owner.adapting import adapt
from ppml_hf.encrypted.owner.export import export_encrypted
from ppml_hf.encrypted.owner.key import Key
from ppml_hf.encrypted.provider.settings import build_arguments
from ppml_hf.encrypted.provider.training import train
from ppml_hf.models.pictures.vit import Vit
from ppml_hf.storage import layouts
from ppml_hf.storage.locations import read_json
from ppml_hf.storage.outputs import write_whole

UNRECORDED = ("output_dir", "hub_token")
ALL_FIXED = (196, 768)  # the blocks of a picture, and the values of a block, at the paper's geometry
CURVES = ("loss", "eval_loss", "accuracy", "eval_accuracy")


def protocol_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps({name: settings[name] for name in settings if name not in UNRECORDED}, default=str))


@dataclass(frozen=True)
class Row:
    """Fixed counts are at Horio et al.'s geometry; at another one they become the same shares."""

    fixed_blocks: int
    fixed_pixels: int
    paper: float | None  # the accuracy that Horio, Nishikawa and Kiya report
    adapted: bool = False

    @property
    def name(self) -> str:
        counts = f"{self.fixed_blocks}-{self.fixed_pixels}"
        return f"{counts}-adapted" if self.adapted else counts

    @property
    def title(self) -> str:
        if (self.fixed_blocks, self.fixed_pixels) == ALL_FIXED:
            return "plain"
        counts = f"({self.fixed_blocks}, {self.fixed_pixels})"
        return f"{counts} adapted" if self.adapted else counts

    def key(self, size: int, patch: int) -> Key:
        geometry = Geometry.scaled(size, patch, self.fixed_blocks, self.fixed_pixels)
        return Key.generate(geometry.fixed_blocks, geometry.fixed_pixels, size, patch)

    def result_files(self, root: Path) -> list[Path]:
        return sorted((root / "rows").glob(f"{self.name}.*.json"))


ROWS = (
    Row(*ALL_FIXED, 0.9905),
    Row(196, 0, 0.9749),
    Row(120, 500, 0.9730),
    Row(0, 768, 0.8888),
    Row(60, 350, 0.8401),
    Row(0, 0, 0.6180),
    Row(0, 0, None, adapted=True),
)


@dataclass(frozen=True)
class Run:
    """One repeat of one row. Each step is skipped where its output exists, which makes the experiment resumable."""

    row: Row
    repeat: int
    root: Path

    @property
    def folder(self) -> Path:
        return self.root / self.row.name / f"run-{self.repeat}"

    @property
    def key_file(self) -> Path:
        return self.folder / "owner.key"

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @property
    def model(self) -> Path:
        return self.folder / "model"

    def complete(self, settings: Mapping[str, Any]) -> None:
        """Leave a small file with all that the exhibits need and no key, so that rows from several machines merge."""
        file = self.root / "rows" / f"{self.row.name}.{self.repeat}.json"
        if file.exists():
            return
        if not (self.model / layouts.EVAL_RESULTS).exists():
            self._train(settings)
        if build_arguments(settings)[1].should_save:
            write_whole(file, json.dumps({"protocol": protocol_of(settings), **self._scores()}) + "\n")

    def _scores(self) -> dict[str, Any]:
        key, history = Key.load(self.key_file), read_json(self.model / "trainer_state.json")["log_history"]
        audit = audit_pictures(str(self.data), key).figures["ciphertext_only"]
        return {
            "geometry": asdict(key.geometry),
            "accuracy": read_json(self.model / layouts.EVAL_RESULTS)["eval_accuracy"],
            "ssim_encrypted": audit["ssim_before"],
            "ssim_rebuilt": audit["ssim"],
            "history": [{name: entry[name] for name in ("epoch", *CURVES) if name in entry} for entry in history],
        }

    def _train(self, settings: Mapping[str, Any]) -> None:
        run, args = build_arguments(settings)
        start = str(self.folder / "adapted") if self.row.adapted else run.model_name_or_path
        with args.main_process_first(local=False, desc="encrypting"):
            if not self.key_file.exists():
                vit = Vit.load(
                    run.model_name_or_path, needs_head=False, revision=run.model_revision, token=args.hub_token
                )
                config = vit.model.config
                self.row.key(run.image_size or config.image_size, config.patch_size).save(self.key_file)
            key = Key.load(self.key_file)
            if not self.data.exists():
                export_encrypted(str(run.dataset), self.data, key, revision=run.dataset_revision, **run.reading)
            if self.row.adapted and not Path(start).exists():
                adapt(run.model_name_or_path, key, start, revision=run.model_revision, token=args.hub_token)
        places = {"dataset": str(self.data), "output_dir": str(self.model), "model_name_or_path": start}
        settings = {name: value for name, value in settings.items() if name not in run.reading}
        train({**settings, **places, "dataset_revision": None, "seed": args.seed + self.repeat - 1})

"""The rows of the table, and the training of one."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppml_hf.owner.images.adapt import export_adapted
from ppml_hf.owner.images.export import export_dataset
from ppml_hf.owner.images.key import Key
from ppml_hf.owner.images.transforms import Encrypt
from ppml_hf.provider.vit.run_folder import RESULTS
from ppml_hf.provider.vit.settings import build_arguments
from ppml_hf.provider.vit.training import train
from ppml_hf.public.descriptor import Geometry
from ppml_hf.public.vit import Vit


@dataclass(frozen=True)
class Row:
    """Fixed counts are at the paper's geometry; at another one they become the same shares."""

    fixed_blocks: int
    fixed_pixels: int
    paper: float | None  # the accuracy that Horio, Nishikawa and Kiya report
    adapted: bool = False

    @property
    def name(self) -> str:
        return f"{self.fixed_blocks}-{self.fixed_pixels}" + "-adapted" * self.adapted

    @property
    def title(self) -> str:
        plain = (self.fixed_blocks, self.fixed_pixels) == (196, 768)
        return "plain" if plain else f"({self.fixed_blocks}, {self.fixed_pixels})" + " adapted" * self.adapted


ROWS = (
    Row(196, 768, 0.9905),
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

    def train(self, settings: Mapping[str, Any]) -> None:
        if (self.model / RESULTS).exists():
            return
        run, args = build_arguments(settings)
        start = str(self.folder / "adapted") if self.row.adapted else run.model_name_or_path
        with args.main_process_first(local=False, desc="encrypting"):
            if not self.key_file.exists():
                config = Vit.load(run.model_name_or_path, needs_head=False).model.config
                size, patch = run.image_size or config.image_size, config.patch_size
                geometry = Geometry.scaled(size, patch, self.row.fixed_blocks, self.row.fixed_pixels)
                Key.generate(geometry.fixed_blocks, geometry.fixed_pixels, size, patch).save(self.key_file)
            key = Key.load(self.key_file)
            if not self.data.exists():
                transform = Encrypt(key, run.image_column)
                export_dataset(str(run.dataset), self.data, transform, label_column=run.label_column)
            if self.row.adapted and not Path(start).exists():
                export_adapted(run.model_name_or_path, Path(start), key)
        own = {"dataset": str(self.data), "output_dir": str(self.model), "model_name_or_path": start}
        train({**settings, **own, "seed": args.seed + self.repeat - 1})

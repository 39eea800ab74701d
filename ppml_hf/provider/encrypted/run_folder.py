"""A training folder: when a run may start in it, where it resumes, and how its results arrive."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.storage.layouts import EVAL_RESULTS, MODEL_CONFIG, PICTURE_MODEL

RECORD = "run.json"
LATEST = ("true", "last", "latest")


@dataclass(frozen=True)
class RunFolder:
    path: Path
    record: dict[str, Any]  # what must agree for a stopped run to go on

    def checkpoints(self) -> list[Path]:
        """Oldest first. Trainer writes its state last, so one whose state does not parse was cut short."""
        whole = []
        for state in self.path.glob("checkpoint-*/trainer_state.json"):
            try:
                whole.append((json.loads(state.read_bytes())["global_step"], state.parent))
            except json.JSONDecodeError:
                continue
        return [checkpoint for _, checkpoint in sorted(whole)]

    def resume_point(self, asked: str | None, overwrite: bool) -> Path | None:
        """The checkpoint to go on from. The same command resumes a stopped run unasked."""
        if asked and asked.lower() != "false":
            found = self.checkpoints()[-1:] if asked.lower() in LATEST else [Path(asked)]
            if not found or not (found[0] / "trainer_state.json").exists():
                raise PpmlError(f"There is no whole checkpoint to resume at {found[0] if found else self.path}.")
            if overwrite or found[0].resolve().parent == self.path.resolve() or not self._occupied():
                return found[0]
        elif overwrite or not self._occupied():
            return None
        elif (self.path / RECORD).exists() and not (self.path / EVAL_RESULTS).exists():
            if not (checkpoints := self.checkpoints()):
                return None
            before = json.loads((self.path / RECORD).read_bytes())
            if changed := [name for name, value in self.record.items() if before.get(name) != value]:
                raise PpmlError(
                    f"{self.path} holds a stopped run with another {listing(changed)}. "
                    f"Choose another {argument('output_dir')}, "
                    f"or pass {argument('resume_from_checkpoint', 'last')} or {argument('overwrite', True)}."
                )
            return checkpoints[-1]
        raise PpmlError(
            f"{self.path} already exists. "
            f"Choose another {argument('output_dir')}, or pass {argument('overwrite', True)} to replace it."
        )

    def _occupied(self) -> bool:
        return self.path.exists() and any(self.path.iterdir())

    def begin(self, resuming: Path | None) -> None:
        """Clear another run's checkpoints. An earlier model stays until the new one is whole."""
        self.path.mkdir(parents=True, exist_ok=True)
        if resuming is None:
            for checkpoint in self.path.glob("checkpoint-*"):
                shutil.rmtree(checkpoint)
        (self.path / RECORD).write_text(json.dumps(self.record, indent=2), encoding="utf-8")

    @contextmanager
    def finishing(self) -> Iterator[Path]:
        """Yield a stage for the results. Without config.json nothing loads, so it goes first and returns last."""
        stage = self.path / ".partial"
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir()
        try:
            yield stage
            for name in (EVAL_RESULTS, MODEL_CONFIG):
                (self.path / name).unlink(missing_ok=True)
            for name in ("trainer_state.json", *PICTURE_MODEL.patterns):
                (stage / name).replace(self.path / name)
        finally:
            shutil.rmtree(stage, ignore_errors=True)

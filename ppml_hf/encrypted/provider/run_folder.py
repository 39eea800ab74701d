"""A training folder: when a run may start in it, where it resumes, and how its results arrive."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ppml_hf.encrypted.provider.checkpoints import Checkpoint, latest_checkpoint
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.reporting import warn
from ppml_hf.storage.layouts import EVAL_RESULTS, LITTER, MODEL_CONFIG, PICTURE_MODEL
from ppml_hf.storage.locations import read_json
from ppml_hf.storage.marks import says
from ppml_hf.storage.outputs import check_free, check_outside

RECORD, STAGE = "run.json", ".partial"
LATEST = ("true", "last", "latest")
DATA = {"pictures": "number of pictures", "digest": "set of pictures"}


def _holds_a_run(folder: Path) -> bool:
    """A record that was cut short still counts, beside the checkpoints that it describes."""
    cut = (folder / RECORD).is_file() and any(folder.glob("checkpoint-*/trainer_state.json"))
    return cut or says('"key_id":', RECORD)(folder) or PICTURE_MODEL.recognises(folder)


# A run replaces its own files one by one, so logs and notes may lie beside them.
RUN = replace(PICTURE_MODEL, name="a training run of ppml-hf", beside=("**/*",), mark=_holds_a_run)


@dataclass(frozen=True)
class RunFolder:
    path: Path
    record: dict[str, Any]  # what must agree for a stopped run to go on
    inputs: Sequence[object] = ()

    def resume_point(self, asked: str | Path | bool | None, overwrite: bool, steps: int) -> Checkpoint | None:
        """The checkpoint to go on from, in a run of so many steps. The same command resumes a stopped run unasked."""
        for source in self.inputs:
            check_outside(self.path, source)
        if asked and str(asked).lower() != "false":
            checkpoint = self._asked(asked)
            if not self._owns(checkpoint):
                self._check_free(overwrite, checkpoint.path)
            self._check_continues(checkpoint, steps)
            return checkpoint
        if overwrite or not self._stopped():
            self._check_free(overwrite)
            return None
        if (latest := latest_checkpoint(self.path)) is None:
            has_whole_model = (self.path / MODEL_CONFIG).exists() and (self.path / EVAL_RESULTS).exists()
            self._check_free(overwrite=not has_whole_model)
            return None
        before = _record_in(self.path)
        if before is None or (changed := self._changed(before)):
            other = f"whose {RECORD} is damaged" if before is None else f"with another {listing(changed)}"
            raise PpmlError(
                f"{self.path} holds a stopped run {other}. Choose another {argument('output_dir')}, pass "
                f"{argument('resume_from_checkpoint', 'last')} to go on from it all the same, or "
                f"{argument('overwrite', True)} to delete its checkpoints and start again."
            )
        return latest

    def _asked(self, asked: str | Path | bool) -> Checkpoint:
        latest = str(asked).lower() in LATEST
        checkpoint = latest_checkpoint(self.path) if latest else Checkpoint.at(Path(str(asked)))
        if checkpoint is None:
            raise PpmlError(f"There is no whole checkpoint to resume at {self.path if latest else asked}.")
        if checkpoint.damaged_file():
            raise checkpoint.refusal()
        return checkpoint

    def _check_continues(self, checkpoint: Checkpoint, steps: int) -> None:
        """Resuming skips the steps that were done, so new pictures would get few of them or none."""
        before = _record_in(checkpoint.path.parent)
        new_pictures = before is not None and bool(set(self._changed(before)) & set(DATA.values()))
        remedy = (
            f"To train on from it, pass {argument('model_name_or_path', str(checkpoint.path))} "
            f"and a new {argument('output_dir')}, in place of {argument('resume_from_checkpoint')}."
        )
        if new_pictures and checkpoint.step >= min(steps, checkpoint.last_step):
            raise PpmlError(
                f"{checkpoint.path} is the end of a run on other pictures. Resuming would skip its {checkpoint.step} "
                f"steps, and learn little or nothing from these. {remedy}"
            )
        if new_pictures:
            warn(f"{checkpoint.path} was trained on other pictures, and its steps count as done for these. {remedy}")

    def _changed(self, before: dict[str, Any]) -> list[str]:
        """A run of an earlier version recorded less."""
        return [DATA.get(name, name) for name, value in self.record.items() if before.get(name, value) != value]

    def _owns(self, checkpoint: Checkpoint | None) -> bool:
        return checkpoint is not None and checkpoint.path.resolve().parent == self.path.resolve()

    def _stopped(self) -> bool:
        if not (self.path / RECORD).is_file() or not _holds_a_run(self.path):
            return False
        return not (self.path / EVAL_RESULTS).exists() or (_record_in(self.path) or {}).get("finished") is False

    def _check_free(self, overwrite: bool, *more_inputs: Path) -> None:
        if any(entry.name != STAGE and not LITTER.search(entry.name) for entry in self.path.glob("*")):
            check_free(self.path, RUN, overwrite, (*self.inputs, *more_inputs))

    def begin(self, resuming: Checkpoint | None) -> None:
        """Clear another run's checkpoints. An earlier model stays until the new one is whole."""
        if not self._owns(resuming):
            for checkpoint in self.path.glob("checkpoint-*"):
                if checkpoint.name.removeprefix("checkpoint-").isdecimal():
                    shutil.rmtree(checkpoint)
        with self._staging() as stage:
            self._write_record(stage, finished=False).replace(self.path / RECORD)

    @contextmanager
    def finishing(self) -> Iterator[Path]:
        """Yield a stage for the results. Without config.json nothing loads, so it goes first and returns last."""
        with self._staging() as stage:
            yield stage
            self._write_record(stage, finished=True)
            last = MODEL_CONFIG, EVAL_RESULTS
            for name in reversed(last):
                (self.path / name).unlink(missing_ok=True)
            for name in (*sorted({file.name for file in stage.iterdir()} - set(last)), *last):
                (stage / name).replace(self.path / name)

    def _write_record(self, stage: Path, finished: bool) -> Path:
        (stage / RECORD).write_text(json.dumps(self.record | {"finished": finished}, indent=2), encoding="utf-8")
        return stage / RECORD

    @contextmanager
    def _staging(self) -> Iterator[Path]:
        stage = self.path / STAGE
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir(parents=True)
        try:
            yield stage
        finally:
            shutil.rmtree(stage, ignore_errors=True)


def _record_in(folder: Path) -> dict[str, Any] | None:
    try:
        return read_json(folder / RECORD)
    except (PpmlError, OSError):
        return None

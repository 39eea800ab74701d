"""Trainer's checkpoints: which of them are whole, and how the other machines of a run get one."""

import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import torch
from accelerate.utils import broadcast, broadcast_object_list
from transformers import TrainingArguments

from ppml_hf.errors import PpmlError, argument
from ppml_hf.reporting import warn
from ppml_hf.storage.locations import read_json
from ppml_hf.storage.records import Record, checked
from ppml_hf.storage.weights import check_weights

STATE, WEIGHTS, OPTIMIZER, SCHEDULER = "trainer_state.json", "model.safetensors", "optimizer.pt", "scheduler.pt"
CHUNK = 64_000_000  # bytes that are sent at once, so that a large file never lies whole on a device


class _TrainerState(Record, frozen=True, forbid_unknown_fields=False):
    global_step: int
    max_steps: int


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    step: int
    last_step: int  # of the run that wrote it

    @classmethod
    def at(cls, path: Path) -> "Checkpoint | None":
        """Trainer writes its state last, so a checkpoint whose state does not parse was never completed."""
        try:
            state = checked(read_json(path / STATE), _TrainerState, path)
        except (OSError, PpmlError):
            return None
        return cls(path, state.global_step, state.max_steps)

    def damaged_file(self) -> Path | None:
        """A file that was cut or lost since, as by an interrupted copy. torch's zip files end in an index."""
        try:
            check_weights(self.path / WEIGHTS)
        except (OSError, PpmlError):
            return self.path / WEIGHTS
        pickles = {*self.path.glob("*.pt"), *self.path.glob("*.pth")}
        if pickles:  # Trainer restarts the optimiser and the schedule without a word where one of the two is missing
            pickles |= {self.path / OPTIMIZER, self.path / SCHEDULER}
        return next((file for file in sorted(pickles) if not zipfile.is_zipfile(file)), None)

    def refusal(self) -> PpmlError:
        file = self.damaged_file()
        remedy = (
            f"start again with {argument('overwrite', True)}"
            if file == self.path / WEIGHTS
            else f"keep its weights by training from {argument('model_name_or_path', str(self.path))} "
            f"into another {argument('output_dir')}"
        )
        return PpmlError(f"{file} is cut short or missing, so the run cannot resume. Restore the file, or {remedy}.")


def latest_checkpoint(folder: Path) -> Checkpoint | None:
    """The newest one that is whole."""
    found = sorted(
        filter(None, map(Checkpoint.at, folder.glob("checkpoint-*"))), key=lambda checkpoint: -checkpoint.step
    )
    for checkpoint in found:
        if checkpoint.damaged_file() is None:
            if checkpoint != found[0]:
                warn(f"{found[0].damaged_file()} is cut short or missing, so the run goes back to {checkpoint.path}.")
            return checkpoint
    if found:
        raise found[0].refusal()
    if any(folder.glob("checkpoint-*")):
        warn(f"No checkpoint in {folder} was completed, so none of its steps can be kept.")
    return None


@contextmanager
def on_every_machine(checkpoint: Path | None, args: TrainingArguments) -> Iterator[Path | None]:
    """A place where this process can read the checkpoint. The other machines may not see the first one's disk."""
    first_here = args.process_index - max(args.local_process_index, 0)
    if checkpoint is None or args.world_size == 1 or not _sum(first_here, args):
        yield checkpoint
        return
    copy = Path(args.output_dir) / f".resuming-{first_here}"
    receives = first_here > 0 and args.process_index == first_here  # the first process of each other machine
    files = [file for file in checkpoint.glob("*") if file.is_file()] if args.process_index == 0 else []
    (sizes,) = broadcast_object_list([{file.name: file.stat().st_size for file in files}])
    try:
        if receives:
            shutil.rmtree(copy, ignore_errors=True)
            copy.mkdir(parents=True)
            for state in checkpoint.glob("rng_state_*.pth"):  # each process saved its own, on its own machine
                if zipfile.is_zipfile(state):
                    shutil.copy(state, copy)
        for name, size in sizes.items():
            _send(checkpoint / name, copy / name if receives else None, size, args)
        args.distributed_state.wait_for_everyone()
        yield copy if first_here else checkpoint
    finally:
        if receives:
            shutil.rmtree(copy, ignore_errors=True)


def _sum(number: int, args: TrainingArguments) -> int:
    total = torch.tensor(number, device=args.device)
    torch.distributed.all_reduce(total)
    return int(total)


def _send(source: Path, target: Path | None, size: int, args: TrainingArguments) -> None:
    with (
        source.open("rb") if args.process_index == 0 else nullcontext() as reader,
        target.open("wb") if target else nullcontext() as writer,
    ):
        for start in range(0, size, CHUNK):
            count = min(CHUNK, size - start)
            chunk = torch.frombuffer(bytearray(reader.read(count) if reader else count), dtype=torch.uint8)
            chunk = broadcast(chunk.to(args.device))
            if writer:
                writer.write(chunk.cpu().numpy().data)

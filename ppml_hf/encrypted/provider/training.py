"""One fine-tuning run, from settings to a model folder. It takes no key."""

import math
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import torch
from accelerate.utils import broadcast_object_list
from transformers import TrainingArguments, set_seed

from ppml_hf import internals
from ppml_hf.data.pictures.rendering import Rendering
from ppml_hf.encrypted.cards import hub_name
from ppml_hf.encrypted.descriptor import is_plain
from ppml_hf.encrypted.provider.checkpoints import on_every_machine
from ppml_hf.encrypted.provider.data import TrainingData, load_training_data
from ppml_hf.encrypted.provider.outcome import ON_CARD, RunReport, describe_data
from ppml_hf.encrypted.provider.parts import parts_of, warn_of_exposure
from ppml_hf.encrypted.provider.run_folder import RunFolder
from ppml_hf.encrypted.provider.settings import RunArguments, build_arguments, require_steps
from ppml_hf.encrypted.provider.starting_model import check_fits, fit_to_data
from ppml_hf.encrypted.provider.trainer import VitTrainer
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.models.pictures.hardware import best_attention, using_cores
from ppml_hf.models.pictures.vit import Model, Vit, model_name
from ppml_hf.reporting import say, warn
from ppml_hf.storage.hub.checks import require_allowed_adapted, require_allowed_plain
from ppml_hf.storage.hub.upload import open_repository, push_folder
from ppml_hf.storage.locks import locked
from ppml_hf.storage.outputs import check_name

T = TypeVar("T")


def train(settings: Mapping[str, Any], printing: bool = True) -> tuple[Vit, RunReport]:
    """Train, and write the model and its reports to `output_dir`. With `printing`, Trainer shows its own log."""
    # Trainer's own push would send the whole folder, unchecked and public by default.
    run, args = build_arguments({**settings, "push_to_hub": False})
    repo_id = (args.hub_model_id or Path(args.output_dir).resolve().name) if settings.get("push_to_hub") else None
    set_seed(args.seed)
    with using_cores(run.cpu_threads) if args.use_cpu else nullcontext():
        if not args.do_train:
            with tempfile.TemporaryDirectory() as args.output_dir:  # Trainer makes this folder, whatever it does
                return _score_only(run, args, printing)
        with _claimed(args):
            return _train(run, args, repo_id, printing)


def _on_first_process(decide: Callable[[], T], args: TrainingArguments) -> T:
    """Every process gets the first one's answer or its refusal. The others may see another disk."""
    answer, refusal = None, None
    if args.process_index == 0:
        try:
            answer = decide()
        except PpmlError as error:
            refusal = error
    answer, refusal = broadcast_object_list([answer, refusal])
    if refusal:
        raise refusal
    return answer


@contextmanager
def _claimed(args: TrainingArguments) -> Iterator[None]:
    with ExitStack() as stack:

        def claim() -> None:
            check_name(Path(args.output_dir))
            stack.enter_context(locked(Path(args.output_dir)))

        _on_first_process(claim, args)
        yield


def _train(run: RunArguments, args: TrainingArguments, repo_id: str | None, printing: bool) -> tuple[Vit, RunReport]:
    start = run.model_name_or_path
    data = _data(run, args, _open(start, run, args).classes if run.keep_classes else [])
    folder = RunFolder(Path(args.output_dir), _record(run, args, data), [*run.datasets, start])
    steps = _steps(args, data, folder.record["batch_size"])
    resumed = _on_first_process(lambda: folder.resume_point(args.resume_from_checkpoint, run.overwrite, steps), args)
    with on_every_machine(resumed.path if resumed else None, args) as checkpoint:
        vit = _open(checkpoint or start, run, args)
        if checkpoint:
            check_fits(vit, checkpoint, run, data)
        else:
            fit_to_data(vit, model_name(start), run, data)
        vit.mark_trained()
        if repo_id:  # refused now, not after hours of training
            require_allowed_adapted(vit.adapted, run.allow_adapted)
            require_allowed_plain(is_plain(vit.descriptor), run.allow_plain)
            _on_first_process(
                lambda: open_repository(repo_id, "model", run.public, args.hub_token, overwrite=run.overwrite), args
            )
        trainer = _trainer(run, args, data, vit, printing)
        if args.should_save:
            folder.begin(resumed)
            _announce(run, args, data, vit, checkpoint)
        trainer.accelerator.wait_for_everyone()
        speed = trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None).metrics
    outcome = _outcome(trainer, run, data, vit, folder.record)
    outcome.results["train_samples_per_second"] = speed["train_samples_per_second"]
    if args.should_save:
        with folder.finishing() as stage:
            vit.save(stage)
            trainer.state.save_to_json(str(stage / "trainer_state.json"))
            outcome(stage)
        outcome.show(f"The model is in {folder.path}." if printing else "")
        if trainer.state.global_step == (resumed.step if resumed else 0):
            done = f"{resumed.path} had done all of them" if resumed else "the settings ask for none"
            warn(
                f"No step was trained, as {done}. "
                f"For more, raise {argument('num_train_epochs')} or {argument('max_steps')}."
            )
        if printing and not repo_id:
            stays = vit.adapted or is_plain(data.descriptor)
            step = f"evaluate {folder.path} PICTURES --out scores" if stays else f"push {folder.path} NAME/MODEL"
            say(f"Next: `ppml-hf {step}`.")
    if repo_id and args.process_index == 0:
        push_folder(
            folder.path,
            repo_id,
            public=run.public,
            allow_adapted=run.allow_adapted,
            allow_plain=run.allow_plain,
            overwrite=run.overwrite,
            token=args.hub_token,
        )
    trainer.accelerator.wait_for_everyone()
    trainer.accelerator.unwrap_model(vit.model, keep_fp32_wrapper=False)
    return vit, outcome


def _score_only(run: RunArguments, args: TrainingArguments, printing: bool) -> tuple[Vit, RunReport]:
    """`do_train=False`: the starting model as it is, on the pictures that a run would score on."""
    vit, name = _open(run.model_name_or_path, run, args), model_name(run.model_name_or_path)
    data = _data(run, args, vit.classes)
    if unknown := data.classes[len(vit.classes) :]:
        raise PpmlError(f"{name} does not know {listing(unknown)}, so it cannot be scored without training.")
    check_fits(vit, name, run, data)
    outcome = _outcome(_trainer(run, args, data, vit, printing), run, data, vit, _record(run, args, data))
    if args.should_save:
        outcome.show("Nothing was trained or written; `ppml-hf evaluate` writes a report.")
    return vit, outcome


def _data(run: RunArguments, args: TrainingArguments, known: list[str]) -> TrainingData:
    with args.main_process_first(desc="loading"):
        return load_training_data(run, known, args.seed, args.hub_token)


def _dtype(args: TrainingArguments) -> torch.dtype:
    if args.bf16:
        return torch.bfloat16
    return torch.float16 if args.fp16 else torch.float32


def _open(model: Model, run: RunArguments, args: TrainingArguments) -> Vit:
    attention = run.attn_implementation or best_attention(args.device.type, _dtype(args))
    return Vit.load(model, not args.do_train, attention, revision=run.model_revision, token=args.hub_token)


def _steps(args: TrainingArguments, data: TrainingData, batch_size: int) -> int:
    if data.streamed:
        require_steps(args)
    if args.max_steps > 0:
        return args.max_steps
    steps_per_epoch = math.ceil(len(data.train) / batch_size)
    return math.ceil(args.num_train_epochs * steps_per_epoch)


def _record(run: RunArguments, args: TrainingArguments, data: TrainingData) -> dict[str, Any]:
    values, weights = args.to_dict(), run.class_weights
    return {name: values[name] for name in ON_CARD if name in values} | {
        "batch_size": args.train_batch_size * args.world_size * args.gradient_accumulation_steps,
        "pictures": None if data.streamed else len(data.train),
        "digest": data.digest,
        "key_id": data.descriptor and data.descriptor.key_id,
        "classes": data.classes,
        "reading of pixels": None if data.descriptor else str(Rendering.of(run.window, run.mask)),
        "class_weights": None if weights is None else str(weights),
        "image_size": None if data.descriptor else run.image_size,
        "starting model": Path(model_name(run.model_name_or_path)).name,
    }


def _trainer(run: RunArguments, args: TrainingArguments, data: TrainingData, vit: Vit, printing: bool) -> VitTrainer:
    parts = parts_of(vit, run, data, args.label_smoothing_factor)
    return VitTrainer(args=args, decay_all_parameters=run.decay_all_parameters, printing=printing, **parts)


def _announce(run: RunArguments, args: TrainingArguments, data: TrainingData, vit: Vit, resumed: Path | None) -> None:
    if not is_plain(data.descriptor):
        say(f"Training on pictures encrypted under {data.descriptor}.")
    warn_of_exposure(vit)
    describe_data(data, bool(run.class_weights))
    precision = str(_dtype(args)).removeprefix("torch.")
    say(f"{args.world_size} × {args.device.type}, {precision}, {internals.attention_of(vit.model)} attention.")
    say(f"Scoring on {data.scored_on}." + (f" Resuming from {resumed}." if resumed else ""))


def _outcome(trainer: VitTrainer, run: RunArguments, data: TrainingData, vit: Vit, record: dict[str, Any]) -> RunReport:
    state = trainer.state
    current = [entry for entry in state.log_history if "eval_samples" in entry and entry["step"] == state.global_step]
    fresh = current and trainer.evaluated and not trainer.args.load_best_model_at_end
    results = dict(current[-1]) if fresh else trainer.evaluate()
    if not math.isfinite(results["eval_loss"]):
        raise PpmlError(
            "The training diverged: the loss is not a number, so no model was written. "
            f"Start again with a lower {argument('learning_rate')} and {argument('overwrite', True)}."
        )
    if data.test is not None:
        results |= trainer.evaluate(data.test, metric_key_prefix="test")
    results["scored_on"] = data.scored_on
    start = hub_name(run.model_name_or_path)
    return RunReport(
        results, data.classes, state.log_history, record, start, vit.descriptor, vit.adapted, data.findings
    )

"""One fine-tuning run, from settings to a model folder. It takes no key."""

import json
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from transformers import EvalPrediction, TrainingArguments, set_seed

from ppml_hf.provider.encrypted.data import Collator, TrainingData, load_training_data
from ppml_hf.provider.encrypted.run_folder import RunFolder
from ppml_hf.provider.encrypted.settings import RunArguments, build_arguments
from ppml_hf.provider.encrypted.trainer import VitTrainer
from ppml_hf.public import internals, protection
from ppml_hf.public.encrypted.cards import write_model_card
from ppml_hf.public.encrypted.descriptor import is_plain
from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.hub.checks import check_vit
from ppml_hf.public.hub.upload import open_repository, push_folder
from ppml_hf.public.models.curves import draw_run
from ppml_hf.public.models.hardware import best_attention, using_cores
from ppml_hf.public.models.metrics import named_scores
from ppml_hf.public.models.vit import Normalizer, Vit
from ppml_hf.public.reporting import say, warn
from ppml_hf.public.storage import cards, layouts

RECORDED = ("optim", "learning_rate", "lr_scheduler_type", "weight_decay", "num_train_epochs", "max_steps", "seed")


def train(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Train, write the model and its reports to `output_dir`, and return the scores."""
    # Trainer's own push would send the whole folder, unchecked and public by default.
    run, args = build_arguments({**settings, "push_to_hub": False})
    repo_id = (args.hub_model_id or Path(args.output_dir).resolve().name) if settings.get("push_to_hub") else None
    with using_cores(run.cpu_threads) if args.use_cpu else nullcontext():
        return _train(run, args, repo_id)


def _train(run: RunArguments, args: TrainingArguments, repo_id: str | None) -> dict[str, Any]:
    set_seed(args.seed)
    with args.main_process_first(desc="loading"):
        data = load_training_data(run, args.seed)
    folder = RunFolder(Path(args.output_dir), _record(args, data))
    checkpoint = folder.resume_point(args.resume_from_checkpoint, run.overwrite)
    vit = _starting_model(run, args, data, checkpoint)
    if repo_id and args.should_save:  # refused now, not after hours of training
        check_vit(vit.descriptor, vit.adapted, run.allow_adapted)
        open_repository(repo_id, "model", run.public, args.hub_token)
    trainer = _trainer(run, args, data, vit)
    trainer.accelerator.wait_for_everyone()  # every process has judged the folder before one changes it
    if args.should_save:
        folder.begin(checkpoint)
        _announce(args, data, vit, checkpoint)

    speed = trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint)).metrics
    results = _final_scores(trainer, data) | {"train_samples_per_second": speed["train_samples_per_second"]}
    if args.should_save:
        with folder.finishing() as stage:
            vit.save(stage)
            trainer.state.save_to_json(str(stage / "trainer_state.json"))
            draw_run(trainer.state.log_history, stage / "learning_curves.png")
            (stage / layouts.EVAL_RESULTS).write_text(
                json.dumps(results, indent=2, ensure_ascii=False), encoding="utf-8"
            )
            details = _card_details(folder.record, data, results)
            write_model_card(stage, run.model_name_or_path, vit.descriptor, vit.adapted, *details)
        say(
            f"Accuracy {results['eval_accuracy']:.1%} on {data.scored_on}. The model is in {folder.path}.",
            headline=True,
        )
        if is_plain(data.descriptor):
            warn(protection.PLAIN)
        if repo_id:
            push_folder(folder.path, repo_id, run.public, run.allow_adapted, token=args.hub_token)
    trainer.accelerator.wait_for_everyone()
    return results


def _dtype(args: TrainingArguments) -> torch.dtype:
    return torch.bfloat16 if args.bf16 else torch.float16 if args.fp16 else torch.float32


def _record(args: TrainingArguments, data: TrainingData) -> dict[str, Any]:
    values = args.to_dict()
    return {name: values[name] for name in RECORDED} | {
        "batch_size": args.train_batch_size * args.world_size * args.gradient_accumulation_steps,
        "pictures": getattr(data.train, "num_rows", None),
        "key_id": data.descriptor and data.descriptor.key_id,
        "classes": data.classes.names,
    }


def _starting_model(run: RunArguments, args: TrainingArguments, data: TrainingData, checkpoint: Path | None) -> Vit:
    source = checkpoint or run.model_name_or_path
    attention = run.attn_implementation or best_attention(args.device.type, _dtype(args))
    vit = Vit.load(source, needs_head=False, attention=attention)
    if (checkpoint or vit.descriptor) and vit.descriptor != data.descriptor:
        raise PpmlError(
            f"{source} is a model for {vit.descriptor or 'plain pictures'}, but the dataset holds "
            f"{f'pictures under {data.descriptor}' if data.descriptor else 'plain pictures'}. Use one key for both."
        )
    if checkpoint and vit.classes != data.classes.names:
        raise PpmlError(
            f"{checkpoint} was trained on other classes. Start from it with {argument('model_name_or_path')}."
        )
    if data.descriptor is None:
        vit.resize(run.image_size or vit.image_size)
    elif run.image_size not in (None, data.descriptor.geometry.image_size):
        raise PpmlError(
            f"image_size is {run.image_size}, but the dataset was encrypted under {data.descriptor} and cannot be "
            f"resized. Leave {argument('image_size')} out, or encrypt under a key of that size."
        )
    else:
        vit.bind(data.descriptor, vit.adapted)
    vit.set_classes(data.classes.names)
    return vit


def _trainer(run: RunArguments, args: TrainingArguments, data: TrainingData, vit: Vit) -> VitTrainer:
    def score(prediction: EvalPrediction) -> dict[str, float]:
        return named_scores(prediction.label_ids, prediction.predictions, data.classes.names)

    normalize = Normalizer.of(vit.processor)
    return VitTrainer(
        model=vit.model,
        args=args,
        train_dataset=data.train,
        eval_dataset=data.validation,
        data_collator=Collator(data.image, data.label, data.classes, data.descriptor, vit.image_size, normalize),
        processing_class=vit.processor,
        compute_metrics=score,
        preprocess_logits_for_metrics=lambda logits, _: logits.argmax(-1),
        decay_all_parameters=run.decay_all_parameters,
    )


def _announce(args: TrainingArguments, data: TrainingData, vit: Vit, checkpoint: Path | None) -> None:
    if is_plain(data.descriptor):
        warn(f"{'!' * 79}\n{protection.PLAIN}\n{'!' * 79}")
    else:
        say(f"Training on pictures encrypted under {data.descriptor}.")
    if vit.adapted:
        warn(protection.ADAPTED)
    precision = str(_dtype(args)).removeprefix("torch.")
    say(f"{args.world_size} × {args.device.type}, {precision}, {internals.attention_of(vit.model)} attention.")
    say(f"Scoring on {data.scored_on}." + (f" Resuming from {checkpoint}." if checkpoint else ""))


def _final_scores(trainer: VitTrainer, data: TrainingData) -> dict[str, Any]:
    state = trainer.state
    current = [entry for entry in state.log_history if "eval_accuracy" in entry and entry["step"] == state.global_step]
    results = dict(current[-1]) if current and not trainer.args.load_best_model_at_end else trainer.evaluate()
    if data.test is not None:
        results |= trainer.evaluate(data.test, metric_key_prefix="test")
    return results | {"scored_on": data.scored_on, "eval_samples": getattr(data.validation, "num_rows", None)}


def _card_details(record: dict[str, Any], data: TrainingData, results: dict[str, Any]) -> list[str]:
    recalls = [(f"recall of {cards.text(name)}", f"eval_recall_{name}") for name in data.classes.names]
    scores = [("accuracy", "eval_accuracy"), ("balanced accuracy", "eval_balanced_accuracy"), *recalls]
    return [
        "## Results",
        f"On {data.scored_on}:",
        cards.table(["score", "value"], [(title, f"{results[name]:.1%}") for title, name in scores if name in results]),
        "![Learning curves](learning_curves.png)",
        "## Training",
        cards.table(["setting", "value"], [(name, record[name]) for name in (*RECORDED, "batch_size", "pictures")]),
    ]

"""The settings of a run: defaults, then a YAML file, then flags."""

import argparse
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NoReturn, TypedDict, Unpack

import torch
import yaml
from transformers import HfArgumentParser, TrainingArguments

from ppml_hf import internals
from ppml_hf.data.pictures.sources import Source
from ppml_hf.errors import PpmlError, argument, first_line, listing
from ppml_hf.models.pictures.hardware import best_device, best_dtype
from ppml_hf.storage.locations import STOCK_MODEL
from ppml_hf.storage.yaml_text import read_yaml

AS_IN_ENCRYPT = "For plain pictures: as in `ppml-hf encrypt`."
GPU_LOADERS = 4  # processes that decode pictures while a GPU trains. On a CPU they would take its cores


class _Parsing(TypedDict, total=False):
    """Arguments of argparse's `add_argument`."""

    action: str
    nargs: str
    const: str


def _option(default: Any, text: str, **parsing: Unpack[_Parsing]) -> Any:
    return field(default=default, metadata={"help": text, **parsing})


@dataclass(frozen=True, kw_only=True)
class ReadingArguments:
    """The options of `PictureReading` that a run takes."""

    classes: str | None = _option(None, "All classes or findings, as A,B,C. By default, those that the datasets have.")
    multi_label: bool = _option(False, "A picture has any number of findings, as in Atelectasis|Mass.")
    label_column: str | None = _option(
        None, "The label column, where there is a doubt, or one for each finding as A,B."
    )
    image_column: str | None = _option(None, "The picture column, where there is a doubt.")
    person: str | None = _option(None, "The column that names each picture's person, who stays on one side of a split.")
    per_row: bool = _option(False, "Treat each picture as a person of its own, though people may repeat.")
    near_ids: str | None = _option(None, AS_IN_ENCRYPT)
    series: str | None = _option(None, AS_IN_ENCRYPT)
    labels: str | None = _option(None, AS_IN_ENCRYPT)
    on: str | None = _option(None, AS_IN_ENCRYPT)
    sheet: str | None = _option(None, AS_IN_ENCRYPT)
    skip_unlisted: bool = _option(False, AS_IN_ENCRYPT)
    split_by: str | None = _option(None, AS_IN_ENCRYPT)
    frames: str | None = _option(None, AS_IN_ENCRYPT)
    window: str | None = _option(None, AS_IN_ENCRYPT)
    mask: str | None = _option(None, AS_IN_ENCRYPT, nargs="+")

    @property
    def reading(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(ReadingArguments)}


@dataclass(frozen=True)
class RunArguments(ReadingArguments):
    """What the recipe adds to TrainingArguments."""

    dataset: str | None = _option(
        None,
        "A folder or Hub id, encrypted or (as a baseline) plain. Repeat it to train on several under one key.",
        action="extend",
        nargs="+",
    )
    dataset_revision: str | None = _option(None, "The branch, tag or commit of datasets on the Hub.")
    model_name_or_path: str = _option(STOCK_MODEL, "The ViT to start from. It may be an earlier run's model.")
    model_revision: str | None = _option(None, "The branch, tag or commit of a model on the Hub.")
    keep_classes: bool = _option(False, "Keep the starting model's classes, even those that the datasets lack.")
    class_weights: str | None = _option(
        None,
        "`balanced` makes every class count equally in the loss. Or give weights, such as melanoma=5,eczema=2. "
        "The probabilities then overstate the rare classes.",
        nargs="?",
        const="balanced",
    )
    image_size: int | None = _option(None, "The size for plain pictures. Encrypted ones have their key's.")
    max_train_samples: int | None = _option(None, "Train on a random subset of this size.")
    max_eval_samples: int | None = _option(None, "Score on a random subset of this size.")
    validation_share: float = _option(0.1, "The share held out where there is no validation or test split.")
    streaming: bool = _option(False, "Read the dataset as a stream. Needs --max_steps.")
    total_train_batch_size: int | None = _option(None, "The batch over all devices, in place of a per-device one.")
    decay_all_parameters: bool = _option(False, "Apply weight decay to biases and norms too, as plain SGD does.")
    attn_implementation: str | None = _option(None, "eager or sdpa. By default, the faster on this hardware.")
    cpu_threads: int | None = _option(None, "Threads per process on a CPU. By default, its share of the cores.")
    overwrite: bool = _option(False, "Replace the run in --output_dir and, with --push_to_hub, the model on the Hub.")
    public: bool = _option(False, "With --push_to_hub: make the repository public.")
    allow_adapted: bool = _option(
        False, "With --push_to_hub: upload an adapted model, although its weights reveal the key."
    )
    allow_plain: bool = _option(
        False, "With --push_to_hub: upload a model of plain pictures, although it can have memorised them."
    )

    def __post_init__(self) -> None:
        for name in ("image_size", "max_train_samples", "max_eval_samples", "total_train_batch_size", "cpu_threads"):
            if getattr(self, name) is not None and getattr(self, name) < 1:
                raise PpmlError(f"{argument(name)} must be at least 1.")
        if not 0 < self.validation_share < 1:
            raise PpmlError(f"{argument('validation_share')} is a share between 0 and 1, such as 0.1.")

    @property
    def datasets(self) -> list[Source]:
        """`dataset` is one source, or a list of them."""
        given: Any = self.dataset
        if given is None:
            return []
        return list(given) if isinstance(given, list | tuple) else [given]


DEFAULTS = {
    "output_dir": "outputs/model",
    "learning_rate": 1e-4,
    "per_device_train_batch_size": 16,
    "per_device_eval_batch_size": 32,
    "eval_strategy": "epoch",
    "save_strategy": "epoch",
    "save_total_limit": 1,
    "logging_steps": 25,
    "report_to": "none",
    "do_train": True,
    "ddp_find_unused_parameters": False,
}


class _Parser(HfArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise PpmlError(f"{message}. See --help.")


def parse_flags(flags: Sequence[str], description: str | None = None) -> dict[str, Any]:
    """Only the settings that the flags give."""
    parser = _Parser((RunArguments, TrainingArguments), description=description, allow_abbrev=False)
    parser.usage = "%(prog)s [CONFIG.yaml] [--dataset DIR_OR_ID] [--output_dir DIR] [any TrainingArguments flag]"
    parser.set_defaults(**DEFAULTS)
    unset = object()
    namespace = argparse.Namespace(**dict.fromkeys(internals.setting_names(parser), unset) | {"dataset": []})
    given = {name: value for name, value in vars(parser.parse_args(flags, namespace)).items() if value is not unset}
    if datasets := given.pop("dataset"):
        given["dataset"] = datasets if len(datasets) > 1 else datasets[0]
    return given


def read_config(path: Path) -> dict[str, Any]:
    try:
        config = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise PpmlError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(config, dict):
        raise PpmlError(f"{path} must map settings to values, like `learning_rate: 1.0e-4`.")
    config = {"on" if name is True else name: value for name, value in config.items()}  # as YAML reads that word
    known = {
        option.name: option.default for option in (*fields(RunArguments), *fields(TrainingArguments)) if option.init
    }
    if unknown := [name for name in config if name not in known]:
        raise PpmlError(f"{path} has unknown settings: {listing(unknown)}. --help lists the known ones.")
    if empty := [name for name, value in config.items() if value is None and known[name] is not None]:
        raise PpmlError(f"{path} gives no value for {listing(empty)}. Fill it in, or remove the line.")
    # Names stay as they were typed: to YAML, 2026-01-31 is a date and 010 is 8. This also refuses a repeated setting.
    typed = read_yaml(path)
    config |= {
        name: typed[name]
        for name in ("dataset", "class_weights", "classes", "mask")
        if config.get(name) and name in typed
    }
    datasets = config.get("dataset")
    is_mapping = isinstance(datasets, dict) and bool(datasets)
    is_nested = isinstance(datasets, list) and not all(isinstance(name, str) for name in datasets)
    if is_mapping or is_nested:
        raise PpmlError(f"{path}: `dataset` is a folder or Hub id, or a list of them, like [site-a, site-b].")
    # Scalars go through the flag parser, which checks them and reads 1e-4 (a string to YAML) as a number.
    scalars = {name: value for name, value in config.items() if not isinstance(value, list | dict | None)}
    scalars |= {name: typed.get(name, value) for name, value in scalars.items() if not isinstance(value, bool | float)}
    scalars |= {name: "no" for name, value in scalars.items() if value is False and name.endswith("_strategy")}
    try:
        return config | parse_flags([f"--{name}={value}" for name, value in scalars.items()])
    except PpmlError as error:
        raise PpmlError(f"{path}: {error}") from None


def parse_command_line(argv: Sequence[str], description: str | None = None) -> dict[str, Any]:
    """The settings of `[CONFIG.yaml] [flags]`."""
    if not argv or argv[0].startswith("-"):
        return parse_flags(argv, description)
    flags = parse_flags(argv[1:], description)
    config = read_config(Path(argv[0]))
    if "per_device_train_batch_size" in flags:
        config.pop("total_train_batch_size", None)
    return config | flags


def run_arguments(settings: Mapping[str, Any]) -> RunArguments:
    if unknown := settings.keys() - {field.name for field in fields(RunArguments)}:
        raise PpmlError(f"These are no settings of the data or the model: {listing(sorted(unknown))}.")
    return RunArguments(**settings)


def build_arguments(settings: Mapping[str, Any]) -> tuple[RunArguments, TrainingArguments]:
    """Fill in the defaults, and the fastest precision where none is chosen."""
    run_fields = {field.name for field in fields(RunArguments)}
    run = RunArguments(**{name: value for name, value in settings.items() if name in run_fields})
    values = DEFAULTS | {name: value for name, value in settings.items() if name not in run_fields}
    on_cpu = best_device() == "cpu" or os.environ.get("ACCELERATE_USE_CPU", "").lower() == "true"
    values.setdefault("use_cpu", on_cpu)
    if "bf16" not in values and "fp16" not in values:
        dtype = best_dtype("cpu" if values["use_cpu"] else None)
        values |= {"bf16": dtype == torch.bfloat16, "fp16": dtype == torch.float16}
    values.setdefault("dataloader_pin_memory", not values["use_cpu"])
    values.setdefault("dataloader_num_workers", 0 if values["use_cpu"] or run.streaming else GPU_LOADERS)
    try:
        training = TrainingArguments(**values | {"remove_unused_columns": False})
    except (ValueError, TypeError) as error:
        raise PpmlError(f"The training settings do not fit together: {first_line(error)}") from None
    if run.streaming:
        require_steps(training)
    if run.total_train_batch_size is not None:
        parts = training.world_size * max(1, training.n_gpu) * training.gradient_accumulation_steps
        if run.total_train_batch_size % parts:
            raise PpmlError(f"A batch of {run.total_train_batch_size} does not divide over {parts} devices and steps.")
        training.per_device_train_batch_size = run.total_train_batch_size // parts
    return run, training


def require_steps(args: TrainingArguments) -> None:
    if args.do_train and args.max_steps < 1:
        raise PpmlError(f"A stream has no length, so training on one needs {argument('max_steps')}.")

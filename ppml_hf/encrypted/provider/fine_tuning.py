"""Fine-tuning from Python."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from transformers import ViTForImageClassification

from ppml_hf.data.pictures.sources import Source
from ppml_hf.encrypted.provider.training import train
from ppml_hf.models.pictures.vit import Model
from ppml_hf.storage.locations import STOCK_MODEL


def fine_tune(
    dataset: Source | Sequence[Source],
    model: Model = STOCK_MODEL,
    *,
    output_dir: str | Path | None = None,
    class_weights: str | Mapping[str, float] | None = None,
    revision: str | None = None,
    token: str | None = None,
    **settings: object,
) -> ViTForImageClassification:
    """Fine-tune a ViT on encrypted pictures, as `train_vit.py` does. It takes no key.

    Args:
        dataset: Encrypted pictures with labels: a dataset, a folder or a Hub id, or a list of them under one key.
        model: The ViT to start from: a folder, a Hub id, or a model, which is copied. It may be last month's.
        output_dir: Where to write the model, its reports and checkpoints. The same call then resumes a stopped run.
        class_weights: "balanced", or a weight for each class by name, so that rare classes count for more.
        revision: The branch, tag or commit of a model on the Hub.
        token: A Hub token, for private repositories.
        **settings: Any setting of `train_vit.py` or field of `TrainingArguments`, such as `num_train_epochs`.

    Returns:
        The trained model, with its scores in `eval_results`. Its `save_pretrained` also writes the processor, the
        card and the reports.

    Example:
        >>> encrypted = ppml_hf.encrypt_dataset(pictures, key)
        >>> model = ppml_hf.fine_tune(encrypted, "vit", num_train_epochs=1)
        >>> model.config.id2label
        {0: 'flower', 1: 'temple'}
        >>> model.save_pretrained("tuned")
    """
    named = {"model_name_or_path": model, "model_revision": revision, "hub_token": token}
    with tempfile.TemporaryDirectory() as scratch:
        unsaved = {"save_strategy": "epoch" if settings.get("load_best_model_at_end") else "no"}
        place = {"output_dir": str(output_dir)} if output_dir else {"output_dir": f"{scratch}/model", **unsaved}
        vit, outcome = train(
            {"dataset": dataset, "class_weights": class_weights} | named | place | settings, printing=False
        )
    vit.model.eval_results = outcome.results
    return vit.carrying(outcome).eval()

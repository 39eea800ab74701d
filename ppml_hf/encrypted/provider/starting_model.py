"""The model that a run starts from, fitted to its pictures and classes."""

from dataclasses import replace
from pathlib import Path

from ppml_hf.data.pictures.labels import places_among
from ppml_hf.data.pictures.rendering import Rendering, common
from ppml_hf.encrypted.provider.data import TrainingData
from ppml_hf.encrypted.provider.settings import RunArguments
from ppml_hf.encrypted.provider.sites import held
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.models.pictures.vit import Vit
from ppml_hf.reporting import say, warn

GENERAL = 1000  # classes, from which a model is a general one, such as ImageNet's, whose classes nobody means to keep


def fit_to_data(vit: Vit, name: str, run: RunArguments, data: TrainingData) -> None:
    """Give the model the key, the size, the rendering and the classes of the data."""
    before, trained = vit.classes, vit.trained
    _fit_pictures(vit, name, run, data)
    kept = vit.set_classes(data.classes, data.findings)
    if kept and before != data.classes:
        new = [name for name in data.classes if name not in kept]
        say(f"The model keeps what it knows of {listing(kept)}." + (f" New to it: {listing(new)}." if new else ""))
    lost = [old for old, place in zip(before, places_among(before, data.classes), strict=True) if place is None]
    was_made_for_this_task = trained or (kept and len(before) < GENERAL)
    if lost and was_made_for_this_task:
        warn(
            f"The data lacks {listing(lost)}, which the starting model knew, so the new model will never answer that. "
            f"Add a dataset that has it, or pass {argument('keep_classes', True)}."
        )


def check_fits(vit: Vit, checkpoint: str | Path, run: RunArguments, data: TrainingData) -> None:
    """Refuse data that does not fit a checkpoint, whose model goes on as it is."""
    if vit.descriptor != data.descriptor:
        raise _other_key(vit, str(checkpoint), data)
    if vit.classes != data.classes or vit.multi_label != data.findings:
        raise PpmlError(
            f"{checkpoint} was trained on other classes, so it cannot be resumed. To train on from it, pass it as "
            f"{argument('model_name_or_path')}, with a new {argument('output_dir')}."
        )
    _fit_pictures(vit, str(checkpoint), run, data)


def _other_key(vit: Vit, name: str, data: TrainingData) -> PpmlError:
    return PpmlError(
        f"{name} is a model for {held(vit.descriptor)}, but the dataset holds {held(data.descriptor)}. "
        "Use one key for both."
    )


def _fit_pictures(vit: Vit, name: str, run: RunArguments, data: TrainingData) -> None:
    descriptor, given = data.descriptor, Rendering.of(run.window, run.mask)
    if vit.descriptor and vit.descriptor != descriptor:
        raise _other_key(vit, name, data)
    if descriptor is None:
        vit.take_plain(run.image_size or vit.image_size, vit.rendering.for_training(given))
        return
    if run.image_size not in (None, descriptor.geometry.image_size):
        raise PpmlError(
            f"image_size is {run.image_size}, but the dataset was encrypted under {descriptor} and cannot be "
            f"resized. Leave {argument('image_size')} out, or encrypt under a key of that size."
        )
    if not given.is_default and str(given) != str(descriptor.rendering):
        raise PpmlError(f"The pictures are encrypted already. Leave out {argument('window')} and {argument('mask')}.")
    # A stock model that was only adapted takes any rendering. One that learned from encrypted pictures has theirs.
    if vit.descriptor and (vit.trained or not vit.rendering.is_default):
        rendering = common([vit.rendering, descriptor.rendering], "The model and the dataset")
        descriptor = replace(descriptor, rendering=rendering)
    vit.bind(descriptor, vit.adapted)

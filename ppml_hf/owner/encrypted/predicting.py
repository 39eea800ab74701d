"""Classifying many pictures, here or at a provider's server. A picture that was skipped has an empty answer."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar

from ppml_hf.owner.encrypted.key import Key
from ppml_hf.owner.encrypted.queries import ask_remote
from ppml_hf.owner.remote import Remote
from ppml_hf.public.encrypted.descriptor import Descriptor
from ppml_hf.public.errors import BadPictureError, PpmlError, argument, listing
from ppml_hf.public.models.predictions import Ranking, rankings, write_predictions
from ppml_hf.public.pictures.files import Picture, name_of
from ppml_hf.public.pictures.folders import picture_files
from ppml_hf.public.pictures.notices import warning_once
from ppml_hf.public.pictures.skipping import skip_or_raise
from ppml_hf.public.pictures.window import WindowLike, window_for
from ppml_hf.public.reporting import progress
from ppml_hf.public.storage.layouts import SHARDS

T = TypeVar("T")


def files_in(paths: Sequence[Path]) -> list[Path]:
    """Each file, and in a folder's place all pictures below it, in the order of their names."""
    if missing := [name_of(path) for path in paths if not os.path.lexists(path)]:
        raise PpmlError(f"These are not picture files or folders: {listing(missing)}.")
    if datasets := [name_of(path) for path in paths if any(path.glob(SHARDS))]:
        raise PpmlError(f"{datasets[0]} is a dataset, not a folder of picture files. `ppml-hf evaluate` scores one.")
    return [file for path in paths for file in (picture_files(path) if path.is_dir() else [path])]


def _each(pictures: Sequence[Picture], work: Callable[[Picture], T], skip_bad: bool) -> Iterator[T | None]:
    skipped = 0
    for picture in pictures:
        try:
            yield work(picture)
        except BadPictureError as error:
            skip_or_raise(error, skip_bad, several=len(pictures) > 1)
            if (skipped := skipped + 1) == len(pictures):
                raise PpmlError("None of the pictures could be read.") from None
            yield None


def predict_locally(
    pictures: Sequence[Picture],
    model: str,
    key: Key | None,
    top: int = 5,
    *,
    window: WindowLike = None,
    skip_bad: bool = False,
    revision: str | None = None,
) -> list[Ranking]:
    from ppml_hf.owner.encrypted.local_model import LocalModel

    local = LocalModel.load(model, key, window, revision)
    local.require_key()
    classifier, inputs = local.classifier, _each(pictures, local.prepare, skip_bad)
    answers: list[Ranking] = []
    with progress("Classifying", len(pictures)) as advance, warning_once():
        while batch := list(islice(inputs, classifier.batch_size)):
            sound = [picture for picture in batch if picture is not None]
            ranked = iter(rankings(classifier.probabilities(sound), classifier.classes, top) if sound else ())
            answers += [[] if picture is None else next(ranked) for picture in batch]
            advance(len(batch))
    return answers


def predict_remotely(
    pictures: Sequence[Picture],
    server: str | Remote,
    key: Key | None,
    top: int = 5,
    *,
    window: WindowLike = None,
    skip_bad: bool = False,
) -> list[Ranking]:
    if key is None or key.geometry.moves_nothing:
        raise PpmlError(
            f"A server gets only encrypted pictures. Pass {argument('key')}, with a key that moves something."
        )
    answers: list[Ranking] = []
    with Remote.connect(server) as remote, progress("Asking", len(pictures)) as advance, warning_once():
        descriptor = Descriptor.from_dict(remote.offer("pictures"))
        key.require(descriptor, "The server's model was trained")
        chosen = window_for(window, descriptor.window)
        for answer in _each(pictures, lambda picture: ask_remote(remote, picture, key, top, chosen), skip_bad):
            answers.append(answer or [])
            advance(1)
    return answers


def write_answers(
    out: Path, files: Sequence[Path], answers: Sequence[Ranking], overwrite: bool, inputs: Sequence[str | Path]
) -> None:
    """A CSV line for each file. `answers` rank every class, and a skipped file's cells stay empty."""
    scores = [{entry["label"]: entry["score"] for entry in reversed(ranking)} for ranking in answers]
    classes = sorted({label for row in scores for label in row})
    best = [ranking[0]["label"] if ranking else None for ranking in answers]
    chances = [[row.get(name, float("nan")) for name in classes] for row in scores]
    write_predictions(out, {"file": [name_of(file) for file in files]}, best, classes, chances, overwrite, inputs)

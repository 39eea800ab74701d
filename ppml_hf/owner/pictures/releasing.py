"""The steps that sealing and summarizing share: check, hold out, run the backbone, then hand out or simulate."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ppml_hf.owner.accounts import Charge
from ppml_hf.owner.ledger import Spending
from ppml_hf.owner.picture_summaries.examples import Examples
from ppml_hf.owner.pictures import kept_back
from ppml_hf.owner.pictures.features import KEPT_DAYS, KeptFeatures, features_of
from ppml_hf.owner.pictures.labelled import Labelled, Reading
from ppml_hf.owner.saving import hand_out
from ppml_hf.public.errors import PpmlError, argument
from ppml_hf.public.models.backbone import Backbone
from ppml_hf.public.models.provenance import CONDITION, Origin
from ppml_hf.public.pictures.sources import Source
from ppml_hf.public.pictures.window import as_window
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import say, warn
from ppml_hf.public.storage import layouts
from ppml_hf.public.storage.outputs import check_free, staged


class Mechanism(Protocol):
    @property
    def kind(self) -> str: ...

    def charge(self, unit: str, label: str = "label", count: int = 0) -> Charge:
        """What a release of `count` pictures, with that label column, costs."""

    def choose(self, pictures: Labelled, allowed: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which of the allowed rows it needs, or an error if it cannot take these pictures."""

    def release(self, examples: Examples, backbone: Backbone, origin: Origin) -> Release: ...


@dataclass(frozen=True)
class Destination:
    out: str | Path | None = None  # None keeps the release in memory
    overwrite: bool = False
    holdout: float | None = None

    def __post_init__(self) -> None:
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise PpmlError(f"{argument('holdout')} is a share between 0 and 1, such as 0.2.")
        if self.holdout and self.out is None:
            raise PpmlError(f"{argument('holdout')} needs {argument('out')}, beside which its pictures are written.")

    @property
    def held_out(self) -> Path | None:
        return kept_back.place_beside(Path(self.out)) if self.out is not None and self.holdout else None


def check_first(
    source: Source, reading: Reading, mechanism: Mechanism, spending: Spending, to: Destination
) -> list[Any]:
    """Refuse before any long work what would be refused after it. Returns the inputs, which no output may replace."""
    inputs = [source, reading.model, spending.ledger.path]
    as_window(reading.window)
    if to.out is not None:
        check_free(Path(to.out), layouts.release_of(mechanism.kind), to.overwrite, inputs)
    if to.held_out:
        check_free(to.held_out, kept_back.LAYOUT, to.overwrite, inputs)
    spending.check(mechanism.charge(reading.unit))
    return inputs


@contextmanager
def examples_of(
    pictures: Labelled, wanted: NDArray[np.bool_], reading: Reading, keep: bool = False
) -> Iterator[tuple[Examples, Backbone]]:
    backbone = Backbone.load(reading.model, reading.model_revision, reading.token)
    if backbone.id.name is None:
        warn(f"The backbone is a local model, so the provider will need a copy. {CONDITION}")
    with features_of(pictures.reader, wanted, backbone, as_window(reading.window), keep) as features:
        if skipped := pictures.reader.skipped:
            warn("\n  ".join([f"Skipped {len(skipped)}:", *skipped]))
        labels = np.where(features.filled, pictures.labels, -1)
        yield Examples(features, labels, pictures.people, pictures.classes), backbone
    if keep:
        say(
            f"The features are kept in {KeptFeatures.path()}, so that the real run is quick. They are as private as "
            f"the pictures. That run deletes them, as does any run after {KEPT_DAYS} days, and so may you."
        )


def release_pictures(
    source: Source, reading: Reading, mechanism: Mechanism, spending: Spending, to: Destination
) -> Release:
    inputs = check_first(source, reading, mechanism, spending, to)
    pictures = Labelled.of(source, reading)
    held = kept_back.draw(pictures, to.holdout) if to.holdout else np.zeros(len(pictures.labels), bool)
    wanted = mechanism.choose(pictures, (pictures.labels >= 0) & ~held)
    with ExitStack() as stack:
        examples, backbone = stack.enter_context(examples_of(pictures, wanted, reading))
        if to.held_out:
            folder = stack.enter_context(staged(to.held_out, kept_back.LAYOUT, to.overwrite, inputs))
            kept_back.write(pictures, held, folder)
        origin = Origin(backbone.id, reading.unit, as_window(reading.window))
        charge = mechanism.charge(reading.unit, pictures.label, int((examples.labels >= 0).sum()))
        charge, size = replace(charge, kind=mechanism.kind), 32 * backbone.width * len(pictures.classes)
        release = hand_out(
            charge, lambda: mechanism.release(examples, backbone, origin), spending, to.out, to.overwrite, inputs, size
        )
    if to.held_out:
        say(f"Kept {held.sum():,} plain pictures in {to.held_out}, for `ppml-hf evaluate`. Do not send that folder.")
    return release

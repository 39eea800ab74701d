"""From labelled pictures to a summary."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from datasets import Dataset

from ppml_hf.analyses.head.owner.features import features_of
from ppml_hf.analyses.head.planner import plan_pictures
from ppml_hf.analyses.head.questions import Task
from ppml_hf.analyses.head.site import PictureSite
from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.data.pictures.options import PictureOptionsButClasses, PictureReading
from ppml_hf.data.pictures.owner.labelled import TrainingPictures
from ppml_hf.data.pictures.rendering import ORDINARY
from ppml_hf.data.pictures.sources import Source
from ppml_hf.errors import PpmlError, argument
from ppml_hf.models.pictures.backbone import Backbone
from ppml_hf.models.pictures.provenance import CONDITION, Provenance
from ppml_hf.models.pictures.rehearsal import rehearse
from ppml_hf.privacy.epsilon import checked_epsilon
from ppml_hf.privacy.owner.accounts import Charge
from ppml_hf.privacy.owner.gaussian import DEFAULT_DELTA, ExactGaussian, checked_delta, release_terms
from ppml_hf.privacy.owner.ledger import SHARED_ACCOUNT, Spending
from ppml_hf.reporting import say
from ppml_hf.storage import layouts
from ppml_hf.storage.locations import STOCK_MODEL
from ppml_hf.storage.outputs import check_free, staged
from ppml_hf.summaries.owner import kept_back
from ppml_hf.summaries.owner.saving import hand_out
from ppml_hf.summaries.picture_release import KIND, layer_in_words, to_release
from ppml_hf.summaries.release import Release

BYTES_A_FEATURE = 64  # of a class in a written summary, generously: the room that the disk must have


@dataclass(frozen=True)
class SummaryRequest:
    """What an owner asked for. Making it refuses, before any long work, what would be refused after it."""

    source: Source
    epsilon: float
    delta: float
    reading: PictureReading
    spending: Spending
    model: str | Path = STOCK_MODEL
    features: str | int = "auto"
    model_revision: str | None = None
    out: str | Path | None = None  # None keeps the summary in memory
    overwrite: bool = False
    holdout: float | None = None

    def __post_init__(self) -> None:
        checked_epsilon(self.epsilon)
        checked_delta(self.delta)
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise PpmlError(f"{argument('holdout')} is a share between 0 and 1, such as 0.2.")
        if self.holdout and self.out is None:
            raise PpmlError(f"{argument('holdout')} needs {argument('out')}, beside which its pictures are written.")
        if self.out is not None:
            check_free(Path(self.out), layouts.release_of(KIND.name), self.overwrite, self.inputs)
        if self.held_out:
            check_free(self.held_out, kept_back.LAYOUT, self.overwrite, self.inputs)
        self.spending.check(Charge(float(self.epsilon), "a summary of pictures", float(self.delta), "person"))

    @property
    def inputs(self) -> list[Any]:
        """Which no output may replace."""
        return [self.source, self.model, self.reading.labels, self.reading.renaming, self.spending.ledger.path]

    @property
    def held_out(self) -> Path | None:
        return kept_back.place_beside(Path(self.out)) if self.out is not None and self.holdout else None

    def charge(self, pictures: TrainingPictures, count: int) -> Charge:
        terms = float(self.epsilon), f"a summary of {count:,} pictures", float(self.delta), pictures.unit, KIND.name
        return Charge(*terms, covered=(pictures.label,))


def summarize(request: SummaryRequest) -> Release:
    pictures, reading = TrainingPictures.of(request.source, request.reading), request.reading
    backbone = Backbone.load(request.model, request.model_revision, reading.token)
    task = Task(pictures.classes, pictures.multi_label, backbone.layers(request.features), backbone.space)
    rehearse(backbone, task.layers)
    held = kept_back.draw(pictures, request.holdout) if request.holdout else np.zeros(len(pictures.labels), bool)
    with ExitStack() as stack:
        features = stack.enter_context(features_of(pictures, backbone, task.layers, keep=False))
        examples = features.read(pictures.labelled & ~held, of_one_kind=True)
        if request.held_out:
            folder = stack.enter_context(staged(request.held_out, kept_back.LAYOUT, request.overwrite, request.inputs))
            kept_back.write(pictures, held, folder)

        def draw() -> Release:
            noise = ExactGaussian(request.epsilon, request.delta)
            planner = plan_pictures(task, noise.scale(1, 1), pictures.unit == "person")
            summary = answer_at_home(planner, [PictureSite(task, examples)], noise)
            rendering = ORDINARY if summary.ordinary and reading.rendering.is_default else reading.rendering
            provenance = Provenance(backbone=backbone.id, unit=pictures.unit, rendering=rendering)  # type: ignore[arg-type]
            return to_release(summary, provenance, release_terms(noise))

        charge = request.charge(pictures, len(examples.used))
        size = BYTES_A_FEATURE * max(backbone.space(layer).width for layer in task.layers) * len(task.classes)
        release = hand_out(charge, draw, request.spending, request.out, request.overwrite, request.inputs, size)
    chosen = release.record["layer"]
    say(f"Its features are {layer_in_words(chosen)}, as with {argument('features', str(chosen or 'final'))}.")
    if backbone.id.name is None:
        say(f"The backbone is a local model, so the provider will need a copy. {CONDITION}")
    if request.held_out:
        say(f"Kept {held.sum():,} plain pictures in {request.held_out}, for `ppml-hf evaluate`. Do not send them.")
    return release


def summarize_pictures(
    pictures: Source,
    epsilon: float,
    *,
    classes: Sequence[str] | None = None,
    delta: float = DEFAULT_DELTA,
    model: str | Path = STOCK_MODEL,
    features: str | int = "auto",
    model_revision: str | None = None,
    account: str = SHARED_ACCOUNT,
    budget: float | None = None,
    site: str | None = None,
    period: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    holdout: float | None = None,
    **reading: Unpack[PictureOptionsButClasses],
) -> Dataset:
    """Charge the ledger, and return noisy totals over labelled pictures, from which `pool` makes a classifier.

    The summary is (ε, δ)-differentially private for each person: their pictures, their labels and their number.

    Args:
        pictures: A `Dataset`, `DatasetDict`, stream, folder or Hub id. Of several splits, `train` is used.
        epsilon: The privacy loss, such as 1 or 4. Smaller protects more.
        classes: The public list of classes, or of findings. It is required.
        delta: The small chance that the bound of ε fails.
        model: The backbone: a public image model on the Hub or in a folder, which all owners share.
        features: "middle" for scans, "final" for photographs, or a layer's number. "auto" tells scans by their lack of
            colour, from a noisy total.
        model_revision: The revision of a backbone on the Hub.
        account: The ledger account that is charged.
        budget: The most ε that the account may spend in all.
        site: Your hospital's name in the summary. Its later summaries replace this one in `pool`.
        period: When the pictures are from, such as "2026". Summaries of different periods add up.
        out: A folder to write the summary to, as `save_release` would.
        overwrite: Replace an earlier summary at `out`.
        holdout: Keep about this share of the people out, and write their plain pictures to `<out>-holdout`.
        **reading: How to read the pictures: the options of `PictureReading`.

    Returns:
        A `Dataset` with one row for each class, for `pool`, `save_release`, `push` and `audit`.

    Example:
        >>> summary = ppml_hf.summarize_pictures(pictures, epsilon=4, classes=["flower", "temple"], model="vit")
        >>> len(summary)
        2
    """
    spending = Spending(account, budget, site=site, period=period)
    how, to = PictureReading(classes=classes, **reading), (out, overwrite, holdout)
    request = SummaryRequest(pictures, epsilon, delta, how, spending, model, features, model_revision, *to)
    return summarize(request).to_dataset()

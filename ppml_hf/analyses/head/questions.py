"""What a planner may ask about a site's pictures. The answers are in `analyses/head/site.py`.

A sum is over the pictures, where each of a person's m weighs 1/m, or 1/max(m, cap) if the question has a `cap`. The
first round is that of the tables: `Sizes` and `Repeats`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from ppml_hf.analyses.rounds import Check, Question
from ppml_hf.analyses.sizes import Cap
from ppml_hf.errors import PpmlError
from ppml_hf.models.pictures.heads import FeatureSpace
from ppml_hf.storage.records import Floats, Record

if TYPE_CHECKING:
    from ppml_hf.studies.study import Study

MAX_CLASSES = 1000
BIAS_INPUT = 0.2  # the constant that follows x in a head's input
SHARPNESS = (0.0, 0.25, 1.0, 4.0)  # the factors on a head's logits at which its confidence is measured
LOGIT_BOUND = 8.0  # of `LogitMoments`


@dataclass(frozen=True)
class Task:
    """The public terms, which planner and sites agree on."""

    classes: Sequence[str]
    findings: bool  # a picture has any number of the classes
    layers: tuple[int, ...]  # that may be read. Of two, the first suits photographs and the second scans
    space: Callable[[int], FeatureSpace]

    def __post_init__(self) -> None:
        if len(self.classes) > MAX_CLASSES:
            raise PpmlError(f"There is a limit of {MAX_CLASSES:,} classes, and {len(self.classes):,} are listed.")

    @classmethod
    def of(cls, study: "Study") -> "Task":
        assert study.pictures
        terms, backbone = study.pictures, study.backbone
        classes = [name.strip() for name in terms.classes]
        return cls(classes, terms.findings, backbone.layers(terms.features), backbone.space)


class View(Record, frozen=True):
    """How a feature f becomes x = (Ff − centre) / radius. The rows of F are the layer's leading `directions`."""

    layer: int  # one of the task's
    directions: Annotated[int, Meta(ge=1)]  # up to the layer's width
    centre: Floats
    radius: Annotated[float, Meta(gt=1e-30, lt=1e30)]


class Monochrome(Question, frozen=True, kw_only=True):
    """Σ ±1, with + for a picture that is grey, or all in one tint."""


class EightBit(Question, frozen=True, kw_only=True):
    """Σ ±1, with + for an ordinary 8-bit picture, which every version of ppml-hf reads alike."""


class Prevalences(Question, frozen=True, kw_only=True):
    """Σ (1, y), where y is 0 or 1 for each finding. It is sent as Σ (½, y − ½), which is shorter."""

    cap: Cap


class LogRadius(Question, frozen=True, kw_only=True):
    """Σ log |x|, each clipped to ±1."""

    view: View


class Directions(Question, frozen=True, kw_only=True):
    """Σ x / |x|, in one row or in one for each class."""

    view: View
    by_class: bool = False


class Weights(Record, frozen=True):
    """A linear head, whose evidence is z = W (x, BIAS_INPUT). Its probabilities are those of z + offsets."""

    view: View
    matrix: Floats
    offsets: Floats  # the log of each class's size, or each finding's log-odds


class Gradient(Question, frozen=True, kw_only=True):
    """Σ (y − p) ⊗ (x, BIAS_INPUT): the clipped gradient of the log-likelihood."""

    head: Weights


class Assessment(Question, frozen=True, kw_only=True):
    """A question about a head that was fitted to the same pictures, each of which first takes its own part out:

    z − memorised·y − influence·|x|²·(y − p), where `memorised` and `influence` have a value for each class.
    """

    head: Weights
    memorised: Floats
    influence: Floats
    cap: Cap


class Confidence(Assessment, frozen=True, kw_only=True):
    """Σ of whether the predicted class is right, and of its probability at each SHARPNESS, each less ½."""


class LogitMoments(Assessment, frozen=True, kw_only=True):
    """For each finding, Σ (u, u²), or with `positives` Σ y·u, where u = z / LOGIT_BOUND, clipped to ±1."""

    positives: bool


class Agreement(Check, frozen=True, kw_only=True):
    """Whether a site's labels and pictures contradict the pool's head."""

    head: Weights

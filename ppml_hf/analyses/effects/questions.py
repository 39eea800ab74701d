"""What a study of analyses asks of its sites: a regression's questions, each about one selection of the plan."""

from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta

from ppml_hf.analyses.regression.crosstabs import Crosstabs, LifeTables
from ppml_hf.analyses.regression.questions import Derivative, RegressionCheck
from ppml_hf.analyses.rounds import Check, Question
from ppml_hf.analyses.sizes import Repeats, Sizes

Place = Annotated[int, Meta(ge=0)]  # among the plan's selections


class Flow(Question, frozen=True, kw_only=True):
    """The people whom each of a selection's criteria leaves out, and then those who stay: without and with the event.

    The study's own cohort starts from everyone, and has the study's criteria. Any other selection starts from those who
    meet these, and has one count for its own criteria together, and one for missing cells.
    """

    selection: Place


class OfSelection(Question, frozen=True, kw_only=True):
    """The answer of the selection's rows to `asked`, whose own share is not read."""

    selection: Place
    asked: Derivative | Crosstabs | LifeTables | Sizes | Repeats
    period: tuple[float, float] | None = None  # for a Derivative: only the follow-up between these times


class CheckOfSelection(Check, frozen=True, kw_only=True):
    selection: Place
    asked: RegressionCheck


def addressed(selection: int, period: tuple[float, float] | None = None) -> Callable[[Any], Question]:
    """Turns a regression's question into one about that selection."""

    def reword(asked: Any) -> Question:
        if isinstance(asked, RegressionCheck):
            return CheckOfSelection(share=asked.share, selection=selection, asked=asked)
        return OfSelection(share=asked.share, selection=selection, asked=asked, period=period)

    return reword

"""Which class of a survival outcome is the event. Mistaking it for censoring turns every hazard ratio around."""

import re
from collections.abc import Sequence

from ppml_hf.data.tables import vocabulary
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.data.tables.source import Cells
from ppml_hf.errors import PpmlError, argument


def proposed_event(header: str, classes: Sequence[str]) -> int | None:
    """The event's place among the classes, or None where their words and the header leave a doubt."""
    by_words = [_says_event(name) for name in classes]
    if by_words.count(True) == 1:
        return by_words.index(True)
    if by_words.count(False) == len(classes) - 1:
        return next(place for place, says in enumerate(by_words) if says is not False)
    answers = [_says_yes(name) for name in classes]
    if _could_go_either_way(header):
        return None
    if _says_event(header) is False:  # CDISC numbers the reasons for censoring from 1, so there may be more classes
        return answers.index(False) if answers.count(False) == 1 else None
    return answers.index(True) if len(classes) == 2 and set(answers) == {True, False} else None


def _could_go_either_way(header: str) -> bool:
    """Whether a header leaves open what 1 means, as cens, vital_status, dead_or_alive and death_censored do."""
    censored, spared, struck = (vocabulary.mentions(header, topic) for topic in ("censored", "spared", "struck"))
    names_both = struck and (censored or spared)
    names_neither = vocabulary.mentions(header, "either way") and not censored
    return names_both or names_neither


def _says_event(text: str) -> bool | None:
    """True for words like dead, False for words like alive, censored and event-free, and None for any others."""
    if vocabulary.mentions(text, "censored") or vocabulary.mentions(text, "spared"):
        means_event = False
    elif vocabulary.mentions(text, "struck"):
        means_event = True
    else:
        return None
    # "Alive with relapse" and "alive without disease" are each an event in some studies.
    if vocabulary.mentions(text, "spared") and vocabulary.mentions(text, "struck"):
        return False if vocabulary.mentions(text, "negation") else None
    return means_event != vocabulary.mentions(text, "negation")


def _says_yes(name: str) -> bool | None:
    if re.fullmatch(r"-\d+", name):
        return None
    if vocabulary.all_among([name], "finding"):
        return True
    return False if vocabulary.all_among([name], "no finding") else None


def require_event_as_positive(outcome: Survival, cells: Cells) -> None:
    """Refuse a schema whose `positive` is, by its own words, the class of those who had no event."""
    positive = outcome.positive or ""
    flagged = _says_event(outcome.label) is False and _says_yes(positive)
    if not (flagged or _says_event(positive) is False) or cells.takes_as_is(outcome.label):
        return
    event = proposed_event(outcome.label, outcome.classes)
    if event is not None and event != outcome.positive_number:
        raise PpmlError(
            f"The schema has `positive: {positive}` as the event, but in {outcome.label!r} that seems to mean that no "
            f"event was seen. Write `positive: {outcome.classes[event]}`. If {positive} is the event, pass "
            f"{argument('as_is', outcome.label)}."
        )

"""A site's examples as every model has scored them, and the site that answers for them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ppml_hf.errors import PpmlError
from ppml_hf.models.scored import Scored
from ppml_hf.storage.records import Integers
from ppml_hf.studies.study import Study
from ppml_hf.validation.site import Membership, Validated, ValidationSite


@dataclass(frozen=True)
class ScoredExamples:
    """The same examples for each model, in the study file's order."""

    scored: Mapping[str, Scored]
    outcome: Validated
    groups: Integers  # each example's place among the values of `by`, or −1
    rows: Integers  # the first row or picture of each

    @property
    def people(self) -> Integers:
        return next(iter(self.scored.values())).person_numbers

    def site(self, study: Study, homes: Integers | int) -> ValidationSite:
        """A question names a model, which has been run already. `homes` is the site's place, or each example's."""

        def work(name: str) -> int:
            if name not in self.scored:
                raise PpmlError("A question names a model that the study does not validate.")
            return 1

        return ValidationSite(str, self.scored.__getitem__, work, self.outcome, memberships(study, self.groups, homes))


def memberships(study: Study, groups: Integers, homes: Integers | int) -> list[Membership]:
    """In the order of the study's groupings."""
    sites = np.zeros(len(groups), np.int64) + homes
    return [Membership(len(by.names), groups if by.column else sites) for by in study.groupings]

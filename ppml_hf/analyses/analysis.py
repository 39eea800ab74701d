"""An analysis as one object, which a study, a dry run and the pooling of summaries all take.

It knows both sides, so neither side imports it: a site is handed it as a `SiteHalf`, and the provider as a
`ProviderHalf` or a `Trainer`. A subclass holds no work of its own. Each method imports the module that does it, so
that a process loads only its own side, and torch only for pictures.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ppml_hf.studies.owner.cohort import SiteHalf
from ppml_hf.studies.provider.fitted import ModelHalf
from ppml_hf.studies.provider.running import ProviderHalf
from ppml_hf.studies.study import Study
from ppml_hf.summaries.provider.pooling import Trainer
from ppml_hf.summaries.release import Release

if TYPE_CHECKING:
    from ppml_hf.auditing.findings import Findings
    from ppml_hf.data.tables.source import Cells
    from ppml_hf.workflows.forecast.result import Forecast


@dataclass(frozen=True)
class Simulation:
    """The options of `simulate_study`."""

    epsilons: Sequence[float] | None
    repeats: int | None
    site_column: str | None
    reading: Mapping[str, Any]


class Analysis(SiteHalf, ProviderHalf):
    """What a study can do."""

    @abstractmethod
    def simulate(self, study: Study, data: Any, simulation: Simulation) -> "Forecast":
        """The dry run, in which `data` stands for the people of all sites."""


class ModelAnalysis(Analysis, ModelHalf):
    """One that trains a model, and validates it on the people whom `holdout` keeps back."""

    @staticmethod
    def only_totals_leave(study: Study, covered: str) -> str:
        sentence = f"Only noised and masked totals leave, over {covered}."
        if study.holdout:
            sentence += f" About {study.holdout:.0%} of your people only validate the model."
        return sentence


class ReleaseMethod(Trainer):
    """What can be done with a kind of release. An analysis that owners can also run at home, as a summary, is one."""

    is_of_a_table = False  # then an audit takes the plain table too

    @abstractmethod
    def audit(self, release: Release, plain: "Cells | None") -> "Findings": ...

"""The histogram model, from summaries or from a study."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ppml_hf.analyses.analysis import ReleaseMethod
from ppml_hf.analyses.regression.analysis import TableModelling
from ppml_hf.summaries.provider.pooling import Pooled, PoolOptions
from ppml_hf.summaries.release import Release

if TYPE_CHECKING:
    from ppml_hf.auditing.findings import Findings
    from ppml_hf.data.tables.source import Cells


class Histograms(TableModelling, ReleaseMethod):
    """Its study is that of any table model, whose planner goes straight to the histograms if `model` says so."""

    is_of_a_table = True

    def train(self, releases: Sequence[Release], options: PoolOptions) -> Pooled:
        from ppml_hf.analyses.histograms.provider.training import train_table_summaries

        return train_table_summaries(releases, options)

    def audit(self, release: Release, plain: Cells | None) -> Findings:
        from ppml_hf.auditing.table_summaries import audit_table_summary

        return audit_table_summary(release, plain)

"""What `pool` and `audit` do with noised rows. No study takes them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ppml_hf.analyses.analysis import ReleaseMethod
from ppml_hf.models.tables.folder import LAYOUT
from ppml_hf.summaries.provider.pooling import Pooled, PoolOptions
from ppml_hf.summaries.release import Release

if TYPE_CHECKING:
    from ppml_hf.auditing.findings import Findings
    from ppml_hf.data.tables.source import Cells


class NoisedRows(ReleaseMethod):
    layout = LAYOUT
    is_of_a_table = True

    def train(self, releases: Sequence[Release], options: PoolOptions) -> Pooled:
        from ppml_hf.noised_rows.provider.training import train_tables

        return train_tables(releases, options)

    def audit(self, release: Release, plain: Cells | None) -> Findings:
        from ppml_hf.auditing.tables import audit_table

        return audit_table(release, plain)

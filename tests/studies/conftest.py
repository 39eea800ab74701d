import numpy as np
import pytest

from ppml_hf.analyses.regression.owner import cohort as table_cohort
from ppml_hf.privacy.owner.gaussian import ExactGaussian, SharedGaussian
from ppml_hf.studies.owner import joining
from ppml_hf.studies.owner.cohort import holding_out
from tests.studies.toy import Consortium, open_cohort


@pytest.fixture
def consortium(tmp_path, monkeypatch):
    """Makes a study of the toy mechanism."""
    monkeypatch.setattr(table_cohort, "open_cohort", open_cohort)
    return lambda *arguments, **fields: Consortium(tmp_path, *arguments, **fields)


@pytest.fixture
def seeded(monkeypatch):
    """Noise of the same size, and a split, that repeat from run to run."""
    generator = np.random.default_rng(0)

    def drawn(scale):
        return lambda values: values + np.rint(generator.normal(0, scale, len(values))).astype(np.int64)

    monkeypatch.setattr(SharedGaussian, "_noised", lambda own, totals, scale: drawn(scale / own._sites**0.5)(totals))
    monkeypatch.setattr(ExactGaussian, "_noised", lambda _, totals, scale: drawn(scale)(totals))
    monkeypatch.setattr(joining, "holding_out", lambda share, _: holding_out(share, bytes(32)))

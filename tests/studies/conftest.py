import pytest

from ppml_hf.analyses.regression.owner import cohort as table_cohort
from tests.studies.toy import Consortium, open_cohort


@pytest.fixture
def consortium(tmp_path, monkeypatch):
    """Makes a study of the toy mechanism."""
    monkeypatch.setattr(table_cohort, "open_cohort", open_cohort)
    return lambda *arguments, **fields: Consortium(tmp_path, *arguments, **fields)

"""The same pictures in another order are the same data."""

import numpy as np
import pytest
from datasets import Dataset
from PIL import Image

from ppml_hf.analyses.head.owner.cohort import open_cohort
from ppml_hf.studies.owner.cohort import Seat, holding_out
from tests.studies.toy import Consortium
from tests.support.samples import STORED, photos


@pytest.mark.slow
@pytest.mark.parametrize("reading", [{}, {"person": "patient"}])
def test_neither_the_fingerprint_nor_who_is_held_out_depends_on_the_pictures_order(tmp_path, reading):
    terms = {"classes": ["flower", "temple"], "backbone": str(STORED / "v1/backbone")}
    study = Consortium(tmp_path, ["east"], pictures=terms, holdout=0.5).study
    columns = {"image": list(map(Image.fromarray, photos(24))), "label": ["temple", "flower"] * 12}
    pictures = Dataset.from_dict(columns | ({"patient": [f"P{row % 12}" for row in range(24)]} if reading else {}))

    def read(order):
        """The fingerprint, and the name that each picture's side is tossed by."""
        named = {}

        def held_out(names):
            named.update(zip(order, names, strict=True))
            return holding_out(0.5, bytes(32))(names)

        with open_cohort(study, pictures.select(order), Seat(0, held_out), **reading) as cohort:
            return cohort.fingerprint, named

    (first, names), (fewer, others) = read(range(24)), read(range(1, 24))
    assert read(np.random.default_rng(0).permutation(24).tolist()) == (first, names)
    assert fewer != first and others.items() < names.items()

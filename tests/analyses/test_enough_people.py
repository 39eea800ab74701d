import re

import pytest

from ppml_hf import PpmlError
from ppml_hf.analyses.enough_people import require_enough
from tests.studies.hospitals import conduct, hospitals

NOISE = 1.46  # of three sites at ε = 4


def verdict(everyone, holdout, noise=NOISE):
    try:
        require_enough(everyone * (1 - holdout), 7 * noise, noise, holdout)
    except PpmlError as error:
        return str(error)
    return None


@pytest.mark.parametrize(("everyone", "holdout"), [(15, 0), (15, 0.2), (90, 0.2), (1000, 0.01), (60, 0.9)])
def test_each_remedy_for_a_hopeless_study_lets_it_go_on(everyone, holdout):
    message = verdict(everyone, holdout)
    needed = int(re.search(r"needs about ([\d,]+) people", message)[1].replace(",", ""))
    assert needed > everyone and verdict(needed, holdout) is None
    for advised in re.findall(r"`holdout: ([\d.]+)`", message):
        assert verdict(everyone, float(advised)) is None
    assert "`epsilon`" not in message or verdict(everyone, holdout, NOISE / 100) is None


@pytest.mark.parametrize(("everyone", "holdout", "noise"), [(120, 0.2, 1.19), (96, 0, NOISE), (400, 0.2, 4.8)])
def test_a_small_study_that_gives_something_goes_on(everyone, holdout, noise):
    assert verdict(everyone, holdout, noise) is None


def test_a_hopeless_study_stops_after_its_first_round(tmp_path):
    trial = hospitals(tmp_path, "histograms", people=10, holdout=0.2)
    with pytest.raises(PpmlError, match=r"needs about \d+ people"):
        conduct(trial, rounds=1)

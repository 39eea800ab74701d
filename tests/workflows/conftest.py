"""Servers and browsers that the tests of the web app share."""

import os

import pytest

from tests.support.app import serving
from tests.support.boundary import WITHOUT_OWNER
from tests.support.browser import browsers
from tests.support.calculators import write_models
from tests.support.samples import ROOT


@pytest.fixture(scope="session")
def url(world, clinics):
    """A server with no login, of a tiny ViT and a table model."""
    with serving(ROOT / "space/app.py", "--model", world / "model", "--table-model", clinics / "model") as url:
        yield url


@pytest.fixture(scope="session")
def calculators(tmp_path_factory):
    """A folder with rows.csv and a model of each kind that runs in the browser."""
    return write_models(tmp_path_factory.mktemp("calculators"))


@pytest.fixture(scope="session")
def survival_url(calculators):
    """A server of a study's model alone."""
    with serving(ROOT / "space/app.py", "--table-model", calculators / "survival") as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    with browsers() as browser:
        yield browser


@pytest.fixture(scope="session")
def guarded_url(world, clinics):
    """The same behind the login ward:open sesame. It cannot import the owner's code, and must not need it."""
    script = WITHOUT_OWNER
    models = "--model", world / "model", "--table-model", clinics / "model"
    with serving("-c", script, "serve", *models, env=os.environ | {"PPML_HF_AUTH": "ward:open sesame"}) as url:
        yield url

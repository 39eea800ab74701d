import pytest

from tests.support.app import serving


@pytest.fixture(scope="session")
def api_url(world, clinics):
    """The server that the examples of the Python reference ask."""
    models = "--model", world / "model", "--table-model", clinics / "model"
    with serving("-m", "ppml_hf", "serve", "--api-only", *models) as url:
        yield url

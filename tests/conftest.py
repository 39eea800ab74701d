"""Every test talks to a Hub on loopback, and keeps its caches and ledger in temporary folders."""

import importlib
import json
import os
import socket
import sys
import tempfile
from dataclasses import dataclass

import pytest
from hypothesis import settings

from tests.support import samples
from tests.support.hub import TOKEN, Hub

# pytest-xdist's workers inherit the changes below, so the first process hands the original down.
OUTSIDE = json.loads(os.environ.setdefault("PPML_HF_TEST_OUTSIDE", json.dumps(dict(os.environ))))
# The libraries read these once, on import.
HUB, CACHE = Hub(), tempfile.TemporaryDirectory()
os.environ.pop("HF_HUB_OFFLINE", None)
os.environ.update(
    HF_ENDPOINT=HUB.url,
    HF_HOME=CACHE.name,
    HF_HUB_CACHE=f"{CACHE.name}/hub",
    HF_TOKEN=TOKEN,
    HF_HUB_DISABLE_XET="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    GRADIO_ANALYTICS_ENABLED="False",
    OMP_NUM_THREADS="1",
)
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before -m picks by the marks
def pytest_collection_modifyitems(items):
    for item in items:
        if {"world", "clinics"} & set(item.fixturenames):  # each trains a model first
            item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not importlib.import_module("torch").cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def run_main(module, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [module, *map(str, arguments)])
        try:
            importlib.import_module(f"ppml_hf.cli.{module}").main()
        except SystemExit as stop:
            return stop.code or 0
    return 0


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("PPML_HF_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    """Run a command or recipe in this process. It must succeed, or fail with the text `fails` on standard error."""

    def run(*arguments, fails=None):
        recipe = str(arguments[0]).startswith(("train_", "reproduce_"))
        capsys.readouterr()
        outcome = Outcome(run_main(*(arguments if recipe else ("app", *arguments))), *capsys.readouterr())
        assert (outcome.status != 0) == (fails is not None), outcome.err
        assert (fails or "") in outcome.err and "Traceback" not in outcome.err, outcome.err
        return outcome

    return run


@pytest.fixture
def seeded(monkeypatch):
    """For a study: noise of the same size, and a split, that repeat from run to run."""
    import numpy as np

    from ppml_hf.privacy.owner.gaussian import ExactGaussian, SharedGaussian
    from ppml_hf.studies.owner import joining
    from ppml_hf.studies.owner.cohort import holding_out

    generator = np.random.default_rng(0)

    def drawn(scale):
        return lambda values: values + np.rint(generator.normal(0, scale, len(values))).astype(np.int64)

    monkeypatch.setattr(SharedGaussian, "_noised", lambda self, totals, scale: drawn(scale / self._sites**0.5)(totals))
    monkeypatch.setattr(ExactGaussian, "_noised", lambda _, totals, scale: drawn(scale)(totals))
    monkeypatch.setattr(joining, "holding_out", lambda share, _: holding_out(share, bytes(32)))


@pytest.fixture
def hub():
    HUB.requests.clear()
    HUB.repos.clear()
    yield HUB
    HUB.broken = None


@pytest.fixture
def closed_url():
    """A port that is ours, and that nothing listens on."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(scope="session")
def outside_env():
    """The environment in which the real Hub answers, for the few tests of the stock model."""
    return OUTSIDE


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """A folder that tests only read: plain/, owner.key, encrypted/, tiny/ and model/, trained on encrypted/."""
    root = tmp_path_factory.mktemp("world")
    samples.class_folders(root / "plain", splits=("train", "test"))
    samples.tiny_vit(root / "tiny")
    key = root / "owner.key"
    assert not run_main("app", "keygen", key, "--image-size", samples.SIZE)
    assert not run_main("app", "encrypt", root / "plain", root / "encrypted", "--key", key)
    flags = "--model_name_or_path", root / "tiny", "--learning_rate", 1e-3, "--hub_token", "hf_NeverOnDisk"
    assert not run_main("train_vit", "--dataset", root / "encrypted", "--output_dir", root / "model", *flags)
    return root


@pytest.fixture(scope="session")
def clinics(tmp_path_factory):
    """A folder that tests only read: schema.yaml, clinic{0,1,2}.csv, release{0,1,2}/ and model/."""
    root = tmp_path_factory.mktemp("clinics")
    (root / "schema.yaml").write_text(samples.SCHEMA)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PPML_HF_HOME", str(root / "home"))
        for number, (epsilon, spend) in enumerate([(4, "split"), (8, "one"), (16, "split")]):
            table = samples.write_csv(root / f"clinic{number}.csv", samples.clinic_rows(seed=number))
            flags = "--schema", root / "schema.yaml", "--epsilon", epsilon, "--spend", spend
            flags += "--account", f"clinic{number}", "--budget", 100
            assert not run_main("app", "table", "sanitize", table, root / f"release{number}", *flags)
    assert not run_main("train_ppmd", *sorted(root.glob("release?")), "--output_dir", root / "model")
    return root

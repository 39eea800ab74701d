"""A study through the Hub's real client, against the Hub on loopback, and through a real S3 server on loopback."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack

import fsspec
import pytest

from ppml_hf import PpmlError
from ppml_hf.public.studies import exchange
from ppml_hf.public.studies.exchange import Exchange
from ppml_hf.public.studies.mailbox import study_status
from tests.studies.toy import Count
from tests.support.hub import USER, Repo

ROUNDS = ([Count(share=0.5), Count(bins=300, share=0.5)],)
ON_THE_HUB = f"hf://datasets/{USER}/exchange"


@pytest.fixture
def pauses(monkeypatch):
    """The exchange's pauses are noted instead of taken."""
    noted = []
    monkeypatch.setattr(exchange, "time", type("Clock", (), {"sleep": noted.append}))
    return noted


def runs_through(trial, url):
    trial.exchange = url
    assert study_status(trial.file, url).awaited == tuple(trial.names)
    trial.join("north")  # before the provider has made the place
    assert trial.complete(*ROUNDS)[0][0].values.sum() == pytest.approx(88, abs=30)
    assert trial.join("east").ended and study_status(trial.file, url).ended


@pytest.mark.parametrize("folder", ["", "/lungs/2026"])
def test_a_study_runs_through_a_private_repository_that_it_makes(consortium, hub, folder):
    runs_through(consortium(["east", "north"]), ON_THE_HUB + folder)
    assert [repo.private for repo in hub.repos.values()] == [True]


def test_a_public_repository_is_refused(consortium, hub):
    trial, hub.repos["dataset", f"{USER}/exchange"] = consortium(), Repo(private=False)
    trial.exchange = ON_THE_HUB
    for party in (lambda: trial.join("east"), lambda: trial.provide(*ROUNDS)):
        with pytest.raises(PpmlError, match="is public"):
            party()
    assert not hub.repos["dataset", f"{USER}/exchange"].files


def test_twenty_sites_on_one_login_stay_within_the_hubs_limit(hub, pauses):
    party = Exchange(ON_THE_HUB, parties=21, patient=True)
    party.prepare(), party.sizes()
    hub.requests.clear()
    for round in range(8):  # a party at its busiest finds a question after every pause
        party.wait(), party.sizes(), party.write(f"{round}.msg", b"answer"), party.read(f"{round}.msg", 6)
    calls = sum(path.startswith("/api/") for _, path, _ in hub.requests)
    assert 0 < 21 * calls / sum(pauses) * 300 < 1000


def test_passing_faults_are_outlasted_and_lasting_ones_are_named(hub, pauses):
    party = Exchange(ON_THE_HUB, parties=3, patient=True)
    party.prepare(), party.sizes()
    hub.refusals += [("/commit/", status, "Try later") for status in (429, 503, 412, 409, 429, 500)]
    party.write("a.msg", b"answer")
    assert party.sizes() == {"a.msg": 6} and not hub.refusals

    hub.refusals.append(("/commit/", 403, "The storage quota is used up"))
    with pytest.raises(PpmlError, match="quota is used up"):
        party.write("b.msg", b"answer")
    hub.refusals += [("/commit/", 503, "Down for the night")] * exchange.TRIES
    with pytest.raises(PpmlError, match=r"Down for the night.*goes on where it stopped"):
        Exchange(ON_THE_HUB, parties=3, patient=False).write("b.msg", b"answer")


def test_an_address_that_cannot_work_is_named_without_its_password(tmp_path):
    with pytest.raises(PpmlError, match="exchange nonesuch://hospital/x cannot be used") as caught:
        Exchange("nonesuch://me:hunter2@hospital/x", 3, patient=True)
    assert "hunter2" not in str(caught.value)
    (tmp_path / "file").touch()
    with pytest.raises(PpmlError, match="cannot be used"):
        Exchange(tmp_path / "file", 3, patient=True).prepare()


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """SeaweedFS on loopback. The client is given its keys, region and endpoint, so that it looks nowhere else."""
    pytest.importorskip("s3fs")
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on the path")
    names = [f"-{server}.port{kind}" for server in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    with ExitStack() as stack:
        ports = {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in names}
    user = {"name": "site", "credentials": [{"accessKey": "site", "secretKey": "loopback"}], "actions": ["Admin"]}
    (folder := tmp_path / "s3").mkdir()
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    flags = ports | {"-ip": "127.0.0.1", "-ip.bind": "127.0.0.1", "-master.telemetry": "false", "-master.peers": "none"}
    flags |= {"-dir": ".", "-s3.config": "users.json", "-s3.port.iceberg": 0, "-master.volumeSizeLimitMB": 8}
    flags |= {"-filer.localSocket": "filer.sock", "-s3.localSocket": "s3.sock", "-volume.max": 32}
    command = ["weed", "server", "-s3", *(f"{flag}={value}" for flag, value in flags.items())]
    client = {"key": "site", "secret": "loopback", "client_kwargs": {"region_name": "us-east-1"}}
    monkeypatch.setitem(fsspec.config.conf, "s3", client | {"endpoint_url": f"http://127.0.0.1:{ports['-s3.port']}"})
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with (folder / "log").open("wb") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if server.poll() is not None or not probe.connect_ex(("127.0.0.1", ports["-s3.port"])):
                        break
                time.sleep(0.2)
            assert server.poll() is None, (folder / "log").read_text()
            yield
        finally:
            server.kill()


@pytest.mark.slow
def test_a_study_runs_through_s3(consortium, s3):
    runs_through(consortium(["east", "north"]), "s3://consortium/lungs")
    fsspec.config.conf["s3"]["secret"] = "mistyped"
    with pytest.raises(PpmlError, match="cannot be used"):
        Exchange("s3://consortium/lungs", 3, patient=True).sizes()

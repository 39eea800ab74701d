"""A study's exchange: a folder, the Hub's real client against the Hub on loopback, and real S3 and SFTP servers."""

import errno
import os
import resource
import subprocess
import tempfile
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from ppml_hf import PpmlError
from ppml_hf.studies import exchange
from ppml_hf.studies.exchange import Exchange
from ppml_hf.studies.mailbox import study_status
from tests.studies.toy import Count
from tests.support.hub import USER, Repo
from tests.support.servers import s3_server, sftp_server, ssh_key

ROUNDS = ([Count(share=0.5), Count(bins=300, share=0.5)],)
ON_THE_HUB = f"hf://datasets/{USER}/exchange"
REPO = "dataset", f"{USER}/exchange"
HOURLY_CAP = "/commit/", 429, "Too many commits (128 per hour)", {"RateLimit": '"api";r=900;t=2'}


def party_at(url, patient=True):
    party = Exchange(url, parties=3, patient=patient)
    party.prepare(), party.sizes()
    return party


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


@pytest.mark.parametrize("patient", [True, False])
def test_the_wait_that_the_hub_names_is_kept(hub, pauses, patient):
    party = party_at(ON_THE_HUB, patient)
    hub.refusals.append(("/commit/", 429, "Slow down", {"RateLimit": '"api";r=0;t=217'}))
    party.write("a.msg", b"answer")
    assert pauses == [218]


def test_a_patient_party_outlasts_a_rate_limit_at_its_first_look(hub, pauses):
    hub.refusals += [("/exchange", 429, "Slow down")] * 2 * exchange.TRIES
    assert Exchange(ON_THE_HUB, parties=3, patient=True).sizes() == {}


def test_the_hourly_cap_on_commits_is_waited_out_in_few_calls(hub, pauses):
    party = party_at(ON_THE_HUB)
    hub.refusals += [HOURLY_CAP] * 4
    party.write("a.msg", b"answer")
    assert sum(pauses) >= 3600 and party.sizes() == {"a.msg": 6}


def test_a_party_that_must_not_wait_is_told_of_the_hourly_cap(hub, pauses):
    party = party_at(ON_THE_HUB, patient=False)
    hub.refusals.append(HOURLY_CAP)
    with pytest.raises(PpmlError, match=r"128 per hour.*Wait, for an hour"):
        party.write("a.msg", b"answer")
    assert not pauses


def test_failed_commits_leave_no_temporary_file(hub, pauses, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    party = party_at(ON_THE_HUB)
    hub.refusals += [("/commit/", 503, "Try later")] * 2
    party.write("a.msg", b"answer")
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("folder", ["", "/lungs"])
def test_a_repository_that_vanished_is_neither_empty_nor_made_again(hub, folder):
    party = party_at(ON_THE_HUB + folder)
    party.write("a.msg", b"answer")
    del hub.repos[REPO]
    for step in (party.sizes, party.prepare, lambda: party.write("b.msg", b"answer")):
        with pytest.raises(PpmlError, match="has vanished"):
            step()
    assert not hub.repos


def test_nothing_more_is_sent_to_a_repository_that_turned_public(hub):
    party = party_at(ON_THE_HUB)
    hub.repos[REPO].private = False
    for step in (party.sizes, lambda: party.write("a.msg", b"answer")):
        with pytest.raises(PpmlError, match="is public"):
            step()
    assert not hub.repos[REPO].files


def test_a_message_that_left_the_hub_after_the_look_is_empty(hub):
    party = party_at(ON_THE_HUB)
    party.write("a.msg", b"answer"), party.sizes()
    hub.repos[REPO].files.clear()
    assert party.read("a.msg", 6) == b""


@pytest.mark.parametrize("exists", [False, True])
def test_a_token_that_only_reads_is_noticed_without_a_commit(hub, monkeypatch, exists):
    if exists:
        hub.repos[REPO] = Repo(private=True)
    party = Exchange(ON_THE_HUB, parties=3, patient=False)
    party.check_writable()
    monkeypatch.setattr(hub, "role", "read")
    with pytest.raises(PpmlError, match=r"may (only read|not write)"):
        party.check_writable()
    assert not [path for _, path, _ in hub.requests if "/commit" in path or "/create" in path or "/lfs" in path]


def test_an_organization_that_the_login_is_not_in_is_noticed(hub):
    with pytest.raises(PpmlError, match="member of consortium"):
        Exchange("hf://datasets/consortium/exchange", parties=3, patient=False).check_writable()


def test_a_hub_that_cannot_tell_in_advance_holds_nobody_back(hub):
    hub.refusals.append(("/whoami", 404, "Not found"))
    Exchange(ON_THE_HUB, parties=3, patient=False).check_writable()
    assert not hub.refusals and not hub.repos


def test_a_file_that_vanishes_during_a_look_at_a_folder_hides_no_other(monkeypatch):
    party, scandir = party_at("exchange"), os.scandir
    party.write("a.msg", b"answer"), party.write("b.msg", b"answer")

    def listing_then_deleting(folder):
        entries = scandir(folder)
        yield next(entries)  # by now the system has handed over both names
        last = next(entries)
        Path(last).unlink()
        yield last

    monkeypatch.setattr(os, "scandir", listing_then_deleting)
    assert list(party.sizes().values()) == [6]


def test_a_file_that_vanishes_during_a_look_at_a_server_hides_no_other(tmp_path, monkeypatch, pauses):
    party, ls = party_at(f"memory://{tmp_path.name}"), MemoryFileSystem.ls
    party.write("a.msg", b"answer")

    def failing_once(*_, **__):
        monkeypatch.setattr(MemoryFileSystem, "ls", ls)
        raise FileNotFoundError("b.msg")

    monkeypatch.setattr(MemoryFileSystem, "ls", failing_once)
    assert party.sizes() == {"a.msg": 6}


@pytest.mark.parametrize("layer", ["simplecache", "filecache", "blockcache", "simplecache://"])
def test_an_address_behind_a_cache_is_refused(tmp_path, layer):
    with pytest.raises(PpmlError, match="old messages"):
        Exchange(f"{layer}::file://{tmp_path}", parties=3, patient=True)


def test_the_trial_of_a_folder_leaves_nothing(tmp_path):
    Exchange("shared/exchange", parties=3, patient=False).check_writable()
    assert not list(tmp_path.iterdir())


def test_the_trial_of_a_server_leaves_nothing(tmp_path):
    files = fsspec.filesystem("memory")
    files.mkdir(tmp_path.name)
    Exchange(f"memory://{tmp_path.name}/exchange", parties=3, patient=False).check_writable()
    assert not files.ls(tmp_path.name)


def test_a_folder_that_cannot_be_written_is_noticed(monkeypatch):
    Path("file").touch()
    with pytest.raises(PpmlError, match="exchange file/exchange cannot be used"):
        Exchange("file/exchange", parties=3, patient=False).check_writable()

    def read_only(*_, **__):  # permissions do not bind root, who runs the tests in a container
        raise OSError(errno.EROFS, "Read-only file system")

    with monkeypatch.context() as patch, pytest.raises(PpmlError, match="Read-only file system"):
        patch.setattr(os, "open", read_only)
        Exchange("exchange", parties=3, patient=True).check_writable()


def test_a_full_exchange_is_named_and_holds_no_draft():
    party, limits = party_at("exchange"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3, limits[1]))
    try:
        with pytest.raises(PpmlError, match="no room to write to the exchange exchange"):
            party.write("a.msg", b"answer")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(Path("exchange").iterdir())


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, s3_server(tmp_path_factory.mktemp("s3"), patch):
        files = fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False)
        files.mkdir("consortium")
        yield files


@pytest.mark.slow
def test_a_study_runs_through_s3(consortium, s3, monkeypatch):
    runs_through(consortium(["east", "north"]), "s3://consortium/lungs")
    monkeypatch.setitem(fsspec.config.conf["s3"], "secret", "mistyped")
    with pytest.raises(PpmlError, match="cannot be used"):
        Exchange("s3://consortium/lungs", 3, patient=True).sizes()


@pytest.mark.slow
@pytest.mark.parametrize("url", ["s3://consortuim", "s3://consortuim/lungs"])
def test_a_mistyped_bucket_is_named_and_not_made(s3, url):
    party = Exchange(url, parties=3, patient=True)
    for step in (party.sizes, party.prepare, party.check_writable):
        with pytest.raises(PpmlError, match="no bucket called consortuim"):
            step()
    assert s3.ls("") == ["consortium"]


@pytest.mark.slow
def test_the_trial_of_a_bucket_leaves_nothing_and_notices_a_login_that_only_reads(s3, monkeypatch):
    Exchange("s3://consortium/trial", parties=3, patient=False).check_writable()
    assert not s3.find("consortium/trial")
    monkeypatch.setitem(fsspec.config.conf["s3"], "key", "reader")
    party = Exchange("s3://consortium/trial", parties=3, patient=False)
    assert party.sizes() == {}
    with pytest.raises(PpmlError, match="login may write"):
        party.check_writable()


@pytest.fixture
def sftp(tmp_path, monkeypatch):
    with sftp_server(tmp_path / "sftp", monkeypatch) as server:
        yield server


@pytest.mark.slow
def test_a_study_runs_through_sftp(consortium, sftp, tmp_path):
    runs_through(consortium(["east", "north"]), f"{sftp.url}{tmp_path}/shared/lungs")
    assert {file.suffix for file in Path("shared/lungs").iterdir()} == {".msg"}


@pytest.mark.parametrize(
    ("known_hosts", "refusal"),
    [
        ("", "not among your known hosts"),
        ("{host} {other}", "posing as it"),
        ("{host} {key}\n@revoked * {key}", "not among your known hosts"),
    ],
)
def test_no_login_goes_to_an_sftp_server_whose_key_is_not_known(sftp, tmp_path, known_hosts, refusal):
    other = ssh_key(tmp_path / "other", "ecdsa")
    sftp.known_hosts.write_text(known_hosts.format(host=sftp.host, key=sftp.key, other=other))
    with pytest.raises(PpmlError, match=refusal):
        Exchange(f"{sftp.url}{tmp_path}", parties=3, patient=True)
    assert "Accepted" not in sftp.log.read_text()


def test_known_hosts_are_read_as_openssh_writes_them(sftp, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-H", "-f", sftp.known_hosts], check=True, capture_output=True)
    hashed = sftp.known_hosts.read_text()
    sftp.known_hosts.write_text(f"# mine\n@cert-authority *.example {sftp.key}\nold ssh-rsa AAA\n\n{hashed}")
    assert party_at(f"{sftp.url}{tmp_path}/lungs").sizes() == {}


def test_sftp_replaces_a_message_and_writes_through_no_link(sftp, tmp_path):
    party = party_at(f"{sftp.url}{tmp_path}/lungs")
    Path("notes.txt").write_text("mine")
    Path("lungs/a.msg").symlink_to(tmp_path / "notes.txt")
    party.write("a.msg", b"first"), party.write("a.msg", b"second")
    assert party.read("a.msg", 100) == b"second" and Path("notes.txt").read_text() == "mine"


def test_a_dropped_sftp_connection_is_made_again(sftp, tmp_path, monkeypatch, pauses):
    import paramiko

    party, listdir_attr = party_at(f"{sftp.url}{tmp_path}/lungs"), paramiko.SFTPClient.listdir_attr
    party.write("a.msg", b"answer")

    def dropping(client, folder):
        monkeypatch.setattr(paramiko.SFTPClient, "listdir_attr", listdir_attr)
        client.get_channel().get_transport().close()
        return listdir_attr(client, folder)

    monkeypatch.setattr(paramiko.SFTPClient, "listdir_attr", dropping)
    assert party.sizes() == {"a.msg": 6} and len(pauses) == 1


def test_an_sftp_server_that_cannot_store_a_message_is_named_with_the_likely_cause(sftp, tmp_path, monkeypatch, pauses):
    def full(*_):
        raise OSError("Failure")

    party = party_at(f"{sftp.url}{tmp_path}/lungs", patient=False)
    monkeypatch.setattr("paramiko.SFTPClient.putfo", full)
    with pytest.raises(PpmlError, match=r"/lungs cannot be used: .*disk may be full"):
        party.write("a.msg", b"answer")


def test_the_trial_of_an_sftp_server_leaves_nothing(sftp, tmp_path):
    Path("shared").mkdir()
    Exchange(f"{sftp.url}{tmp_path}/shared/lungs", parties=3, patient=False).check_writable()
    assert not list(Path("shared").iterdir())


def test_a_read_only_sftp_server_is_noticed(tmp_path, monkeypatch):
    with sftp_server(tmp_path / "sftp", monkeypatch, "-R") as server, pytest.raises(PpmlError, match="denied"):
        Exchange(f"{server.url}{tmp_path}/lungs", parties=3, patient=False).check_writable()

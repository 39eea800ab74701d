"""Real S3 and SFTP servers on loopback, with clients that are set up to look nowhere else."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import fsspec
import pytest


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def listening(command, folder, port):
    with (folder / "log").open("wb") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
        try:
            for _ in range(1200):
                with socket.socket() as probe:
                    if server.poll() is not None or not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.1)
            assert server.poll() is None, (folder / "log").read_text()
            yield
        finally:
            server.kill()


@contextmanager
def s3_server(folder, monkeypatch):
    """SeaweedFS on loopback. The client is given its keys, region and endpoint, so that it looks nowhere else."""
    pytest.importorskip("s3fs")
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on the path")
    names = [f"-{server}.port{kind}" for server in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    user = {"name": "site", "credentials": [{"accessKey": "site", "secretKey": "loopback"}], "actions": ["Admin"]}
    reader = {"name": "reader", "credentials": [{"accessKey": "reader", "secretKey": "loopback"}]}
    reader["actions"] = ["Read", "List"]
    (folder / "users.json").write_text(json.dumps({"identities": [user, reader]}))
    flags = ports | {"-ip": "127.0.0.1", "-ip.bind": "127.0.0.1", "-master.telemetry": "false", "-master.peers": "none"}
    flags |= {"-dir": ".", "-s3.config": "users.json", "-s3.port.iceberg": 0, "-master.volumeSizeLimitMB": 8}
    flags |= {"-filer.localSocket": "filer.sock", "-s3.localSocket": "s3.sock", "-volume.max": 32}
    command = ["weed", "server", "-s3", *(f"{flag}={value}" for flag, value in flags.items())]
    client = {"key": "site", "secret": "loopback", "client_kwargs": {"region_name": "us-east-1"}}
    monkeypatch.setitem(fsspec.config.conf, "s3", client | {"endpoint_url": f"http://127.0.0.1:{ports['-s3.port']}"})
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with listening(command, folder, ports["-s3.port"]):
        yield


@dataclass
class SftpServer:
    url: str  # to which an absolute path is added
    host: str  # as known_hosts names it
    key: str
    known_hosts: Path
    log: Path


def ssh_key(path, kind):
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "", "-f", path], check=True)
    return path.with_name(f"{path.name}.pub").read_text().strip()


@contextmanager
def sftp_server(folder, monkeypatch, flags=""):
    """OpenSSH, for one new key and for SFTP alone. Of its two host keys, the client knows the one it likes less."""
    pytest.importorskip("paramiko")
    if not (sshd := shutil.which("sshd") or shutil.which("sshd", path="/usr/sbin")):
        pytest.skip("OpenSSH's `sshd` is not installed")
    if os.geteuid() == 0:  # then sshd needs this empty folder, which only its service would make
        Path("/run/sshd").mkdir(exist_ok=True)
    (port,) = free_ports(1)
    (ssh := folder / ".ssh").mkdir(parents=True)
    ssh_key(ssh / "id_ed25519", "ed25519")
    ssh_key(folder / "host_ed25519", "ed25519")
    key = ssh_key(folder / "host_ecdsa", "ecdsa")
    (folder / "sshd_config").write_text(
        f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host_ed25519
        HostKey {folder}/host_ecdsa
        AuthorizedKeysFile {ssh}/id_ed25519.pub
        AuthenticationMethods publickey
        DisableForwarding yes
        StrictModes no
        PidFile none
        Subsystem sftp internal-sftp
        ForceCommand internal-sftp {flags}
        """
    )
    url, host = f"sftp://{getpass.getuser()}@127.0.0.1:{port}", f"[127.0.0.1]:{port}"
    (ssh / "known_hosts").write_text(f"{host} {key}\n")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    with listening([sshd, "-D", "-e", "-f", folder / "sshd_config"], folder, port):
        yield SftpServer(url, host, key, ssh / "known_hosts", folder / "log")

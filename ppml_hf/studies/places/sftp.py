"""A folder on an SFTP server whose key is known. fsspec's own client would hand the password to any server."""

import io
import logging
import stat
import weakref
from contextlib import suppress
from pathlib import Path, PurePosixPath

import fsspec
import paramiko
from fsspec.utils import infer_storage_options
from paramiko.config import SSH_PORT
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from ppml_hf.errors import PpmlError
from ppml_hf.studies.places.place import PROBE, Place, draft_name

KNOWN_HOSTS = ("/etc/ssh/ssh_known_hosts", "~/.ssh/known_hosts")  # where OpenSSH keeps them
TIMEOUT = 60  # seconds of silence, after which a connection counts as dropped
NOT_STORED = (
    "Failure",
    "size mismatch",
)  # SFTP has no word for a full disk: the first is the server's, then paramiko's
FSSPEC_ONLY = ("temppath", "host_key_policy")  # its other settings for SFTP are arguments of `SSHClient.connect`

logging.getLogger("paramiko").addHandler(logging.NullHandler())  # or it prints the traceback of what it also raises


def _known_hosts() -> list[HostKeyEntry]:
    """Read line by line, as paramiko's loader fails on the whole file for one marker such as @cert-authority."""
    entries, revoked = [], []
    for file in (Path(name).expanduser() for name in KNOWN_HOSTS):
        lines = file.read_text("utf-8", "replace").splitlines() if file.is_file() else []
        for line in lines:
            words = line.split()
            if words[:1] == ["@revoked"]:
                revoked += words[3:4]  # after the marker, the hosts and the key's type
            elif words and not words[0].startswith(("#", "@")):
                with suppress(InvalidHostKey, paramiko.SSHException, ValueError):
                    entries.append(HostKeyEntry.from_line(" ".join(words)))
    return [entry for entry in entries if entry and entry.key.get_base64() not in revoked]


class _RefuseUnknown(paramiko.MissingHostKeyPolicy):
    def __init__(self, command: str) -> None:
        self._command = command

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        raise PpmlError(
            f"The SFTP server {hostname} is not among your known hosts, so your login was not sent. It shows the key "
            f"{key.fingerprint}. Have its administrator confirm that, and accept it once with `{self._command}`."
        )


class Sftp(Place):
    def __init__(self, url: str) -> None:
        address = infer_storage_options(url)
        self._host, self._folder = address["host"], PurePosixPath(address["path"])
        settings = {
            name: value for name, value in fsspec.config.conf.get("sftp", {}).items() if name not in FSSPEC_ONLY
        }
        login = {name: address[name] for name in ("username", "password", "port") if name in address}
        self._settings = {"timeout": TIMEOUT, "port": SSH_PORT} | settings | login
        self._client = paramiko.SSHClient()
        weakref.finalize(self, self._client.close)
        self._client.set_missing_host_key_policy(_RefuseUnknown(f"sftp -P {self._settings['port']} {self._host}"))
        for entry in _known_hosts():
            for name in entry.hostnames:
                self._client.get_host_keys().add(name, entry.key.get_name(), entry.key)
        self.reconnect()

    def reconnect(self) -> None:
        self._client.close()
        try:
            self._client.connect(self._host, **self._settings)
        except paramiko.BadHostKeyException as error:
            raise PpmlError(
                f"The SFTP server {self._host} shows the key {error.key.fingerprint}, which is not the one in your "
                "known hosts, so your login was not sent. Someone may be posing as it. Ask its administrator."
            ) from None
        except paramiko.AuthenticationException as error:
            raise PermissionError(str(error)) from None  # trying a wrong login again could lock the account
        self._files = self._client.open_sftp()
        self._files.get_channel().settimeout(TIMEOUT)

    def _exists(self, path: PurePosixPath) -> bool:
        try:
            self._files.stat(str(path))
        except FileNotFoundError:
            return False
        return True

    def prepare(self) -> None:
        for folder in (*reversed(self._folder.parents), self._folder):
            if not self._exists(folder):
                self._files.mkdir(str(folder))

    def check_writable(self) -> None:
        nearest = next(filter(self._exists, (self._folder, *self._folder.parents)), self._folder)
        probe = nearest / draft_name()
        try:
            self._put(probe, PROBE)
        finally:
            self._remove(probe)

    def sizes(self) -> dict[str, int]:
        try:
            entries = self._files.listdir_attr(str(self._folder))
        except FileNotFoundError:
            if self._exists(self._folder):
                raise OSError("a file vanished while the folder was listed") from None
            return {}
        return {entry.filename: entry.st_size for entry in entries if stat.S_ISREG(entry.st_mode)}

    def read(self, name: str, size: int) -> bytes:
        with self._files.open(str(self._folder / name), "rb") as file:
            return file.read(size)

    def write(self, name: str, content: bytes) -> None:
        """Nobody sees half a message, and no link that lies at `name` is followed."""
        draft, message = self._folder / draft_name(), self._folder / name
        try:
            self._put(draft, content)
            self._remove(message)  # SFTP's rename replaces nothing
            self._files.rename(str(draft), str(message))
        finally:
            self._remove(draft)

    def _put(self, path: PurePosixPath, content: bytes) -> None:
        try:
            self._files.putfo(io.BytesIO(content), str(path))
        except OSError as error:
            if str(error).startswith(NOT_STORED):
                raise OSError("the server did not store the file, and its disk may be full") from None
            raise

    def _remove(self, path: PurePosixPath) -> None:
        with suppress(FileNotFoundError):
            self._files.remove(str(path))

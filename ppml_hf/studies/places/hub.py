"""A private repository or bucket on the Hugging Face Hub."""

import posixpath
from http import HTTPStatus

from huggingface_hub import CommitOperationAdd, HfApi, HfFileSystem, errors, get_token, parse_hf_uri

from ppml_hf.errors import PpmlError
from ppml_hf.storage.hub.limits import status_of
from ppml_hf.studies.places.place import draft_name
from ppml_hf.studies.places.remote import Remote

# A party makes at most 6 calls between two pauses. So even on one login, all stay below 1,000 in five minutes.
PAUSE_PER_PARTY = 2.5


class OnTheHub(Remote):
    """Every look and every write first asks whether the repository is still there, and still private."""

    _files: HfFileSystem

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._uri, self._api = parse_hf_uri(f"hf://{self._root}"), HfApi(self._files.endpoint, self._files.token)
        self._seen = False

    def pauses(self, parties: int) -> tuple[float, float]:
        shortest, longest = PAUSE_PER_PARTY * parties, super().pauses(parties)[1]
        return shortest, max(shortest, longest)

    def _exists(self) -> bool:
        """False for one that is yet to be made. One that is public, or was here and is gone, is refused."""
        uri = self._uri
        try:
            if uri.is_bucket:
                private = self._api.bucket_info(uri.id).private
            else:
                private = bool(self._api.repo_info(uri.id, repo_type=uri.type, revision=uri.revision).private)
        except (errors.RepositoryNotFoundError, errors.BucketNotFoundError):
            if not self._seen:
                return False
            raise PpmlError(
                f"{uri.id} has vanished from the Hub: it was deleted, or your login may no longer see it. Ask its "
                "owner, and run the command again. It goes on where it stopped, and makes a deleted one anew."
            ) from None
        if not private:
            raise PpmlError(
                f"{uri.id} is public on the Hub, so nothing is sent to it. Make it private, or choose another exchange."
            )
        self._seen = True
        return True

    def prepare(self) -> None:
        if self._exists():
            return
        if self._uri.is_bucket:
            self._api.create_bucket(self._uri.id, private=True, exist_ok=True)
        else:
            self._api.create_repo(self._uri.id, repo_type=self._uri.type, private=True, exist_ok=True)

    def check_writable(self) -> None:
        """A trial file would stay in a repository's history, so only the first step of an upload is taken."""
        if not self._exists():
            self._check_creatable()
        elif self._uri.is_bucket:
            self._probe(self._root)
        else:
            empty = CommitOperationAdd(posixpath.join(self._uri.path_in_repo, draft_name()), b"")
            self._api.preupload_lfs_files(self._uri.id, [empty], repo_type=self._uri.type, revision=self._uri.revision)

    def _check_creatable(self) -> None:
        if not (self._files.token or get_token()):
            raise PpmlError("You are not logged in to the Hub. Run `hf auth login`, or set HF_TOKEN.")
        try:
            login = self._api.whoami()
        except errors.HfHubHTTPError as error:
            if status_of(error) == HTTPStatus.NOT_FOUND:  # a mirror that knows no accounts cannot tell in advance
                return
            raise
        role = login.get("auth", {}).get("accessToken", {}).get("role")
        if role == "read":
            raise PpmlError("Your token for the Hub may only read. Run `hf auth login` with one that may write.")
        namespace = self._uri.id.partition("/")[0]
        namespaces = [account["name"].casefold() for account in (login, *login.get("orgs", ()))]
        if role == "write" and namespace.casefold() not in namespaces:  # a narrower token may not list them all
            raise PpmlError(
                f"Your login {login['name']} can neither see {self._uri.id} nor make it. Check its spelling, or ask "
                f"to become a member of {namespace}."
            )

    def sizes(self) -> dict[str, int]:
        return super().sizes() if self._exists() else {}

    def _forget_listings(self) -> None:
        self._files.dircache.clear()  # `invalidate_cache` would cost one more call at every look

    def _confirm_empty(self) -> None:
        """A folder that holds nothing is not found, and neither is a repository that has just vanished."""
        self._exists()

    def read(self, name: str, size: int) -> bytes:
        try:
            return super().read(name, size)
        except errors.EntryNotFoundError:
            raise FileNotFoundError(name) from None

    def write(self, name: str, content: bytes) -> None:
        """From memory: HfFileSystem would leave a temporary file behind at every commit that fails."""
        self._exists()
        uri, path = self._uri, posixpath.join(self._uri.path_in_repo, name)
        if uri.is_bucket:
            self._api.batch_bucket_files(uri.id, add=[(content, path)])
        else:
            self._api.upload_file(
                path_or_fileobj=content, path_in_repo=path, repo_id=uri.id, repo_type=uri.type, revision=uri.revision
            )
        self._forget_listings()

"""Sending a checked folder to the Hub, in one commit."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi, errors, get_token
from huggingface_hub.utils import validate_repo_id

from ppml_hf.public.errors import PpmlError, argument, first_line, listing
from ppml_hf.public.hub.checks import Upload, check_folder
from ppml_hf.public.reporting import say, warn
from ppml_hf.public.storage import cards
from ppml_hf.public.storage.layouts import CARD


@contextmanager
def _talking(repo_id: str) -> Iterator[None]:
    try:
        yield
    except PpmlError:
        raise
    except Exception as error:  # the client wraps its transport's errors in several ways
        status = getattr(
            getattr(error.__cause__ or error, "response", getattr(error, "response", None)), "status_code", 0
        )
        if status == 401:
            raise PpmlError(
                "The Hub does not accept your login. Run `hf auth login`, then this command again."
            ) from None
        if status == 403:
            raise PpmlError(
                f"You have no right to write to {repo_id}. Use your own namespace, and a token with write access."
            ) from None
        raise PpmlError(
            f"The upload to {repo_id} did not finish: {first_line(error.__cause__ or error)}\n"
            "Check the network and run the command again. It goes on where it stopped."
        ) from None


def open_repository(repo_id: str, repo_type: str, public: bool, token: str | None = None) -> str:
    """Create the repository where it is missing, make sure of who can see it, and return its full id."""
    try:
        validate_repo_id(repo_id)
    except errors.HFValidationError:
        raise PpmlError(f"{repo_id!r} is no repository id. It looks like name/dataset.") from None
    if not (token or get_token()):
        raise PpmlError("You are not logged in to the Hub. Run `hf auth login`, or set HF_TOKEN.")
    api = HfApi(token=token)
    with _talking(repo_id):
        repo_id = api.create_repo(repo_id, repo_type=repo_type, private=not public, exist_ok=True).repo_id
        # `private` counts only for a new repository.
        private = api.repo_info(repo_id, repo_type=repo_type).private
    if not private and not public:
        raise PpmlError(
            f"{repo_id} is already public. Choose another name, or pass {argument('public', True)}; nothing was sent."
        )
    if private and public:
        warn(f"{repo_id} exists and stays private, as its history may hold more than this upload. See its settings.")
    return repo_id


def push_folder(
    folder: Path,
    repo_id: str,
    public: bool = False,
    allow_adapted: bool = False,
    overwrite: bool = False,
    token: str | None = None,
) -> str:
    upload = check_folder(folder, allow_adapted)
    repo_id = open_repository(repo_id, upload.repo_type, public, token)
    api = HfApi(token=token)
    with _talking(repo_id):
        there = api.list_repo_files(repo_id, repo_type=upload.repo_type)
        # `load_dataset` would read an earlier upload's shards along with these.
        stale = [name for name in there if name.startswith("data/") and name not in upload.files]
        stale = stale if upload.repo_type == "dataset" else []
        if stale and not overwrite:
            raise PpmlError(
                f"{repo_id} holds other data ({listing(stale, 3)}). Pass {argument('overwrite', True)} to replace it."
            )
        changes: list[CommitOperation] = [*_additions(upload, repo_id), *map(CommitOperationDelete, stale)]
        api.create_commit(repo_id, changes, commit_message="Upload with ppml-hf", repo_type=upload.repo_type)
    url = f"{api.endpoint}/{'datasets/' * (upload.repo_type == 'dataset')}{repo_id}"
    say(f"Pushed {len(upload.files)} files to {url}" + ("" if public else " (private)"), headline=True)
    if upload.left_behind:
        say(f"Not sent: {listing(upload.left_behind)}.")
    warn(upload.caveat)
    return url


def _additions(upload: Upload, repo_id: str) -> list[CommitOperationAdd]:
    card = (upload.folder / CARD).read_bytes().replace(cards.THIS_REPO.encode(), repo_id.encode())
    return [CommitOperationAdd(name, card if name == CARD else upload.folder / name) for name in upload.files]

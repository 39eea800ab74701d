"""Sending a checked folder to the Hub."""

import re
import warnings
from functools import partial
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, RepoFile

from ppml_hf.public.errors import listing
from ppml_hf.public.hub.changes import Changes
from ppml_hf.public.hub.checks import Upload, check_folder
from ppml_hf.public.hub.repository import ask, occupied, open_repository
from ppml_hf.public.reporting import say, warn
from ppml_hf.public.storage import cards
from ppml_hf.public.storage.layouts import CARD

# The card that the Hub writes into a new repository: settings, and for a Space one line of advice.
BLANK_CARD = re.compile(r"(---\n(?:(?!---).*\n)*---)?\s*(Check out the configuration reference at \S+)?\s*")


def push_folder(
    folder: Path,
    repo_id: str,
    public: bool = False,
    allow_adapted: bool = False,
    overwrite: bool = False,
    token: str | None = None,
) -> str:
    upload, api = check_folder(folder, allow_adapted), HfApi(token=token)
    kind = upload.repo_type
    repo_id = open_repository(repo_id, kind, public, token, overwrite=True)  # contents are compared below
    head = ask(repo_id, lambda: api.repo_info(repo_id, repo_type=kind)).sha
    tree = ask(repo_id, lambda: list(api.list_repo_tree(repo_id, recursive=True, revision=head, repo_type=kind)))
    changes = Changes.of(_files(upload, repo_id), {e.path: e for e in tree if isinstance(e, RepoFile)}, kind)
    lost = sorted([*changes.replaced, *changes.stale], key=lambda name: name == CARD)
    if lost == [CARD]:
        card = ask(repo_id, lambda: api.hf_hub_download(repo_id, CARD, repo_type=kind, revision=head))
        lost = [] if BLANK_CARD.fullmatch(Path(card).read_text("utf-8", "replace")) else lost
    if lost and not overwrite:
        raise occupied(repo_id, lost)
    _commit(api, repo_id, kind, changes, head)

    url = f"{api.endpoint}/{'' if kind == 'model' else f'{kind}s/'}{repo_id}"
    if changes.additions or changes.stale:
        say(f"Pushed {len(upload.files)} files to {url}" + ("" if public else " (private)"), headline=True)
    else:
        say(f"{url} already holds these files. Nothing was sent.", headline=True)
    if upload.left_behind:
        say(f"Not sent: {listing(upload.left_behind)}.")
    if lost:
        warn(
            f"The {len(lost)} replaced file(s) remain in the history of {repo_id}, where anyone who can read the "
            "repository can download them. To be rid of them, delete the repository and push again."
        )
    warn(upload.caveat)
    return url


def _files(upload: Upload, repo_id: str) -> list[CommitOperationAdd]:
    card = (upload.folder / CARD).read_bytes().replace(cards.THIS_REPO.encode(), repo_id.encode())
    return [CommitOperationAdd(name, card if name == CARD else upload.folder / name) for name in upload.files]


def _commit(api: HfApi, repo_id: str, kind: str, changes: Changes, head: str | None) -> None:
    """Large files go up before the first commit, and each commit names its parent, so none undoes another's work."""
    ask(repo_id, lambda: api.preupload_lfs_files(repo_id, changes.additions, repo_type=kind, free_memory=False))
    commit = partial(api.create_commit, repo_id, commit_message="Upload with ppml-hf", repo_type=kind)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "It seems that you are about to commit a data file")  # synthetic rows
        for operations in changes.commits():
            head = ask(repo_id, partial(commit, operations, parent_commit=head)).oid

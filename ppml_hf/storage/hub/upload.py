"""Sending a checked folder to the Hub."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi, RepoFile
from huggingface_hub.utils.sha import git_hash

from ppml_hf.errors import PpmlError, listing
from ppml_hf.models.tables import model as table_model
from ppml_hf.privacy import protection
from ppml_hf.reporting import say, warn
from ppml_hf.storage import cards, layouts
from ppml_hf.storage.hub.checks import POOLED_MODEL, STUDY_RESULT, Upload, check_folder, require_allowed_plain
from ppml_hf.storage.hub.repository import AGAIN, ask, is_hidden, occupied, open_repository
from ppml_hf.storage.layouts import CARD

MAX_COMMIT_FILES = 90  # the Hub advises fewer than 100
SHA256_DIGITS = 64  # git names a file by SHA-1 or, in a newer repository, by SHA-256
# What a reader would take for a part of the new upload if an earlier one left it behind.
MIXES_IN = {
    "dataset": ["data/*", layouts.RELEASE_RECORD],
    "model": [*layouts.PICTURE_MODEL.patterns, *table_model.LAYOUT.patterns, *layouts.STUDY_RESULT.patterns, "*.skops"],
    "space": ["ppml_hf/*", "model/*", "table_model/*"],
}
# Nothing loads without these.
HEADS = (CARD, layouts.RELEASE_RECORD, layouts.MODEL_CONFIG, table_model.RECORD, "app.py")
NEXT = {
    layouts.ENCRYPTED_DATASET.name: "the provider runs `accelerate launch -m ppml_hf.cli.train_vit --dataset {}`.",
    layouts.RELEASE.name: "the provider runs `ppml-hf pool {} --out model`, with every owner's release.",
    layouts.PICTURE_MODEL.name: "each owner runs `ppml-hf evaluate {} PICTURES --out scores`.",
    table_model.LAYOUT.name: "each owner runs `ppml-hf evaluate {} TABLE --out scores`.",
    layouts.STUDY_RESULT.name: "share that address with the sites, and with whoever is to read the report.",
    layouts.SPACE.name: "open that address, once the Hub has built the Space.",
}
GUARANTEES = (POOLED_MODEL, STUDY_RESULT, protection.SUMMARY)
# The card that the Hub writes into a new repository: settings, and for a Space one line of advice.
BLANK_CARD = re.compile(r"(---\n(?:(?!---).*\n)*---)?\s*(Check out the configuration reference at \S+)?\s*")


def _same(addition: CommitOperationAdd, file: RepoFile) -> bool:
    if addition.upload_info.size != file.size:
        return False
    if file.lfs:
        return addition.upload_info.sha256.hex() == file.lfs.sha256
    with addition.as_file() as content:
        return git_hash(content.read(), "sha256" if len(file.blob_id) == SHA256_DIGITS else "sha1") == file.blob_id


@dataclass(frozen=True)
class Changes:
    additions: list[CommitOperationAdd]  # the files that the repository lacks, or holds with other content
    replaced: list[str]
    stale: list[str]

    @classmethod
    def of(cls, files: Iterable[CommitOperationAdd], there: Mapping[str, RepoFile], repo_type: str) -> "Changes":
        """Files are compared by content: the shards of any two datasets can have the same names."""
        ours = {file.path_in_repo: file for file in files}
        changed = [name for name, file in ours.items() if name not in there or not _same(file, there[name])]
        others = (name for name in there if name not in ours)
        stale = [name for name in others if any(fnmatchcase(name, pattern) for pattern in MIXES_IN[repo_type])]
        return cls([ours[name] for name in changed], [name for name in changed if name in there], stale)

    def commits(self) -> list[list[CommitOperation]]:
        """One where the files are few enough. Otherwise the old ones go first, so that old and new never mix."""
        operations: list[CommitOperation] = [*self.additions, *map(CommitOperationDelete, self.stale)]
        phases = [operations]
        if len(operations) > MAX_COMMIT_FILES:
            old = sorted([*self.replaced, *self.stale], key=lambda name: name not in HEADS)
            new = sorted(self.additions, key=lambda file: file.path_in_repo in HEADS)
            phases = [[*map(CommitOperationDelete, old)], [*new]]
        return [part[at : at + MAX_COMMIT_FILES] for part in phases for at in range(0, len(part), MAX_COMMIT_FILES)]


def push_folder(
    folder: Path,
    repo_id: str,
    *,
    public: bool = False,
    keep: Sequence[str] = (),
    allow_adapted: bool = False,
    allow_plain: bool = False,
    overwrite: bool = False,
    token: str | None = None,
) -> str:
    upload, api = check_folder(folder, allow_adapted, keep), HfApi(token=token)
    require_allowed_plain(upload.plain, allow_plain)
    kind = upload.repo_type
    repo_id = open_repository(repo_id, kind, public, token, overwrite=True)  # contents are compared below
    head = ask(repo_id, lambda: api.repo_info(repo_id, repo_type=kind)).sha
    tree = ask(repo_id, lambda: list(api.list_repo_tree(repo_id, recursive=True, revision=head, repo_type=kind)))
    changes = Changes.of(_files(upload, repo_id), {e.path: e for e in tree if isinstance(e, RepoFile)}, kind)
    lost = sorted([*changes.replaced, *changes.stale], key=lambda name: name == CARD)
    if lost == [CARD]:
        card = ask(repo_id, lambda: api.hf_hub_download(repo_id, CARD, repo_type=kind, revision=head))
        if BLANK_CARD.fullmatch(Path(card).read_text("utf-8", "replace")):
            lost = []
    if lost and not overwrite:
        raise occupied(repo_id, lost)
    _commit(api, repo_id, kind, changes, head, public)

    url = f"{api.endpoint}/{repo_id}" if kind == "model" else f"{api.endpoint}/{kind}s/{repo_id}"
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
    if upload.caveat in GUARANTEES:
        say(upload.caveat)
    else:
        warn(upload.caveat)
    say(f"Next: {NEXT[upload.layout.name].format(repo_id)}")
    return url


def _files(upload: Upload, repo_id: str) -> list[CommitOperationAdd]:
    card = (upload.folder / CARD).read_bytes().replace(cards.THIS_REPO.encode(), repo_id.encode())
    return [CommitOperationAdd(name, card if name == CARD else upload.folder / name) for name in upload.files]


def _commit(api: HfApi, repo_id: str, kind: str, changes: Changes, head: str | None, public: bool) -> None:
    """Large files go up before the first commit, and each commit names its parent, so none undoes another's work."""

    def commit(operations: list[CommitOperation], parent: str | None) -> str:
        if not public and not is_hidden(api.repo_info(repo_id, repo_type=kind)):  # an upload or a wait can take hours
            raise PpmlError(f"{repo_id} turned public during the upload, which stopped. Make it private, and {AGAIN}")
        message = "Upload with ppml-hf"
        return api.create_commit(repo_id, operations, commit_message=message, repo_type=kind, parent_commit=parent).oid

    ask(repo_id, lambda: api.preupload_lfs_files(repo_id, changes.additions, repo_type=kind, free_memory=False))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "It seems that you are about to commit a data file")  # synthetic rows
        for operations in changes.commits():
            head = ask(repo_id, partial(commit, operations, head))

"""What an upload would change in a repository, and the commits that do it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, RepoFile
from huggingface_hub.utils.sha import git_hash

from ppml_hf.public.storage import layouts
from ppml_hf.public.table_models import model as table_model

MAX_COMMIT_FILES = 90  # the Hub advises fewer than 100
# What a reader would take for a part of the new upload if an earlier one left it behind.
MIXES_IN = {
    "dataset": ["data/*", layouts.RELEASE_RECORD],
    "model": [*layouts.PICTURE_MODEL.patterns, *table_model.LAYOUT.patterns, "*.skops"],
    "space": ["ppml_hf/*", "model/*", "table_model/*"],
}
# Nothing loads without these.
HEADS = (layouts.CARD, layouts.RELEASE_RECORD, layouts.MODEL_CONFIG, table_model.RECORD, "app.py")


def _same(addition: CommitOperationAdd, file: RepoFile) -> bool:
    if addition.upload_info.size != file.size:
        return False
    if file.lfs:
        return addition.upload_info.sha256.hex() == file.lfs.sha256
    with addition.as_file() as content:
        return git_hash(content.read(), "sha256" if len(file.blob_id) == 64 else "sha1") == file.blob_id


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
        stale = [n for n in there if n not in ours and any(fnmatchcase(n, own) for own in MIXES_IN[repo_type])]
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

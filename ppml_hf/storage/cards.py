"""The parts that all Hub cards share."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

# Stands where a card names its own repository, until `push` knows the id. A local path would leak names.
THIS_REPO = "FOLDER_OR_HUB_ID"


def text(value: object) -> str:
    """Users' text for Markdown: one line, with nothing left that formats, links or embeds."""
    return re.sub(r"[^\w ,=%.:-]|_|[.:](?=\S)", _literal, " ".join(str(value).split()))


def _literal(match: re.Match[str]) -> str:
    char = match.group()
    return {"<": "&lt;", ">": "&gt;", "&": "&amp;"}.get(char) or ("\\" + char if char.isascii() else char)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def data_files(splits: Iterable[str]) -> dict[str, Any]:
    files = [{"split": split, "path": f"data/{split}-*"} for split in splits]
    return {"configs": [{"config_name": "default", "data_files": files}]}


def loading_lines() -> str:
    return f'```python\nfrom datasets import load_dataset\n\ndataset = load_dataset("{THIS_REPO}")\n```'


def write_card(folder: Path, metadata: dict[str, Any], *paragraphs: str) -> None:
    front = yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True)
    body = "\n\n".join(paragraph for paragraph in paragraphs if paragraph)
    (folder / "README.md").write_text(f"---\n{front}---\n\n{body}\n", encoding="utf-8")

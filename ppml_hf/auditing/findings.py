"""What an audit found, and its report."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment

from ppml_hf.data.pictures.pixels import Encoding, Pixels, data_url, encode

PROVES_NOTHING = "An attack that fails proves nothing: a provider can try harder, or with more data."


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""


@dataclass(frozen=True)
class Overview:
    """The report's first screen, in plain words for a privacy officer. Each entry is a sentence."""

    leaves: list[str]  # what the provider gets
    stays: list[str]  # what it does not get
    guarantee: list[str]  # what is promised to one person
    changes: list[str]  # what to change before release; empty where the audit found nothing
    spent: list[str] = field(default_factory=list)  # by the account that paid for it


@dataclass(frozen=True)
class Findings:
    """What an audit found: a `headline`, the `overview` for a privacy officer, and the `figures` of report.json."""

    headline: str
    verdict: list[str]
    tables: list[Table]
    advice: list[str]
    figures: dict[str, Any]  # report.json
    gallery: dict[str, Pixels] = field(default_factory=dict)  # stacks to show side by side, by caption
    rebuilt: Sequence[Pixels] = ()
    overview: Overview | None = None

    def write(self, folder: Path) -> None:
        folder.mkdir()
        template = Environment(autoescape=True).from_string((files(__package__) / "template.html").read_text("utf-8"))
        page = template.render(findings=self, data_url=data_url, proves_nothing=PROVES_NOTHING)
        (folder / "report.html").write_text(page, encoding="utf-8")
        figures = {
            "version": 1,
            "verdict": self.headline,
            "overview": self.overview and asdict(self.overview),
            **self.figures,
        }
        (folder / "report.json").write_text(json.dumps(figures, indent=2, ensure_ascii=False), encoding="utf-8")
        for row, pixels in enumerate(self.rebuilt):
            (folder / "rebuilt").mkdir(exist_ok=True)
            (folder / "rebuilt" / f"{row}.png").write_bytes(encode(pixels, Encoding.PNG))
